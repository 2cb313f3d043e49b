//! The routes of stored job templates.

use crate::app::Work;
use crate::auth::Permissions;
use crate::error::{Problem, Result};
use crate::http::extract::{AppState, Caller, Path, RawBody, in_turn};
use crate::model::Template;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use towline::internal::Role;
use towline_core::quoted;
use towline_core::syntax::names;

fn missing(name: &str) -> Problem {
    Problem::not_found(format_args!("template {}", quoted(name)))
}

/// List the templates
#[utoipa::path(get, path = "/templates", operation_id = "list_templates",
    responses((status = 200, body = BTreeMap<String, Template>, description = "The templates by name")))]
pub async fn list(State(app): AppState, caller: Caller) -> Result<Response> {
    in_turn(app, caller, Work::Read, |app, _| async move { Ok(Json(app.database.templates().await?)) }).await
}

/// Get a template
#[utoipa::path(get, path = "/templates/{name}", operation_id = "get_template", params(("name" = String, Path)),
    responses((status = 200, body = Template, description = "The template")))]
pub async fn get(State(app): AppState, caller: Caller, Path(name): Path) -> Result<Response> {
    in_turn(app, caller, Work::Read, |app, _| async move {
        app.database.template(&name).await?.map(Json).ok_or_else(|| missing(&name))
    })
    .await
}

/// Store a template
///
/// Every token can read it, so it should hold no secret.
#[utoipa::path(put, path = "/templates/{name}", operation_id = "put_template", params(("name" = String, Path)),
    request_body = Template, responses((status = 200, body = Template, description = "It is stored")))]
pub async fn put(State(app): AppState, caller: Caller, Path(name): Path, body: RawBody) -> Result<Response> {
    in_turn(app, caller, Work::Submit, |app, caller| async move {
        let template: Template = body.parse(&app)?;
        caller.require_role(Role::Admin, "store templates")?;
        template.validate(app.config.limits.budget())?;
        app.database.put_template(names::object_name(&name)?, &template).await?;
        Ok(Json(template))
    })
    .await
}

/// Delete a template
#[utoipa::path(delete, path = "/templates/{name}", operation_id = "delete_template", params(("name" = String, Path)),
    responses((status = 204, description = "It is deleted")))]
pub async fn delete(State(app): AppState, caller: Caller, Path(name): Path) -> Result<StatusCode> {
    caller.require_role(Role::Admin, "delete templates")?;
    if !app.database.delete_template(&name).await? {
        return Err(missing(&name));
    }
    Ok(StatusCode::NO_CONTENT)
}
