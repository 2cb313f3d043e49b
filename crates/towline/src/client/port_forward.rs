//! Passes the connections to a local port on to a job's.

use crate::container::EnterJobs;
use crate::error::{Error, ErrorKind, Result};
use crate::model::LOCAL;
use crate::notices::Notices;
use crate::ports::Listener;
use crate::task::Task;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use std::sync::Arc;
use std::time::Duration;
use tokio::net::TcpStream;
use towline_core::tracker::JobRef;

/// How long a connection waits for a pod, as between two attempts.
const PATIENCE: Duration = Duration::from_secs(30);
/// The pause after a connection that could not be accepted, as when no descriptor is free.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// A port on loopback that leads to a job's, for as long as this lives.
#[derive(Debug)]
#[must_use = "the port is closed when this is dropped"]
pub struct PortForward {
    local: u16,
    remote: u16,
    _task: Task,
}

/// Where the connections go. Each looks its pod up, so that they follow a retry.
pub(super) struct Route {
    pub containers: Arc<dyn EnterJobs>,
    pub job: JobRef,
    /// Without one, they go to the lowest task that runs.
    pub index: Option<u32>,
    pub notices: Notices,
}

impl Route {
    async fn forward(&self, client: TcpStream, port: u16) -> Result<()> {
        if self.job.cluster == LOCAL && client.local_addr().is_ok_and(|own| own.port() == port) {
            let message = format!("a local job's port {port} is this machine's own, and cannot lead to itself");
            return Err(Error::invalid(message));
        }
        // Without it, small writes are only slower.
        client.set_nodelay(true).ok();
        let running = self.containers.containers(&self.job, self.index, PATIENCE).await?;
        let not_running =
            || Error::new(ErrorKind::NotFound, format!("cannot forward to job {}: it is not running", self.job.name));
        running.first().ok_or_else(not_running)?.forward(Box::new(client), port).await
    }

    async fn serve(self, listener: Arc<Listener>) {
        let mut connections = FuturesUnordered::new();
        let mut last_warning = None;
        loop {
            tokio::select! {
                accepted = listener.accept() => match accepted {
                    Ok(client) => connections.push(self.forward(client, listener.port.remote)),
                    Err(_) => tokio::time::sleep(ACCEPT_PAUSE).await,
                },
                Some(ended) = connections.next() => {
                    // A browser tries again and again while the job's server starts.
                    let warning = ended.err().map(|error| error.to_string());
                    if let Some(new) = warning.as_ref().filter(|_| warning != last_warning) {
                        self.notices.warn(new);
                    }
                    last_warning = warning;
                }
            }
        }
    }
}

impl PortForward {
    pub(super) fn start(route: Route, listener: Arc<Listener>) -> Self {
        let port = listener.port;
        Self { local: port.local, remote: port.remote, _task: Task::spawn(route.serve(listener)) }
    }

    /// The port on 127.0.0.1.
    pub fn local_port(&self) -> u16 {
        self.local
    }

    /// The job's port.
    pub fn job_port(&self) -> u16 {
        self.remote
    }
}
