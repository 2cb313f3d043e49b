//! Reads the parts of a request, within the limits, and answers what is wrong with a problem document.

use crate::app::{App, Work};
use crate::error::{Problem, Result};
use crate::json::parse_json;
use axum::extract::{FromRequest, FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::StreamExt;
use serde::de::DeserializeOwned;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OwnedSemaphorePermit;
use towline::internal::Principal;

const BODY_IDLE_TIMEOUT: Duration = Duration::from_secs(30);

pub type AppState = State<Arc<App>>;

/// Whoever made the request.
#[derive(Clone)]
pub struct Caller {
    pub principal: Arc<Principal>,
    pub token_hash: String,
}

impl std::ops::Deref for Caller {
    type Target = Principal;

    fn deref(&self) -> &Principal {
        &self.principal
    }
}

pub fn no_token() -> Problem {
    Problem::new(StatusCode::UNAUTHORIZED, "the request has no token")
        .hint("set TOWLINE_TOKEN, or send the header Authorization: Bearer TOKEN")
}

impl<S: Sync> FromRequestParts<S> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        parts.extensions.get().cloned().ok_or_else(no_token)
    }
}

/// Answers a request in its caller's turn, for a route whose cost the caller can choose.
pub async fn in_turn<Answering, Answer: IntoResponse>(
    app: Arc<App>,
    caller: Caller,
    kind: Work,
    answer: impl FnOnce(Arc<App>, Caller) -> Answering,
) -> Result<Response>
where
    Answering: Future<Output = Result<Answer>> + Send + 'static,
{
    let answering = Box::pin(answer(app.clone(), caller.clone()));
    app.shares.run(&caller.name, kind, async move { Ok(answering.await?.into_response()) }).await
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

/// A body that has yet to be parsed. It holds its caller's room for it.
pub struct RawBody {
    pub bytes: Vec<u8>,
    _room: Option<OwnedSemaphorePermit>,
}

impl RawBody {
    /// An empty one stands for `{}`.
    pub fn parse<T: DeserializeOwned>(&self, app: &App) -> Result<T> {
        parse_json(if self.bytes.is_empty() { b"{}" } else { &self.bytes }, app.config.limits.nesting)
    }
}

/// A JSON body.
pub struct Body<T>(pub T);

pub fn too_large(limit: usize) -> Problem {
    Problem::new(StatusCode::PAYLOAD_TOO_LARGE, format!("the body is larger than the limit of {limit} bytes"))
}

fn stated_length(headers: &HeaderMap) -> Option<u64> {
    headers.get(header::CONTENT_LENGTH).and_then(|value| value.to_str().ok()?.parse().ok())
}

/// Refuses a body by its stated length, before any of it is read.
pub fn check_length(headers: &HeaderMap, limit: usize) -> Result<()> {
    if stated_length(headers).is_some_and(|length| length > limit as u64) { Err(too_large(limit)) } else { Ok(()) }
}

pub async fn next_chunk(body: &mut axum::body::BodyDataStream) -> Result<Option<bytes::Bytes>> {
    let chunk = tokio::time::timeout(BODY_IDLE_TIMEOUT, body.next()).await;
    let chunk = chunk.map_err(|_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the body stopped coming"))?;
    chunk.transpose().map_err(|_| Problem::new(StatusCode::BAD_REQUEST, "the body was cut off"))
}

impl FromRequest<Arc<App>> for RawBody {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self> {
        let limits = &app.config.limits;
        check_length(request.headers(), limits.body_size)?;
        let caller: &Caller = request.extensions().get().ok_or_else(no_token)?;
        let size = stated_length(request.headers()).map_or(limits.body_size, |length| length as usize);
        let room = app.shares.room_for_body(&caller.name, size).await;
        let mut body = request.into_body().into_data_stream();
        let mut bytes = Vec::new();
        while let Some(chunk) = next_chunk(&mut body).await? {
            if bytes.len() + chunk.len() > limits.body_size {
                return Err(too_large(limits.body_size));
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(Self { bytes, _room: room })
    }
}

impl<T: DeserializeOwned + Send + 'static> FromRequest<Arc<App>> for Body<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, app: &Arc<App>) -> Result<Self> {
        let caller: Caller = request.extensions().get().cloned().ok_or_else(no_token)?;
        let body = RawBody::from_request(request, app).await?;
        let own_app = app.clone();
        app.shares.run(&caller.name, Work::Submit, async move { body.parse(&own_app).map(Self) }).await
    }
}
