//! What is stored, encrypted, of a webhook.

use serde::{Deserialize, Serialize};
use towline::internal::Webhook;
use towline::{Error, Settings};
use towline_core::InputError;

/// A sink of any other kind would be a file of the service's machine.
const SCHEMES: [&str; 4] = ["http://", "https://", "prefect+http://", "prefect+https://"];

/// Where a webhook is, and the key that signs its events.
#[derive(Serialize, Deserialize)]
pub struct WebhookAddress {
    /// An HTTP URL, or `prefect+` and a Prefect API's URL.
    pub url: String,
    /// `whsec_` and base64.
    pub secret: String,
}

impl WebhookAddress {
    /// Checks it. Nothing is sent yet.
    pub fn open(&self, settings: &Settings) -> Result<Webhook, Error> {
        if !SCHEMES.iter().any(|scheme| self.url.starts_with(scheme)) {
            return Err(InputError::new("a webhook's URL starts with http://, https:// or prefect+http").into());
        }
        Webhook::open(&self.url, &self.secret, settings)
    }
}
