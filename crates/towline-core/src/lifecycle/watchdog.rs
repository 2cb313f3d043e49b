//! When to stop waiting for a job that will not end by itself, and with what verdict.
//!
//! The driver shows the watchdog each report and sleeps until [`Watchdog::wake_at`]. It then looks at the job
//! again, since the report that set the alarm may be a replayed one, and lets the [`Alarm`] decide.

use crate::status::{JobStatus, Reason, Report, Standstill, Verdict};
use crate::syntax::duration;
use std::time::{Duration, Instant};

/// A Secret may be made just after its Job, and the kubelet looks for it again only after 10 to 15 seconds.
const CONFIG_GRACE: Duration = Duration::from_secs(20);
const RECHECK_INTERVAL: Duration = Duration::from_secs(2);

/// How long a job may wait to start.
#[derive(Debug, Clone, Copy)]
pub struct StartTimeout {
    /// When it was submitted.
    pub since: Instant,
    /// Its `--start-timeout`.
    pub allowed: Duration,
}

/// Watches one job.
#[derive(Debug)]
pub struct Watchdog {
    stops_sidecars: bool,
    allowed_to_start: Duration,
    start_deadline: Option<Instant>,
    standstill_deadline: Option<Instant>,
    /// What the job was removed with, once it has been.
    verdict: Option<Verdict>,
}

/// The deadlines that had passed when the watchdog woke.
#[derive(Debug, Clone, Copy)]
pub struct Alarm {
    stops_sidecars: bool,
    /// The start timeout, if it has run out.
    start: Option<Duration>,
    is_standstill_due: bool,
}

/// What to do after looking at the job again.
#[derive(Debug, Clone, PartialEq)]
pub enum Decision {
    /// Nothing yet. Call [`Watchdog::postpone`].
    Wait,
    /// Remove the job and call [`Watchdog::stopped`], or leave it with [`left_running`].
    Stop(Verdict),
}

impl Watchdog {
    /// With `stops_sidecars`, the job ends with its main container.
    pub fn new(start_timeout: Option<StartTimeout>, stops_sidecars: bool) -> Self {
        Self {
            stops_sidecars,
            allowed_to_start: start_timeout.map(|timeout| timeout.allowed).unwrap_or_default(),
            start_deadline: start_timeout.and_then(|timeout| timeout.since.checked_add(timeout.allowed)),
            standstill_deadline: None,
            verdict: None,
        }
    }

    /// Takes in the job's latest report.
    pub fn see(&mut self, report: &Report, now: Instant) {
        if !waits_to_start(&report.status) {
            self.start_deadline = None;
        }
        self.standstill_deadline = standstill(report, self.stops_sidecars).map(|verdict| {
            let grace = if verdict.reason == Some(Reason::MissingConfig) { CONFIG_GRACE } else { Duration::ZERO };
            self.standstill_deadline.unwrap_or(now + grace)
        });
    }

    /// When to look at the job again.
    pub fn wake_at(&self) -> Option<Instant> {
        if self.verdict.is_some() {
            return None;
        }
        self.start_deadline.into_iter().chain(self.standstill_deadline).min()
    }

    /// Says which deadlines have passed. Take it before looking at the job.
    pub fn alarm(&self, now: Instant) -> Alarm {
        let is_due = |deadline: Option<Instant>| deadline.is_some_and(|deadline| deadline <= now);
        Alarm {
            stops_sidecars: self.stops_sidecars,
            start: is_due(self.start_deadline).then_some(self.allowed_to_start),
            is_standstill_due: is_due(self.standstill_deadline),
        }
    }

    /// The look gave no reason to act, so the next is not at once.
    pub fn postpone(&mut self, now: Instant) {
        for deadline in [&mut self.start_deadline, &mut self.standstill_deadline].into_iter().flatten() {
            *deadline = (*deadline).max(now + RECHECK_INTERVAL);
        }
    }

    /// The job was removed with this verdict.
    pub fn stopped(&mut self, verdict: Verdict) {
        self.verdict = Some(verdict);
    }

    /// The job's true final status. Without the right to patch, the cluster never learnt why it was removed.
    pub fn settle(self, mut status: JobStatus) -> JobStatus {
        if status.reason == Some(Reason::Deleted)
            && let Some(verdict) = self.verdict
        {
            verdict.write_to(&mut status);
        }
        status
    }
}

impl Alarm {
    /// Decides from a fresh report.
    pub fn decide(&self, report: &Report) -> Decision {
        if self.is_standstill_due
            && let Some(verdict) = standstill(report, self.stops_sidecars)
        {
            return Decision::Stop(verdict.clone());
        }
        match self.start {
            Some(allowed) if waits_to_start(&report.status) => {
                let cause = report.status.message.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
                let message = format!("the job did not start within {}{cause}", duration::brief(allowed));
                Decision::Stop(
                    Verdict::failed(Reason::StartTimeout, message).hint("ask for less, or raise --start-timeout"),
                )
            }
            _ => Decision::Wait,
        }
    }

    /// There is no fresh report. Gives the error that ends the wait, or none if it goes on.
    pub fn decide_unseen(&self, name: &str, cause: &str) -> Option<String> {
        let allowed = duration::brief(self.start?);
        Some(format!("job {name} was not seen to start within {allowed}, and it may still run: {cause}"))
    }
}

/// The status that ends the wait for a job that stays. Without a `removal_error`, it is not the caller's to remove.
pub fn left_running(mut status: JobStatus, verdict: Verdict, removal_error: Option<&str>) -> JobStatus {
    verdict.write_to(&mut status);
    status.warnings.push(match removal_error {
        Some(error) => format!("the job could not be removed: {error}"),
        None => {
            format!("the job was left as it is; end it with `towline cancel {}`", status.kind.qualify(&status.name))
        }
    });
    status
}

fn waits_to_start(status: &JobStatus) -> bool {
    status.started_at.is_none() && !status.state.is_final()
}

fn standstill(report: &Report, stops_sidecars: bool) -> Option<&Verdict> {
    match report.standstill.as_ref()? {
        Standstill::CannotStart(verdict) => Some(verdict),
        Standstill::HeldBySidecar(verdict) => stops_sidecars.then_some(verdict),
    }
}
