//! An array's tasks, with their rows in the file of `--each`.

use crate::app::App;
use crate::error::Result;
use crate::log_store::tasks_path;
use crate::model::{Job, Launch, Phase};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use towline::internal::{TaskPage, TaskQuery};
use towline_core::status::Report;

/// The status of a job that has not ended lists no more attempts.
const LATEST_ATTEMPTS: usize = 100;

/// Stores the job's table, if it has one, since its payload is about to be erased.
pub async fn keep_tasks(app: &App, launch: &Launch) -> Result<()> {
    if let Some(packed) = launch.definition.packed_tasks() {
        let encrypted = app.crypto.encrypt(&launch.id, &STANDARD.encode(packed))?;
        app.log_store.put(&tasks_path(&launch.id), encrypted).await?;
    }
    Ok(())
}

/// The job's table as a pod reads it. None if it has none, or that cannot be read.
pub async fn packed_tasks(app: &App, job: &Job) -> Result<Option<Vec<u8>>> {
    if job.phase != Phase::Ended
        && let Some(payload) = app.database.payload(&job.id).await?
    {
        return Ok(app.crypto.decrypt::<Launch>(&job.id, payload).and_then(|launch| launch.definition.packed_tasks()));
    }
    let Some(stored) = app.log_store.read(&tasks_path(&job.id)).await? else { return Ok(None) };
    let text = app.crypto.decrypt::<String>(&job.id, stored.bytes().await?.into());
    Ok(text.and_then(|text| STANDARD.decode(text).ok()))
}

/// The stored report, unless that leaves out attempts which only the cluster has now.
async fn full_report(app: &App, job: &Job) -> Result<Report> {
    let Report { status, open_tasks, .. } = &job.report;
    if job.phase == Phase::Ended || open_tasks.is_some() || status.attempts.len() < LATEST_ATTEMPTS {
        return Ok(job.report.clone());
    }
    Ok(app.backends.present_status(status).await?.into())
}

pub async fn task_page(app: &App, job: &Job, query: &TaskQuery) -> Result<TaskPage> {
    let ranges = app.database.stored_options(&job.id).await?.indexes;
    let table = packed_tasks(app, job).await?;
    Ok(TaskPage::new(&full_report(app, job).await?, ranges, table.as_deref(), query)?)
}
