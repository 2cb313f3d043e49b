//! The routes that find, stop and remove jobs.

use super::extract::{Caller, Path, Query};
use super::{JobDocument, Shared};
use crate::access::{Principal, Role};
use crate::app::App;
use crate::db::{self, Job, JobFilter, Phase, Removal};
use crate::problem::{Problem, Result};
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use std::time::Duration;
use towline::JobStatus;
use towline_core::status::{Standstill, Verdict};
use towline_core::syntax::selector::Selector;
use towline_core::syntax::{choice, duration};
use utoipa::{IntoParams, ToSchema};

const USUAL_PAGE: u32 = 100;
const LARGEST_PAGE: u32 = 1000;
/// A page ends after this many rows were read, however few of them the selector kept.
const MOST_READ: usize = 10_000;
/// How long a request waits for the end that it ordered, before it answers 202.
const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Default, PartialEq, Deserialize, IntoParams)]
#[serde(default, rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct Filter {
    /// Without it, all that the token may see.
    namespace: Option<String>,
    /// A cluster or a region.
    cluster: Option<String>,
    /// States, with commas between.
    state: Option<String>,
    /// Labels, as `kubectl -l` reads them.
    selector: Option<String>,
    name: Option<String>,
    /// Job or Pod.
    kind: Option<String>,
    submitter: Option<String>,
    /// Only jobs that were submitted at least this long ago, such as 3d.
    older_than: Option<String>,
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default)]
#[into_params(parameter_in = Query)]
pub struct Paging {
    /// Add the jobs that were deleted.
    history: bool,
    #[param(minimum = 1, maximum = 1000)]
    limit: Option<u32>,
    /// The `next` of the page before.
    cursor: Option<i64>,
}

#[derive(Default, Deserialize, IntoParams)]
#[serde(default, rename_all = "camelCase")]
#[into_params(parameter_in = Query)]
pub struct Deletion {
    /// Also remove the record and the output.
    purge: bool,
    /// Change nothing.
    dry_run: bool,
}

#[derive(Serialize, ToSchema)]
pub struct Page {
    #[schema(value_type = Vec<JobDocument>)]
    jobs: Vec<JobStatus>,
    /// The ids of those that have been deleted from their cluster.
    deleted: Vec<String>,
    /// The cursor of the next page, if there may be one.
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<i64>,
}

impl Page {
    fn of(app: &App, jobs: &[Job], next: Option<i64>) -> Self {
        let deleted = jobs.iter().filter(|job| job.is_deleted).map(|job| job.id.clone()).collect();
        Self { jobs: jobs.iter().map(|job| app.status_of(job)).collect(), deleted, next }
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Detail {
    #[serde(flatten)]
    status: JobStatus,
    /// How the main container ended, while another holds the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    main_result: Option<Verdict>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Waiting {
    /// Whether to wait some seconds for the job's end; the default is true.
    wait: Option<bool>,
}

impl Filter {
    fn read(self, app: &App, caller: &Principal, with_deleted: bool) -> Result<(JobFilter, Selector)> {
        self.namespace.iter().try_for_each(|namespace| caller.needs_namespace(namespace))?;
        let target = self.cluster.as_deref().map(|cluster| app.target(Some(cluster))).transpose()?;
        let places = target.iter().flat_map(|target| app.places_for(target)).flat_map(|place| place.targets());
        let states =
            self.state.iter().flat_map(|states| states.split(',')).map(|state| choice(state, &towline::State::NAMES));
        let age = self.older_than.as_deref().map(duration::parse).transpose()?;
        let kind = self.kind.as_deref().map(|kind| choice(kind, &["Job", "Pod"])).transpose()?;
        let filter = JobFilter {
            places: places.map(str::to_owned).collect(),
            states: states.map(|state| state.map(str::to_owned)).collect::<Result<_, _>>()?,
            namespaces: self.namespace.map_or_else(|| caller.namespaces.clone(), |namespace| vec![namespace]),
            names: self.name.into_iter().collect(),
            kinds: kind.into_iter().map(str::to_owned).collect(),
            submitters: self.submitter.into_iter().collect(),
            created_before: age.map(|age| db::now() - age.as_millis() as i64),
            with_deleted,
        };
        Ok((filter, Selector::parse(&self.selector.unwrap_or_default()).map_err(|error| error.within("selector"))?))
    }
}

async fn search(app: &App, caller: &Principal, filter: Filter, paging: Paging) -> Result<(Vec<Job>, Option<i64>)> {
    let limit = Some(paging.limit.unwrap_or(USUAL_PAGE)).filter(|limit| (1..=LARGEST_PAGE).contains(limit));
    let limit = limit.ok_or_else(|| Problem::invalid(format!("limit must be from 1 to {LARGEST_PAGE}")))? as usize;
    let (filter, selector) = filter.read(app, caller, paging.history)?;
    let (mut found, mut cursor, mut read) = (Vec::new(), paging.cursor, 0);
    while read < MOST_READ {
        let size = if read == 0 { limit + 1 } else { LARGEST_PAGE as usize };
        let jobs = app.database.jobs(&filter, cursor, size as i64).await?;
        let is_last = jobs.len() < size;
        read += size;
        for job in jobs {
            if found.len() == limit {
                return Ok((found, cursor));
            }
            cursor = Some(job.seq);
            found.extend(selector.matches(&job.report.status.labels).then_some(job));
        }
        if is_last {
            return Ok((found, None));
        }
    }
    Ok((found, cursor))
}

/// List jobs, newest first
#[utoipa::path(get, path = "/jobs", operation_id = "list_jobs", params(Filter, Paging),
    responses((status = 200, body = Page, description = "A page")))]
