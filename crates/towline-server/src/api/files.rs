//! The routes of the files that jobs are sent, and of the outputs that they leave.

use super::Shared;
use super::extract::{Caller, Path, Query, check_length, next_chunk, too_large};
use crate::access::Role;
use crate::blobs;
use crate::problem::{Problem, Result};
use crate::vault;
use axum::Json;
use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use towline::hosting::Parked;
use utoipa::{IntoParams, ToSchema};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Trial {
    /// Keep nothing, and only say whether an upload of this many bytes would be taken.
    check: Option<u64>,
}

#[derive(Serialize, ToSchema)]
pub struct Uploaded {
    /// What the same token's submission names it by, as `files.upload`.
    upload: String,
}

/// Upload the archive of a `--send` that is too large for a Secret
#[utoipa::path(post, path = "/uploads", params(Trial), request_body(content = String, content_type = "application/octet-stream"),
    responses((status = 201, body = Uploaded, description = "It is stored"), (status = 204, description = "It would be taken")))]
pub async fn upload(
    State(app): Shared,
    caller: Caller,
    Query(trial): Query<Trial>,
    request: Request,
) -> Result<Response> {
    caller.needs(Role::Submit, "upload files")?;
    let limit = app.config.limits.files_size;
    match trial.check {
        Some(size) if size > limit as u64 => return Err(too_large(limit).hint("send less")),
        Some(_) => return Ok(StatusCode::NO_CONTENT.into_response()),
        None => check_length(request.headers(), limit)?,
    }
    let chunks = futures::stream::try_unfold((request.into_body().into_data_stream(), 0), async |(mut body, size)| {
        match next_chunk(&mut body).await? {
            Some(chunk) if size + chunk.len() > limit => Err(too_large(limit)),
            chunk => Ok(chunk.map(|chunk| (chunk.clone(), (body, size + chunk.len())))),
        }
    });
    let upload = vault::new_id();
    app.blobs.write(blobs::upload_path(&app.upload_name(&caller, &upload)), chunks).await?;
    Ok((StatusCode::CREATED, Json(Uploaded { upload })).into_response())
}

#[derive(Serialize, ToSchema)]
pub struct Outputs {
    /// The job's `fetch` options.
    fetch: Vec<String>,
    /// For each `pod` and each `number` among those, an archive or a `problem`.
    #[schema(value_type = Vec<Object>)]
    outputs: Vec<Parked>,
}

/// The outputs that the service has kept of a job
#[utoipa::path(get, path = "/jobs/{id}/outputs", params(("id" = String, Path)),
    responses((status = 200, body = Outputs, description = "The outputs so far")))]
pub async fn outputs(State(app): Shared, caller: Caller, Path(id): Path) -> Result<Json<Outputs>> {
    let id = app.job_for(&caller, &id).await?.id;
    Ok(Json(Outputs { fetch: app.database.terms(&id).await?.fetch, outputs: app.database.parked(&id).await? }))
}

/// One output, as the tar archive that its pod gave
#[utoipa::path(get, path = "/jobs/{id}/outputs/{pod}/{number}",
    params(("id" = String, Path), ("pod" = String, Path), ("number" = u32, Path)),
    responses((status = 200, content_type = "application/x-tar", description = "The archive")))]
pub async fn output(
    State(app): Shared,
    caller: Caller,
    Path((id, pod, number)): Path<(String, String, u32)>,
) -> Result<Response> {
    let archive = app.blobs.read(&blobs::output_path(&app.job_for(&caller, &id).await?.id, &pod, number)).await?;
    let archive = archive.ok_or_else(|| Problem::not_found("such output"))?;
    let headers = [(CONTENT_TYPE, "application/x-tar".to_owned()), (CONTENT_LENGTH, archive.meta.size.to_string())];
    Ok((headers, Body::from_stream(archive.into_stream())).into_response())
}
