//! Removes the records, output and files of ended jobs.

use crate::app::App;
use crate::db::ago;
use crate::error::Result;
use std::time::Duration;
use towline::Pruned;

/// A day longer than SQS can keep a message.
const IDEMPOTENCY_LIFETIME: Duration = Duration::from_secs(15 * 86_400);
const UNUSED_UPLOAD_LIFETIME: Duration = Duration::from_secs(86_400);

/// Removes a job's output and then its record, so that a crash between leaves nothing unowned.
pub async fn purge(app: &App, id: &str) -> Result<()> {
    // Another replica may have purged it. An upload that is missed here goes with the next pruning.
    let upload = app.database.stored_options(id).await.ok().and_then(|options| options.upload);
    app.log_store.delete_job(id).await?;
    app.database.delete_job(id).await?;
    if let Some((upload, _)) = upload {
        delete_upload_unless_used(app, &upload.name).await?;
    }
    Ok(())
}

async fn delete_upload_unless_used(app: &App, name: &str) -> Result<()> {
    if !app.database.is_upload_used(name).await? {
        app.log_store.delete_upload(name).await?;
    }
    Ok(())
}

/// Purges the ended jobs that are too old, and then the oldest until the rest fit.
pub async fn prune(app: &App, age: Option<Duration>, max_bytes: Option<u64>, dry_run: bool) -> Result<Pruned> {
    let oldest = ago(age.unwrap_or(app.config.keep_for));
    let jobs = app.database.ended_jobs().await?;
    let mut pruned = Pruned::default();
    pruned.kept = jobs.len() as u64;
    pruned.kept_bytes = jobs.iter().map(|job| job.size).sum();
    for job in jobs {
        if job.ended > oldest && max_bytes.is_none_or(|most| pruned.kept_bytes <= most) {
            break;
        }
        if !dry_run {
            purge(app, &job.id).await?;
        }
        pruned.removed += 1;
        pruned.freed_bytes += job.size;
        pruned.kept -= 1;
        pruned.kept_bytes -= job.size;
    }
    if !dry_run {
        app.database.delete_idempotency_records_before(ago(IDEMPOTENCY_LIFETIME)).await?;
        app.database.delete_entries_before(ago(app.config.keep_for)).await?;
        for upload in app.log_store.uploads_before(ago(UNUSED_UPLOAD_LIFETIME)).await? {
            delete_upload_unless_used(app, &upload).await?;
        }
    }
    Ok(pruned)
}
