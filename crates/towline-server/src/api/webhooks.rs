//! The routes of webhooks. They make the service call an address, so they are for administrators alone.

use super::Shared;
use super::extract::{Body, Caller, Path};
use crate::access::Role;
use crate::problem::{Problem, Result};
use crate::vault;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use towline::hosting::Address;
use towline_core::quoted;
use towline_core::syntax::names;
use utoipa::ToSchema;

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewWebhook {
    /// An HTTP URL, or `prefect+` and a Prefect API's URL.
    url: String,
    /// Only the events of this namespace's jobs.
    namespace: Option<String>,
    /// The key (`whsec_` and base64) that signs the events. Without it, one is made.
    secret: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct Webhook {
    id: String,
    /// Its address without the path, which may hold a token.
    origin: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    #[schema(required = false)]
    namespace: String,
    /// The events that it has yet to take.
    undelivered: i64,
    /// Its signing key, which is given only when it is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    secret: Option<String>,
}

/// Add a webhook
#[utoipa::path(post, path = "/webhooks", operation_id = "create_webhook", request_body = NewWebhook,
    responses((status = 201, body = Webhook, description = "The webhook")))]
pub async fn create(
    State(app): Shared,
    caller: Caller,
    Body(new, _): Body<NewWebhook>,
) -> Result<(StatusCode, Json<Webhook>)> {
    caller.needs(Role::Admin, "set webhooks")?;
    let namespace = new.namespace.as_deref().map(names::short_name).transpose()?.unwrap_or_default().to_owned();
    let address = Address { url: new.url, secret: new.secret.unwrap_or_else(|| format!("whsec_{}", vault::new_key())) };
    let (id, origin) = (vault::new_id(), app.host.webhook(&address)?.origin());
    app.database.add_webhook(&id, &namespace, &app.vault.seal(&id, &address)?).await?;
    tracing::info!("{} added webhook {id} at {origin}", caller.name);
    Ok((StatusCode::CREATED, Json(Webhook { id, origin, namespace, undelivered: 0, secret: Some(address.secret) })))
}

/// List the webhooks
#[utoipa::path(get, path = "/webhooks", operation_id = "list_webhooks",
    responses((status = 200, body = Vec<Webhook>, description = "The webhooks")))]
pub async fn list(State(app): Shared, caller: Caller) -> Result<Json<Vec<Webhook>>> {
    caller.needs(Role::Admin, "list webhooks")?;
    let mut webhooks = Vec::new();
    for row in app.database.webhooks().await? {
        let opened = app.vault.open(&row.id, row.sealed).and_then(|address| app.host.webhook(&address).ok());
        let (origin, undelivered) = (opened.map(|webhook| webhook.origin()), app.database.undelivered(&row.id).await?);
        let origin = origin.unwrap_or_default();
        webhooks.push(Webhook { id: row.id, origin, namespace: row.namespace, undelivered, secret: None });
    }
    Ok(Json(webhooks))
}

/// Delete a webhook, with the events that it has yet to take
#[utoipa::path(delete, path = "/webhooks/{id}", operation_id = "delete_webhook", params(("id" = String, Path)),
    responses((status = 204, description = "It is deleted")))]
pub async fn delete(State(app): Shared, caller: Caller, Path(id): Path) -> Result<StatusCode> {
    caller.needs(Role::Admin, "delete webhooks")?;
    let missing = || Problem::not_found(format_args!("webhook {}", quoted(&id)));
    app.database.delete_webhook(&id).await?.then_some(StatusCode::NO_CONTENT).ok_or_else(missing)
}
