//! Checks tokens, and limits the rate of each.

use crate::crypto;
use crate::db::Database;
use crate::error::{Problem, Result};
use crate::sync::lock;
use axum::http::StatusCode;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use towline::internal::{Principal, Role};

/// So long may a token still work on other replicas after it was revoked.
const CACHE_LIFETIME: Duration = Duration::from_secs(1);
const FIRST_ADMINISTRATOR: &str = "admin";

pub struct Authenticator {
    database: Database,
    cache: Mutex<HashMap<String, (Arc<Principal>, Instant)>>,
    rate: NonZeroU32,
    limiter: DefaultKeyedRateLimiter<String>,
}

impl Authenticator {
    pub fn new(database: Database, rate: NonZeroU32) -> Self {
        Self { database, cache: Mutex::default(), rate, limiter: RateLimiter::keyed(Quota::per_second(rate)) }
    }

    /// Stores the first administrator's token, and gives it if it had to be made.
    pub async fn ensure_admin_token(&self, given: Option<&str>) -> sqlx::Result<Option<String>> {
        let first = Principal { name: FIRST_ADMINISTRATOR.to_owned(), role: Role::Admin, namespaces: Vec::new() };
        let token = given.map_or_else(crypto::new_token, str::to_owned);
        let is_new = self.database.add_token(&first, &crypto::token_hash(&token)).await?;
        if given.is_some() {
            self.database.replace_token(&first.name, &crypto::token_hash(&token)).await?;
            return Ok(None);
        }
        Ok(is_new.then_some(token))
    }

    pub async fn identify(&self, hash: &str) -> Result<Arc<Principal>> {
        if let Some((principal, _)) = lock(&self.cache).get(hash).filter(|(_, read)| read.elapsed() < CACHE_LIFETIME) {
            return Ok(principal.clone());
        }
        let read = Instant::now();
        let found = self.database.token(hash).await?;
        let unknown = || Problem::new(StatusCode::UNAUTHORIZED, "the token is unknown, or has been revoked");
        let principal = Arc::new(found.ok_or_else(unknown)?);
        lock(&self.cache).insert(hash.to_owned(), (principal.clone(), read));
        Ok(principal)
    }

    pub fn count_request(&self, principal: &Principal) -> Result<()> {
        self.limiter.check_key(&principal.name).map_err(|_| {
            let detail = format!("{} is over the limit of {} requests a second", principal.name, self.rate);
            Problem::new(StatusCode::TOO_MANY_REQUESTS, detail)
        })
    }

    pub async fn revoke(&self, name: &str) -> Result<bool> {
        let was_there = self.database.revoke_token(name).await?;
        lock(&self.cache).clear();
        Ok(was_there)
    }
}
