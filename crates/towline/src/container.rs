//! What a backend offers of a job's main container while that runs.

use crate::agent::{self, Agent};
use crate::error::{Error, ErrorKind, Result};
use crate::model::ResourceUse;
use crate::process::Process;
use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, future, stream};
use std::sync::Arc;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};
use towline_core::tracker::JobRef;
use towline_protocol::{LARGEST_REQUEST, Request, TerminalSize};

const PODS_AT_ONCE: usize = 16;
/// The script that starts bash if the image has it, and else sh.
pub const START_SHELL: [&str; 3] = ["/bin/sh", "-c", "if command -v bash >/dev/null; then exec bash; else exec sh; fi"];

/// One connection to a forwarded port.
pub trait PortStream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> PortStream for T {}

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

    /// What each of the job's running containers uses now.
    async fn resource_use(&self, job: &JobRef) -> Result<Vec<ResourceUse>> {
        measure_all(self.containers(job, None, Duration::ZERO).await?, &job.name).await
    }
}

#[async_trait]
pub trait RunningContainer: Send + Sync {
    fn pod(&self) -> &str;

    /// What tells it from the job's other containers. Those of a worker's attempts share a pod.
    fn id(&self) -> String {
        self.pod().to_owned()
    }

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
    async fn forward(&self, client: Box<dyn PortStream>, port: u16) -> Result<()>;

    /// Its requests and limits, with no measurements.
    async fn resources(&self) -> Result<ResourceUse>;
}

/// Starts a command beside the job's own, through the agent if there is one.
pub async fn start_process(
    container: &dyn RunningContainer,
    command: Vec<String>,
    terminal: Option<TerminalSize>,
) -> Result<Process> {
    if command.is_empty() {
        return Err(Error::invalid("there is no command to run"));
    }
    check_words(command.iter().map(String::as_str))?;
    match container.agent() {
        Some(agent) => Ok(agent::start(agent, Request::Exec { command, terminal })),
        None => container.exec(&command, terminal).await,
    }
}

/// Refuses a command or a path that no agent could be sent.
pub fn check_words<'a>(mut words: impl Iterator<Item = &'a str> + Clone) -> Result<()> {
    if words.clone().map(|word| word.len() + 4).sum::<usize>() > LARGEST_REQUEST {
        return Err(Error::invalid(format!("a command or a path may take {} KiB at most", LARGEST_REQUEST >> 10)));
    }
    if words.any(|word| word.contains('\0')) {
        return Err(Error::invalid("a command or a path cannot hold a NUL character"));
    }
    Ok(())
}

/// What these containers of a job use now. Those that have ended meanwhile are left out.
pub async fn measure_all(running: Vec<Arc<dyn RunningContainer>>, job: &str) -> Result<Vec<ResourceUse>> {
    let measuring: Vec<_> = running.into_iter().map(|container| measure(container, job)).collect();
    stream::iter(measuring).buffered(PODS_AT_ONCE).try_filter_map(future::ok).try_collect().await
}

async fn measure(container: Arc<dyn RunningContainer>, job: &str) -> Result<Option<ResourceUse>> {
    let mut resources = container.resources().await?;
    resources.job = job.to_owned();
    resources.pod = container.pod().to_owned();
    resources.index = container.index();
    let Some(agent) = container.agent() else { return Ok(Some(resources)) };
    let usage = match agent::status(agent).await.map_err(Error::from) {
        Ok((usage, _)) => usage,
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        Err(error) => return Err(error.map_message(|cause| format!("cannot ask pod {}: {cause}", container.pod()))),
    };
    resources.cpus = Some(usage.millicpus as f64 / 1000.0);
    resources.cpu_seconds = Some(usage.cpu_milliseconds as f64 / 1000.0);
    resources.memory_bytes = Some(usage.memory_bytes);
    resources.peak_memory_bytes = Some(usage.peak_memory_bytes);
    Ok(Some(resources))
}
