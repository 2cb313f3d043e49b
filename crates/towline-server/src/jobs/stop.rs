//! Stops jobs, and records their ends.

use crate::app::{App, metrics};
use crate::db::Lease;
use crate::error::Result;
use crate::model::{Job, Phase, Removal};
use jiff::Timestamp;
use towline::internal::StopJobs;
use towline::{Event, JobStatus, State};
use towline_core::lifecycle::service;
use towline_core::status::{Report, Verdict};

/// Records a job's end: under its lease, or else if it is still queued. Says whether it did.
pub async fn end(app: &App, lease: Option<&Lease>, status: JobStatus, events: &[Event]) -> Result<bool> {
    let report = Report::from(status);
    let has_ended = app.database.end(lease, &report, events).await?;
    if has_ended {
        metrics::count(&app.metrics.ended, "state", report.status.state);
        app.signals.job_changed(&report.status.id);
        app.signals.dispatcher.notify_one();
    }
    Ok(has_ended)
}

/// The same for a job of which nothing ran.
pub async fn end_unstarted(app: &App, job: &Job, lease: Option<&Lease>, verdict: Verdict) -> Result<bool> {
    let status = service::end_unstarted(job.report.status.clone(), verdict, Timestamp::now());
    let event = service::event(&status, status.state);
    end(app, lease, status, &[event]).await
}

/// Requests a job's end, and with `removal` what then follows. Once this returns, it will happen.
pub async fn stop(app: &App, job: &Job, removal: Option<Removal>) -> Result<()> {
    match removal {
        Some(removal) => app.database.request_removal(&job.id, removal).await?,
        None if job.phase == Phase::Ended => return Ok(()),
        None => app.database.request_stop(&job.id).await?,
    }
    if job.phase == Phase::Queued {
        end_unstarted(app, job, None, Verdict::cancelled()).await?;
    }
    app.signals.dispatcher.notify_one();
    if removal.is_some() {
        app.signals.cleanup.notify_one();
    }
    Ok(())
}

/// Has a pool end as one that has succeeded. One that has no Job yet is cancelled.
pub async fn finish(app: &App, job: &Job) -> Result<()> {
    if job.uid.is_empty() || job.phase == Phase::Ended {
        return stop(app, job, None).await;
    }
    let cluster = app.backends.kubernetes(&job.cluster).await?;
    Ok(cluster.begin_stop(&(&job.report.status).into(), &Verdict::plain(State::Succeeded)).await?)
}
