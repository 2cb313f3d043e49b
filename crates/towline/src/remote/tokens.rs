//! A service's tokens, for its administrators.

use super::link::{Link, Patience};
use crate::error::Result;
use crate::settings::Settings;
use reqwest::Method;
use serde_json::{Value, json};

/// The tokens of the service that the settings name, as its API gives them.
pub struct Tokens(Link);

impl Tokens {
    /// Nothing is sent yet.
    pub fn of(settings: &Settings) -> Result<Self> {
        Link::new(settings).map(Self)
    }

    /// Makes a token. Its value is under `token`, and cannot be had again.
    pub async fn create(&self, name: &str, role: &str, namespaces: &[String]) -> Result<Value> {
        let body = json!({"name": name, "role": role, "namespaces": namespaces}).to_string();
        self.0.read(Patience::Brief, || self.0.request(Method::POST, &["tokens"], &[]).body(body.clone())).await
    }

    /// All tokens, oldest first.
    pub async fn list(&self) -> Result<Vec<Value>> {
        self.0.get(&["tokens"], &[]).await
    }

    /// Ends a token for good.
    pub async fn revoke(&self, name: &str) -> Result<()> {
        self.0.send(Patience::Brief, || self.0.request(Method::DELETE, &["tokens", name], &[])).await.map(drop)
    }
}
