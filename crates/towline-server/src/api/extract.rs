//! Reads the parts of a request, within the limits, and answers what is wrong with a problem document.

use super::Shared;
use crate::access::Principal;
use crate::app::App;
use crate::config::Limits;
use crate::problem::{Problem, Result};
use crate::vault;
use axum::extract::{FromRequest, FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::middleware::Next;
use axum::response::Response;
use futures::StreamExt;
use serde::de::DeserializeOwned;
use std::sync::Arc;
use std::time::Duration;

const BODY_PATIENCE: Duration = Duration::from_secs(30);

/// Whoever made the request.
#[derive(Clone)]
pub struct Caller {
    principal: Arc<Principal>,
    pub token_hash: String,
}

impl std::ops::Deref for Caller {
    type Target = Principal;

    fn deref(&self) -> &Principal {
        &self.principal
    }
}

fn no_token() -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, "the request has no token")
        .hint("set TOWLINE_TOKEN, or send the header Authorization: Bearer TOKEN")
}

/// Stands before every route of the API.
pub async fn authenticate(State(app): Shared, mut request: Request, next: Next) -> Result<Response> {
    let credentials = request.headers().get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    let credentials = credentials.and_then(|text| text.split_once(' '));
    let (_, token) = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")).ok_or_else(no_token)?;
    let token_hash = vault::token_hash(token.trim());
    let principal = app.gate.identify(&token_hash).await?;
    app.gate.count_request(&principal)?;
    if request.uri().path_and_query().is_some_and(|target| target.as_str().contains("%00")) {
        return Err(Problem::invalid("the address holds a NUL character"));
    }
    request.extensions_mut().insert(Caller { principal, token_hash });
    Ok(next.run(request).await)
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        parts.extensions.remove().ok_or_else(no_token)
    }
}

pub struct Query<T>(pub T);

impl<S: Sync, T: DeserializeOwned> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query = axum::extract::Query::try_from_uri(&parts.uri);
        query.map(|query| Self(query.0)).map_err(|rejection| Problem::invalid(rejection.body_text()))
    }
}

pub struct Path<T = String>(pub T);

impl<S: Send + Sync, T: DeserializeOwned + Send> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let path = axum::extract::Path::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|rejection| Problem::invalid(rejection.body_text()))
    }
}

/// A JSON body, with the bytes that it came as. An empty one stands for `{}`.
pub struct Body<T>(pub T, pub Vec<u8>);

pub fn too_large(limit: usize) -> Problem {
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is larger than the limit of {limit} bytes"))
}

/// Refuses a body by its stated length, before any of it is read.
pub fn check_length(headers: &HeaderMap, limit: usize) -> Result<()> {
    let stated = headers.get(header::CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse::<u64>().ok());
    if stated.is_some_and(|length| length > limit as u64) { Err(too_large(limit)) } else { Ok(()) }
}

pub async fn next_chunk(body: &mut axum::body::BodyDataStream) -> Result<Option<bytes::Bytes>> {
    let chunk = tokio::time::timeout(BODY_PATIENCE, body.next()).await;
    let chunk = chunk.map_err(|_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body stopped coming"))?;
    chunk.transpose().map_err(|_| Problem::new(StatusCode::BAD_REQUEST, "the body was cut off"))
}

impl<T: DeserializeOwned> FromRequest<Arc<App>> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self> {
        let limits = &app.config.limits;
        check_length(request.headers(), limits.body_size)?;
        let (mut body, mut bytes) = (request.into_body().into_data_stream(), Vec::new());
        while let Some(chunk) = next_chunk(&mut body).await? {
            if bytes.len() + chunk.len() > limits.body_size {
                return Err(too_large(limits.body_size));
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(Self(parse_json(if bytes.is_empty() { b"{}" } else { &bytes }, limits)?, bytes))
    }
}

/// The deepest nesting in JSON text, found without building anything.
fn nesting(json: &[u8]) -> usize {
    let (mut depth, mut deepest, mut in_text, mut is_escaped) = (0_usize, 0, false, false);
    for byte in json {
        match byte {
            _ if std::mem::take(&mut is_escaped) => {}
            b'\\' => is_escaped = true,
            b'"' => in_text = !in_text,
            b'{' | b'[' if !in_text => (depth, deepest) = (depth + 1, deepest.max(depth + 1)),
            b'}' | b']' if !in_text => depth = depth.saturating_sub(1),
            _ => {}
        }
    }
    deepest
}

pub fn parse_json<T: DeserializeOwned>(json: &[u8], limits: &Limits) -> Result<T> {
    if nesting(json) > limits.nesting {
        return Err(Problem::invalid(format!("the body is nested deeper than the limit of {} levels", limits.nesting)));
    }
    if !json.trim_ascii_start().starts_with(b"{") {
        return Err(Problem::invalid("the body is not a JSON object"));
    }
    let mut source = serde_json::Deserializer::from_slice(json);
    let value = serde_path_to_error::deserialize(&mut source).map_err(|error| {
        // The parser quotes a misplaced string, which may be a variable's value.
        let cause = error.inner().to_string();
        let expected = cause.rsplit_once(", expected ").filter(|_| cause.starts_with("invalid"));
        let cause = expected.map_or(cause.clone(), |(_, expected)| format!("expected {expected}"));
        Problem::invalid(format!("the body is not valid at {:.200}: {cause:.1000}", error.path().to_string()))
    })?;
    source.end().map(|()| value).map_err(|error| Problem::invalid(format!("the body is not valid JSON: {error}")))
}
