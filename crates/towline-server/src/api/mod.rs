//! The HTTP API. Its OpenAPI document is made from the same declarations as its routes.

mod catalogue;
mod document;
mod extract;
mod files;
mod jobs;
mod open;
mod query;
mod status;
mod streams;
mod submit;
mod tokens;
mod webhooks;

pub use document::{JobDocument, job_options};
pub use extract::parse_json;

use crate::app::App;
use crate::problem::Problem;
use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{Next, from_fn_with_state};
use axum::response::Response;
use std::sync::Arc;
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;

type Shared = State<Arc<App>>;

const ROOT: &str = "/api/v1";
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                              connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

pub fn router(app: Arc<App>) -> Router {
    let routes = OpenApiRouter::new()
        .routes(routes!(submit::submit, jobs::list, jobs::delete_many))
        .routes(routes!(jobs::get, jobs::delete))
        .routes(routes!(jobs::cancel))
        .routes(routes!(submit::rerun))
        .routes(routes!(jobs::cluster_events))
        .routes(routes!(streams::logs))
        .routes(routes!(streams::events))
        .routes(routes!(streams::journal))
        .routes(routes!(files::upload))
        .routes(routes!(files::outputs))
        .routes(routes!(files::output))
        .routes(routes!(status::queue))
        .routes(routes!(status::clusters))
        .routes(routes!(status::whoami))
        .routes(routes!(status::prune))
        .routes(routes!(catalogue::list))
        .routes(routes!(catalogue::get, catalogue::put, catalogue::delete))
        .routes(routes!(webhooks::list, webhooks::create))
        .routes(routes!(webhooks::delete))
        .routes(routes!(tokens::list, tokens::create))
        .routes(routes!(tokens::revoke));
    let declared = Arc::new(serde_json::json!(routes.get_openapi().paths));
    let guarded = routes
        .route_layer(from_fn_with_state(declared, query::refuse_unknown))
        .route_layer(from_fn_with_state(app.clone(), extract::authenticate));
    let (api, paths) = OpenApiRouter::new().nest(ROOT, guarded).split_for_parts();
    api.merge(open::routes(document::complete(paths)))
        .method_not_allowed_fallback(async || {
            Problem::new(StatusCode::METHOD_NOT_ALLOWED, "this route does not take that method")
        })
        .fallback(async || Problem::not_found("such route").hint("/openapi.json lists them"))
        .layer(from_fn_with_state(app.clone(), finish))
        .with_state(app)
}

/// Counts a request, and keeps browsers from making anything more of its reply.
async fn finish(State(app): Shared, request: Request, next: Next) -> Response {
    let route = request.extensions().get::<MatchedPath>().map(|path| path.as_str().to_owned());
    let method = ["GET", "POST", "PUT", "DELETE"].into_iter().find(|known| request.method() == *known);
    let mut response = next.run(request).await;
    let labels = [
        ("method", method.unwrap_or("other").to_owned()),
        ("route", route.unwrap_or_default()),
        ("status", response.status().as_str().to_owned()),
    ];
    app.metrics.requests.get_or_create(&labels).inc();
    for (name, value) in [
        (header::CONTENT_SECURITY_POLICY, CONTENT_POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
