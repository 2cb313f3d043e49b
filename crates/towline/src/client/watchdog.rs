//! Ends the wait for a job that will not end by itself.

use super::{Follow, JobHandle};
use crate::error::{Error, ErrorKind, Result};
use crate::task::until;
use futures::FutureExt;
use futures::future::BoxFuture;
use std::time::Duration;
use tokio::time::Instant;
use towline_core::status::{JobStatus, Reason, Report, Standstill, Verdict};
use towline_core::syntax::duration;

/// A Secret may be made just after its Job, by Towline or by an operator.
const CONFIG_GRACE: Duration = Duration::from_secs(8);
const RECHECK: Duration = Duration::from_secs(2);

enum Action {
    Recheck,
    /// The job was removed, with this verdict.
    Stopped(Verdict),
    /// The job is not the caller's to remove.
    Leave(Box<JobStatus>),
}

pub struct Watchdog<'a> {
    handle: &'a JobHandle,
    is_on: bool,
    stops_sidecars: bool,
    start_deadline: Option<Instant>,
    standstill_deadline: Option<Instant>,
    acting: Option<BoxFuture<'a, Result<Action>>>,
    verdict: Option<Verdict>,
}

impl<'a> Watchdog<'a> {
    pub fn new(handle: &'a JobHandle, follow: &Follow) -> Self {
        let is_on = !follow.present_only;
        let stops_sidecars =
            follow.until_main_ends || handle.ownership.as_ref().is_some_and(|owner| owner.lifetime.stop_sidecars);
        let start_deadline =
            handle.ownership.as_ref().and_then(|owner| Some(owner.since + owner.lifetime.start_timeout?));
        Self { handle, is_on, stops_sidecars, start_deadline, standstill_deadline: None, acting: None, verdict: None }
    }

    pub fn see(&mut self, report: &Report) {
        if report.status.started_at.is_some() || report.status.state.is_final() {
            self.start_deadline = None;
        }
        self.standstill_deadline = standstill(report, self.stops_sidecars).map(|verdict| {
            let grace = if verdict.reason == Some(Reason::MissingConfig) { CONFIG_GRACE } else { Duration::ZERO };
            self.standstill_deadline.unwrap_or(Instant::now() + grace)
        });
    }

    /// Completes when the caller should stop waiting. It may be dropped and called again at any point.
    pub async fn gives_up(&mut self) -> Result<JobStatus> {
        loop {
            if self.acting.is_none() {
                let deadline = self.start_deadline.into_iter().chain(self.standstill_deadline).min();
                until(deadline.filter(|_| self.is_on && self.verdict.is_none())).await;
                let is_due = |deadline: Option<Instant>| deadline.is_some_and(|deadline| deadline <= Instant::now());
                self.acting = Some(
                    act(
                        self.handle,
                        self.stops_sidecars,
                        is_due(self.start_deadline),
                        is_due(self.standstill_deadline),
                    )
                    .boxed(),
                );
            }
            let Some(acting) = &mut self.acting else { continue };
            let action = acting.await;
            self.acting = None;
            match action? {
                Action::Leave(status) => return Ok(*status),
                Action::Stopped(verdict) => self.verdict = Some(verdict),
                Action::Recheck => {
                    for deadline in [&mut self.start_deadline, &mut self.standstill_deadline].into_iter().flatten() {
                        *deadline = (*deadline).max(Instant::now() + RECHECK);
                    }
                }
            }
        }
    }

    /// Lets a removal finish. Without the right to patch, the cluster never learnt its reason.
    pub async fn settle(mut self, result: Option<JobStatus>) -> Option<JobStatus> {
        if let Some(acting) = self.acting.take()
            && let Ok(Action::Stopped(verdict)) = acting.await
        {
            self.verdict = Some(verdict);
        }
        let mut status = result?;
        if let Some(verdict) = self.verdict.filter(|_| status.reason == Some(Reason::Deleted)) {
            verdict.write_to(&mut status);
        }
        Some(status)
    }
}

fn standstill(report: &Report, stops_sidecars: bool) -> Option<&Verdict> {
    match report.standstill.as_ref()? {
        Standstill::CannotStart(verdict) => Some(verdict),
        Standstill::HeldBySidecar(verdict) => stops_sidecars.then_some(verdict),
    }
}

/// Looks again first, since the report that set the alarm may be a replayed one.
async fn act(handle: &JobHandle, stops_sidecars: bool, start_is_due: bool, standstill_is_due: bool) -> Result<Action> {
    let allowed =
        duration::brief(handle.ownership.as_ref().and_then(|owner| owner.lifetime.start_timeout).unwrap_or_default());
    let report = match handle.service.report(&handle.job).await {
        Ok(report) => report,
        Err(error) if start_is_due => {
            let message =
                format!("job {} was not seen to start within {allowed}, and it may still run: {error}", handle.name());
            return Err(Error::new(ErrorKind::TimedOut, message).with_hint("cancel it once the cluster answers"));
        }
        Err(_) => return Ok(Action::Recheck),
    };
    let status = &report.status;
    let verdict = match standstill(&report, stops_sidecars).filter(|_| standstill_is_due) {
        Some(verdict) => verdict.clone(),
        None if start_is_due && status.started_at.is_none() && !status.state.is_final() => {
            let cause = status.message.as_ref().map(|cause| format!(": {cause}")).unwrap_or_default();
            Verdict::failed(Reason::StartTimeout, format!("the job did not start within {allowed}{cause}"))
                .hint("ask for less, or raise --start-timeout")
        }
        None => return Ok(Action::Recheck),
    };
    let mut status = report.status;
    if let Some(courier) = &handle.courier {
        // Stopping the job takes its outputs with it.
        courier.finish(&status).await;
    }
    let left = match handle.ownership {
        None => format!("the job was left as it is; end it with `towline cancel {}`", status.name),
        Some(_) => match handle.service.stop(&handle.job, &verdict).await {
            Ok(()) => return Ok(Action::Stopped(verdict)),
            Err(error) => format!("the job could not be removed: {error}"),
        },
    };
    verdict.write_to(&mut status);
    status.warnings.push(left);
    Ok(Action::Leave(Box::new(status)))
}
