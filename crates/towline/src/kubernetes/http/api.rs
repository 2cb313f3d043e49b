//! Sends requests, with timeouts, fresh credentials and retries.

use super::client::{self, PROXY_FAULT, Protocol};
use super::config::ConfigSource;
use super::errors::{Status, credentials_failure, mistake_in_manifest, parse, transport_failure, user_error};
use super::pool::{Http2Connection, Http2Pool};
use super::request::Request;
use super::retry::{Outage, Retry};
use super::verifier::certificate_fault;
use crate::error::{Error, ErrorKind, with_causes};
use crate::notices::Notices;
use crate::settings::Timeouts;
use bytes::Bytes;
use http::Response;
use http_body_util::BodyExt;
use kube::client::Body;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::{Instant, timeout};
use towline_core::lifecycle::failure::Failure;
use towline_core::syntax::duration;

const USER_AGENT: &str = concat!("towline/", env!("CARGO_PKG_VERSION"));
const PAGE_SIZE: u32 = 500;
/// How often a list may expire before it has been read to its end.
const MOST_RESTARTS: u32 = 5;
const LONGEST_MESSAGE: usize = 2000;
/// How the cause of a failure starts when the server's certificate is at fault.
const CERTIFICATE_FAULT: &str = "its certificate cannot be trusted: ";

pub struct Api {
    source: ConfigSource,
    client: tokio::sync::Mutex<CurrentClient>,
    http2: tokio::sync::Mutex<Http2Pool>,
    pub server: String,
    pub timeouts: Timeouts,
    pub outage: Outage,
    pub notices: Notices,
}

/// The client is built anew when its credentials or its connections have gone bad.
#[derive(Default)]
struct CurrentClient {
    /// How many have been built.
    generation: u64,
    client: Option<kube::Client>,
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

fn connection_failure(error: &kube::Error) -> Failure {
    match certificate_fault(error) {
        Some(fault) => Failure::Connection { cause: format!("{CERTIFICATE_FAULT}{fault}"), was_sent: false },
        None => transport_failure(error),
    }
}

/// Whether a handshake failed, in which case the kubeconfig may have newer certificates by now.
fn is_tls_failure(failure: &Failure) -> bool {
    matches!(failure, Failure::Connection { cause, .. } if cause.starts_with(CERTIFICATE_FAULT) || cause.contains("alert"))
}

impl Api {
    pub fn new(source: ConfigSource, server: String, timeouts: Timeouts, notices: Notices) -> Self {
        Self {
            source,
            client: Default::default(),
            http2: Default::default(),
            server,
            timeouts,
            outage: Outage::new(notices.clone()),
            notices,
        }
    }

    pub fn error(&self, action: &str, failure: Failure) -> Error {
        let hint = match &failure {
            Failure::Connection { cause, .. } if cause.starts_with(CERTIFICATE_FAULT) => {
                "check the server, certificate-authority and tls-server-name in the kubeconfig"
            }
            Failure::Connection { cause, .. } if cause.starts_with(PROXY_FAULT) => {
                "check proxy-url in the kubeconfig, or else HTTPS_PROXY and NO_PROXY"
            }
            _ if is_tls_failure(&failure) => "the server ended the TLS handshake; check your client certificate",
            _ => return user_error(failure, action, &self.server),
        };
        let message = format!("cannot {action}: there is no connection to the cluster at {}: {failure}", self.server);
        Error::new(ErrorKind::Unreachable, message).with_hint(hint)
    }

