//! The routes of webhooks. They make the service call an address, so they are for administrators alone.

use crate::auth::Permissions;
use crate::crypto;
use crate::error::{Problem, Result};
use crate::http::extract::{AppState, Body, Caller, Path};
use crate::model::WebhookAddress;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use towline::internal::Role;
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
    State(app): AppState,
    caller: Caller,
    Body(new): Body<NewWebhook>,
) -> Result<(StatusCode, Json<Webhook>)> {
    caller.require_role(Role::Admin, "set webhooks")?;
    let namespace = new.namespace.as_deref().map(names::short_name).transpose()?.unwrap_or_default().to_owned();
    let address =
        WebhookAddress { url: new.url, secret: new.secret.unwrap_or_else(|| format!("whsec_{}", crypto::new_key())) };
    let origin = address.open(app.backends.settings())?.origin();
    let id = crypto::new_id();
    app.database.add_webhook(&id, &namespace, &app.crypto.encrypt(&id, &address)?).await?;
    tracing::info!("{} added webhook {id} at {origin}", caller.name);
    Ok((StatusCode::CREATED, Json(Webhook { id, origin, namespace, undelivered: 0, secret: Some(address.secret) })))
}

/// List the webhooks
#[utoipa::path(get, path = "/webhooks", operation_id = "list_webhooks",
    responses((status = 200, body = Vec<Webhook>, description = "The webhooks")))]
pub async fn list(State(app): AppState, caller: Caller) -> Result<Json<Vec<Webhook>>> {
    caller.require_role(Role::Admin, "list webhooks")?;
    let mut webhooks = Vec::new();
    for row in app.database.webhooks().await? {
        // One that cannot be opened is listed with no origin, so that it can still be deleted.
        let address = app.crypto.decrypt::<WebhookAddress>(&row.id, row.encrypted);
        let opened = address.and_then(|address| address.open(app.backends.settings()).ok());
        let origin = opened.map(|webhook| webhook.origin()).unwrap_or_default();
        let undelivered = app.database.undelivered(&row.id).await?;
        webhooks.push(Webhook { id: row.id, origin, namespace: row.namespace, undelivered, secret: None });
    }
    Ok(Json(webhooks))
}

/// Delete a webhook, with the events that it has yet to take
#[utoipa::path(delete, path = "/webhooks/{id}", operation_id = "delete_webhook", params(("id" = String, Path)),
    responses((status = 204, description = "It is deleted")))]
pub async fn delete(State(app): AppState, caller: Caller, Path(id): Path) -> Result<StatusCode> {
    caller.require_role(Role::Admin, "delete webhooks")?;
    if !app.database.delete_webhook(&id).await? {
        return Err(Problem::not_found(format_args!("webhook {}", quoted(&id))));
    }
    Ok(StatusCode::NO_CONTENT)
}
