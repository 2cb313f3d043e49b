//! The route of an array's tasks.

use crate::app::Work;
use crate::error::Result;
use crate::http::extract::{AppState, Caller, Path, Query, in_turn};
use crate::jobs;
use axum::Json;
use axum::extract::State;
use axum::response::Response;
use towline::internal::{TaskPage, TaskQuery};

/// An array's tasks, by index
#[utoipa::path(get, path = "/jobs/{id}/tasks", operation_id = "list_tasks", params(("id" = String, Path), TaskQuery),
    responses((status = 200, body = TaskPage, description = "A page")))]
pub async fn list(
    State(app): AppState,
    caller: Caller,
    Path(id): Path,
    Query(query): Query<TaskQuery>,
) -> Result<Response> {
    in_turn(app, caller, Work::Read, |app, caller| async move {
        let job = jobs::find(&app, &caller, &id).await?;
        Ok(Json(jobs::task_page(&app, &job, &query).await?))
    })
    .await
}