    async fn client(&self) -> Result<(u64, kube::Client), Failure> {
        let mut current = self.client.lock().await;
        if let Some(client) = &current.client {
            return Ok((current.generation, client.clone()));
        }
        let (mut config, _) = self.source.load().map_err(|error| Failure::Credentials(error.to_string()))?;
        config.connect_timeout = Some(self.timeouts.connect);
        let command = config.auth_info.exec.as_ref().and_then(|exec| exec.command.clone());
        // Building runs the exec plugin, which may wait for a login in a browser.
        let built = match config.auth_info.exec {
            Some(_) => tokio::task::spawn_blocking(move || client::build(&config, Protocol::Http1))
                .await
                .map_err(|error| Failure::Credentials(error.to_string()))?,
            None => client::build(&config, Protocol::Http1),
        };
        let client = built.map_err(|error| credentials_failure(&with_causes(&*error), command.as_deref()))?;
        current.generation += 1;
        current.client = Some(client.clone());
        Ok((current.generation, client))
    }

    /// Loads the credentials, unless that has been done.
    pub async fn log_in(&self) -> Result<(), Failure> {
        self.client().await.map(drop)
    }

    /// A shared connection for a log stream. With none, the stream uses the ordinary client, which reports any failure.
    pub async fn shared_connection(&self) -> Option<Arc<Http2Connection>> {
        let mut pool = self.http2.lock().await;
        if let Some(connection) = pool.with_room() {
            return Some(connection);
        }
        let (mut config, _) = self.source.load().ok()?;
        if config.proxy_url.is_some() {
            return None;
        }
        config.connect_timeout = Some(self.timeouts.connect);
        let Ok(Ok(connection)) = tokio::task::spawn_blocking(move || Http2Connection::new(&config)).await else {
            return None;
        };
        let connection = Arc::new(connection);
        // Until a request has shown that the server speaks HTTP/2, each would open a connection of its own.
        if let Err(failure) = self.send(&Request::get("/version".into()), Some(&connection)).await {
            tracing::debug!("the first request on a shared connection failed: {failure}");
        }
        pool.add(&connection);
        Some(connection)
    }

    /// Drops a client with its credentials and its pool of connections, unless that has been done.
    async fn discard(&self, generation: u64) {
        let mut current = self.client.lock().await;
        if current.generation == generation {
            current.client = None;
        }
    }

    fn silent(&self) -> Failure {
        Failure::broken(format!("no reply within {}", duration::brief(self.timeouts.request)))
    }

    /// One try, up to the headers of a good reply. Refused credentials are loaded again, once.
    pub async fn open(&self, request: &Request) -> Result<Response<Body>, Failure> {
        self.open_on(request, None).await
    }

    /// The same on a shared connection, if one is given.
    pub async fn open_on(
        &self,
        request: &Request,
        shared: Option<&Http2Connection>,
    ) -> Result<Response<Body>, Failure> {
        match self.send(request, shared).await {
            Err(failure) if failure.code() == Some(401) => {
                if let Some(connection) = shared {
                    connection.retire();
                }
                self.send(request, None).await
            }
            other => other,
        }
    }

    async fn send(&self, request: &Request, shared: Option<&Http2Connection>) -> Result<Response<Body>, Failure> {
        let (generation, client) = match shared {
            // No client has this generation, so trouble here discards none.
            Some(connection) => (u64::MAX, connection.client.clone()),
            None => self.client().await?,
        };
        let mut builder = http::Request::builder().method(&request.method).uri(request.target());
        builder = builder.header("user-agent", USER_AGENT);
        if let Some((format, _)) = &request.body {
            builder = builder.header("content-type", *format);
        }
        let body = request.body.as_ref().map_or(Body::empty(), |(_, body)| Body::from(body.clone()));
        let built = builder.body(body).map_err(|error| Failure::status(400, error.to_string()))?;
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
        let response = match sent.map_err(|error| connection_failure(&error)) {
            // An expired client certificate fails the handshake, with no 401.
            Err(failure) if is_tls_failure(&failure) => {
                self.discard(generation).await;
                return Err(failure);
            }
            sent => sent?,
        };
        if response.status().is_success() {
            return Ok(response);
        }
        if response.status() == http::StatusCode::UNAUTHORIZED {
            self.discard(generation).await;
        }
        Err(self.read_refusal(response).await)
    }

