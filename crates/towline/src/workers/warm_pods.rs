//! Finds the caller's warm pods, has one take a run, and ends them.

use super::links::Claim;
use crate::agent::{self, SessionError, WorkSession};
use crate::backend::{InspectJobs, StopJobs};
use crate::error::Result;
use crate::kubernetes::Kubernetes;
use crate::model::WarmPod;
use futures::future::{join_all, try_join};
use std::time::Duration;
use tokio::time::timeout;
use towline_core::lifecycle::failure::Failure;
use towline_core::render::agent::idle_seconds;
use towline_core::status::{Kind, Reason, State, Verdict};
use towline_core::syntax::{duration, names};
use towline_core::tracker::JobRef;
use towline_core::view::PodView;
use towline_core::{JobOptions, marks};

/// The caller's warm pods that have not ended, oldest first.
pub struct OwnPods {
    /// See [`marks::OWNER`].
    pub owner: String,
    pods: Vec<PodView>,
}

/// The Job of a warm pod.
pub fn host_of(cluster: &Kubernetes, pod: &PodView) -> JobRef {
    let name = pod.meta.name.rsplit_once('-').map_or("", |(job, _)| job);
    cluster.info().job(Kind::Job, &pod.meta.namespace, name, pod.meta.owner.as_deref().unwrap_or_default())
}

impl OwnPods {
    /// Those with this digest, or all.
    pub async fn find(cluster: &Kubernetes, digest: Option<&str>) -> Result<Self> {
        let selector = digest.map_or(marks::WARM.to_owned(), |digest| format!("{}={digest}", marks::WARM));
        let (user, mut pods) =
            try_join(cluster.user_name(), cluster.pods(&cluster.info().namespace, &selector)).await?;
        // A team may share one kubeconfig.
        let login = ["USER", "LOGNAME"].into_iter().find_map(std::env::var_os);
        let owner = names::derived_id(&format!("{user:?} {login:?}"));
        pods.retain(|pod| pod.meta.labels.get(marks::OWNER) == Some(&owner) && pod.is_alive());
        pods.sort_by_key(|pod| pod.meta.created);
        Ok(Self { owner, pods })
    }

    /// Has a free one take the run with this UID, and tries the pod of the Job `last` first, since that has the
    /// latest files. If none does, it says whether that pod is still there.
    pub async fn claim(
        mut self,
        cluster: &Kubernetes,
        uid: &str,
        last: Option<&str>,
        patience: Duration,
    ) -> Result<Claim, bool> {
        let is_last = |pod: &PodView| Some(host_of(cluster, pod).name.as_str()) == last;
        self.pods.sort_by_key(|pod| !is_last(pod));
        let mut has_last = false;
        for pod in self.pods {
            if !pod.runs_agent() {
                has_last |= is_last(&pod);
                continue;
            }
            let was_last = is_last(&pod);
            match claim_pod(cluster, pod, uid, patience).await {
                Ok(claim) => return Ok(claim),
                Err(error) => has_last |= was_last && matches!(error, SessionError::Refused(_)),
            }
        }
        Err(has_last)
    }
}

async fn claim_pod(cluster: &Kubernetes, pod: PodView, uid: &str, patience: Duration) -> Result<Claim, SessionError> {
    let agent = cluster.worker(&pod);
    let silent = |_| SessionError::Failed(Failure::broken("it does not answer"));
    let session = timeout(patience, WorkSession::open(agent.clone(), uid, 0, true)).await.map_err(silent)??;
    Ok(Claim { pod, agent, session })
}

async fn pod_of(cluster: &Kubernetes, host: &JobRef) -> Result<Option<PodView>> {
    Ok(cluster.pods_of(host).await?.into_iter().find(PodView::is_alive))
}

/// Has the warm pod of this Job take the run with this UID. None if it has gone, or does not.
pub async fn claim_host(cluster: &Kubernetes, host: &JobRef, uid: &str, patience: Duration) -> Result<Option<Claim>> {
    let Some(pod) = pod_of(cluster, host).await?.filter(PodView::runs_agent) else { return Ok(None) };
    Ok(claim_pod(cluster, pod, uid, patience).await.ok())
}

/// The warm pod of this Job, unless it has gone.
pub async fn describe_host(cluster: &Kubernetes, host: &JobRef, patience: Duration) -> Result<Option<WarmPod>> {
    let Some(pod) = pod_of(cluster, host).await? else { return Ok(None) };
    Ok(Some(describe(cluster, &pod, patience).await))
}

/// Tells of a warm pod that has just been started with these options.
pub fn kept_notice(name: &str, options: &JobOptions) -> String {
    let idle = duration::brief(Duration::from_secs(idle_seconds(options)));
    format!("warm pod {name} is kept until it has been idle for {idle}; `towline warm stop` ends it")
}

pub fn gone_notice(name: &str) -> String {
    format!("warm pod {name} has gone, so a new one is started")
}

/// What the runs in a warm pod end with if that is stopped.
pub fn stopped_verdict() -> Verdict {
    Verdict::new(State::Cancelled, Reason::Cancelled, "its warm pod was stopped")
}

async fn describe(cluster: &Kubernetes, pod: &PodView, patience: Duration) -> WarmPod {
    let host = host_of(cluster, pod);
    let mut described = WarmPod {
        name: host.name,
        uid: host.uid,
        pod: pod.meta.name.clone(),
        namespace: host.namespace,
        cluster: host.cluster,
        image: pod.agent_container().map(|container| container.image.clone()).unwrap_or_default(),
        state: "starting".to_owned(),
        created_at: pod.meta.created,
        ..WarmPod::default()
    };
    if !pod.runs_agent() {
        return described;
    }
    match timeout(patience, agent::worker_state(cluster.worker(pod))).await {
        Ok(Ok(state)) if state.busy_with.is_some() => {
            (described.state, described.job) = ("busy".into(), state.busy_with)
        }
        Ok(Ok(state)) => (described.state, described.ends_in_seconds) = ("idle".into(), Some(state.idle_left)),
        Ok(Err(_)) | Err(_) => described.state = "unknown".into(),
    }
    described
}

/// Each is asked what it is doing, for `patience` at most.
pub async fn list_warm_pods(cluster: &Kubernetes, patience: Duration) -> Result<Vec<WarmPod>> {
    let OwnPods { pods, .. } = OwnPods::find(cluster, None).await?;
    Ok(join_all(pods.iter().map(|pod| describe(cluster, pod, patience))).await)
}

pub async fn stop_warm_pod(cluster: &Kubernetes, pod: &WarmPod) -> Result<()> {
    let host = cluster.info().job(Kind::Job, &pod.namespace, &pod.name, &pod.uid);
    cluster.begin_stop(&host, &stopped_verdict()).await?;
    cluster.wait_until_stopped(&host).await
}
