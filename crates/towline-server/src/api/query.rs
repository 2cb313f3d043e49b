//! Refuses query parameters that a route does not declare. A misspelt filter would widen what it does.

use crate::problem::{Problem, Result};
use axum::extract::{MatchedPath, Query, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use serde_json::Value;
use std::sync::Arc;
use towline_core::quoted;

/// `paths` is that part of the OpenAPI document.
pub async fn refuse_unknown(State(paths): State<Arc<Value>>, request: Request, next: Next) -> Result<Response> {
    let route = request.extensions().get::<MatchedPath>().map_or("", MatchedPath::as_str);
    let operation = &paths[route.trim_start_matches(super::ROOT)][request.method().as_str().to_ascii_lowercase()];
    let declared = operation["parameters"].as_array().into_iter().flatten();
    let known: Vec<_> = declared
        .filter(|parameter| parameter["in"] == "query")
        .filter_map(|parameter| parameter["name"].as_str())
        .collect();
    let given = Query::<Vec<(String, String)>>::try_from_uri(request.uri()).map_or(Vec::new(), |query| query.0);
    match given.iter().find(|(name, _)| operation.is_object() && !known.contains(&name.as_str())) {
        Some((name, _)) => Err(Problem::invalid(format!("this route has no parameter {}", quoted(name)))
            .hint(format!("it takes {}", if known.is_empty() { "none".to_owned() } else { known.join(", ") }))),
        None => Ok(next.run(request).await),
    }
}