    async fn read_refusal(&self, response: Response<Body>) -> Failure {
        let code = response.status().as_u16();
        let retry_after = response.headers().get("retry-after").and_then(|value| value.to_str().ok()?.parse().ok());
        // The code says enough if the body is lost.
        let body = self.read_all(response.into_body()).await.unwrap_or_default();
        let message = match parse::<Status>(&body) {
            Ok(status) => status.message,
            Err(_) => String::from_utf8_lossy(&body).into_owned(),
        };
        let message: String =
            message.trim().chars().take(LONGEST_MESSAGE).map(|c| if c.is_control() { ' ' } else { c }).collect();
        match mistake_in_manifest(&message) {
            Some(cause) => Failure::status(422, cause),
            None => Failure::Status { code, message, retry_after: retry_after.map(Duration::from_secs) },
        }
    }

    /// Whether the API server itself answers, so that what does not is the way from there to a node.
    pub async fn answers(&self) -> bool {
        Box::pin(self.open(&Request::get("/version".into()))).await.is_ok()
    }

    /// One try to open a WebSocket.
    pub async fn upgrade(&self, request: &Request) -> Result<kube::client::Connection, Failure> {
        let (generation, client) = self.client().await?;
        let built = http::Request::get(request.target()).header("user-agent", USER_AGENT).body(Vec::new());
        let built = built.map_err(|error| Failure::status(400, error.to_string()))?;
        let failure = match timeout(self.timeouts.request, client.connect(built)).await {
            Ok(Ok(connection)) => return Ok(connection),
            Ok(Err(kube::Error::Api(status))) => Failure::status(status.code, status.message),
            Ok(Err(error @ kube::Error::UpgradeConnection(_))) => Failure::status(400, with_causes(&error)),
            Ok(Err(error)) => return Err(connection_failure(&error)),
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
            let frame = frame.map_err(|_| Failure::broken("the connection broke"))?;
            if let Ok(bytes) = frame.into_data() {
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

    /// Sends a request that is safe to repeat, for as long as a user would wait.
    pub async fn call<T: DeserializeOwned>(&self, request: &Request) -> Result<T, Failure> {
        self.call_with_warnings(request).await.map(|(value, _)| value)
    }

    /// The same, with the server's warnings.
    pub async fn call_with_warnings<T: DeserializeOwned>(
        &self,
        request: &Request,
    ) -> Result<(T, Vec<String>), Failure> {
        let mut retry = Retry::brief(&self.outage);
        let start = Instant::now();
        let mut has_spare_try = self.client.lock().await.generation <= 1;
        loop {
            match self.try_once(request).await {
                Err(failure) if failure.is_worth_retrying(start.elapsed(), self.patience()) => {
                    retry.after(&failure).await
                }
                // A pooled connection may have died unseen, and the next is a new one.
                Err(Failure::Connection { was_sent: true, .. }) if has_spare_try => has_spare_try = false,
                Err(failure) if failure.is_transient() => return Err(failure),
                answer => {
                    retry.succeeded();
                    return answer;
                }
            }
        }
    }

    /// Reads an object, which may not be there.
    pub async fn get<T: DeserializeOwned>(&self, path: String) -> Result<Option<T>, Failure> {
        match self.call(&Request::get(path)).await {
            Err(failure) if failure.is_absence() => Ok(None),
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
        let mut views = Vec::new();
        let mut next = String::new();
        let mut restarts = 0;
        loop {
            let request = request.clone().with("limit", PAGE_SIZE).with("continue", &next);
            let page = if with_retries {
                self.call(&request).await
            } else {
                self.try_once(&request).await.map(|(page, _)| page)
            };
            let page: Page<Raw> = match page {
                Err(failure) if failure.code() == Some(410) && !next.is_empty() && restarts < MOST_RESTARTS => {
                    restarts += 1;
                    views.clear();
                    next.clear();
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
