//! What is done to a request before and after its route.

use super::extract::{AppState, Caller, no_token};
use super::socket::subprotocols;
use crate::crypto;
use crate::error::{Problem, Result};
use axum::extract::{MatchedPath, Query, Request, State};
use axum::http::{HeaderMap, HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use serde_json::Value;
use std::sync::Arc;
use towline_core::quoted;

pub const API_ROOT: &str = "/api/v1";
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; \
                              connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

/// A browser cannot give a WebSocket headers of its own, so there the token is named as a subprotocol.
fn token_in(headers: &HeaderMap) -> Option<String> {
    if let Some(credentials) = headers.get(header::AUTHORIZATION) {
        let (scheme, token) = credentials.to_str().ok()?.split_once(' ')?;
        return scheme.eq_ignore_ascii_case("bearer").then(|| token.to_owned());
    }
    let encoded = subprotocols(headers).find_map(|protocol| protocol.strip_prefix("bearer."))?;
    String::from_utf8(URL_SAFE_NO_PAD.decode(encoded).ok()?).ok()
}

/// Stands before every route of the API.
pub async fn authenticate(State(app): AppState, mut request: Request, next: Next) -> Result<Response> {
    let token_hash = crypto::token_hash(token_in(request.headers()).ok_or_else(no_token)?.trim());
    let principal = app.auth.identify(&token_hash).await?;
    app.auth.count_request(&principal)?;
    if request.uri().path_and_query().is_some_and(|target| target.as_str().contains("%00")) {
        return Err(Problem::invalid("the address holds a NUL character"));
    }
    request.extensions_mut().insert(Caller { principal, token_hash });
    Ok(next.run(request).await)
}

/// Refuses query parameters that a route does not declare, since a misspelt filter would widen what it does.
/// `paths` is that part of the OpenAPI document.
pub async fn refuse_unknown_parameters(
    State(paths): State<Arc<Value>>,
    request: Request,
    next: Next,
) -> Result<Response> {
    let route = request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str);
    let method = request.method().as_str().to_ascii_lowercase();
    let operation = &paths[route.trim_start_matches(API_ROOT)][method];
    let declared = operation["parameters"].as_array().into_iter().flatten();
    let known: Vec<_> = declared
        .filter(|parameter| parameter["in"] == "query")
        .filter_map(|parameter| parameter["name"].as_str())
        .collect();
    // A query that cannot be read is refused by the route itself.
    let given = Query::<Vec<(String, String)>>::try_from_uri(request.uri()).map_or(Vec::new(), |query| query.0);
    if operation.is_object()
        && let Some((name, _)) = given.iter().find(|(name, _)| !known.contains(&name.as_str()))
    {
        let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
        return Err(
            Problem::invalid(format!("this route has no parameter {}", quoted(name))).hint(format!("it takes {known}"))
        );
    }
    Ok(next.run(request).await)
}

/// Counts a request, and keeps browsers from making anything more of its reply.
pub async fn count_and_add_headers(State(app): AppState, request: Request, next: Next) -> Response {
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
