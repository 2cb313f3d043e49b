//! The routes of tokens.

use crate::auth::Permissions;
use crate::crypto;
use crate::error::{Problem, Result};
use crate::http::extract::{AppState, Body, Caller, Path};
use crate::model::validate_principal;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use towline::internal::{NewToken, Principal, Role, TokenRecord, TokenRequest};
use towline_core::quoted;

/// Make a token
#[utoipa::path(post, path = "/tokens", operation_id = "create_token", request_body = TokenRequest,
    responses((status = 201, body = NewToken, description = "The token")))]
pub async fn create(
    State(app): AppState,
    caller: Caller,
    Body(TokenRequest { name, role, namespaces }): Body<TokenRequest>,
) -> Result<(StatusCode, Json<NewToken>)> {
    caller.require_role(Role::Admin, "make tokens")?;
    let principal = Principal { name, role, namespaces };
    validate_principal(&principal)?;
    let token = crypto::new_token();
    let is_a_queue = app.config.queues.iter().any(|queue| queue.principal().name == principal.name);
    if is_a_queue || !app.database.add_token(&principal, &crypto::token_hash(&token)).await? {
        return Err(Problem::new(StatusCode::CONFLICT, format!("the name {} has been given out", principal.name))
            .hint("choose another; jobs record it, so even a revoked token keeps its name"));
    }
    tracing::info!("{} made the token {}", caller.name, principal.name);
    Ok((StatusCode::CREATED, Json(NewToken { principal, token })))
}

/// List the tokens
#[utoipa::path(get, path = "/tokens", operation_id = "list_tokens",
    responses((status = 200, body = Vec<TokenRecord>, description = "The tokens, without their values")))]
pub async fn list(State(app): AppState, caller: Caller) -> Result<Json<Vec<TokenRecord>>> {
    caller.require_role(Role::Admin, "list tokens")?;
    Ok(Json(app.database.tokens().await?))
}

/// Revoke a token
#[utoipa::path(delete, path = "/tokens/{name}", operation_id = "revoke_token", params(("name" = String, Path)),
    responses((status = 204, description = "It is revoked")))]
pub async fn revoke(State(app): AppState, caller: Caller, Path(name): Path) -> Result<StatusCode> {
    caller.require_role(Role::Admin, "revoke tokens")?;
    if name == caller.name {
        return Err(Problem::new(StatusCode::CONFLICT, "a token cannot revoke itself, lest no administrator be left")
            .hint("make another administrator's token, and revoke this one with it"));
    }
    if !app.auth.revoke(&name).await? {
        return Err(Problem::not_found(format_args!("token {}", quoted(&name))));
    }
    tracing::info!("{} revoked the token {name}", caller.name);
    Ok(StatusCode::NO_CONTENT)
}
