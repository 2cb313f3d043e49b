//! Finds a job's running containers.

use super::{plain_exec, port_forward};
use crate::agent::Agent;
use crate::container::{PortStream, RunningContainer};
use crate::error::Result;
use crate::kubernetes::http::{Api, request};
use crate::kubernetes::objects::{ClusterClient, agent, lists};
use crate::kubernetes::watch::{ClusterWatches, Inbox};
use crate::model::ResourceUse;
use crate::process::Process;
use async_trait::async_trait;
use serde_json::Value;
use std::cmp::Reverse;
use std::sync::Arc;
use std::time::Duration;
use towline_core::lifecycle::change::{Change, WatchEvent};
use towline_core::object::items;
use towline_core::status::Kind;
use towline_core::tracker::JobRef;
use towline_core::view::{ApiPod, ContainerState, ContainerView, PodView};
use towline_protocol::TerminalSize;

struct PodContainer {
    api: Arc<Api>,
    pod: PodView,
    name: String,
    /// The socket of the attempt that it stands for, in a worker.
    attempt: Option<String>,
}

/// A worker's container, as that of the attempt with this socket and index.
pub fn of_attempt(
    api: &Arc<Api>,
    mut pod: PodView,
    socket: String,
    index: Option<u32>,
) -> Option<Arc<dyn RunningContainer>> {
    let name = running_container(&pod)?.name.clone();
    pod.index = index;
    Some(Arc::new(PodContainer { api: api.clone(), pod, name, attempt: Some(socket) }))
}

fn running_container(pod: &PodView) -> Option<&ContainerView> {
    let main = pod.agent_container().or_else(|| pod.main_container());
    main.filter(|container| matches!(container.state, ContainerState::Running { .. }))
}

/// Waits until the watch shows pods that are wanted.
async fn await_pods(watches: &ClusterWatches, job: &JobRef, is_wanted: impl Fn(&PodView) -> bool) -> Vec<PodView> {
    let list = watches.scope_of(job).list(job, "pods").unwrap_or_else(|| lists::pods(job, None));
    let inbox = Arc::<Inbox>::default();
    let _subscription = watches.subscribe_to_pods(&list, &job.uid, &inbox);
    let mut pods: Vec<PodView> = Vec::new();
    while pods.is_empty() {
        inbox.filled.notified().await;
        for event in inbox.take() {
            match event {
                WatchEvent::Pod(Change::Applied(pod)) => {
                    pods.retain(|earlier| earlier.meta.uid != pod.meta.uid);
                    pods.push(Arc::unwrap_or_clone(pod));
                }
                WatchEvent::Pod(Change::Listed(listed, _)) => {
                    pods = listed.into_iter().map(Arc::unwrap_or_clone).collect()
                }
                _ => {}
            }
        }
        pods.retain(&is_wanted);
    }
    pods
}

/// As [`crate::container::EnterJobs::containers`].
pub async fn running_containers(
    cluster: &ClusterClient,
    watches: &ClusterWatches,
    job: &JobRef,
    index: Option<u32>,
    patience: Duration,
) -> Result<Vec<Arc<dyn RunningContainer>>> {
    let api = &cluster.api;
    let is_wanted = |pod: &PodView| {
        let is_own = job.kind == Kind::Job || pod.meta.uid == job.uid;
        is_own && running_container(pod).is_some() && index.is_none_or(|index| pod.index == Some(index))
    };
    let listed = api.list::<ApiPod, PodView>(&lists::pods(job, None), true).await;
    let (mut pods, _) = listed.map_err(|failure| api.error(&format!("list the pods of job {}", job.name), failure))?;
    pods.retain(is_wanted);
    if pods.is_empty() && !patience.is_zero() {
        pods = tokio::time::timeout(patience, await_pods(watches, job, is_wanted)).await.unwrap_or_default();
    }
    pods.sort_by_key(|pod| (pod.index, Reverse(pod.meta.created)));
    let container = |pod: PodView| {
        let name = running_container(&pod)?.name.clone();
        Some(Arc::new(PodContainer { api: api.clone(), pod, name, attempt: None }) as Arc<dyn RunningContainer>)
    };
    Ok(pods.into_iter().filter_map(container).collect())
}

#[async_trait]
impl RunningContainer for PodContainer {
    fn pod(&self) -> &str {
        &self.pod.meta.name
    }

    fn id(&self) -> String {
        self.attempt.as_ref().map_or_else(|| self.pod().to_owned(), |socket| format!("{}/{socket}", self.pod()))
    }

    fn index(&self) -> Option<u32> {
        self.pod.index
    }

    fn agent(&self) -> Option<Agent> {
        self.pod.runs_agent().then(|| match &self.attempt {
            Some(socket) => agent::of_attempt(&self.api, &self.pod, socket),
            None => agent::of(&self.api, &self.pod),
        })
    }

    async fn exec(&self, command: &[String], terminal: Option<TerminalSize>) -> Result<Process> {
        let started = plain_exec::start(&self.api, &self.pod.meta, &self.name, command, terminal).await;
        started.map_err(|failure| self.api.error(&format!("exec in pod {}", self.pod()), failure))
    }

    async fn can_close_stdin(&self) -> Result<bool> {
        let asked = plain_exec::can_close_stdin(&self.api, &self.pod.meta, &self.name).await;
        asked.map_err(|failure| self.api.error(&format!("exec in pod {}", self.pod()), failure))
    }

    async fn forward(&self, client: Box<dyn PortStream>, port: u16) -> Result<()> {
        port_forward::forward(&self.api, &self.pod.meta, client, port).await
    }

    async fn resources(&self) -> Result<ResourceUse> {
        let pod = self.api.get::<Value>(request::object(&self.pod.meta.namespace, "pods", self.pod())).await;
        let pod =
            pod.map_err(|failure| self.api.error(&format!("read pod {}", self.pod()), failure))?.unwrap_or_default();
        let container = items(&pod["spec"]["containers"]).find(|container| container["name"] == self.name.as_str());
        Ok(container.map(ResourceUse::asked_by).unwrap_or_default())
    }
}
