//! Ends the jobs that have waited too long, and removes those that callers deleted or that are too old.

use super::task::log_failure;
use crate::app::{App, signal_or_poll};
use crate::db;
use crate::error::Result;
use crate::jobs;
use crate::model::{Job, Removal};
use futures::StreamExt;
use std::sync::Arc;
use std::time::{Duration, Instant};
use towline_core::lifecycle::service::start_timed_out;

const POLL: Duration = Duration::from_secs(1);
const PRUNE_INTERVAL: Duration = Duration::from_secs(3600);
const REMOVING_AT_ONCE: usize = 10;

pub async fn run(app: Arc<App>) {
    let mut last_pruned: Option<Instant> = None;
    loop {
        log_failure("ending overdue jobs", end_overdue(&app).await);
        for cluster in app.backends.clusters() {
            if app.signals.is_up(&cluster.name) {
                log_failure("deleting jobs", remove_requested(&app, &cluster.name).await);
            }
        }
        // A job that never left the queue has no cluster.
        log_failure("deleting jobs", remove_requested(&app, "").await);
        if last_pruned.is_none_or(|time| time.elapsed() > PRUNE_INTERVAL) {
            last_pruned = Some(Instant::now());
            log_failure("pruning", jobs::prune(&app, None, None, false).await);
        }
        app.signals.drop_idle_watches();
        signal_or_poll(app.signals.cleanup.notified(), POLL).await;
    }
}

async fn end_overdue(app: &App) -> Result<()> {
    for job in app.database.overdue(db::now()).await? {
        let options = app.database.stored_options(&job.id).await?;
        let verdict = start_timed_out(options.start_timeout, app.status_of(&job).message);
        jobs::end_unstarted(app, &job, None, verdict).await?;
    }
    Ok(())
}

async fn remove_requested(app: &App, cluster: &str) -> Result<()> {
    let jobs = app.database.awaiting_removal(cluster).await?;
    let removals = futures::stream::iter(jobs).map(|job| remove(app, job)).buffer_unordered(REMOVING_AT_ONCE);
    // One that fails does not hold the others up.
    let results: Vec<_> = removals.collect().await;
    results.into_iter().collect()
}

async fn remove(app: &App, job: Job) -> Result<()> {
    if !job.uid.is_empty() {
        app.backends.remove(&(&job.report.status).into()).await?;
    }
    match job.removal {
        Some(Removal::Purge) => jobs::purge(app, &job.id).await?,
        _ => app.database.mark_deleted(&job.id).await?,
    }
    app.signals.job_changed(&job.id);
    Ok(())
}
