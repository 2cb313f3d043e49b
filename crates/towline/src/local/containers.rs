//! A local job's running attempts, as its containers.

use super::agent::LocalAgent;
use super::machine::Local;
use crate::agent::Agent;
use crate::container::{EnterJobs, PortStream, RunningContainer};
use crate::error::{Error, ErrorKind, Result};
use crate::files::plain;
use crate::model::ResourceUse;
use crate::process::Process;
use async_trait::async_trait;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpStream;
use tokio::time::Instant;
use towline_core::status::{State, last_attempts};
use towline_core::syntax::values::AgentMode;
use towline_core::tracker::JobRef;
use towline_protocol::TerminalSize;

const POLL_INTERVAL: Duration = Duration::from_millis(10);

struct LocalAttempt {
    pod: String,
    index: Option<u32>,
    agent: Option<Agent>,
}

impl Local {
    /// By task.
    pub(super) async fn running_attempts(&self, job: &JobRef, index: Option<u32>) -> Vec<Arc<dyn RunningContainer>> {
        let status = self.store.record(&job.uid).await.map(|record| record.status).unwrap_or_default();
        let attempts = last_attempts(&status);
        // The store may lag behind an agent that is already there.
        let mut tasks: Vec<_> = attempts.keys().copied().filter(|_| index.is_none()).collect();
        if tasks.is_empty() {
            tasks.push(index);
        }
        let mut running = Vec::<Arc<dyn RunningContainer>>::new();
        for index in tasks {
            let attempt = attempts.get(&index);
            let agent = LocalAgent::of(&job.uid, index);
            let agent = agent.is_there().await.then(|| Arc::new(agent) as Agent);
            let is_running = attempt.is_some_and(|attempt| attempt.state == State::Running);
            if agent.is_some() || (is_running && !self.has_agent(job).await && self.is_supervised(&job.uid)) {
                let pod = attempt.map_or(&job.name, |attempt| &attempt.pod).clone();
                running.push(Arc::new(LocalAttempt { pod, index, agent }));
            }
        }
        running
    }

    async fn has_agent(&self, job: &JobRef) -> bool {
        let is_off = self.options_of(job).await.is_ok_and(|options| options.agent == Some(AgentMode::Off));
        super::agent::program().is_some() && !is_off
    }
}

#[async_trait]
impl EnterJobs for Local {
    async fn containers(
        &self,
        job: &JobRef,
        index: Option<u32>,
        patience: Duration,
    ) -> Result<Vec<Arc<dyn RunningContainer>>> {
        let start = Instant::now();
        loop {
            let running = self.running_attempts(job, index).await;
            if !running.is_empty() || start.elapsed() >= patience || !self.is_supervised(&job.uid) {
                return Ok(running);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    async fn sync_interval(&self, job: &JobRef) -> Result<Option<u64>> {
        Ok(self.options_of(job).await?.sync)
    }
}

#[async_trait]
impl RunningContainer for LocalAttempt {
    fn pod(&self) -> &str {
        &self.pod
    }

    fn index(&self) -> Option<u32> {
        self.index
    }

    fn agent(&self) -> Option<Agent> {
        self.agent.clone()
    }

    async fn exec(&self, _: &[String], _: Option<TerminalSize>) -> Result<Process> {
        Err(Error::new(
            ErrorKind::Refused,
            "only the agent has a local job's variables and folder, and this job has none",
        ))
    }

    async fn forward(&self, mut client: Box<dyn PortStream>, port: u16) -> Result<()> {
        let refusal =
            |error| Error::new(ErrorKind::Refused, format!("cannot forward to port {port}: {}", plain(&error)));
        let mut server = TcpStream::connect(("localhost", port)).await.map_err(refusal)?;
        // Either side may leave as it likes.
        tokio::io::copy_bidirectional(&mut client, &mut server).await.ok();
        Ok(())
    }

    /// Nothing is reserved for a local job, and nothing limits it.
    async fn resources(&self) -> Result<ResourceUse> {
        Ok(ResourceUse::default())
    }
}
