//! The routes that find, stop and remove jobs.

use crate::app::{App, Work, signal_or_poll};
use crate::auth::Permissions;
use crate::error::{Problem, Result};
use crate::http::extract::{AppState, Caller, Path, Query, in_turn};
use crate::jobs;
use crate::model::{Job, Phase, Removal};
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use std::time::Duration;
use tokio::time::Instant;
use towline::JobStatus;
use towline::internal::{CancelQuery, DeleteQuery, FilterQuery, JobDetail, JobPage, JobSchema, PageQuery, Role};
use towline_core::status::Standstill;

/// How long a request waits for the end that it asked for, before it answers 202.
const LONGEST_WAIT: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(250);

fn page_of(app: &App, jobs: &[Job], next: Option<i64>) -> JobPage {
    let deleted = jobs.iter().filter(|job| job.is_deleted).map(|job| job.id.clone()).collect();
    JobPage { jobs: jobs.iter().map(|job| app.status_of(job)).collect(), deleted, next }
}

/// List jobs, newest first
#[utoipa::path(get, path = "/jobs", operation_id = "list_jobs", params(FilterQuery, PageQuery),
    responses((status = 200, body = JobPage, description = "A page")))]
pub async fn list(
    State(app): AppState,
    caller: Caller,
    Query(filter): Query<FilterQuery>,
    Query(paging): Query<PageQuery>,
) -> Result<Response> {
    in_turn(app, caller, Work::Read, |app, caller| async move {
        let (jobs, next) = jobs::search(&app, &caller, &filter, &paging).await?;
        Ok(Json(page_of(&app, &jobs, next)))
    })
    .await
}

/// Get a job
#[utoipa::path(get, path = "/jobs/{id}", operation_id = "get_job", params(("id" = String, Path)),
    responses((status = 200, body = JobSchema, description = "The job")))]
pub async fn get(State(app): AppState, caller: Caller, Path(id): Path) -> Result<Json<JobDetail>> {
    let job = jobs::find(&app, &caller, &id).await?;
    let mut status = app.status_of(&job);
    if job.phase == Phase::Queued {
        status.position = Some(app.database.position(&job).await? as u32);
    }
    let main_result = match job.report.standstill {
        Some(Standstill::HeldBySidecar(verdict)) => Some(verdict),
        _ => None,
    };
    Ok(Json(JobDetail { status, main_result }))
}

/// The latest Kubernetes Events about a job, as lines for people
#[utoipa::path(get, path = "/jobs/{id}/cluster-events", params(("id" = String, Path)),
    responses((status = 200, body = Vec<String>, description = "The lines")))]
pub async fn cluster_events(State(app): AppState, caller: Caller, Path(id): Path) -> Result<Json<Vec<String>>> {
    let job = jobs::find(&app, &caller, &id).await?;
    if job.uid.is_empty() || !app.signals.is_up(&job.cluster) {
        return Ok(Json(Vec::new()));
    }
    Ok(Json(app.backends.recent_events(&job.report.status).await?))
}

/// Waits a little for what was requested, and gives the job as it then is, unless it is gone.
async fn wait_briefly(app: &App, id: &str, is_done: impl Fn(&Job) -> bool) -> Result<Option<Job>> {
    let mut changes = app.signals.watch_job(id);
    let start = Instant::now();
    loop {
        let job = app.database.job(id).await?;
        if job.as_ref().is_none_or(&is_done) || start.elapsed() > LONGEST_WAIT || app.signals.shutdown.is_cancelled() {
            return Ok(job);
        }
        signal_or_poll(changes.changed(), POLL).await;
    }
}

/// Cancel a job
///
/// Its record and output stay. It is safe to repeat.
#[utoipa::path(post, path = "/jobs/{id}/cancel", params(("id" = String, Path), CancelQuery), responses(
    (status = 200, body = JobSchema, description = "It has ended"),
    (status = 202, body = JobSchema, description = "It is going to end")))]
