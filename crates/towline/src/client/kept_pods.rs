//! The calls for warm pods and for the workers of a pool, which the command and the Python package are built on.

use super::handle::JobHandle;
use super::jobs::Client;
use crate::agent;
use crate::error::{Error, ErrorKind, Result};
use crate::model::WarmPod;
use crate::process::Process;
use std::time::Duration;
use towline_core::status::{State, Verdict};
use towline_protocol::Request;

/// How long to wait for a worker between two looks at its job.
const WAIT_FOR_A_WORKER: Duration = Duration::from_secs(10);

impl Client {
    /// The caller's warm pods in the namespace, oldest first.
    #[doc(hidden)]
    pub async fn warm_pods(&self) -> Result<Vec<WarmPod>> {
        self.connection.warm_pods.warm_pods().await
    }

    /// Those that have these names, or with none all of them. A name that none has is an error.
    #[doc(hidden)]
    pub async fn named_warm_pods(&self, names: &[String]) -> Result<Vec<WarmPod>> {
        let mut pods = self.warm_pods().await?;
        let is_called = |pod: &WarmPod, name: &String| [&pod.name, &pod.pod].contains(&name);
        if let Some(name) = names.iter().find(|name| !pods.iter().any(|pod| is_called(pod, name))) {
            let message = format!("you have no warm pod {} in this namespace", towline_core::quoted(name));
            return Err(Error::new(ErrorKind::NotFound, message).with_hint("see `towline warm list`"));
        }
        pods.retain(|pod| names.is_empty() || names.iter().any(|name| is_called(pod, name)));
        Ok(pods)
    }

    /// Ends one of those, with any run that is in it.
    #[doc(hidden)]
    pub async fn stop_warm_pod(&self, pod: &WarmPod) -> Result<()> {
        self.connection.warm_pods.stop_warm_pod(pod).await
    }
}

impl JobHandle {
    /// Whether this handle deals the job's tasks, which stops when it is dropped.
    #[doc(hidden)]
    pub fn deals_tasks(&self) -> bool {
        !self.job.dealers.is_empty()
    }

    /// Starts a process of the job's command in the worker with this index, once that is there and set up.
    #[doc(hidden)]
    pub async fn serve(&self, index: u32) -> Result<Process> {
        loop {
            match self.job.connection.containers.containers(self.reference(), Some(index), WAIT_FOR_A_WORKER).await {
                Ok(running) => {
                    if let Some(agent) = running.first().and_then(|container| container.agent()) {
                        return Ok(agent::start(agent, Request::Serve));
                    }
                    if self.status().await.is_ok_and(|status| status.state.is_final()) {
                        return Err(Error::new(ErrorKind::NotFound, format!("job {} has ended", self.name())));
                    }
                }
                // The job's follower tells of an outage.
                Err(error) if error.kind() == ErrorKind::Unreachable => {
                    tokio::time::sleep(WAIT_FOR_A_WORKER / 10).await
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Has the job end as one that has succeeded, and does not wait for that.
    #[doc(hidden)]
    pub async fn finish(&self) -> Result<()> {
        self.job.connection.control.begin_stop(self.reference(), &Verdict::plain(State::Succeeded)).await
    }
}
