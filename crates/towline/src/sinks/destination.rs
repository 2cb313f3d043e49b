//! The places that events are sent to.

use crate::error::{Error, Result};
use crate::files::plain;
use crate::settings::Settings;
use crate::store::PendingEvent;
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

/// Why an event was not taken.
#[derive(Debug)]
pub struct DeliveryError {
    pub cause: String,
    /// Whether the receiver refuses this very event, so that another try would only hold up the later ones.
    pub is_rejection: bool,
}

impl DeliveryError {
    fn transient(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), is_rejection: false }
    }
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
        let http = crate::net::http_builder(&url, settings.timeouts.connect).timeout(settings.timeouts.request).build();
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

    pub async fn deliver(&self, pending: &PendingEvent) -> Result<(), DeliveryError> {
        let request = match self {
            Self::File(path) => {
                let path = path.clone();
                let line = format!("{}\n", pending.body);
                // A pipe with no reader blocks for ever, and must not block the job with it.
                let append = move || {
                    std::fs::OpenOptions::new().create(true).append(true).open(path)?.write_all(line.as_bytes())
                };
                return tokio::task::spawn_blocking(append)
                    .await
                    .map_err(DeliveryError::transient)?
                    .map_err(|error| DeliveryError::transient(plain(&error)));
            }
            Self::Prefect { http, url } => {
                let request = http.post(url.clone()).header("content-type", "application/json");
                let variable = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
                // Prefect's own client prefers the password too.
                match (variable("PREFECT_API_AUTH_STRING"), variable("PREFECT_API_KEY")) {
                    (Some(login), _) => request.header("authorization", format!("Basic {}", STANDARD.encode(login))),
                    (None, Some(key)) => request.bearer_auth(key),
                    (None, None) => request,
                }
            }
            Self::Webhook { http, url, signer } => {
                let now = jiff::Timestamp::now().as_second();
                let request = http.post(url.clone()).header("content-type", "application/cloudevents+json");
                let request = request.header("webhook-id", &pending.id).header("webhook-timestamp", now);
                match signer.as_deref() {
                    Some(signer) => {
                        let signature =
                            signer.clone().chain_update(format!("{}.{now}.{}", pending.id, pending.body)).finalize();
                        request.header("webhook-signature", format!("v1,{}", STANDARD.encode(signature.into_bytes())))
                    }
                    None => request,
                }
            }
        };
        match request.body(pending.body.clone()).send().await {
            Ok(reply) if reply.status().is_success() => Ok(()),
            // A wrong password or address (401, 403, 404) can be mended, so those events are kept.
            Ok(reply) => Err(DeliveryError {
                cause: format!("it answers {}", reply.status()),
                is_rejection: matches!(reply.status().as_u16(), 400 | 410 | 413 | 422),
            }),
            Err(error) if error.is_timeout() => Err(DeliveryError::transient("it does not answer")),
            Err(error) => {
                let causes = crate::error::with_causes(&error.without_url());
                Err(DeliveryError::transient(causes.rsplit(": ").next().unwrap_or_default()))
            }
        }
    }
}