pub async fn list(
    State(app): Shared,
    caller: Caller,
    Query(filter): Query<Filter>,
    Query(paging): Query<Paging>,
) -> Result<Json<Page>> {
    let (jobs, next) = search(&app, &caller, filter, paging).await?;
    Ok(Json(Page::of(&app, &jobs, next)))
}

/// Get a job
#[utoipa::path(get, path = "/jobs/{id}", operation_id = "get_job", params(("id" = String, Path)),
    responses((status = 200, body = JobDocument, description = "The job")))]
pub async fn get(State(app): Shared, caller: Caller, Path(id): Path) -> Result<Json<Detail>> {
    let job = app.job_for(&caller, &id).await?;
    let status = app.full_status_of(&job).await?;
    let main_result =
        if let Some(Standstill::HeldBySidecar(verdict)) = job.report.standstill { Some(verdict) } else { None };
    Ok(Json(Detail { status, main_result }))
}

/// The latest Kubernetes Events about a job, as lines for people
#[utoipa::path(get, path = "/jobs/{id}/cluster-events", params(("id" = String, Path)),
    responses((status = 200, body = Vec<String>, description = "The lines")))]
pub async fn cluster_events(State(app): Shared, caller: Caller, Path(id): Path) -> Result<Json<Vec<String>>> {
    let job = app.job_for(&caller, &id).await?;
    let has_any = !job.uid.is_empty() && app.signals.is_up(&job.cluster);
    Ok(Json(if has_any { app.host.recent_events(&job.report.status).await? } else { Vec::new() }))
}

/// Waits a little for what was ordered, and gives the job as it then is, unless it is gone.
async fn await_order(app: &App, id: &str, is_done: impl Fn(&Job) -> bool) -> Result<Option<Job>> {
    let (mut changes, start) = (app.signals.watch_job(id), tokio::time::Instant::now());
    loop {
        let job = app.database.job(id).await?;
        if job.as_ref().is_none_or(&is_done) || start.elapsed() > PATIENCE || app.signals.shutdown.is_cancelled() {
            return Ok(job);
        }
        tokio::time::timeout(Duration::from_millis(250), changes.changed()).await.ok();
    }
}

/// Cancel a job
///
/// Its record and output stay. It is safe to repeat.
#[utoipa::path(post, path = "/jobs/{id}/cancel", params(("id" = String, Path), Waiting), responses(
    (status = 200, body = JobDocument, description = "It has ended"),
    (status = 202, body = JobDocument, description = "It is going to end")))]
pub async fn cancel(
    State(app): Shared,
    caller: Caller,
    Path(id): Path,
    Query(waiting): Query<Waiting>,
) -> Result<(StatusCode, Json<JobStatus>)> {
    caller.needs(Role::Submit, "cancel jobs")?;
    let job = app.job_to_change(&caller, &id).await?;
    app.stop(&job, None).await?;
    let job =
        await_order(&app, &id, |job| job.phase == Phase::Ended || waiting.wait == Some(false)).await?.unwrap_or(job);
    Ok((if job.phase == Phase::Ended { StatusCode::OK } else { StatusCode::ACCEPTED }, Json(app.status_of(&job))))
}

impl Deletion {
    fn removal(&self) -> Option<Removal> {
        Some(if self.purge { Removal::Purge } else { Removal::Delete })
    }
}

/// Delete a job with its pods
#[utoipa::path(delete, path = "/jobs/{id}", operation_id = "delete_job", params(("id" = String, Path), Deletion),
    responses((status = 204, description = "It is deleted"), (status = 202, description = "It is going to be")))]
pub async fn delete(
    State(app): Shared,
    caller: Caller,
    Path(id): Path,
    Query(deletion): Query<Deletion>,
) -> Result<StatusCode> {
    caller.needs(Role::Submit, "delete jobs")?;
    let job = app.job_to_change(&caller, &id).await?;
    if deletion.dry_run {
        return Ok(StatusCode::NO_CONTENT);
    }
    app.stop(&job, deletion.removal()).await?;
    let is_done = |job: &Job| job.removal.is_none();
    let left = await_order(&app, &id, is_done).await?;
    Ok(if left.as_ref().is_none_or(is_done) { StatusCode::NO_CONTENT } else { StatusCode::ACCEPTED })
}

/// Delete the jobs that match
///
/// It takes at least one filter, and deletes a page at a time.
#[utoipa::path(delete, path = "/jobs", params(Filter, Paging, Deletion),
    responses((status = 202, body = Page, description = "The jobs that are going to be deleted")))]
pub async fn delete_many(
    State(app): Shared,
    caller: Caller,
    Query(filter): Query<Filter>,
    Query(mut paging): Query<Paging>,
    Query(deletion): Query<Deletion>,
) -> Result<(StatusCode, Json<Page>)> {
    caller.needs(Role::Submit, "delete jobs")?;
    // An unset shell variable must not come to mean every job.
    let is_blank = [&filter.selector, &filter.cluster].into_iter().flatten().any(|text| text.trim().is_empty());
    if filter == Filter::default() || is_blank {
        return Err(Problem::invalid("say which jobs to delete, with a filter that is not empty"));
    }
    (paging.history, paging.limit) = (paging.history || deletion.purge, paging.limit.or(Some(LARGEST_PAGE)));
    let (mut jobs, next) = search(&app, &caller, filter, paging).await?;
    jobs.retain(|job| job.may_be_changed_by(&caller));
    for job in jobs.iter().filter(|_| !deletion.dry_run) {
        app.stop(job, deletion.removal()).await?;
    }
    Ok((StatusCode::ACCEPTED, Json(Page::of(&app, &jobs, next))))
}
