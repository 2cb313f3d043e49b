//! Sends requests, with timeouts, fresh credentials and retries.

use super::config::{ConfigSource, with_causes};
use super::lanes::Lane;
use super::request::{Failure, Request};
use super::retry::{Outage, Retry};
use crate::error::Error;
use crate::notices::Notices;
use crate::settings::Timeouts;
use bytes::Bytes;
use http::Response;
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::sync::{Arc, Weak};
use std::time::Duration;
use tokio::time::{Instant, timeout};
use towline_core::syntax::duration;

/// How long a command keeps trying a cluster that it cannot connect to.
const CONNECT_PATIENCE: Duration = Duration::from_secs(3);
const USER_AGENT: &str = concat!("towline/", env!("CARGO_PKG_VERSION"));
const PAGE_SIZE: u32 = 500;
const LONGEST_MESSAGE: usize = 2000;

pub struct Api {
    source: ConfigSource,
    /// The client, and how many there have been before it.
    client: tokio::sync::Mutex<(u64, Option<kube::Client>)>,
    lanes: tokio::sync::Mutex<Vec<Weak<Lane>>>,
    pub server: String,
    pub timeouts: Timeouts,
    pub outage: Outage,
    pub notices: Notices,
}

#[derive(Deserialize)]
struct Page<T> {
    #[serde(default)]
    metadata: PageMeta,
    items: Option<Vec<T>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PageMeta {
    resource_version: String,
    r#continue: String,
}

/// The error that the server sends, as a reply or inside a watch.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub code: u16,
    pub message: String,
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(bytes).map_err(|error| {
        Failure::broken(format!(
            "its reply is not what Kubernetes sends (line {}, column {})",
            error.line(),
            error.column()
        ))
    })
}

fn transport_failure(error: &kube::Error) -> Failure {
    let text = with_causes(error);
    if matches!(error, kube::Error::Auth(_)) || text.contains("auth exec") {
        return credentials_failure(&text, None);
    }
    let root = std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source()).last();
    let cause = root.map_or(text.clone(), |root| root.to_string());
    let cause = cause
        .split(" (os error")
        .next()
        .unwrap_or(&cause)
        .to_lowercase()
        .replace("deadline has elapsed", "connecting timed out");
    Failure::Connection { cause, was_sent: !text.contains("(Connect)") }
}

/// The report of a failed exec plugin goes on to give its environment and output, which may be secret.
fn credentials_failure(text: &str, command: Option<&str>) -> Failure {
    let plugin = format!("the kubeconfig's exec plugin{}", command.map(|name| format!(" {name}")).unwrap_or_default());
    let first_line = text.lines().next().unwrap_or_default();
    Failure::Credentials(
        match (text.split_once("auth exec command"), first_line.split_once("unable to run auth exec: ")) {
            (Some((_, rest)), _) => {
                let status =
                    rest.split("failed with status ").nth(1).and_then(|status| status.split(": Output").next());
                format!("{plugin} failed ({})", status.unwrap_or("no status"))
            }
            (None, Some((_, cause))) => format!("{plugin} cannot be run: {cause}"),
            (None, None) => first_line.to_owned(),
        },
    )
}

/// Server-side apply reports a wrong field as its own failure, and may quote the value.
fn mistake_in_manifest(message: &str) -> Option<&str> {
    if let Some((_, cause)) = message.split_once("failed to create typed patch object") {
        return cause.split_once("): ").map_or(cause, |(_, cause)| cause).split(", got ").next();
    }
    let (start, cause) = message.split_once(" to proper version: ")?;
    start.contains("failed to convert new object").then_some(cause)
}

impl Api {
    pub fn new(source: ConfigSource, server: String, timeouts: Timeouts, notices: Notices) -> Self {
        Self {
            source,
            client: Default::default(),
            lanes: Default::default(),
            server,
            timeouts,
            outage: Outage::new(notices.clone()),
            notices,
        }
    }

    pub fn error(&self, action: &str, failure: Failure) -> Error {
        failure.into_error(action, &self.server)
    }

    async fn client(&self) -> Result<(u64, kube::Client), Failure> {
        let mut slot = self.client.lock().await;
        if let (generation, Some(client)) = &*slot {
            return Ok((*generation, client.clone()));
        }
        let (mut config, _) = self.source.load().await.map_err(|error| Failure::Credentials(error.to_string()))?;
        config.default_retry = false;
        config.connect_timeout = Some(self.timeouts.connect);
        let command = config.auth_info.exec.as_ref().and_then(|exec| exec.command.clone());
        // Building runs the exec plugin, which may wait for a login in a browser.
        let built = match config.auth_info.exec {
            Some(_) => tokio::task::spawn_blocking(|| kube::Client::try_from(config))
                .await
                .map_err(|error| Failure::Credentials(error.to_string()))?,
            None => kube::Client::try_from(config),
        };
        let client = built.map_err(|error| credentials_failure(&with_causes(&error), command.as_deref()))?;
        *slot = (slot.0 + 1, Some(client.clone()));
        Ok((slot.0, client))
    }

