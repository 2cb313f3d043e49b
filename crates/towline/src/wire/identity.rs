//! Tokens, and who holds them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use towline_core::InputError;

/// Each role may do all that the one before may.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Read,
    Submit,
    Admin,
}

impl std::str::FromStr for Role {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self, InputError> {
        let role = [Self::Read, Self::Submit, Self::Admin].into_iter().find(|role| role.to_string() == text);
        role.ok_or_else(|| InputError::expected(text, "read, submit or admin"))
    }
}

impl std::fmt::Display for Role {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(match self {
            Self::Read => "read",
            Self::Submit => "submit",
            Self::Admin => "admin",
        })
    }
}

/// The holder of a token, or a queue.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Principal {
    /// What jobs record as their submitter.
    pub name: String,
    pub role: Role,
    /// The namespaces whose jobs it may see and change; none means all.
    #[serde(default)]
    pub namespaces: Vec<String>,
}

impl Principal {
    pub fn can_see(&self, namespace: &str) -> bool {
        self.namespaces.is_empty() || self.namespaces.iter().any(|own| own == namespace)
    }
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    #[serde(flatten)]
    pub principal: Principal,
    pub default_namespace: String,
}

/// The token to make. No other field is taken, lest a misspelt one give more rights.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    /// What jobs record as their submitter.
    pub name: String,
    pub role: Role,
    /// The namespaces whose jobs it may see and change; none means all.
    #[serde(default)]
    pub namespaces: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NewToken {
    #[serde(flatten)]
    pub principal: Principal,
    /// Its value, which cannot be had again.
    pub token: String,
}

/// A token, without its value.
#[derive(Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub struct TokenRecord {
    #[serde(flatten)]
    pub principal: Principal,
    #[cfg_attr(feature = "openapi", schema(value_type = String, format = DateTime))]
    pub created_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "openapi", schema(value_type = Option<String>, format = DateTime))]
    pub revoked_at: Option<Timestamp>,
}
