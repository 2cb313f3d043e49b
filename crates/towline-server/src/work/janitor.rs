//! Removes what is ordered away, what is too old, and what a former lease holder left in a cluster.

use super::tolerate;
use crate::app::App;
use crate::db::{self, Job, Phase, Removal};
use crate::problem::Result;
use futures::StreamExt;
use std::sync::Arc;
use std::time::{Duration, Instant};
use towline::Pruned;
use towline::hosting::start_timed_out;

const POLL: Duration = Duration::from_secs(1);
const PRUNE_INTERVAL: Duration = Duration::from_secs(3600);
/// A day longer than SQS can keep a message.
const RECEIPTS_LAST: Duration = Duration::from_secs(15 * 86_400);
const DAY: Duration = Duration::from_secs(86_400);
const REMOVING_AT_ONCE: usize = 10;

fn ago(age: Duration) -> i64 {
    db::now().saturating_sub(age.as_millis() as i64)
}

pub async fn run(app: Arc<App>) {
    let mut pruned: Option<Instant> = None;
    loop {
        tolerate("ending overdue jobs", end_overdue(&app).await);
        // A job that never left the queue has no cluster.
        let clusters = app.host.places().iter().map(|place| place.name.as_str());
        for cluster in clusters.filter(|cluster| app.signals.is_up(cluster)).chain([""]) {
            tolerate("deleting jobs", remove_ordered(&app, cluster).await);
        }
        if pruned.is_none_or(|pruned| pruned.elapsed() > PRUNE_INTERVAL) {
            pruned = Some(Instant::now());
            tolerate("pruning", app.prune(None, None, false).await);
        }
        app.signals.drop_idle_watches();
        tokio::time::timeout(POLL, app.signals.janitor.notified()).await.ok();
    }
}

async fn end_overdue(app: &App) -> Result<()> {
    for job in app.database.overdue(db::now()).await? {
        let verdict = start_timed_out(&app.database.terms(&job.id).await?, app.status_of(&job).message);
        app.end_unstarted(&job, None, verdict).await?;
    }
    Ok(())
}

async fn remove_ordered(app: &App, cluster: &str) -> Result<()> {
    let jobs = app.database.to_remove(cluster).await?;
    let removals = futures::stream::iter(jobs).map(|job| remove(app, job)).buffer_unordered(REMOVING_AT_ONCE);
    removals.collect::<Vec<_>>().await.into_iter().collect()
}

async fn remove(app: &App, job: Job) -> Result<()> {
    if !job.uid.is_empty() {
        app.host.remove(&job.report.status).await?;
    }
    match job.removal {
        Some(Removal::Purge) => app.forget(&job.id).await?,
        _ => app.database.mark_deleted(&job.id).await?,
    }
    app.signals.job_changed(&job.id);
    Ok(())
}

pub async fn sweep(app: Arc<App>, cluster: String) {
    loop {
        tokio::time::sleep(app.config.lease).await;
        if app.signals.is_up(&cluster) {
            tolerate(format!("sweeping {cluster}"), sweep_once(&app, &cluster).await);
        }
    }
}

async fn sweep_once(app: &App, cluster: &str) -> Result<()> {
    // The objects are listed before their rows are read, so none can be judged by too old a row.
    for object in app.host.held_objects(cluster, &app.database.namespaces_since(ago(DAY)).await?).await? {
        let is_wanted = |job: Job| job.uid == object.uid || (job.uid.is_empty() && job.phase != Phase::Ended);
        if !app.database.job(&object.id).await?.is_some_and(is_wanted) {
            app.host.remove(&object).await?;
            app.metrics.strays.inc();
            tracing::info!("swept the stray {} from namespace {} of {cluster}", object.name, object.namespace);
        }
    }
    Ok(())
}

impl App {
    /// Forgets the ended jobs that are too old, and then the oldest until the rest fit.
    pub async fn prune(&self, age: Option<Duration>, max_bytes: Option<u64>, dry_run: bool) -> Result<Pruned> {
        let oldest = ago(age.unwrap_or(self.config.keep_for));
        let jobs = self.database.ended_before(i64::MAX).await?;
        let mut pruned = Pruned::default();
        (pruned.kept, pruned.kept_bytes) = (jobs.len() as u64, jobs.iter().map(|(.., size)| *size as u64).sum());
        for (id, ended, size) in jobs {
            if ended > oldest && max_bytes.is_none_or(|most| pruned.kept_bytes <= most) {
                break;
            }
            if !dry_run {
                self.forget(&id).await?;
            }
            (pruned.removed, pruned.freed_bytes) = (pruned.removed + 1, pruned.freed_bytes + size as u64);
            (pruned.kept, pruned.kept_bytes) = (pruned.kept - 1, pruned.kept_bytes - size as u64);
        }
        if !dry_run {
            self.database.drop_receipts_before(ago(RECEIPTS_LAST)).await?;
            for upload in self.blobs.uploads_before(ago(DAY)).await? {
                self.forget_unless_used(&upload).await?;
            }
        }
        Ok(pruned)
    }
}
