//! One job that starts, or gets stuck and may recover, under a watchdog whose reports come late.

use fastrand::Rng;
use jiff::Timestamp;
use std::time::{Duration, Instant};
use towline_core::lifecycle::watchdog::{Decision, StartTimeout, Watchdog};
use towline_core::status::{JobStatus, Reason, Report, Standstill, State, Verdict};

/// Times are in tenths of a second from the submission.
const TICK: Duration = Duration::from_millis(100);
const CONFIG_GRACE: u32 = 200;
const RECHECK_INTERVAL: u32 = 20;
const LAST_TICK: u32 = 600;

struct Job {
    starts: Option<u32>,
    /// It stands still from then until it starts, or for good if a sidecar holds it.
    standstill: Option<(u32, Standstill)>,
}

impl Job {
    fn new(random: &mut Rng) -> Self {
        let starts = random.bool().then(|| random.u32(..200));
        let cannot_start = |reason| Standstill::CannotStart(Verdict::failed(reason, "it is stuck"));
        let standstill = match (random.u8(..4), starts) {
            (0, _) => Some((random.u32(..100), cannot_start(Reason::MissingConfig))),
            (1, _) => Some((random.u32(..100), cannot_start(Reason::ImageUnavailable))),
            (2, Some(start)) => {
                Some((start + random.u32(..100), Standstill::HeldBySidecar(Verdict::plain(State::Succeeded))))
            }
            _ => None,
        };
        Self { starts, standstill }
    }

    fn report(&self, tick: u32) -> Report {
        let has_started = self.starts.is_some_and(|start| start <= tick);
        let mut report = Report::default();
        report.status.started_at = has_started.then_some(Timestamp::UNIX_EPOCH);
        report.standstill = match &self.standstill {
            Some((_, Standstill::CannotStart(_))) if has_started => None,
            Some((since, standstill)) if *since <= tick => Some(standstill.clone()),
            _ => None,
        };
        report
    }
}

pub fn case(random: &mut Rng) {
    let job = Job::new(random);
    let timeout = random.bool().then(|| random.u32(1..300));
    let stops_sidecars = random.bool();
    let lag = random.u32(..100);
    let answers_from = if random.bool() { 0 } else { random.u32(..300) };
    let since = Instant::now();
    let start_timeout = timeout.map(|ticks| StartTimeout { since, allowed: TICK * ticks });
    let mut watchdog = Watchdog::new(start_timeout, stops_sidecars);
    for tick in 0..LAST_TICK {
        let now = since + TICK * tick;
        watchdog.see(&job.report(tick.saturating_sub(lag)), now);
        if watchdog.wake_at().is_none_or(|wake| wake > now) {
            continue;
        }
        let alarm = watchdog.alarm(now);
        let is_late = timeout.is_some_and(|timeout| timeout <= tick);
        if tick < answers_from {
            if alarm.decide_unseen("job", "no answer").is_some() {
                return assert!(is_late, "it gave up on the cluster before the start timeout");
            }
        } else if let Decision::Stop(verdict) = alarm.decide(&job.report(tick)) {
            check_stop(&job, tick, &verdict, is_late, stops_sidecars);
            return check_settling(watchdog, verdict);
        }
        watchdog.postpone(now);
        assert!(watchdog.wake_at() >= Some(now + TICK * RECHECK_INTERVAL), "it would look again at once");
    }
    let last = job.report(LAST_TICK);
    assert!(timeout.is_none() || last.status.started_at.is_some(), "the start timeout never ran out");
    let may_stand_still = matches!(last.standstill, Some(Standstill::HeldBySidecar(_))) && !stops_sidecars;
    assert!(last.standstill.is_none() || may_stand_still, "it waits for good");
}

fn check_stop(job: &Job, tick: u32, verdict: &Verdict, is_late: bool, stops_sidecars: bool) {
    let truth = job.report(tick);
    match (verdict.reason, truth.standstill) {
        (Some(Reason::StartTimeout), _) => {
            assert!(is_late && truth.status.started_at.is_none(), "a job that started in time was stopped");
        }
        (_, None) => panic!("a job that had recovered was stopped"),
        (_, Some(Standstill::HeldBySidecar(main))) => assert!(stops_sidecars && main == *verdict),
        (reason, Some(Standstill::CannotStart(failure))) => {
            assert_eq!(failure, *verdict);
            let stuck_for = tick - job.standstill.as_ref().unwrap().0;
            assert!(reason != Some(Reason::MissingConfig) || stuck_for >= CONFIG_GRACE, "its Secret was given no time");
        }
    }
}

/// The cluster knows only that the job was deleted.
fn check_settling(mut watchdog: Watchdog, verdict: Verdict) {
    watchdog.stopped(verdict.clone());
    assert_eq!(watchdog.wake_at(), None, "it would stop the job twice");
    let mut deleted = JobStatus::default();
    Verdict::new(State::Cancelled, Reason::Deleted, "the job was deleted").write_to(&mut deleted);
    let settled = watchdog.settle(deleted);
    assert_eq!((settled.state, settled.reason), (verdict.state, verdict.reason));
}