    /// A shared connection for a log stream; none where only kube's own client can connect.
    pub async fn lane(&self) -> Option<Arc<Lane>> {
        let mut lanes = self.lanes.lock().await;
        if let Some(lane) = Lane::with_room(&mut lanes) {
            return Some(lane);
        }
        let (mut config, _) = self.source.load().await.ok().filter(|(config, _)| config.proxy_url.is_none())?;
        config.connect_timeout = Some(self.timeouts.connect);
        let lane = Arc::new(tokio::task::spawn_blocking(move || Lane::new(&config)).await.ok()?.ok()?);
        // Until a request has shown that the server speaks HTTP/2, each would open a connection of its own.
        self.send(&Request::get("/version".into()), Some(&lane)).await.ok();
        lanes.push(Arc::downgrade(&lane));
        Some(lane)
    }

    /// Drops a client with its credentials and its pool of connections, unless that has been done.
    async fn discard(&self, generation: u64) {
        let mut slot = self.client.lock().await;
        if slot.0 == generation {
            slot.1 = None;
        }
    }

    fn silent(&self) -> Failure {
        Failure::broken(format!("no reply within {}", duration::brief(self.timeouts.request)))
    }

    /// One try, up to the headers of a good reply. Refused credentials are loaded again, once.
    pub async fn open(&self, request: &Request) -> Result<Response<Body>, Failure> {
        self.open_on(request, None).await
    }

    /// The same on a lane, if one is given.
    pub async fn open_on(&self, request: &Request, lane: Option<&Lane>) -> Result<Response<Body>, Failure> {
        match self.send(request, lane).await {
            Err(failure) if failure.code() == Some(401) => {
                lane.into_iter().for_each(Lane::retire);
                self.send(request, None).await
            }
            other => other,
        }
    }

    async fn send(&self, request: &Request, lane: Option<&Lane>) -> Result<Response<Body>, Failure> {
        let (generation, client) = match lane {
            Some(lane) => (u64::MAX, lane.client.clone()),
            None => self.client().await?,
        };
        let mut builder = http::Request::builder().method(&request.method).uri(request.target());
        builder = builder.header("user-agent", USER_AGENT);
        if let Some((format, _)) = &request.body {
            builder = builder.header("content-type", *format);
        }
        let body = request.body.as_ref().map_or(Body::empty(), |(_, body)| Body::from(body.clone()));
        let built = builder.body(body).map_err(|error| Failure::Status {
            code: 400,
            message: error.to_string(),
            retry_after: None,
        })?;
        let Ok(sent) = timeout(self.timeouts.request, client.send(built)).await else {
            // Whatever silenced this connection has silenced the idle ones too.
            self.discard(generation).await;
            return Err(self.silent());
        };
        tracing::debug!(
            "{} {}: {}",
            request.method,
            request.target(),
            sent.as_ref().map_or("no reply", |reply| reply.status().canonical_reason().unwrap_or("?"))
        );
        let response = match sent.map_err(|error| transport_failure(&error)) {
            // An expired client certificate fails the handshake, with no 401.
            Err(failure) if matches!(&failure, Failure::Connection { cause, .. } if cause.contains("alert")) => {
                self.discard(generation).await;
                return Err(failure);
            }
            sent => sent?,
        };
        if response.status().is_success() {
            return Ok(response);
        }
        let code = response.status().as_u16();
        if code == 401 {
            self.discard(generation).await;
        }
        let retry_after = response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
        let body = self.read_all(response.into_body()).await.unwrap_or_default();
        let message = parse::<Status>(&body)
            .map_or_else(|_| String::from_utf8_lossy(&body).into_owned(), |status| status.message);
        let message: String =
            message.trim().chars().take(LONGEST_MESSAGE).map(|c| if c.is_control() { ' ' } else { c }).collect();
        if let Some(cause) = mistake_in_manifest(&message) {
            return Err(Failure::Status { code: 422, message: cause.to_owned(), retry_after: None });
        }
        Err(Failure::Status { code, message, retry_after: retry_after.map(Duration::from_secs) })
    }

    /// One try to open a WebSocket.
    pub async fn upgrade(&self, request: &Request) -> Result<kube::client::Connection, Failure> {
        let (generation, client) = self.client().await?;
        let refused = |code, message| Failure::Status { code, message, retry_after: None };
        let built = http::Request::get(request.target()).header("user-agent", USER_AGENT).body(Vec::new());
        let connected =
            timeout(self.timeouts.request, client.connect(built.map_err(|error| refused(400, error.to_string()))?))
                .await;
        let failure = match connected {
            Ok(Ok(connection)) => return Ok(connection),
            Ok(Err(kube::Error::Api(status))) => refused(status.code, status.message),
            Ok(Err(error @ kube::Error::UpgradeConnection(_))) => refused(400, with_causes(&error)),
            Ok(Err(error)) => return Err(transport_failure(&error)),
            Err(_) => self.silent(),
        };
        if matches!(failure.code(), None | Some(401)) {
            self.discard(generation).await;
        }
        Err(failure)
    }

