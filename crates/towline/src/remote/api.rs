//! Requests to the service, through its restarts and its limit on their rate.

use crate::error::with_causes;
use crate::error::{Error, ErrorKind, Result};
use crate::net::is_loopback;
use crate::notices::Notices;
use crate::settings::{Settings, Timeouts};
use crate::wire::ProblemDocument;
use bytes::Bytes;
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio::time::Instant;
use towline_core::status::Reason;

/// How long a command tries a service that has never answered it.
const FIRST_CONTACT_LIMIT: Duration = Duration::from_secs(3);
/// The service holds some replies back for up to five seconds.
const HELD_BACK: Duration = Duration::from_secs(5);

pub struct ServiceApi {
    http: reqwest::Client,
    base: Url,
    token: String,
    pub timeouts: Timeouts,
    pub notices: Notices,
    has_answered: AtomicBool,
    is_down: AtomicBool,
}

/// How long a request is tried.
#[derive(Clone, Copy, PartialEq)]
pub enum Retry {
    /// As long as a user would wait.
    Briefly,
    /// The same, but one try may take any time, as an upload does.
    WithoutTimeout,
    /// For ever, once the service has answered at all.
    Forever,
}

/// A try that may be repeated.
struct FailedTry {
    cause: String,
    /// Whether the service asked for fewer requests.
    is_busy: bool,
    may_have_arrived: bool,
}

pub fn non_empty(text: String) -> Option<String> {
    Some(text).filter(|text| !text.is_empty())
}

pub fn json_body(request: &impl Serialize) -> Result<Bytes> {
    let body = serde_json::to_vec(request).map_err(|error| Error::invalid(error.to_string()))?;
    Ok(body.into())
}

/// An empty one if the reply has none, as that of a proxy does not.
async fn read_problem(reply: Response, limit: Duration) -> ProblemDocument {
    match tokio::time::timeout(limit, reply.bytes()).await {
        Ok(Ok(body)) => serde_json::from_slice(&body).unwrap_or_default(),
        Ok(Err(_)) | Err(_) => ProblemDocument::default(),
    }
}

pub fn refusal(status: StatusCode, ProblemDocument { detail, hint, reason, .. }: ProblemDocument) -> Error {
    let error = match status.as_u16() {
        _ if detail.is_empty() => {
            Error::new(ErrorKind::Unreachable, format!("the answer {status} is not a Towline service's"))
        }
        400 | 413 | 422 => Error::invalid(detail),
        404 | 410 => Error::new(ErrorKind::NotFound, detail),
        500.. => Error::new(ErrorKind::Unreachable, detail),
        _ => Error::refused(reason.unwrap_or(Reason::Forbidden), detail),
    };
    match hint {
        Some(hint) => error.with_hint(hint),
        None => error,
    }
}

pub fn cause_of(error: reqwest::Error) -> String {
    let text = with_causes(&error.without_url());
    let root = text.rsplit(": ").next().unwrap_or_default();
    root.split(" (os error").next().unwrap_or_default().to_lowercase()
}

impl ServiceApi {
    pub fn new(settings: &Settings) -> Result<Self> {
        let text = settings.text("service").ok_or_else(|| {
            Error::invalid("no service was named").with_hint("pass --service URL, or set TOWLINE_SERVICE")
        })?;
        let is_plain = |url: &Url| ["http", "https"].contains(&url.scheme()) && url.password().is_none();
        let base = Url::parse(&text).ok().filter(is_plain);
        let base = base.ok_or_else(|| Error::invalid("--service takes a URL such as https://towline.example.com"))?;
        let token = settings.text("token").unwrap_or_default().trim().to_owned();
        if !token.chars().all(|c| c.is_ascii_graphic()) {
            return Err(Error::invalid("TOWLINE_TOKEN holds characters that no token has"));
        }
        // A WebSocket takes a connection of its own, also through a proxy that offers HTTP/2.
        let mut builder = crate::net::http_builder(&base, settings.timeouts.connect).http1_only();
        if base.scheme() == "http" {
            // Reading the system's certificates takes longer than most commands do.
            builder = builder.tls_certs_only([]);
            if !base.host_str().is_some_and(is_loopback) {
                settings.notices.warn("the service's URL is not https, so your token crosses the network in the clear");
            }
        }
        let http = builder.build().map_err(|error| Error::invalid(format!("--service: {}", cause_of(error))))?;
        Ok(Self {
            http,
            base,
            token,
            timeouts: settings.timeouts,
            notices: settings.notices.clone(),
            has_answered: false.into(),
            is_down: false.into(),
        })
    }

    pub fn origin(&self) -> String {
        self.base.origin().ascii_serialization()
    }

