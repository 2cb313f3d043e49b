//! The list of routes. The OpenAPI document is made from the same declarations.

use super::middleware::{API_ROOT, authenticate, count_and_add_headers, refuse_unknown_parameters};
use super::openapi;
use super::routes::{
    files, inside, jobs, public, status, streams, submit, tasks, templates, tokens, usage, warm_pods, webhooks,
};
use crate::app::App;
use crate::error::Problem;
use axum::Router;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use std::sync::Arc;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

pub fn router(app: Arc<App>) -> Router {
    let routes = OpenApiRouter::new()
        .routes(routes!(submit::submit, jobs::list, jobs::delete_many))
        .routes(routes!(jobs::get, jobs::delete))
        .routes(routes!(jobs::cancel))
        .routes(routes!(jobs::finish))
        .routes(routes!(submit::rerun))
        .routes(routes!(jobs::cluster_events))
        .routes(routes!(streams::logs))
        .routes(routes!(streams::tail))
        .routes(routes!(streams::events))
        .routes(routes!(streams::journal))
        .routes(routes!(tasks::list))
        .routes(routes!(usage::usage))
        .routes(routes!(usage::top))
        .routes(routes!(inside::containers))
        .routes(routes!(inside::agent))
        .routes(routes!(inside::exec))
        .routes(routes!(inside::port))
        .routes(routes!(inside::entries))
        .routes(routes!(inside::all_entries))
        .routes(routes!(warm_pods::list))
        .routes(routes!(warm_pods::stop))
        .routes(routes!(files::upload))
        .routes(routes!(files::outputs))
        .routes(routes!(files::output))
        .routes(routes!(status::queue))
        .routes(routes!(status::clusters))
        .routes(routes!(status::whoami))
        .routes(routes!(status::prune))
        .routes(routes!(templates::list))
        .routes(routes!(templates::get, templates::put, templates::delete))
        .routes(routes!(webhooks::list, webhooks::create))
        .routes(routes!(webhooks::delete))
        .routes(routes!(tokens::list, tokens::create))
        .routes(routes!(tokens::revoke));
    let declared = Arc::new(serde_json::json!(routes.get_openapi().paths));
    let guarded = routes
        .route_layer(from_fn_with_state(declared, refuse_unknown_parameters))
        .route_layer(from_fn_with_state(app.clone(), authenticate));
    let (api, paths) = OpenApiRouter::new().nest(API_ROOT, guarded).split_for_parts();
    api.merge(public::routes(openapi::complete(paths)))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
        .fallback(async || Problem::not_found("such route").hint("/openapi.json lists them"))
        .layer(from_fn_with_state(app.clone(), count_and_add_headers))
        .with_state(app)
}