pub async fn cancel(
    State(app): AppState,
    caller: Caller,
    Path(id): Path,
    Query(waiting): Query<CancelQuery>,
) -> Result<(StatusCode, Json<JobStatus>)> {
    caller.require_role(Role::Submit, "cancel jobs")?;
    let job = jobs::find_to_change(&app, &caller, &id).await?;
    jobs::stop(&app, &job, None).await?;
    let is_done = |job: &Job| job.phase == Phase::Ended || waiting.wait == Some(false);
    let job = wait_briefly(&app, &id, is_done).await?.unwrap_or(job);
    let code = if job.phase == Phase::Ended { StatusCode::OK } else { StatusCode::ACCEPTED };
    Ok((code, Json(app.status_of(&job))))
}

/// End a pool as one that has succeeded
///
/// It is for the pool's submitter and administrators.
#[utoipa::path(post, path = "/jobs/{id}/finish", params(("id" = String, Path)),
    responses((status = 202, description = "It is going to end")))]
pub async fn finish(State(app): AppState, caller: Caller, Path(id): Path) -> Result<StatusCode> {
    caller.require_role(Role::Submit, "end pools")?;
    let job = jobs::find_to_change(&app, &caller, &id).await?;
    if !caller.owns(&job) {
        return Err(Problem::forbidden("only its submitter and administrators may say that a pool has succeeded"));
    }
    if !app.database.stored_options(&job.id).await?.is_pool {
        return Err(Problem::invalid("the job is no pool, so only its command can make it succeed"));
    }
    jobs::finish(&app, &job).await?;
    Ok(StatusCode::ACCEPTED)
}

fn removal(query: &DeleteQuery) -> Removal {
    if query.purge { Removal::Purge } else { Removal::Delete }
}

/// Delete a job with its pods
#[utoipa::path(delete, path = "/jobs/{id}", operation_id = "delete_job", params(("id" = String, Path), DeleteQuery),
    responses((status = 204, description = "It is deleted"), (status = 202, description = "It is going to be")))]
pub async fn delete(
    State(app): AppState,
    caller: Caller,
    Path(id): Path,
    Query(deletion): Query<DeleteQuery>,
) -> Result<StatusCode> {
    caller.require_role(Role::Submit, "delete jobs")?;
    let job = jobs::find_to_change(&app, &caller, &id).await?;
    if deletion.dry_run {
        return Ok(StatusCode::NO_CONTENT);
    }
    jobs::stop(&app, &job, Some(removal(&deletion))).await?;
    let is_done = |job: &Job| job.removal.is_none();
    let left = wait_briefly(&app, &id, is_done).await?;
    Ok(if left.as_ref().is_none_or(is_done) { StatusCode::NO_CONTENT } else { StatusCode::ACCEPTED })
}

/// Delete the jobs that match
///
/// It takes at least one filter, and deletes a page at a time.
#[utoipa::path(delete, path = "/jobs", params(FilterQuery, PageQuery, DeleteQuery),
    responses((status = 202, body = JobPage, description = "The jobs that are going to be deleted")))]
pub async fn delete_many(
    State(app): AppState,
    caller: Caller,
    Query(filter): Query<FilterQuery>,
    Query(mut paging): Query<PageQuery>,
    Query(deletion): Query<DeleteQuery>,
) -> Result<(StatusCode, Json<JobPage>)> {
    caller.require_role(Role::Submit, "delete jobs")?;
    // An unset shell variable must not come to mean every job.
    let is_blank =
        [&filter.selector, &filter.cluster, &filter.search].into_iter().flatten().any(|text| text.trim().is_empty());
    if filter == FilterQuery::default() || is_blank {
        return Err(Problem::invalid("say which jobs to delete, with a filter that is not empty"));
    }
    paging.history |= deletion.purge;
    paging.limit.get_or_insert(PageQuery::MAX_LIMIT);
    let (mut jobs, next) = jobs::search(&app, &caller, &filter, &paging).await?;
    jobs.retain(|job| caller.may_change(job));
    if !deletion.dry_run {
        for job in &jobs {
            jobs::stop(&app, job, Some(removal(&deletion))).await?;
        }
    }
    Ok((StatusCode::ACCEPTED, Json(page_of(&app, &jobs, next))))
}
