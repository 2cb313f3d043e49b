//! A job as the service records it.

use towline_core::status::Report;

/// Where a job is in the service's hands. Its state is finer, and is the tracker's to say.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Phase {
    Queued,
    /// A replica holds its lease, and it counts against the caps.
    Active,
    /// All its output is stored.
    Ended,
}

/// What is to be taken away once a job has ended.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Removal {
    /// Its objects in the cluster.
    Delete,
    /// Those, its record and its output.
    Purge,
}

#[derive(Debug, Clone)]
pub struct Job {
    pub seq: i64,
    pub id: String,
    pub phase: Phase,
    /// The cluster or region that it asked for; empty for any.
    pub target: String,
    /// The cluster that it was given to.
    pub cluster: String,
    pub namespace: String,
    /// 100 less its priority, so that one ascending index gives the queue's order.
    pub rank: i64,
    pub submitter: String,
    /// Once this is set, the job is never created again.
    pub uid: String,
    pub is_stopping: bool,
    pub removal: Option<Removal>,
    pub is_deleted: bool,
    /// The length of its journal in the log store.
    pub stored: i64,
    pub report: Report,
}

impl Job {
    /// Where a copy of it runs, unless the copy says otherwise.
    pub fn target_for_copy(&self) -> &str {
        if self.phase == Phase::Queued || self.cluster.is_empty() { &self.target } else { &self.cluster }
    }
}

/// The jobs that wait for the same target in the same namespace form one queue.
#[derive(Debug, Clone, PartialEq)]
pub struct QueueKey {
    /// A cluster or a region; empty for any.
    pub target: String,
    pub namespace: String,
}
