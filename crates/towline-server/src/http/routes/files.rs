//! The routes of the files that jobs are sent, and of the outputs that they leave.

use crate::auth::Permissions;
use crate::crypto;
use crate::error::{Problem, Result};
use crate::http::extract::{AppState, Caller, Path, Query, check_length, next_chunk, too_large};
use crate::log_store;
use crate::model::StoredOptions;
use crate::{jobs, submit};
use axum::Json;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use towline::internal::{OutputList, Role, UploadQuery, UploadReply};

/// Upload the archive of a `--send` that is too large for a Secret
#[utoipa::path(post, path = "/uploads", params(UploadQuery), request_body(content = String, content_type = "application/octet-stream"),
    responses((status = 201, body = UploadReply, description = "It is stored"), (status = 204, description = "It would be taken")))]
pub async fn upload(
    State(app): AppState,
    caller: Caller,
    Query(query): Query<UploadQuery>,
    request: Request,
) -> Result<Response> {
    caller.require_role(Role::Submit, "upload files")?;
    let limit = app.config.limits.files_size;
    match query.check {
        Some(size) if size > limit as u64 => return Err(too_large(limit).hint("send less")),
        Some(_) => return Ok(StatusCode::NO_CONTENT.into_response()),
        None => check_length(request.headers(), limit)?,
    }
    let body = request.into_body().into_data_stream();
    let chunks = futures::stream::try_unfold((body, 0), async |(mut body, received)| {
        let Some(chunk) = next_chunk(&mut body).await? else { return Ok(None) };
        let received = received + chunk.len();
        if received > limit {
            return Err(too_large(limit));
        }
        Ok(Some((chunk, (body, received))))
    });
    let upload = crypto::new_id();
    let path = log_store::upload_path(&submit::upload_name(&app, &caller, &upload));
    app.log_store.write(path, chunks).await?;
    Ok((StatusCode::CREATED, Json(UploadReply { upload })).into_response())
}

/// The outputs that the service has kept of a job
#[utoipa::path(get, path = "/jobs/{id}/outputs", params(("id" = String, Path)),
    responses((status = 200, body = OutputList, description = "The outputs so far")))]
pub async fn outputs(State(app): AppState, caller: Caller, Path(id): Path) -> Result<Json<OutputList>> {
    let id = jobs::find(&app, &caller, &id).await?.id;
    let StoredOptions { fetch, sync, .. } = app.database.stored_options(&id).await?;
    Ok(Json(OutputList { fetch, sync, outputs: app.database.outputs(&id).await? }))
}

/// One output, as the tar archive that its pod gave
#[utoipa::path(get, path = "/jobs/{id}/outputs/{pod}/{number}",
    params(("id" = String, Path), ("pod" = String, Path), ("number" = u32, Path)),
    responses((status = 200, content_type = "application/x-tar", description = "The archive")))]
pub async fn output(
    State(app): AppState,
    caller: Caller,
    Path((id, pod, number)): Path<(String, String, u32)>,
) -> Result<Response> {
    let job = jobs::find(&app, &caller, &id).await?;
    let archive = app.log_store.read(&log_store::output_path(&job.id, &pod, number)).await?;
    let archive = archive.ok_or_else(|| Problem::not_found("such output"))?;
    let headers = [(CONTENT_TYPE, "application/x-tar".to_owned()), (CONTENT_LENGTH, archive.meta.size.to_string())];
    Ok((headers, Body::from_stream(archive.into_stream())).into_response())
}
