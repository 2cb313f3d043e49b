//! The routes that tell what a job uses.

use crate::error::{Problem, Result};
use crate::http::extract::{AppState, Caller, Path};
use crate::jobs;
use crate::model::{Resources, Sample};
use axum::Json;
use axum::extract::State;
use serde::Serialize;
use towline::ResourceUse;
use towline::internal::measure_all;
use utoipa::ToSchema;

#[derive(Serialize, ToSchema)]
pub struct Usage {
    #[serde(flatten)]
    resources: Resources,
    /// Oldest first. A job with no agent has none.
    samples: Vec<Sample>,
}

/// What a job has used over time, beside its requests and limits
#[utoipa::path(get, path = "/jobs/{id}/usage", params(("id" = String, Path)),
    responses((status = 200, body = Usage, description = "The samples so far")))]
pub async fn usage(State(app): AppState, caller: Caller, Path(id): Path) -> Result<Json<Usage>> {
    let id = jobs::find(&app, &caller, &id).await?.id;
    let resources = app.database.stored_options(&id).await?.resources;
    Ok(Json(Usage { resources, samples: app.database.samples(&id).await? }))
}

/// What each of a job's running pods uses now
#[utoipa::path(get, path = "/jobs/{id}/top", params(("id" = String, Path)),
    responses((status = 200, body = Vec<Object>, description = "The pods, as `towline top -o json` prints them")))]
pub async fn top(State(app): AppState, caller: Caller, Path(id): Path) -> Result<Json<Vec<ResourceUse>>> {
    let job = jobs::find(&app, &caller, &id).await?;
    let _room = app.shares.room_for_socket(&caller.name)?;
    let measuring = measure_all(jobs::containers(&app, &job, None, None).await?, &job.report.status.name);
    let silent = |_| Problem::unavailable("the job's pods do not answer");
    Ok(Json(tokio::time::timeout(app.backends.patience(), measuring).await.map_err(silent)??))
}
