//! The routes that let a job's submitter and administrators into its containers.

use crate::auth::Permissions;
use crate::error::{Problem, Result};
use crate::http::extract::{AppState, Caller, Path, Query};
use crate::http::relay;
use crate::http::socket::Upgrade;
use crate::jobs::{self, Entrance};
use crate::model::Entry;
use axum::Json;
use axum::extract::{Request, State};
use axum::response::Response;
use jiff::Timestamp;
use serde::Deserialize;
use towline::internal::{AgentQuery, ContainerInfo, ContainersQuery, PortQuery, Role};
use utoipa::IntoParams;

/// A job's running containers, and those that are kept
///
/// It is for the job's submitter and administrators.
#[utoipa::path(get, path = "/jobs/{id}/containers", params(("id" = String, Path), ContainersQuery),
    responses((status = 200, body = Vec<ContainerInfo>, description = "By task, and the newest first")))]
pub async fn containers(
    State(app): AppState,
    caller: Caller,
    Path(id): Path,
    Query(query): Query<ContainersQuery>,
) -> Result<Json<Vec<ContainerInfo>>> {
    let job = jobs::find_to_enter(&app, &caller, &id).await?;
    let running = match query.wait {
        true => jobs::await_containers(&app, job, query.index).await?,
        false => jobs::containers(&app, &job, query.index, None).await?,
    };
    let mut listed = Vec::new();
    for container in running {
        let is_probed = query.probe && listed.is_empty();
        listed.push(ContainerInfo {
            id: container.id(),
            pod: container.pod().to_owned(),
            index: container.index(),
            has_agent: container.agent().is_some(),
            can_close_stdin: if is_probed { Some(container.can_close_stdin().await?) } else { None },
        });
    }
    Ok(Json(listed))
}

/// A WebSocket to a container's agent, for Towline's own clients
///
/// Binary messages carry the agent's protocol. A session can be resumed through any replica.
#[utoipa::path(get, path = "/jobs/{id}/agent", params(("id" = String, Path), AgentQuery),
    responses((status = 101, description = "The socket")))]
pub async fn agent(
    State(app): AppState,
    caller: Caller,
    Path(id): Path,
    Query(query): Query<AgentQuery>,
    request: Request,
) -> Result<Response> {
    let entrance = Entrance::find(&app, &caller, &id, &query.container).await?;
    let patience = app.backends.patience();
    let upgrade = Upgrade::of(app, &caller, request)?;
    let channel = relay::connect(&entrance, patience).await?;
    Ok(upgrade.accept(|socket| async move { relay::to_agent(&socket, &entrance, channel).await }))
}

/// A WebSocket that runs a command in a container
///
/// Send `{"type": "start", "command": […], "terminal": {"columns": 80, "rows": 24}}`, where both keys may be left out
/// and the default is a shell. Then binary messages are its input, and the types `resize`, `signal` and `end` steer it.
/// Its output comes as binary messages that start with 1 for stdout or 2 for stderr. The last message has the type
/// `exit` or `error`. A browser offers the subprotocols `towline` and `bearer.TOKEN`, with the token in base64url.
#[utoipa::path(get, path = "/jobs/{id}/exec", params(("id" = String, Path), AgentQuery),
    responses((status = 101, description = "The socket")))]
pub async fn exec(
    State(app): AppState,
    caller: Caller,
    Path(id): Path,
    Query(query): Query<AgentQuery>,
    request: Request,
) -> Result<Response> {
    let entrance = Entrance::find(&app, &caller, &id, &query.container).await?;
    let upgrade = Upgrade::of(app, &caller, request)?;
    Ok(upgrade.accept(|socket| async move { relay::to_process(&socket, &entrance).await }))
}

/// A WebSocket that carries one TCP connection to a container's port
#[utoipa::path(get, path = "/jobs/{id}/port", params(("id" = String, Path), PortQuery),
    responses((status = 101, description = "The socket")))]
pub async fn port(
    State(app): AppState,
    caller: Caller,
    Path(id): Path,
    Query(query): Query<PortQuery>,
    request: Request,
) -> Result<Response> {
    let entrance = Entrance::find(&app, &caller, &id, &query.container).await?;
    if query.port == 0 {
        return Err(Problem::invalid("port must be from 1 to 65535"));
    }
    let upgrade = Upgrade::of(app, &caller, request)?;
    Ok(upgrade.accept(move |socket| async move { relay::to_port(&socket, &entrance, query.port).await }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct EntriesQuery {
    /// Only those before this time, in RFC 3339.
    #[param(value_type = Option<String>, format = DateTime)]
    before: Option<Timestamp>,
}

impl EntriesQuery {
    fn before(&self) -> i64 {
        self.before.map_or(i64::MAX, Timestamp::as_millisecond)
    }
}

/// Who has got into a job, and when
#[utoipa::path(get, path = "/jobs/{id}/entries", params(("id" = String, Path), EntriesQuery),
    responses((status = 200, body = Vec<Entry>, description = "The latest 1000, newest first")))]
pub async fn entries(
    State(app): AppState,
    caller: Caller,
    Path(id): Path,
    Query(query): Query<EntriesQuery>,
) -> Result<Json<Vec<Entry>>> {
    let job = jobs::find(&app, &caller, &id).await?;
    Ok(Json(app.database.entries(Some(&job.id), query.before()).await?))
}

/// Who has got into any job, also into those that have been purged
#[utoipa::path(get, path = "/entries", params(EntriesQuery),
    responses((status = 200, body = Vec<Entry>, description = "The latest 1000, newest first")))]
pub async fn all_entries(
    State(app): AppState,
    caller: Caller,
    Query(query): Query<EntriesQuery>,
) -> Result<Json<Vec<Entry>>> {
    caller.require_role(Role::Admin, "see the entries into all jobs")?;
    Ok(Json(app.database.entries(None, query.before()).await?))
}
