//! What a backend offers of a job's main container while that runs.

use crate::agent::Agent;
use crate::error::Result;
use crate::model::ResourceUse;
use crate::process::Process;
use async_trait::async_trait;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpStream;
use towline_core::tracker::JobRef;
use towline_protocol::TerminalSize;

/// Finds the containers of running jobs.
#[async_trait]
pub trait EnterJobs: Send + Sync {
    /// The job's running containers, or only those of the task with `index`; by task, and the newest first.
    /// If there is none, it waits for one, for `patience` at most.
    async fn containers(
        &self,
        job: &JobRef,
        index: Option<u32>,
        patience: Duration,
    ) -> Result<Vec<Arc<dyn RunningContainer>>>;

    /// The seconds of the job's `--sync`.
    async fn sync_interval(&self, job: &JobRef) -> Result<Option<u64>>;
}

#[async_trait]
pub trait RunningContainer: Send + Sync {
    fn pod(&self) -> &str;

    /// Its task, in an array.
    fn index(&self) -> Option<u32>;

    fn agent(&self) -> Option<Agent>;

    /// Starts a process without the agent.
    async fn exec(&self, command: &[String], terminal: Option<TerminalSize>) -> Result<Process>;

    /// Whether such a process is told that its input has ended.
    async fn can_close_stdin(&self) -> Result<bool> {
        Ok(true)
    }

    /// Connects `client` to one of its ports, until either side closes.
    async fn forward(&self, client: TcpStream, port: u16) -> Result<()>;

    /// Its requests and limits, with no measurements.
    async fn resources(&self) -> Result<ResourceUse>;
}
