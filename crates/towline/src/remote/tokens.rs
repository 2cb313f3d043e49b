//! A service's tokens, for its administrators.

use super::api::{Retry, ServiceApi};
use crate::error::Result;
use crate::settings::Settings;
use crate::wire::{NewToken, TokenRecord, TokenRequest};
use reqwest::Method;

/// The tokens of the service that the settings name.
pub struct Tokens(ServiceApi);

impl Tokens {
    /// Nothing is sent yet.
    pub fn of(settings: &Settings) -> Result<Self> {
        ServiceApi::new(settings).map(Self)
    }

    /// Makes a token. Its value cannot be had again.
    pub async fn create(&self, request: &TokenRequest) -> Result<NewToken> {
        self.0.post(Retry::Briefly, &["tokens"], request).await
    }

    /// All tokens, oldest first.
    pub async fn list(&self) -> Result<Vec<TokenRecord>> {
        self.0.get(&["tokens"], &()).await
    }

    /// Ends a token for good.
    pub async fn revoke(&self, name: &str) -> Result<()> {
        self.0.send(Retry::Briefly, || self.0.request(Method::DELETE, &["tokens", name], &())).await?;
        Ok(())
    }
}
