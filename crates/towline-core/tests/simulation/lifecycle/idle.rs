//! A job that is left idle for as long as it may be, beside one that is followed from its start.

use crate::cluster::History;
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use std::sync::Arc;
use towline_core::lifecycle::change::{self, Change, Presence, WatchEvent};
use towline_core::lifecycle::idle::IdleJob;
use towline_core::status::{Kind, Report};
use towline_core::tracker::{JobRef, Observation, Question, Tracker};
use towline_core::view::{Condition, ContainerState, ContainerView, EventView, JobView, Meta, PodView};

struct Follower {
    tracker: Tracker,
    report: Report,
}

impl Follower {
    fn new() -> Self {
        let job = JobRef { name: "job".into(), uid: "job".into(), ..JobRef::default() };
        Self { tracker: Tracker::new(job, &Default::default()), report: Report::default() }
    }

    fn show(&mut self, event: WatchEvent, now: Timestamp) {
        let news = change::interpret(vec![event], &self.tracker).unwrap();
        for observation in news.observations {
            self.tracker.observe(observation);
        }
        if news.presence == Some(Presence::Unlisted) {
            self.tracker.observe(Observation::JobMissing);
        }
        self.step(now);
    }

    fn step(&mut self, now: Timestamp) {
        if let Some(report) = self.tracker.step(now).report {
            self.report = report;
        }
    }

    /// Answers its questions, once nothing changes any more.
    fn finish(&mut self, history: &History, now: Timestamp) {
        let present = history.timeline.changes.len();
        for _ in 0..4 {
            for question in self.tracker.questions() {
                self.tracker.observe(match question {
                    Question::Pods => Observation::Pods(history.timeline.pods_at(present), Some(present as u64)),
                    Question::Evictions(uids) => Observation::EvictionsChecked(uids),
                    Question::Refusal => unreachable!("Events may be read"),
                });
            }
            self.step(now);
        }
    }
}

/// Shows the same events to a follower from the start, and to one that starts when the idle job wakes.
fn follow_both(random: &mut Rng, events: Vec<WatchEvent>, now: Timestamp) -> (Follower, Option<Follower>) {
    let with_logs = random.bool();
    let mut idle = IdleJob::new(with_logs);
    let mut early = Follower::new();
    let mut late: Option<Follower> = None;
    for event in events {
        early.show(event.clone(), now);
        if let Some(late) = &mut late {
            late.show(event, now);
            continue;
        }
        let rest = idle.absorb(vec![event]);
        let is_out_of_patience = random.u8(..30) == 0 && early.tracker.is_informed();
        if rest.is_empty() && !is_out_of_patience {
            assert!(!early.report.status.state.is_final(), "a job that has ended is idle");
            assert_eq!(early.report.standstill, None, "a job that is stuck is idle");
            assert!(!with_logs || early.tracker.runs().next().is_none(), "a job with output to read is idle");
            continue;
        }
        let mut follower = Follower::new();
        for event in std::mem::take(&mut idle).replay(Kind::Job).into_iter().chain(rest) {
            follower.show(event, now);
        }
        late = Some(follower);
    }
    (early, late)
}

/// The history as three watches bring it, each in order but lagging behind the others.
fn watch(random: &mut Rng, history: &History) -> Vec<WatchEvent> {
    let Observation::Job(job) = history.timeline.job_at(1) else { unreachable!("a history starts with its Job") };
    let mut pods = vec![WatchEvent::Pod(Change::Listed(Vec::new(), Some(1)))];
    let mut jobs = Vec::new();
    let mut warnings = Vec::new();
    for (position, (_, change)) in history.timeline.changes.iter().enumerate().skip(1) {
        let version = position + 1;
        match change.clone() {
            Observation::Job(job) => jobs.push(WatchEvent::Job(Change::Applied(job.into()))),
            Observation::JobDeleted(job) => jobs.push(WatchEvent::Job(Change::Deleted(job.into()))),
            Observation::Pod(_) if random.u8(..5) == 0 => {
                let listed = history.timeline.pods_at(version).into_iter().map(Arc::new).collect();
                pods.push(WatchEvent::Pod(Change::Listed(listed, Some(version as u64))));
            }
            Observation::Pod(pod) => pods.push(WatchEvent::Pod(Change::Applied(pod.into()))),
            Observation::PodDeleted(pod) => pods.push(WatchEvent::Pod(Change::Deleted(pod.into()))),
            Observation::Warning(event) => warnings.push(WatchEvent::Warning(Change::Applied(event.into()))),
            other => unreachable!("{other:?} is no change"),
        }
    }
    let mut watches = vec![jobs.into_iter(), pods.into_iter(), warnings.into_iter()];
    let mut events = vec![WatchEvent::Job(Change::Listed(vec![job.into()], Some(1)))];
    while !watches.is_empty() {
        let chosen = random.usize(..watches.len());
        match watches[chosen].next() {
            Some(event) => events.push(event),
            None => drop(watches.remove(chosen)),
        }
    }
    events
}

