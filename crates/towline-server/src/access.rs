//! Who is asking, and what they may do.

use crate::db::Database;
use crate::problem::{Problem, Result};
use crate::{lock, vault};
use axum::http::StatusCode;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::num::NonZeroU32;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use towline_core::syntax::names;
use towline_core::{InputError, quoted};
use utoipa::ToSchema;

/// So long may a token still work on other replicas after it was revoked.
const REMEMBERED: Duration = Duration::from_secs(1);
const FIRST_ADMINISTRATOR: &str = "admin";

/// Each role may do all that the one before may.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Read,
    Submit,
    Admin,
}

/// The holder of a token, or a queue.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Principal {
    /// What jobs record as their submitter.
    pub name: String,
    pub role: Role,
    /// The namespaces whose jobs it may see and change; none means all.
    #[serde(default)]
    pub namespaces: Vec<String>,
}

/// A token, without its value.
#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct TokenRecord {
    #[serde(flatten)]
    pub principal: Principal,
    #[schema(value_type = String, format = DateTime)]
    pub created_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>, format = DateTime)]
    pub revoked_at: Option<Timestamp>,
}

impl Principal {
    pub fn validate(&self) -> Result<(), InputError> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.@".contains(c);
        if self.name.len() > 100 || !self.name.starts_with(char::is_alphanumeric) || !self.name.chars().all(is_plain) {
            return Err(InputError::expected(&self.name, "a name of at most 100 letters, digits and inner - _ . @"));
        }
        if self.role == Role::Admin && !self.namespaces.is_empty() {
            return Err(InputError::new("an administrator can make any token, and so cannot be held to namespaces"));
        }
        self.namespaces.iter().try_for_each(|namespace| names::short_name(namespace).map(drop))
    }

    pub fn sees(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|own| own == namespace)
    }

    pub fn needs(&self, role: Role, action: &str) -> Result<()> {
        if self.role >= role {
            return Ok(());
        }
        let wanted = if role == Role::Admin { "admin" } else { "submit" };
        Err(Problem::forbidden(format!("{} may not {action}: that takes the role {wanted}", self.name)))
    }

    pub fn needs_namespace(&self, namespace: &str) -> Result<()> {
        if self.sees(namespace) {
            return Ok(());
        }
        let problem = Problem::forbidden(format!("{} may not use the namespace {}", self.name, quoted(namespace)));
        Err(problem.hint(format!("choose with -n among: {}", self.namespaces.join(", "))))
    }
}

/// Checks tokens, and limits the rate of each.
pub struct Gate {
    database: Database,
    known: Mutex<HashMap<String, (Arc<Principal>, Instant)>>,
    rate: NonZeroU32,
    limiter: DefaultKeyedRateLimiter<String>,
}

impl Gate {
    pub fn new(database: Database, rate: NonZeroU32) -> Self {
        Self { database, known: Mutex::default(), rate, limiter: RateLimiter::keyed(Quota::per_second(rate)) }
    }

    /// Sees to the first administrator's token, and gives it if it had to be made.
    pub async fn appoint_administrator(&self, given: Option<&str>) -> sqlx::Result<Option<String>> {
        let first = Principal { name: FIRST_ADMINISTRATOR.to_owned(), role: Role::Admin, namespaces: Vec::new() };
        let token = given.map_or_else(vault::new_token, str::to_owned);
        let is_new = self.database.add_token(&first, &vault::token_hash(&token)).await?;
        if given.is_some() {
            self.database.replace_token(&first.name, &vault::token_hash(&token)).await?;
        }
        Ok((is_new && given.is_none()).then_some(token))
    }

    pub async fn identify(&self, hash: &str) -> Result<Arc<Principal>> {
        if let Some((principal, _)) = lock(&self.known).get(hash).filter(|(_, read)| read.elapsed() < REMEMBERED) {
            return Ok(principal.clone());
        }
        let (read, found) = (Instant::now(), self.database.token(hash).await?);
        let unknown = || Problem::new(StatusCode::UNAUTHORIZED, "the token is unknown, or has been revoked");
        let principal = Arc::new(found.ok_or_else(unknown)?);
        lock(&self.known).insert(hash.to_owned(), (principal.clone(), read));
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
        lock(&self.known).clear();
        Ok(was_there)
    }
}
