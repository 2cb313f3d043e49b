//! The routes of the caller's own warm pods.

use crate::app::App;
use crate::auth::Permissions;
use crate::error::{Problem, Result};
use crate::http::extract::{AppState, Caller, Path, Query};
use crate::jobs::warm_pods;
use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use towline::WarmPod;
use towline::internal::{Role, WarmPodQuery};
use towline_core::quoted;

fn namespace(app: &App, caller: &Caller, query: WarmPodQuery) -> Result<String> {
    let namespace = query.namespace.unwrap_or_else(|| app.default_namespace(caller));
    caller.require_namespace(&namespace)?;
    Ok(namespace)
}

/// The token's own warm pods in a namespace
#[utoipa::path(get, path = "/warm-pods", operation_id = "list_warm_pods", params(WarmPodQuery),
    responses((status = 200, body = Vec<Object>, description = "The pods, as `towline warm list -o json` prints them")))]
pub async fn list(
    State(app): AppState,
    caller: Caller,
    Query(query): Query<WarmPodQuery>,
) -> Result<Json<Vec<WarmPod>>> {
    Ok(Json(warm_pods::list(&app, &caller.name, &namespace(&app, &caller, query)?).await?))
}

/// End one of those, with any run that is in it
#[utoipa::path(delete, path = "/warm-pods/{name}", operation_id = "stop_warm_pod", params(("name" = String, Path), WarmPodQuery),
    responses((status = 204, description = "It has gone"), (status = 202, description = "It is going to")))]
pub async fn stop(
    State(app): AppState,
    caller: Caller,
    Path(name): Path,
    Query(query): Query<WarmPodQuery>,
) -> Result<StatusCode> {
    caller.require_role(Role::Submit, "stop warm pods")?;
    let own = app.database.warm_pods(&caller.name, &namespace(&app, &caller, query)?).await?;
    let pod = own.iter().find(|pod| pod.name == name);
    let pod = pod.ok_or_else(|| Problem::not_found(format_args!("warm pod {} of yours", quoted(&name))))?;
    Ok(if warm_pods::stop(&app, pod).await? { StatusCode::NO_CONTENT } else { StatusCode::ACCEPTED })
}
