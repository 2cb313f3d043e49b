//! Ends the wait for a job that will not end by itself, when and how the core's watchdog says.

use super::follow::Follow;
use super::job::Job;
use crate::error::{Error, ErrorKind, Result};
use crate::task::until;
use futures::FutureExt;
use futures::future::BoxFuture;
use std::time::Instant;
use towline_core::lifecycle::watchdog::{self, Alarm, Decision, StartTimeout};
use towline_core::status::{JobStatus, Report, Verdict};

enum Action {
    Recheck,
    /// The job was removed, with this verdict.
    Stopped(Verdict),
    /// The job stays, and the wait ends with this status.
    Leave(Box<JobStatus>),
}

pub struct Watchdog<'a> {
    job: &'a Job,
    is_on: bool,
    rules: watchdog::Watchdog,
    acting: Option<BoxFuture<'a, Result<Action>>>,
}

impl<'a> Watchdog<'a> {
    pub fn new(job: &'a Job, follow: &Follow) -> Self {
        let owner = job.ownership.as_ref();
        let stops_sidecars = follow.until_main_ends || owner.is_some_and(|owner| owner.lifetime.stop_sidecars);
        let start_timeout = owner
            .and_then(|owner| Some(StartTimeout { since: owner.since.into(), allowed: owner.lifetime.start_timeout? }));
        let rules = watchdog::Watchdog::new(start_timeout, stops_sidecars);
        Self { job, is_on: !follow.present_only, rules, acting: None }
    }

    pub fn see(&mut self, report: &Report) {
        self.rules.see(report, Instant::now());
    }

    /// Completes when the caller should stop waiting. It may be dropped and called again at any point.
    pub async fn gives_up(&mut self) -> Result<JobStatus> {
        loop {
            let Some(acting) = &mut self.acting else {
                let wake = if self.is_on { self.rules.wake_at() } else { None };
                until(wake.map(Into::into)).await;
                self.acting = Some(act(self.job, self.rules.alarm(Instant::now())).boxed());
                continue;
            };
            let action = acting.await;
            self.acting = None;
            match action? {
                Action::Leave(status) => return Ok(*status),
                Action::Stopped(verdict) => self.rules.stopped(verdict),
                Action::Recheck => self.rules.postpone(Instant::now()),
            }
        }
    }

    /// Lets a removal finish, and gives the job's true final status.
    pub async fn settle(mut self, result: Option<JobStatus>) -> Option<JobStatus> {
        // Following is over, so only a removal that took place still matters.
        if let Some(acting) = self.acting.take()
            && let Ok(Action::Stopped(verdict)) = acting.await
        {
            self.rules.stopped(verdict);
        }
        Some(self.rules.settle(result?))
    }
}

async fn act(job: &Job, alarm: Alarm) -> Result<Action> {
    let report = match job.connection.query.report(&job.reference).await {
        Ok(report) => report,
        Err(error) => {
            let Some(message) = alarm.decide_unseen(job.name(), &error.to_string()) else { return Ok(Action::Recheck) };
            return Err(Error::new(ErrorKind::TimedOut, message).with_hint("cancel it once the cluster answers"));
        }
    };
    let Decision::Stop(verdict) = alarm.decide(&report) else { return Ok(Action::Recheck) };
    if let Some(transfers) = &job.transfers {
        // Stopping the job takes its outputs with it.
        transfers.finish(&report.status).await;
    }
    let mut removal_error = None;
    if job.ownership.is_some() {
        match job.connection.control.stop(&job.reference, &verdict).await {
            Ok(()) => return Ok(Action::Stopped(verdict)),
            Err(error) => removal_error = Some(error.to_string()),
        }
    }
    let status = watchdog::left_running(report.status, verdict, removal_error.as_deref());
    Ok(Action::Leave(Box::new(status)))
}
