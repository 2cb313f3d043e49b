//! What a client knows of one job, which its handle and the followers of that share.

use super::counters::CountedJob;
use super::port_forward::{PortForward, Route};
use super::transfer_task::TransferTask;
use crate::backend::Dealer;
use crate::connection::Connection;
use crate::error::{Error, ErrorKind};
use crate::notices::Notices;
use crate::plan::Guess;
use crate::ports::Listener;
use std::sync::Arc;
use tokio::time::Instant;
use towline_core::render::Lifetime;
use towline_core::status::{JobStatus, Verdict};
use towline_core::tracker::JobRef;

#[derive(Clone)]
pub struct Job {
    pub connection: Arc<Connection>,
    pub reference: JobRef,
    /// Set for the caller that created the job.
    pub ownership: Option<Arc<Ownership>>,
    pub transfers: Option<Arc<TransferTask>>,
    pub ports: Arc<[PortForward]>,
    /// Whether its command waits for this caller to take its streams.
    pub awaits_client: bool,
    /// For how many seconds its container stays after a failure, if this handle started it.
    pub keep_failed: Option<u64>,
    pub guess: Option<Arc<Guess>>,
    /// They deal its tasks for as long as a handle lives.
    pub dealers: Arc<[Dealer]>,
    /// How many tasks each of its workers runs at once, if this handle started it.
    pub slots: Option<u32>,
}

/// What the caller that created a job has asked to be enforced.
pub struct Ownership {
    pub lifetime: Lifetime,
    /// When the job was submitted.
    pub since: Instant,
    pub counted: Option<CountedJob>,
}

impl Job {
    pub fn new(connection: Arc<Connection>, reference: JobRef) -> Self {
        Self {
            connection,
            reference,
            ownership: None,
            transfers: None,
            ports: Arc::default(),
            awaits_client: false,
            keep_failed: None,
            guess: None,
            dealers: Arc::default(),
            slots: None,
        }
    }

    /// Starts to pass on the listener's connections.
    pub fn forward(&self, listener: Arc<Listener>, index: Option<u32>) -> PortForward {
        let containers = self.connection.containers.clone();
        let route = Route { containers, job: self.reference.clone(), index, notices: self.notices().clone() };
        PortForward::start(route, listener)
    }

    pub fn name(&self) -> &str {
        &self.reference.name
    }

    pub fn notices(&self) -> &Notices {
        &self.connection.settings.notices
    }

    /// Lets the client's counters know of a status.
    pub fn count(&self, status: &JobStatus) {
        if let Some(counted) = self.ownership.as_ref().and_then(|ownership| ownership.counted.as_ref()) {
            counted.see(status);
        }
    }

    /// Removes a finished job that injected containers hold, and gives the warning for one that stays.
    pub async fn release(&self, status: &JobStatus, has_fetched: bool) -> Option<String> {
        let held_jobs = self.connection.held_jobs.as_ref().filter(|_| !status.held_by.is_empty())?;
        let error = held_jobs.release(&self.reference, &Verdict::of(status), has_fetched).await.err()?;
        let containers = status.held_by.join(", ");
        Some(format!("the job was left as it is, though {containers}, which the cluster added, may still run: {error}"))
    }

    /// The error for updates that have ended with no outcome.
    pub fn lost_track(&self) -> Error {
        Error::new(ErrorKind::Unknown, format!("following job {} stopped before it ended", self.name()))
    }
}