    /// A request to a route of the API. `query` is one of the wire's queries, or `()`.
    pub fn request(&self, method: Method, path: &[&str], query: &impl Serialize) -> RequestBuilder {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["api", "v1"]).extend(path);
        }
        url.set_query(None);
        if let Ok(Value::Object(parameters)) = serde_json::to_value(query) {
            for (name, value) in parameters {
                let text = match value {
                    Value::Null => continue,
                    Value::String(text) => text,
                    other => other.to_string(),
                };
                url.query_pairs_mut().append_pair(&name, &text);
            }
        }
        let content_type = if path == ["uploads"] { "application/octet-stream" } else { "application/json" };
        let request = self.http.request(method, url).header("content-type", content_type);
        if self.token.is_empty() { request } else { request.bearer_auth(&self.token) }
    }

    /// Says once that the service is away, until it answers again.
    pub fn warn_of_outage(&self, cause: &str) {
        if self.has_answered.load(Relaxed) && !self.is_down.swap(true, Relaxed) {
            self.notices.warn(format!("the service at {} does not answer ({cause}); trying again", self.origin()));
        }
    }

    /// Sends a request that is safe to repeat, up to the headers of a good reply. The error is of the kind
    /// `Unknown` if it may have been carried out all the same.
    pub async fn send(&self, retry: Retry, request: impl Fn() -> RequestBuilder) -> Result<Response> {
        let start = Instant::now();
        let limit = if retry == Retry::WithoutTimeout { Duration::MAX } else { self.timeouts.request * 2 + HELD_BACK };
        let mut pause = Duration::from_millis(50);
        let mut may_have_arrived = false;
        loop {
            let failed = match tokio::time::timeout(limit, request().send()).await {
                Ok(Ok(reply)) if reply.status().is_success() || reply.status() == StatusCode::SWITCHING_PROTOCOLS => {
                    self.has_answered.store(true, Relaxed);
                    if self.is_down.swap(false, Relaxed) {
                        self.notices.info("the service answers again");
                    }
                    return Ok(reply);
                }
                Ok(Ok(reply)) => {
                    let status = reply.status();
                    let problem = read_problem(reply, limit).await;
                    let is_busy = status == StatusCode::TOO_MANY_REQUESTS;
                    if problem.reason.is_some() || !(is_busy || status.is_server_error()) {
                        return Err(refusal(status, problem));
                    }
                    let cause = non_empty(problem.detail).unwrap_or_else(|| format!("it answers {status}"));
                    FailedTry { cause, is_busy, may_have_arrived: !is_busy }
                }
                Ok(Err(error)) => {
                    FailedTry { may_have_arrived: !error.is_connect(), cause: cause_of(error), is_busy: false }
                }
                Err(_) => FailedTry { cause: "no reply came".to_owned(), is_busy: false, may_have_arrived: true },
            };
            may_have_arrived |= failed.may_have_arrived;
            let FailedTry { cause, is_busy, .. } = failed;
            let is_there = is_busy || may_have_arrived || self.has_answered.load(Relaxed);
            let allowed = if is_there { self.timeouts.request * 4 } else { FIRST_CONTACT_LIMIT };
            if start.elapsed() > allowed && !(is_there && retry == Retry::Forever) {
                let kind = if may_have_arrived { ErrorKind::Unknown } else { ErrorKind::Unreachable };
                return Err(Error::new(kind, format!("the service at {} cannot be used: {cause}", self.origin()))
                    .with_hint("check the network or VPN, and that --service names the right address"));
            }
            if !is_busy {
                self.warn_of_outage(&cause);
            }
            tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
            pause = (pause * 2).min(Duration::from_secs(1));
        }
    }

    /// The same, with its whole reply.
    pub async fn read<T: DeserializeOwned>(&self, retry: Retry, request: impl Fn() -> RequestBuilder) -> Result<T> {
        let mut cause = String::new();
        for _ in 0..3 {
            match tokio::time::timeout(self.timeouts.request * 4, self.send(retry, &request).await?.bytes()).await {
                Ok(Ok(body)) => {
                    let strange = |_| format!("the reply from {} is not a Towline service's", self.origin());
                    return serde_json::from_slice(&body)
                        .map_err(|error| Error::new(ErrorKind::Unreachable, strange(error)));
                }
                Ok(Err(error)) => cause = cause_of(error),
                Err(_) => cause = "it stopped coming".to_owned(),
            }
        }
        Err(Error::new(ErrorKind::Unknown, format!("the reply of the service at {} was lost: {cause}", self.origin())))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str], query: &impl Serialize) -> Result<T> {
        self.read(Retry::Briefly, || self.request(Method::GET, path, query)).await
    }

    pub async fn post<T: DeserializeOwned>(&self, retry: Retry, path: &[&str], request: &impl Serialize) -> Result<T> {
        let body = json_body(request)?;
        self.read(retry, || self.request(Method::POST, path, &()).body(body.clone())).await
    }
}
