//! The routes of tokens.

use super::Shared;
use super::extract::{Body, Caller, Path};
use crate::access::{Principal, Role, TokenRecord};
use crate::problem::{Problem, Result};
use crate::vault;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use towline_core::quoted;
use utoipa::ToSchema;

/// The token to make. No other field is taken, lest a misspelt one give more rights.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenRequest {
    /// What jobs record as their submitter.
    name: String,
    role: Role,
    /// The namespaces whose jobs it may see and change; none means all.
    #[serde(default)]
    namespaces: Vec<String>,
}

#[derive(Serialize, ToSchema)]
pub struct NewToken {
    #[serde(flatten)]
    principal: Principal,
    /// Its value, which cannot be had again.
    token: String,
}

/// Make a token
#[utoipa::path(post, path = "/tokens", operation_id = "create_token", request_body = TokenRequest,
    responses((status = 201, body = NewToken, description = "The token")))]
pub async fn create(
    State(app): Shared,
    caller: Caller,
    Body(TokenRequest { name, role, namespaces }, _): Body<TokenRequest>,
) -> Result<(StatusCode, Json<NewToken>)> {
    caller.needs(Role::Admin, "make tokens")?;
    let principal = Principal { name, role, namespaces };
    principal.validate()?;
    let token = vault::new_token();
    let is_a_queue = app.config.queues.iter().any(|queue| queue.principal().name == principal.name);
    if is_a_queue || !app.database.add_token(&principal, &vault::token_hash(&token)).await? {
        return Err(Problem::new(StatusCode::CONFLICT, format!("the name {} has been given out", principal.name))
            .hint("choose another; jobs record it, so even a revoked token keeps its name"));
    }
    tracing::info!("{} made the token {}", caller.name, principal.name);
    Ok((StatusCode::CREATED, Json(NewToken { principal, token })))
}

/// List the tokens
#[utoipa::path(get, path = "/tokens", operation_id = "list_tokens",
    responses((status = 200, body = Vec<TokenRecord>, description = "The tokens, without their values")))]
pub async fn list(State(app): Shared, caller: Caller) -> Result<Json<Vec<TokenRecord>>> {
    caller.needs(Role::Admin, "list tokens")?;
    Ok(Json(app.database.tokens().await?))
}

/// Revoke a token
#[utoipa::path(delete, path = "/tokens/{name}", operation_id = "revoke_token", params(("name" = String, Path)),
    responses((status = 204, description = "It is revoked")))]
pub async fn revoke(State(app): Shared, caller: Caller, Path(name): Path) -> Result<StatusCode> {
    caller.needs(Role::Admin, "revoke tokens")?;
    if name == caller.name {
        return Err(Problem::new(StatusCode::CONFLICT, "a token cannot revoke itself, lest no administrator be left")
            .hint("make another administrator's token, and revoke this one with it"));
    }
    if !app.gate.revoke(&name).await? {
        return Err(Problem::not_found(format_args!("token {}", quoted(&name))));
    }
    tracing::info!("{} revoked the token {name}", caller.name);
    Ok(StatusCode::NO_CONTENT)
}
