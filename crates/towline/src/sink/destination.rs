//! The places that events are sent to.

use crate::error::{Error, Result};
use crate::files::plain;
use crate::settings::Settings;
use crate::store::Letter;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, KeyInit, Mac};
use reqwest::Url;
use std::io::Write;
use std::path::PathBuf;

pub enum Destination {
    File(PathBuf),
    Webhook { http: reqwest::Client, url: Url, signer: Option<Box<Hmac<sha2::Sha256>>> },
    Prefect { http: reqwest::Client, url: Url },
}

/// Makes ring the TLS provider of the process, unless it has one.
pub fn choose_tls_provider() {
    // The Kubernetes client uses ring, and a second provider would double the build.
    #[allow(deprecated)]
    rustls::crypto::ring::default_provider().install_default().ok();
}

/// A client that follows no redirect, and takes no proxy to loopback.
pub fn http_builder(url: &Url, settings: &Settings) -> reqwest::ClientBuilder {
    choose_tls_provider();
    let builder = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none());
    let builder = builder.connect_timeout(settings.timeouts.connect);
    if url.host_str().is_some_and(crate::kubernetes::is_loopback) { builder.no_proxy() } else { builder }
}

fn signer(secret: &str) -> Result<Box<Hmac<sha2::Sha256>>> {
    let key = STANDARD.decode(secret.strip_prefix("whsec_").unwrap_or(secret)).ok();
    key.and_then(|key| Hmac::new_from_slice(&key).ok()).map(Box::new).ok_or_else(|| {
        Error::invalid("webhook-secret is not whsec_ and base64")
            .with_hint("make one with: echo whsec_$(openssl rand -base64 32)")
    })
}

impl Destination {
    pub fn parse(text: &str, settings: &Settings) -> Result<Self> {
        // The text is not repeated, since a URL may hold a token.
        let malformed = || {
            Error::invalid(
                "--sink takes a file's path, or a URL that starts with file:, http:, https: or prefect+http:",
            )
        };
        if text == "-" {
            return Err(malformed().with_hint("for events on stdout, use -o json"));
        }
        let (scheme, rest) = text.split_once("://").unwrap_or(("file", text.strip_prefix("file:").unwrap_or(text)));
        if scheme == "file" {
            return std::path::absolute(rest).ok().filter(|path| !path.is_dir()).map(Self::File).ok_or_else(malformed);
        }
        let url = Url::parse(text.strip_prefix("prefect+").unwrap_or(text))
            .ok()
            .filter(|url| ["http", "https"].contains(&url.scheme()));
        let mut url = url.ok_or_else(malformed)?;
        let http = http_builder(&url, settings).timeout(settings.timeouts.request).build();
        let http = http.map_err(|error| Error::invalid(format!("--sink: {error}")))?;
        if scheme.starts_with("prefect+") {
            let api = Some(url.path().trim_end_matches("/events").trim_end_matches('/'))
                .filter(|path| !path.is_empty())
                .unwrap_or("/api");
            url.set_path(&format!("{api}/events"));
            return Ok(Self::Prefect { http, url });
        }
        let signer = settings.text("webhook_secret").map(|secret| signer(&secret)).transpose()?;
        if signer.is_none() {
            settings.notices.warn_once("unsigned", "events are sent unsigned, since TOWLINE_WEBHOOK_SECRET is not set");
        }
        Ok(Self::Webhook { http, url, signer })
    }

    /// The whole address, and as much of it as may be shown.
    pub fn address(&self) -> (String, String) {
        match self {
            Self::File(path) => (path.display().to_string(), path.display().to_string()),
            Self::Webhook { url, .. } | Self::Prefect { url, .. } => {
                (url.to_string(), url.origin().ascii_serialization())
            }
        }
    }

    pub async fn deliver(&self, letter: &Letter) -> Result<(), String> {
        let request = match self {
            Self::File(path) => {
                let (path, line) = (path.clone(), format!("{}\n", letter.body));
                // A pipe with no reader blocks for ever, and must not block the job with it.
                let append = move || {
                    std::fs::OpenOptions::new().create(true).append(true).open(path)?.write_all(line.as_bytes())
                };
                return tokio::task::spawn_blocking(append)
                    .await
                    .map_err(|error| error.to_string())?
                    .map_err(|error| plain(&error));
            }
            Self::Prefect { http, url } => {
                let request = http.post(url.clone()).header("content-type", "application/json");
                std::env::var("PREFECT_API_KEY").into_iter().fold(request, |request, key| request.bearer_auth(key))
            }
            Self::Webhook { http, url, signer } => {
                let now = jiff::Timestamp::now().as_second();
                let request = http.post(url.clone()).header("content-type", "application/cloudevents+json");
                let request = request.header("webhook-id", &letter.id).header("webhook-timestamp", now);
                signer.iter().fold(request, |request, signer| {
                    let signature =
                        signer.as_ref().clone().chain_update(format!("{}.{now}.{}", letter.id, letter.body)).finalize();
                    request.header("webhook-signature", format!("v1,{}", STANDARD.encode(signature.into_bytes())))
                })
            }
        };
        match request.body(letter.body.clone()).send().await {
            Ok(reply) if reply.status().is_success() => Ok(()),
            Ok(reply) => Err(format!("it answers {}", reply.status())),
            Err(error) if error.is_timeout() => Err("it does not answer".to_owned()),
            Err(error) => Err(crate::kubernetes::with_causes(&error.without_url())
                .rsplit(": ")
                .next()
                .unwrap_or_default()
                .to_owned()),
        }
    }
}
