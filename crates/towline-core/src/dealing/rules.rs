//! What a job's options say about its tasks.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// How one job's tasks are dealt. The store keeps it beside the job's journal.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    /// The tasks' indexes, as ranges; none for the one task of a warm run.
    pub indexes: Option<String>,
    /// How many workers there are to be.
    pub workers: u32,
    /// How many tasks each runs at once.
    pub slots: u32,
    /// How many all of them do, if that is limited.
    pub at_once: Option<u32>,
    /// How often a task is tried again.
    pub retries: u32,
    /// Whether an attempt that a disruption has ended uses up no retry.
    pub survives_disruptions: bool,
    /// Whether one failed task stops the others.
    pub fails_fast: bool,
    /// Whether a task's last attempt has ended only once its outputs have come.
    pub fetches: bool,
    /// The seconds that each attempt may take.
    pub task_deadline: Option<u64>,
    /// When the job must have ended, and its `--deadline` in seconds, unless Kubernetes sees to that.
    pub deadline: Option<(Timestamp, u64)>,
}
