//! Requests to the service, through its restarts and its limit on their rate.

use crate::error::{Error, ErrorKind, Result};
use crate::kubernetes::{is_loopback, with_causes};
use crate::notices::Notices;
use crate::settings::{Settings, Timeouts};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use tokio::time::Instant;
use towline_core::status::Reason;

/// How long a command tries a service that has never answered it.
const CONNECT_PATIENCE: Duration = Duration::from_secs(3);
/// The service holds some replies back for up to five seconds.
const HELD_BACK: Duration = Duration::from_secs(5);

pub struct Link {
    http: reqwest::Client,
    base: Url,
    token: String,
    pub timeouts: Timeouts,
    pub notices: Notices,
    has_answered: AtomicBool,
    is_down: AtomicBool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Patience {
    /// As long as a user would wait.
    Brief,
    /// The same, for a request whose body may take any time to send.
    Upload,
    /// For ever, once the service has answered at all.
    Endless,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Problem {
    detail: String,
    hint: Option<String>,
    reason: Option<Reason>,
}

fn refusal(status: StatusCode, Problem { detail, hint, reason }: Problem) -> Error {
    let error = match status.as_u16() {
        _ if detail.is_empty() => {
            Error::new(ErrorKind::Unreachable, format!("the answer {status} is not a Towline service's"))
        }
        400 | 413 | 422 => Error::invalid(detail),
        404 => Error::new(ErrorKind::NotFound, detail),
        500.. => Error::new(ErrorKind::Unreachable, detail),
        _ => Error::refused(reason.unwrap_or(Reason::Forbidden), detail),
    };
    hint.into_iter().fold(error, Error::with_hint)
}

pub fn cause_of(error: reqwest::Error) -> String {
    let text = with_causes(&error.without_url());
    let root = text.rsplit(": ").next().unwrap_or_default();
    root.split(" (os error").next().unwrap_or_default().to_lowercase()
}

impl Link {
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
        let mut builder = crate::sink::http_builder(&base, settings);
        if base.scheme() == "http" {
            // Reading the system's certificates takes longer than most commands do.
            builder = builder.tls_certs_only([]);
            if !base.host_str().is_some_and(is_loopback) {
                settings.notices.warn("the service's URL is not https, so your token crosses the network in the clear");
            }
        }
        let http = builder.build().map_err(|error| Error::invalid(format!("--service: {}", cause_of(error))))?;
        let (timeouts, notices) = (settings.timeouts, settings.notices.clone());
        Ok(Self { http, base, token, timeouts, notices, has_answered: false.into(), is_down: false.into() })
    }

    pub fn origin(&self) -> String {
        self.base.origin().ascii_serialization()
    }

    /// A request to a route of the API. Parameters with no value are left out.
    pub fn request(&self, method: Method, path: &[&str], query: &[(&str, String)]) -> RequestBuilder {
        let mut url = self.base.clone();
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["api", "v1"]).extend(path);
        }
        url.query_pairs_mut().clear().extend_pairs(query.iter().filter(|(_, value)| !value.is_empty()));
        let request = self.http.request(method, url);
        let request = request
            .header("content-type", if path == ["uploads"] { "application/octet-stream" } else { "application/json" });
        if self.token.is_empty() { request } else { request.bearer_auth(&self.token) }
    }

    /// Says once that the service is away, until it answers again.
    pub fn lost(&self, cause: &str) {
        if self.has_answered.load(Relaxed) && !self.is_down.swap(true, Relaxed) {
            self.notices.warn(format!("the service at {} does not answer ({cause}); trying again", self.origin()));
        }
    }

    /// Sends a request that is safe to repeat, up to the headers of a good reply. The error is of the kind
    /// `Unknown` if it may have been carried out all the same.
    pub async fn send(&self, patience: Patience, request: impl Fn() -> RequestBuilder) -> Result<Response> {
        let (start, mut pause, mut may_have_landed) = (Instant::now(), Duration::from_millis(50), false);
        let limit = if patience == Patience::Upload { Duration::MAX } else { self.timeouts.request * 2 + HELD_BACK };
        loop {
            let (cause, is_busy) = match tokio::time::timeout(limit, request().send()).await {
                Ok(Ok(reply)) if reply.status().is_success() => {
                    self.has_answered.store(true, Relaxed);
                    if self.is_down.swap(false, Relaxed) {
                        self.notices.info("the service answers again");
                    }
                    return Ok(reply);
                }
                Ok(Ok(reply)) => {
                    let (status, body) = (reply.status(), tokio::time::timeout(limit, reply.bytes()).await);
                    let problem = body.ok().and_then(|body| serde_json::from_slice::<Problem>(&body.ok()?).ok());
                    let (problem, is_busy) = (problem.unwrap_or_default(), status == StatusCode::TOO_MANY_REQUESTS);
                    if problem.reason.is_some() || !(is_busy || status.is_server_error()) {
                        return Err(refusal(status, problem));
                    }
                    may_have_landed |= !is_busy;
                    (if problem.detail.is_empty() { format!("it answers {status}") } else { problem.detail }, is_busy)
                }
                Ok(Err(error)) => {
                    may_have_landed |= !error.is_connect();
                    (cause_of(error), false)
                }
                Err(_) => {
                    may_have_landed = true;
                    ("no reply came".to_owned(), false)
                }
            };
            let is_there = is_busy || may_have_landed || self.has_answered.load(Relaxed);
            let allowed = if is_there { self.timeouts.request * 4 } else { CONNECT_PATIENCE };
            if start.elapsed() > allowed && !(is_there && patience == Patience::Endless) {
                let kind = if may_have_landed { ErrorKind::Unknown } else { ErrorKind::Unreachable };
                return Err(Error::new(kind, format!("the service at {} cannot be used: {cause}", self.origin()))
                    .with_hint("check the network or VPN, and that --service names the right address"));
            }
            if !is_busy {
                self.lost(&cause);
            }
            tokio::time::sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
            pause = (pause * 2).min(Duration::from_secs(1));
        }
    }

    /// The same, with its whole reply.
    pub async fn read<T: DeserializeOwned>(
        &self,
        patience: Patience,
        request: impl Fn() -> RequestBuilder,
    ) -> Result<T> {
        let mut cause = String::new();
        for _ in 0..3 {
            match tokio::time::timeout(self.timeouts.request * 4, self.send(patience, &request).await?.bytes()).await {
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

    pub async fn get<T: DeserializeOwned>(&self, path: &[&str], query: &[(&str, String)]) -> Result<T> {
        self.read(Patience::Brief, || self.request(Method::GET, path, query)).await
    }
}
