//! The routes that tell of the service as a whole.

use crate::auth::Permissions;
use crate::error::Result;
use crate::http::extract::{AppState, Body, Caller};
use crate::jobs;
use axum::Json;
use axum::extract::State;
use serde::Serialize;
use towline::internal::{ClusterStatus, Identity, JobSchema, PruneRequest, Role};
use towline::{JobStatus, Pruned};
use towline_core::syntax::duration;
use utoipa::ToSchema;

const JOBS_SHOWN: i64 = 20;

/// The jobs that wait for the same cluster or region, in the same namespace.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Lane)]
pub struct QueueStatus {
    /// The cluster or region; empty for any.
    target: String,
    namespace: String,
    queued: i64,
    /// The most jobs that the namespace may have active on each cluster.
    namespace_cap: i64,
    /// The first of them, in the order that they will start.
    #[schema(value_type = Vec<JobSchema>)]
    next: Vec<JobStatus>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Queue)]
pub struct QueueList {
    queued: i64,
    #[serde(rename = "lanes")]
    queues: Vec<QueueStatus>,
}

/// The queue, in the namespaces that the token may see
#[utoipa::path(get, path = "/queue", responses((status = 200, body = QueueList, description = "The queue")))]
pub async fn queue(State(app): AppState, caller: Caller) -> Result<Json<QueueList>> {
    let mut queues = Vec::new();
    for (key, queued) in app.database.queue_lengths().await? {
        if !caller.can_see(&key.namespace) {
            continue;
        }
        let mut next = Vec::new();
        for (job, position) in app.database.first_in_queue(&key, JOBS_SHOWN).await?.iter().zip(1..) {
            let mut status = app.status_of(job);
            status.position = Some(position);
            next.push(status);
        }
        let namespace_cap = app.config.caps.of_namespace(&key.namespace);
        queues.push(QueueStatus { target: key.target, namespace: key.namespace, queued, namespace_cap, next });
    }
    Ok(Json(QueueList { queued: queues.iter().map(|queue| queue.queued).sum(), queues }))
}

/// The clusters, as the replica that answers sees them
#[utoipa::path(get, path = "/clusters", responses((status = 200, body = Vec<ClusterStatus>, description = "The clusters")))]
pub async fn clusters(State(app): AppState) -> Result<Json<Vec<ClusterStatus>>> {
    let active = app.database.active_counts().await?;
    let clusters = app.backends.clusters().iter().map(|cluster| ClusterStatus {
        name: cluster.name.clone(),
        region: cluster.region.clone(),
        up: app.signals.is_up(&cluster.name),
        error: app.signals.outage(&cluster.name),
        active: active.get(&cluster.name).copied().unwrap_or_default(),
        cap: app.config.caps.of_cluster(&cluster.name),
    });
    Ok(Json(clusters.collect()))
}

/// Whose the token is
#[utoipa::path(get, path = "/whoami", responses((status = 200, body = Identity, description = "The caller")))]
pub async fn whoami(State(app): AppState, caller: Caller) -> Json<Identity> {
    Json(Identity { default_namespace: app.default_namespace(&caller), principal: (*caller).clone() })
}

/// Forget ended jobs by age and size
#[utoipa::path(post, path = "/prune", request_body = PruneRequest,
    responses((status = 200, body = Object, description = "The counts, as `towline prune -o json` prints them")))]
pub async fn prune(State(app): AppState, caller: Caller, Body(request): Body<PruneRequest>) -> Result<Json<Pruned>> {
    caller.require_role(Role::Admin, "prune")?;
    let age = request.older_than.as_deref().map(duration::parse).transpose()?;
    Ok(Json(jobs::prune(&app, age, request.max_bytes, request.dry_run).await?))
}
