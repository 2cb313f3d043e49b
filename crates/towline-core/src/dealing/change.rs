//! What a journal stores of the dealing.

use crate::status::{State, Usage, Verdict};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use towline_protocol::work::Ticket;

/// A worker's number among those of its job.
pub type WorkerId = u32;
/// A task's position among those of its job.
pub type TaskId = u32;

/// The pod that a worker is.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WorkerPod {
    /// Its UID.
    pub uid: String,
    /// Its name.
    pub name: String,
    /// Its node.
    pub node: Option<String>,
    /// The container that has the agent.
    pub container: String,
    /// That container's memory limit.
    pub memory_limit: Option<String>,
}

/// How an attempt ended.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    /// None for a success.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<Box<Verdict>>,
    /// Its command's own exit code, if that ran to an end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<i32>,
    /// What it used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// When it ended.
    pub at: Timestamp,
}

impl Outcome {
    pub(super) fn without_code(verdict: Verdict, at: Timestamp) -> Self {
        Self { failure: Some(Box::new(verdict)), code: None, usage: None, at }
    }

    pub(super) fn state(&self) -> State {
        self.failure.as_ref().map_or(State::Succeeded, |failure| failure.state)
    }
}

/// What an attempt's end means for its task.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Sequel {
    /// It is the task's outcome.
    None,
    /// The task is tried again, which uses up a retry.
    Retry,
    /// The task waits again, at no cost.
    Repeat,
}

impl Change {
    /// The attempt that it ends, if any.
    pub fn ended_attempt(&self) -> Option<Ticket> {
        if let Self::Ended(ticket, ..) = self { Some(*ticket) } else { None }
    }
}

/// One fact about a job's tasks or workers.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    /// A worker has heard of the job, at this time.
    Joined(WorkerId, WorkerPod, Timestamp),
    /// An attempt was given to a worker.
    Dealt(Ticket, TaskId, WorkerId),
    /// Its command was started, at this time.
    Started(Ticket, Timestamp),
    /// The worker did not take it.
    Returned(Ticket),
    /// It is its task's last, and its outputs have yet to be fetched.
    Exited(Ticket, Outcome),
    /// It has ended. It names its task and worker again, so that it counts even if the journal has lost its start.
    Ended(Ticket, TaskId, WorkerId, Outcome, Sequel),
    /// A worker's events have been taken in up to this position.
    Read(WorkerId, u64),
    /// A worker has ended.
    Left(WorkerId),
    /// No more is dealt, and the job ends with this verdict unless all its tasks finish first.
    Stopping(Verdict),
}
