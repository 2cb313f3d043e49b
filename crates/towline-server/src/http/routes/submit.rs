//! The routes that add jobs.

use crate::app::{App, Work};
use crate::error::Result;
use crate::http::extract::{AppState, Caller, Path, Query, RawBody, in_turn};
use crate::submit::{IdempotencyKey, Incoming, accept, check, dry_run, rerun_request};
use crate::{crypto, jobs};
use axum::Json;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use std::sync::Arc;
use towline::internal::{DryRunReply, SubmitQuery, SubmitReply, SubmitRequest};

/// Submit jobs
///
/// The reply comes once the submission is durable.
#[utoipa::path(post, path = "/jobs", request_body = SubmitRequest,
    params(SubmitQuery, ("Idempotency-Key" = Option<String>, Header, description = "Makes a retry of the same body safe")),
    responses((status = 201, body = SubmitReply, description = "Queued"), (status = 200, body = DryRunReply, description = "A dry run")))]
pub async fn submit(
    State(app): AppState,
    caller: Caller,
    Query(query): Query<SubmitQuery>,
    headers: HeaderMap,
    body: RawBody,
) -> Result<Response> {
    submit_or_render(app, caller, query, headers, body, None).await
}

/// Run a job again
///
/// The body's options change the copy. It passes the policy as any submission does.
#[utoipa::path(post, path = "/jobs/{id}/rerun", request_body = SubmitRequest,
    params(("id" = String, Path), SubmitQuery, ("Idempotency-Key" = Option<String>, Header, description = "Makes a retry safe")),
    responses((status = 201, body = SubmitReply, description = "Queued"), (status = 200, body = DryRunReply, description = "A dry run")))]
pub async fn rerun(
    State(app): AppState,
    caller: Caller,
    Path(id): Path,
    Query(query): Query<SubmitQuery>,
    headers: HeaderMap,
    body: RawBody,
) -> Result<Response> {
    submit_or_render(app, caller, query, headers, body, Some(id)).await
}

/// `source_id` is that of the job to run again.
async fn read(
    app: Arc<App>,
    caller: Caller,
    headers: HeaderMap,
    body: RawBody,
    source_id: Option<String>,
) -> Result<Incoming> {
    let mut request: SubmitRequest = body.parse(&app)?;
    let mut source = None;
    if let Some(id) = &source_id {
        let job = jobs::find(&app, &caller, id).await?;
        request = rerun_request(request, &job)?;
        source = Some(job);
    }
    let source_id = source_id.unwrap_or_default();
    let key = headers.get("idempotency-key").filter(|key| !key.is_empty());
    let key = key.map(|key| {
        IdempotencyKey::new(&app.crypto, &caller.name, key.as_bytes(), &[source_id.as_bytes(), &body.bytes])
    });
    let checked = check(&app, &caller, &crypto::new_id(), request, source).await;
    Ok(Incoming { checked, key, sent_bytes: body.bytes.len() })
}

async fn submit_or_render(
    app: Arc<App>,
    caller: Caller,
    query: SubmitQuery,
    headers: HeaderMap,
    body: RawBody,
    source_id: Option<String>,
) -> Result<Response> {
    let reading = Box::pin(read(app.clone(), caller.clone(), headers, body, source_id));
    if let Some(mode) = query.dry_run {
        let render = |app: Arc<App>, _| async move { Ok(Json(dry_run(&app, reading.await?.checked?, mode).await?)) };
        return in_turn(app, caller, Work::Submit, render).await;
    }
    accept(&app, &caller.principal, reading, |accepted| (StatusCode::CREATED, Json(accepted.reply)).into_response())
        .await
}
