//! The routes that add jobs.

use super::Shared;
use super::extract::{Body, Caller, Path, Query};
use crate::acceptance::Accepted;
use crate::app::App;
use crate::db::Job;
use crate::problem::{Problem, Result};
use crate::submission::{Checked, Request};
use crate::vault;
use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

#[derive(Clone, Copy, PartialEq, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum Checker {
    Client,
    Server,
}

#[derive(Deserialize, IntoParams)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Options {
    /// Queue nothing, and give the final objects. With `server` a cluster checks them too.
    #[param(inline)]
    dry_run: Option<Checker>,
}

/// What a submission would create, with the values of Secrets left out.
#[derive(Serialize, ToSchema)]
struct Rendered {
    #[schema(value_type = Vec<Object>)]
    objects: Vec<Value>,
    warnings: Vec<String>,
}

/// Submit jobs
///
/// The reply comes once the submission is durable.
#[utoipa::path(post, path = "/jobs", request_body = Request,
    params(Options, ("Idempotency-Key" = Option<String>, Header, description = "Makes a retry of the same body safe")),
    responses((status = 201, body = Accepted, description = "Queued"), (status = 200, body = Rendered, description = "A dry run")))]
pub async fn submit(
    State(app): Shared,
    caller: Caller,
    Query(options): Query<Options>,
    headers: HeaderMap,
    body: Body<Request>,
) -> Result<Response> {
    take(&app, &caller, options, &headers, body, None).await
}

/// Run a job again
///
/// The body's options change the copy. It passes the policy as any submission does.
#[utoipa::path(post, path = "/jobs/{id}/rerun", request_body = Request,
    params(("id" = String, Path), Options, ("Idempotency-Key" = Option<String>, Header, description = "Makes a retry safe")),
    responses((status = 201, body = Accepted, description = "Queued"), (status = 200, body = Rendered, description = "A dry run")))]
pub async fn rerun(
    State(app): Shared,
    caller: Caller,
    Path(id): Path,
    Query(options): Query<Options>,
    headers: HeaderMap,
    Body(request, bytes): Body<Request>,
) -> Result<Response> {
    let source = app.job_for(&caller, &id).await?;
    take(&app, &caller, options, &headers, Body(request.copying(&source)?, bytes), Some(source)).await
}

async fn take(
    app: &App,
    caller: &Caller,
    options: Options,
    headers: &HeaderMap,
    Body(request, bytes): Body<Request>,
    source: Option<Job>,
) -> Result<Response> {
    let copied = source.as_ref().map_or("", |job| &job.id).as_bytes();
    let key = headers.get("idempotency-key").filter(|key| !key.is_empty());
    let key = key.map(|key| app.key(&caller.name, key.as_bytes(), &[copied, &bytes]));
    let checked = app.check(caller, &vault::new_id(), request, source).await;
    let Some(checker) = options.dry_run else {
        return Ok((StatusCode::CREATED, Json(app.accept(caller, checked, key).await?)).into_response());
    };
    let Checked { prepared, target, .. } = checked?;
    let judge = match checker {
        Checker::Client => None,
        Checker::Server => {
            let up = app.places_for(&target).find(|place| app.signals.outage(&place.name).is_none());
            let none =
                || Problem::unavailable("no cluster is up to check the objects").reason(towline::Reason::Unreachable);
            Some(up.ok_or_else(none)?.name.as_str())
        }
    };
    let objects = app.host.render(&prepared, judge).await?;
    Ok(Json(Rendered { objects, warnings: prepared.warnings }).into_response())
}
