//! The routes of stored job templates.

use super::Shared;
use super::extract::{Body, Caller, Path};
use crate::access::Role;
use crate::problem::{Problem, Result};
use crate::template::Template;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use std::collections::BTreeMap;
use towline_core::quoted;
use towline_core::syntax::names;

fn missing(name: &str) -> Problem {
    Problem::not_found(format_args!("template {}", quoted(name)))
}

/// List the templates
#[utoipa::path(get, path = "/templates", operation_id = "list_templates",
    responses((status = 200, body = BTreeMap<String, Template>, description = "The templates by name")))]
pub async fn list(State(app): Shared) -> Result<Json<BTreeMap<String, Template>>> {
    Ok(Json(app.database.templates().await?))
}

/// Get a template
#[utoipa::path(get, path = "/templates/{name}", operation_id = "get_template", params(("name" = String, Path)),
    responses((status = 200, body = Template, description = "The template")))]
pub async fn get(State(app): Shared, Path(name): Path) -> Result<Json<Template>> {
    app.database.template(&name).await?.map(Json).ok_or_else(|| missing(&name))
}

/// Store a template
///
/// Every token can read it, so it should hold no secret.
#[utoipa::path(put, path = "/templates/{name}", operation_id = "put_template", params(("name" = String, Path)),
    request_body = Template, responses((status = 200, body = Template, description = "It is stored")))]
pub async fn put(
    State(app): Shared,
    caller: Caller,
    Path(name): Path,
    Body(template, _): Body<Template>,
) -> Result<Json<Template>> {
    caller.needs(Role::Admin, "store templates")?;
    template.validate()?;
    app.database.put_template(names::object_name(&name)?, &template).await?;
    Ok(Json(template))
}

/// Delete a template
#[utoipa::path(delete, path = "/templates/{name}", operation_id = "delete_template", params(("name" = String, Path)),
    responses((status = 204, description = "It is deleted")))]
pub async fn delete(State(app): Shared, caller: Caller, Path(name): Path) -> Result<StatusCode> {
    caller.needs(Role::Admin, "delete templates")?;
    app.database.delete_template(&name).await?.then_some(StatusCode::NO_CONTENT).ok_or_else(|| missing(&name))
}