    /// The next bytes of a reply, or none at its end.
    pub async fn chunk(body: &mut Body) -> Result<Option<Bytes>, Failure> {
        while let Some(frame) = body.frame().await {
            if let Ok(bytes) = frame.map_err(|_| Failure::broken("the connection broke"))?.into_data() {
                return Ok(Some(bytes));
            }
        }
        Ok(None)
    }

    pub async fn read_all(&self, mut body: Body) -> Result<Vec<u8>, Failure> {
        let mut bytes = Vec::new();
        while let Some(chunk) =
            timeout(self.timeouts.request, Self::chunk(&mut body)).await.map_err(|_| self.silent())??
        {
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes)
    }

    /// One try, with the server's warnings.
    pub async fn try_once<T: DeserializeOwned>(&self, request: &Request) -> Result<(T, Vec<String>), Failure> {
        let (head, body) = self.open(request).await?.into_parts();
        let warnings = head.headers.get_all("warning").iter().filter_map(|value| value.to_str().ok()?.split_once('"'));
        let warnings = warnings.map(|(_, text)| text.strip_suffix('"').unwrap_or(text).replace("\\\"", "\"")).collect();
        Ok((parse(&self.read_all(body).await?)?, warnings))
    }

    /// How long a command waits for a cluster that is there but does not do what is asked.
    pub fn patience(&self) -> Duration {
        self.timeouts.request * 4
    }

    /// Whether a request that began at `start` is worth another try.
    pub fn is_worth_retrying(&self, failure: &Failure, start: Instant) -> bool {
        let patience = match failure {
            Failure::Status { retry_after, .. } => self.patience() + retry_after.unwrap_or_default(),
            _ => CONNECT_PATIENCE,
        };
        failure.is_passing() && start.elapsed() < patience
    }

    /// Sends a request that is safe to repeat, for as long as a user would wait.
    pub async fn call<T: DeserializeOwned>(&self, request: &Request) -> Result<T, Failure> {
        let (mut retry, start) = (Retry::brief(&self.outage), Instant::now());
        let mut has_answered = self.client.lock().await.0 > 1;
        loop {
            match self.try_once(request).await {
                Err(failure) if self.is_worth_retrying(&failure, start) => retry.after(&failure).await,
                // A pooled connection may have died unseen, and the next is a new one.
                Err(Failure::Connection { was_sent: true, .. }) if !std::mem::replace(&mut has_answered, true) => {}
                Err(failure) if failure.is_passing() => return Err(failure),
                answer => {
                    retry.succeeded();
                    return answer.map(|(value, _)| value);
                }
            }
        }
    }

    /// Reads an object, which may not be there.
    pub async fn get<T: DeserializeOwned>(&self, path: String) -> Result<Option<T>, Failure> {
        match self.call(&Request::get(path)).await {
            Err(failure) if is_absence(&failure) => Ok(None),
            found => found.map(Some),
        }
    }

    /// Reads every page of a list, keeping only summaries, and gives the list's resource version.
    pub async fn list<Raw: DeserializeOwned, View: From<Raw>>(
        &self,
        request: &Request,
        with_retries: bool,
    ) -> Result<(Vec<View>, String), Failure> {
        self.list_as(request, with_retries, View::from).await
    }

    /// The same, keeping what `keep` makes of each object. If the list expires, objects come again.
    pub async fn list_as<Raw: DeserializeOwned, View>(
        &self,
        request: &Request,
        with_retries: bool,
        mut keep: impl FnMut(Raw) -> View,
    ) -> Result<(Vec<View>, String), Failure> {
        let (mut views, mut next) = (Vec::new(), String::new());
        loop {
            let request = request.clone().with("limit", PAGE_SIZE).with("continue", &next);
            let page = if with_retries {
                self.call(&request).await
            } else {
                self.try_once(&request).await.map(|(page, _)| page)
            };
            let page: Page<Raw> = match page {
                Err(failure) if failure.code() == Some(410) && !next.is_empty() => {
                    (views, next) = Default::default();
                    continue;
                }
                page => page?,
            };
            views.extend(page.items.into_iter().flatten().map(&mut keep));
            next = page.metadata.r#continue;
            if next.is_empty() {
                return Ok((views, page.metadata.resource_version));
            }
        }
    }
}

/// Whether the API server itself says that an object is not there. A proxy's 404 says nothing.
pub fn is_absence(failure: &Failure) -> bool {
    matches!(failure, Failure::Status { code: 404, message, .. } if message.ends_with("\" not found"))
}
