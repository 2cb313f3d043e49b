//! The routes that tell of the service as a whole.

use super::extract::{Body, Caller};
use super::{JobDocument, Shared};
use crate::access::{Principal, Role};
use crate::problem::Result;
use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use towline::{JobStatus, Pruned};
use towline_core::syntax::duration;
use utoipa::ToSchema;

const FRONT: i64 = 20;

/// The jobs that wait for the same cluster or region, in the same namespace.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Lane {
    /// The cluster or region; empty for any.
    target: String,
    namespace: String,
    queued: i64,
    /// The most jobs that the namespace may have active on each cluster.
    namespace_cap: i64,
    /// The first of them, in the order that they will start.
    #[schema(value_type = Vec<JobDocument>)]
    next: Vec<JobStatus>,
}

#[derive(Serialize, ToSchema)]
pub struct Queue {
    queued: i64,
    lanes: Vec<Lane>,
}

/// The queue, in the namespaces that the token may see
#[utoipa::path(get, path = "/queue", responses((status = 200, body = Queue, description = "The queue")))]
pub async fn queue(State(app): Shared, caller: Caller) -> Result<Json<Queue>> {
    let mut lanes = Vec::new();
    for (target, namespace, queued) in app.database.lanes().await? {
        if caller.sees(&namespace) {
            let front = app.database.front(&target, &namespace, FRONT).await?;
            let mut next: Vec<_> = front.iter().map(|job| app.status_of(job)).collect();
            next.iter_mut().zip(1..).for_each(|(job, position)| job.position = Some(position));
            lanes.push(Lane {
                namespace_cap: app.config.caps.of_namespace(&namespace),
                target,
                namespace,
                queued,
                next,
            });
        }
    }
    Ok(Json(Queue { queued: lanes.iter().map(|lane| lane.queued).sum(), lanes }))
}

#[derive(Serialize, ToSchema)]
pub struct Cluster {
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    region: Option<String>,
    up: bool,
    /// Why it is down.
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    active: i64,
    cap: i64,
}

/// The clusters, as the replica that answers sees them
#[utoipa::path(get, path = "/clusters", responses((status = 200, body = Vec<Cluster>, description = "The clusters")))]
pub async fn clusters(State(app): Shared) -> Result<Json<Vec<Cluster>>> {
    let active = app.database.active().await?;
    let clusters = app.host.places().iter().map(|place| Cluster {
        name: place.name.clone(),
        region: place.region.clone(),
        up: app.signals.is_up(&place.name),
        error: app.signals.outage(&place.name),
        active: active.iter().filter(|(cluster, ..)| *cluster == place.name).map(|(.., count)| count).sum(),
        cap: app.config.caps.of_cluster(&place.name),
    });
    Ok(Json(clusters.collect()))
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    #[serde(flatten)]
    principal: Principal,
    default_namespace: String,
}

/// Whose the token is
#[utoipa::path(get, path = "/whoami", responses((status = 200, body = Identity, description = "The caller")))]
pub async fn whoami(State(app): Shared, caller: Caller) -> Json<Identity> {
    Json(Identity { default_namespace: app.default_namespace(&caller), principal: (*caller).clone() })
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Pruning {
    /// Forget the jobs that ended this long ago, such as 3d. The default is `keep-for`.
    older_than: Option<String>,
    /// Then forget the oldest until the output of the rest fits.
    max_bytes: Option<u64>,
    dry_run: bool,
}

/// Forget ended jobs by age and size
#[utoipa::path(post, path = "/prune", request_body = Pruning,
    responses((status = 200, body = Object, description = "The counts, as `towline prune -o json` prints them")))]
pub async fn prune(State(app): Shared, caller: Caller, Body(pruning, _): Body<Pruning>) -> Result<Json<Pruned>> {
    caller.needs(Role::Admin, "prune")?;
    let age = pruning.older_than.as_deref().map(duration::parse).transpose()?;
    Ok(Json(app.prune(age, pruning.max_bytes, pruning.dry_run).await?))
}
