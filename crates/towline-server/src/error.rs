//! The service's one error type, which is also what callers get: an RFC 9457 problem document.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use towline::internal::ProblemDocument;
use towline::{ErrorKind, Reason};
use towline_core::InputError;

pub type Result<T, E = Problem> = std::result::Result<T, E>;

#[derive(Debug, Clone)]
pub struct Problem(Box<ProblemDocument>);

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        Self(Box::new(ProblemDocument {
            kind: "about:blank".to_owned(),
            title: status.canonical_reason().unwrap_or_default().to_owned(),
            status: status.as_u16(),
            detail: detail.into(),
            ..ProblemDocument::default()
        }))
    }

    pub fn invalid(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, detail)
    }

    pub fn forbidden(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::FORBIDDEN, detail).reason(Reason::Forbidden)
    }

    pub fn not_found(what: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, format!("there is no {what}"))
    }

    pub fn unavailable(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, detail)
    }

    /// The work for a request has panicked.
    pub fn crashed(cause: tokio::task::JoinError) -> Self {
        tracing::error!("a request failed: {cause}");
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "the service failed on this request; its log has the cause")
    }

    pub fn against_policy(violations: Vec<String>) -> Self {
        let listed: String = violations.iter().map(|violation| format!("\n  {violation}")).collect();
        let mut problem = Self::forbidden(format!("the service's policy refuses this submission:{listed}"));
        problem.0.violations = Some(violations);
        problem
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    pub fn reason(mut self, reason: Reason) -> Self {
        self.0.reason = Some(reason);
        self
    }

    /// What a container was asked for has ended with it.
    pub fn gone() -> Self {
        Self::new(StatusCode::GONE, "its container has ended")
    }

    pub fn status(&self) -> u16 {
        self.0.status
    }

    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        self.0.status == 429 || self.0.status >= 500
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0.detail)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.0.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, axum::Json(&self.0)).into_response();
        let mut set = |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
        set(header::CONTENT_TYPE, "application/problem+json");
        if status == StatusCode::UNAUTHORIZED {
            set(header::WWW_AUTHENTICATE, "Bearer");
        } else if self.is_transient() {
            set(header::RETRY_AFTER, "1");
        }
        response
    }
}

impl From<towline::Error> for Problem {
    fn from(error: towline::Error) -> Self {
        let status = match (error.kind(), error.reason()) {
            (ErrorKind::Invalid, _) => StatusCode::UNPROCESSABLE_ENTITY,
            (ErrorKind::NotFound, _) => StatusCode::NOT_FOUND,
            (ErrorKind::Refused, Some(Reason::Forbidden)) => StatusCode::FORBIDDEN,
            (ErrorKind::Refused, _) => StatusCode::CONFLICT,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        let mut problem = Self::new(status, error.to_string());
        problem.0.hint = error.hint().map(str::to_owned);
        problem.0.reason = error.reason();
        problem
    }
}

impl From<InputError> for Problem {
    fn from(error: InputError) -> Self {
        towline::Error::from(error).into()
    }
}

/// The cause goes to the service's log only, since it may name hosts and paths.
fn broken(part: &str, cause: impl std::fmt::Display) -> Problem {
    tracing::warn!("{part} failed: {cause}");
    Problem::unavailable(format!("the service's {part} cannot be used at present"))
}

impl From<sqlx::Error> for Problem {
    fn from(error: sqlx::Error) -> Self {
        broken("database", error)
    }
}

impl From<object_store::Error> for Problem {
    fn from(error: object_store::Error) -> Self {
        broken("log store", error)
    }
}

impl From<std::io::Error> for Problem {
    fn from(error: std::io::Error) -> Self {
        broken("storage", error)
    }
}