pub fn ending_case(random: &mut Rng) {
    let history = History::write(random);
    let now = history.timeline.changes.last().unwrap().0;
    let events = watch(random, &history);
    let (mut early, late) = follow_both(random, events, now);
    let mut late = late.expect("the job ended, and never woke");
    early.finish(&history, now);
    late.finish(&history, now);
    let outcome = |follower: &Follower| {
        let status = follower.tracker.result().expect("the job has ended").clone();
        (status.state, status.exit_code, status.reason, status.message, status.attempts)
    };
    assert_eq!(outcome(&late), outcome(&early));
}

const WAITS: [(&str, &str); 7] = [
    ("", ""),
    ("ContainerCreating", ""),
    ("PodInitializing", ""),
    ("InvalidImageName", ""),
    ("ErrImagePull", "pulling: manifest unknown"),
    ("ErrImagePull", "pulling: timed out"),
    ("CreateContainerConfigError", "secret \"token\" not found"),
];
const PLACEMENTS: [&str; 3] = ["Insufficient cpu", "Too many pods", "persistentvolumeclaim \"data\" not found"];
const JOB_WARNINGS: [(&str, &str); 2] = [
    ("FailedCreate", "pods \"job-x\" is forbidden: exceeded quota"),
    ("FailedCreate", "pods \"job-x\" is forbidden: violates PodSecurity"),
];
const POD_WARNINGS: [(&str, &str); 2] =
    [("FailedScheduling", "Insufficient cpu"), ("FailedMount", "setting up: configmap \"settings\" not found")];

fn waiting_pod(random: &mut Rng, meta: Meta) -> PodView {
    let mut pod = PodView { meta, ..PodView::default() };
    let mut container = ContainerView { name: "main".into(), ..ContainerView::default() };
    if random.bool() {
        let message = random.choice(PLACEMENTS).unwrap().into();
        pod.unscheduled = Some(Box::new(Condition { message, ..Condition::default() }));
    } else {
        let (reason, message) = random.choice(WAITS).unwrap();
        container.state = ContainerState::Waiting { reason: reason.into(), message: message.into() };
    }
    pod.containers.push(container);
    pod
}

/// A job that never starts, for reasons that may pass and reasons that will not.
pub fn stuck_case(random: &mut Rng) {
    let created = Timestamp::from_second(1_800_000_000).unwrap();
    let meta = Meta { name: "job".into(), uid: "job".into(), created, ..Meta::default() };
    let job = JobView { meta, completions: 1, parallelism: 1, ..JobView::default() };
    let mut events = vec![
        WatchEvent::Job(Change::Listed(vec![job.into()], Some(1))),
        WatchEvent::Pod(Change::Listed(Vec::new(), Some(1))),
    ];
    let mut now = created;
    let mut pod_created = None;
    for version in 2..random.u64(3..10) {
        now += SignedDuration::from_secs(1);
        if random.bool() {
            let created = *pod_created.get_or_insert(now);
            let owner = Some("job".into());
            let meta = Meta {
                name: "pod".into(),
                uid: "pod".into(),
                owner,
                created,
                version: Some(version),
                ..Meta::default()
            };
            events.push(WatchEvent::Pod(Change::Applied(waiting_pod(random, meta).into())));
            continue;
        }
        let (about, warnings) = if pod_created.is_some() { ("pod", POD_WARNINGS) } else { ("job", JOB_WARNINGS) };
        let (reason, message) = random.choice(warnings).unwrap();
        let warning = EventView {
            about: about.into(),
            reason: reason.into(),
            message: message.into(),
            last: now,
            ..EventView::default()
        };
        let change =
            if random.bool() { Change::Applied(warning.into()) } else { Change::Listed(vec![warning.into()], None) };
        events.push(WatchEvent::Warning(change));
    }
    if let (early, Some(late)) = follow_both(random, events, now) {
        assert_eq!(late.report.standstill, early.report.standstill);
        assert_eq!(late.report.status.reason, early.report.status.reason);
    }
}
