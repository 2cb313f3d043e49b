//! Requests to the API server, and the ways they fail.

use crate::error::{Error, ErrorKind};
use http::Method;
use serde_json::Value;
use std::time::Duration;
use towline_core::status::{Kind, Reason};

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    path: String,
    query: Vec<(&'static str, String)>,
    pub body: Option<(&'static str, Vec<u8>)>,
}

/// The path of a core or batch collection, in one namespace or in all.
pub fn collection(namespace: Option<&str>, plural: &str) -> String {
    let root = if plural.ends_with("jobs") { "/apis/batch/v1" } else { "/api/v1" };
    match namespace {
        Some(namespace) => format!("{root}/namespaces/{}/{plural}", segment(namespace)),
        None => format!("{root}/{plural}"),
    }
}

pub fn object(namespace: &str, plural: &str, name: &str) -> String {
    format!("{}/{}", collection(Some(namespace), plural), segment(name))
}

/// Keeps a name one segment of a path, whatever it holds.
pub fn segment(name: &str) -> String {
    form_urlencoded::byte_serialize(name.as_bytes()).collect::<String>().replace('+', "%20")
}

pub fn plural(kind: Kind) -> &'static str {
    if kind == Kind::Pod { "pods" } else { "jobs" }
}

impl Request {
    pub fn get(path: String) -> Self {
        Self { method: Method::GET, path, query: Vec::new(), body: None }
    }

    fn with_body(method: Method, path: String, format: &'static str, body: &Value) -> Self {
        Self { method, body: Some((format, body.to_string().into_bytes())), ..Self::get(path) }
    }

    pub fn create(path: String, object: &Value) -> Self {
        Self::with_body(Method::POST, path, "application/json", object)
            .with("fieldManager", "towline")
            .with("fieldValidation", "Strict")
    }

    /// Server-side apply. Like `kubectl apply`, it takes over the fields that it sets.
    pub fn apply(path: String, object: &Value) -> Self {
        let request = Self::with_body(Method::PATCH, path, "application/apply-patch+yaml", object);
        request.with("fieldManager", "towline").with("fieldValidation", "Strict").with("force", true)
    }

    pub fn merge(path: String, patch: &Value) -> Self {
        Self::with_body(Method::PATCH, path, "application/merge-patch+json", patch).with("fieldManager", "towline")
    }

    /// Deletes the object with this UID and no other. `policy` says when its dependents go.
    pub fn delete(path: String, uid: &str, policy: &str) -> Self {
        let options = serde_json::json!({"preconditions": {"uid": uid}, "propagationPolicy": policy});
        Self::with_body(Method::DELETE, path, "application/json", &options)
    }

    /// Adds a query parameter, unless its value is empty.
    pub fn with(mut self, key: &'static str, value: impl ToString) -> Self {
        self.query.extend(Some((key, value.to_string())).filter(|(_, value)| !value.is_empty()));
        self
    }

    pub fn dry_run(self) -> Self {
        self.with("dryRun", "All")
    }

    pub fn target(&self) -> String {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.query).finish();
        if query.is_empty() { self.path.clone() } else { format!("{}?{query}", self.path) }
    }
}

#[derive(Debug, Clone)]
pub enum Failure {
    /// The server answered with an error.
    Status { code: u16, message: String, retry_after: Option<Duration> },
    /// No answer came. The request may have been carried out, unless it was never sent.
    Connection { cause: String, was_sent: bool },
    /// There are no credentials to send.
    Credentials(String),
}

impl Failure {
    pub fn broken(cause: impl Into<String>) -> Self {
        Self::Connection { cause: cause.into(), was_sent: true }
    }

    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Status { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether the server found fault with the object itself.
    pub fn is_invalid(&self) -> bool {
        matches!(self.code(), Some(400 | 413 | 422))
    }

    /// Whether the same request may succeed later.
    pub fn is_passing(&self) -> bool {
        matches!(self, Self::Connection { .. } | Self::Status { code: 408 | 429 | 500.., .. })
    }

    /// Whether a change may have been made all the same.
    pub fn is_ambiguous(&self) -> bool {
        matches!(self, Self::Connection { was_sent: true, .. } | Self::Status { code: 408 | 500.., .. })
    }

    /// The error for a user, who was trying to do `action`.
    pub fn into_error(self, action: &str, server: &str) -> Error {
        let message = format!("cannot {action}: {self}");
        match self {
            Self::Connection { .. } => Error::new(
                ErrorKind::Unreachable,
                format!("cannot {action}: the cluster at {server} does not answer ({self})"),
            )
            .with_hint("check the network or VPN, and that --context names the right cluster"),
            Self::Credentials(_) | Self::Status { code: 401, .. } => Error::new(ErrorKind::Unreachable, message)
                .with_hint("log in to the cluster again, and check with `kubectl auth whoami`"),
            Self::Status { code: 403, message: cause, .. } if cause.contains("exceeded quota") => {
                Error::refused(Reason::QuotaExceeded, message)
            }
            Self::Status { code: 403, message: cause, .. } if cause.contains(" cannot ") => {
                Error::refused(Reason::Forbidden, message)
                    .with_hint("run `towline doctor` to see which permissions are missing")
            }
            _ if self.is_invalid() => Error::invalid(message),
            Self::Status { code: 404, .. } => Error::new(ErrorKind::NotFound, message),
            Self::Status { code: 408 | 429 | 500.., .. } => Error::new(ErrorKind::Unreachable, message),
            Self::Status { .. } => Error::refused(Reason::Forbidden, message),
        }
    }
}

impl std::fmt::Display for Failure {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Status { code: 401, .. } => formatter.write_str("the cluster does not accept your credentials"),
            Self::Status { code: code @ (429 | 500..), message, .. } => {
                write!(formatter, "the server answers {code}: {message}")
            }
            Self::Status { message: text, .. } | Self::Connection { cause: text, .. } => formatter.write_str(text),
            Self::Credentials(cause) => write!(formatter, "your credentials cannot be loaded: {cause}"),
        }
    }
}
