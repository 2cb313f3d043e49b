//! The service's one error type, which is also what callers get: an RFC 9457 problem document.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use towline::{ErrorKind, Reason};
use towline_core::InputError;
use utoipa::ToSchema;

pub type Result<T, E = Problem> = std::result::Result<T, E>;

/// Why a request was not carried out, as RFC 9457 has it.
#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Problem {
    #[serde(rename = "type")]
    kind: &'static str,
    title: &'static str,
    pub status: u16,
    /// What failed, on what, and why.
    pub detail: String,
    /// What to try.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<Box<str>>,
    /// The reason, in the terms of a job's status.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    reason: Option<Reason>,
    /// Each rule of the policy that a submission breaks.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<Vec<String>>)]
    violations: Option<Box<[String]>>,
}

impl Problem {
    pub fn new(status: StatusCode, detail: impl Into<String>) -> Self {
        let (title, detail) = (status.canonical_reason().unwrap_or_default(), detail.into());
        Self { kind: "about:blank", title, status: status.as_u16(), detail, hint: None, reason: None, violations: None }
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

    pub fn against_policy(violations: Vec<String>) -> Self {
        let listed: String = violations.iter().map(|violation| format!("\n  {violation}")).collect();
        let problem = Self::forbidden(format!("the service's policy refuses this submission:{listed}"));
        Self { violations: Some(violations.into()), ..problem }
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into().into()), ..self }
    }

    pub fn reason(self, reason: Reason) -> Self {
        Self { reason: Some(reason), ..self }
    }

    /// Whether the same request may succeed later.
    pub fn is_passing(&self) -> bool {
        self.status == 429 || self.status >= 500
    }
}

impl std::fmt::Display for Problem {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.detail)
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = StatusCode::from_u16(self.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
        let mut response = (status, axum::Json(&self)).into_response();
        let mut set = |name, value| response.headers_mut().insert(name, HeaderValue::from_static(value));
        set(header::CONTENT_TYPE, "application/problem+json");
        if status == StatusCode::UNAUTHORIZED {
            set(header::WWW_AUTHENTICATE, "Bearer");
        } else if self.is_passing() {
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
        Self { hint: error.hint().map(Into::into), reason: error.reason(), ..Self::new(status, error.to_string()) }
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
