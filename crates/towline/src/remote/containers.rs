//! A job's running containers, as the service lets the caller into them.

use super::api::{Retry, ServiceApi};
use super::process;
use super::relay::RelayedAgent;
use super::service::Remote;
use super::socket::{self, Received};
use crate::agent::Agent;
use crate::container::{EnterJobs, PortStream, RunningContainer};
use crate::error::{ErrorKind, Result};
use crate::model::ResourceUse;
use crate::process::Process;
use crate::wire::{AgentQuery, ContainerInfo, ContainersQuery, OutputList, PortQuery, SocketEnding, SocketOrder};
use async_trait::async_trait;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::sync::Mutex;
use tokio::time::Instant;
use towline_core::tracker::JobRef;
use towline_protocol::TerminalSize;

/// The service answers at once for a job that has ended.
const SHORTEST_ROUND: Duration = Duration::from_millis(250);

struct ServiceContainer {
    api: Arc<ServiceApi>,
    job: String,
    info: ContainerInfo,
}

async fn list(api: &ServiceApi, job: &str, query: &ContainersQuery) -> Result<Vec<ContainerInfo>> {
    // A look changes nothing, so one that may have arrived is only an outage.
    api.get(&["jobs", job, "containers"], query).await.map_err(|error| match error.kind() {
        ErrorKind::Unknown => error.with_kind(ErrorKind::Unreachable),
        _ => error,
    })
}

#[async_trait]
impl EnterJobs for Remote {
    async fn containers(
        &self,
        job: &JobRef,
        index: Option<u32>,
        patience: Duration,
    ) -> Result<Vec<Arc<dyn RunningContainer>>> {
        let api = self.api()?;
        let query = ContainersQuery { index, wait: !patience.is_zero(), probe: false };
        let start = Instant::now();
        loop {
            let asked = Instant::now();
            let found = list(api, job.id(), &query).await?;
            if !found.is_empty() || start.elapsed() >= patience {
                let container =
                    |info| Arc::new(ServiceContainer { api: api.clone(), job: job.id().to_owned(), info }) as _;
                return Ok(found.into_iter().map(container).collect());
            }
            tokio::time::sleep_until(asked + SHORTEST_ROUND).await;
        }
    }

    async fn sync_interval(&self, job: &JobRef) -> Result<Option<u64>> {
        Ok(self.api()?.get::<OutputList>(&["jobs", job.id(), "outputs"], &()).await?.sync)
    }

    /// The service measures, so this needs no right to get into the job.
    async fn resource_use(&self, job: &JobRef) -> Result<Vec<ResourceUse>> {
        self.api()?.get(&["jobs", job.id(), "top"], &()).await
    }
}

#[async_trait]
impl RunningContainer for ServiceContainer {
    fn pod(&self) -> &str {
        &self.info.pod
    }

    fn id(&self) -> String {
        self.info.id.clone()
    }

    fn index(&self) -> Option<u32> {
        self.info.index
    }

    fn agent(&self) -> Option<Agent> {
        let agent = || RelayedAgent { api: self.api.clone(), job: self.job.clone(), container: self.id() };
        self.info.has_agent.then(|| Arc::new(agent()) as Agent)
    }

    async fn exec(&self, command: &[String], terminal: Option<TerminalSize>) -> Result<Process> {
        let query = AgentQuery { container: self.id() };
        let socket = socket::open(&self.api, Retry::Briefly, (&self.job, "exec"), &query).await?;
        Ok(process::start(socket, SocketOrder::Start { command: command.to_vec(), terminal }))
    }

    async fn can_close_stdin(&self) -> Result<bool> {
        let query = ContainersQuery { index: self.info.index, wait: false, probe: true };
        Ok(list(&self.api, &self.job, &query).await?.first().is_some_and(|first| first.can_close_stdin == Some(true)))
    }

    async fn forward(&self, client: Box<dyn PortStream>, port: u16) -> Result<()> {
        let query = PortQuery { container: self.id(), port };
        let (outgoing, mut incoming) = socket::open(&self.api, Retry::Briefly, (&self.job, "port"), &query).await?;
        let (from_client, mut to_client) = tokio::io::split(client);
        let sending = async {
            let outgoing = Mutex::new(outgoing);
            socket::send_all(from_client, &outgoing).await;
            socket::say(&outgoing, &SocketOrder::End).await;
            std::future::pending().await
        };
        let receiving = async {
            loop {
                match incoming.next().await {
                    Received::Bytes(bytes) if to_client.write_all(&bytes).await.is_ok() => {}
                    Received::Bytes(_) | Received::Ending(SocketEnding::Exit { .. }) => return Ok(()),
                    Received::Ending(SocketEnding::Error { status, message }) => {
                        return Err(socket::error_of(status, message));
                    }
                    Received::Cut => return Err(socket::cut()),
                }
            }
        };
        tokio::select! {
            ended = sending => ended,
            ended = receiving => ended,
        }
    }

    async fn resources(&self) -> Result<ResourceUse> {
        let all: Vec<ResourceUse> = self.api.get(&["jobs", &self.job, "top"], &()).await?;
        Ok(all.into_iter().find(|measured| measured.pod == self.info.pod).unwrap_or_default())
    }
}
