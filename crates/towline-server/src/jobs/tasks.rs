//! An array's tasks, with their rows in the file of `--each`.

use crate::app::App;
use crate::error::{Problem, Result};
use crate::log_store::tasks_path;
use crate::model::{Job, Launch, Phase};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use towline::internal::{TaskPage, TaskQuery};
use towline_core::job_files::TaskTable;
use towline_core::status::Report;
use towline_core::syntax::indexes::{self, MOST_TASKS};
use towline_core::task_rows::task_rows;

const DEFAULT_PAGE_SIZE: u32 = 1000;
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
    let limit = query.limit.unwrap_or(DEFAULT_PAGE_SIZE) as usize;
    if !(1..=MOST_TASKS).contains(&limit) {
        return Err(Problem::invalid(format!("limit must be from 1 to {MOST_TASKS}")));
    }
    let status = &job.report.status;
    // A job of the first release has its indexes only in its status, if there.
    let counted = || status.tasks.map(|_| format!("0-{}", status.completions.saturating_sub(1)));
    let of_status = || Some(status.indexes.clone()).filter(|ranges| !ranges.is_empty()).or_else(counted);
    let ranges = app.database.stored_options(&job.id).await?.indexes.or_else(of_status);
    let ranges =
        ranges.ok_or_else(|| Problem::invalid(format!("job {} is no array, so it has no tasks", status.name)))?;
    let mut tasks = task_rows(&full_report(app, job).await?, &indexes::parse(&ranges)?);
    tasks.retain(|task| query.state.is_none_or(|state| task.state == state));
    let total = tasks.len();
    let mut tasks: Vec<_> = tasks.into_iter().skip(query.offset as usize).take(limit).collect();
    let columns = packed_tasks(app, job).await?.map(|packed| TaskTable::fill_in(&packed, &mut tasks));
    Ok(TaskPage { columns: columns.unwrap_or_default(), total, tasks })
}
