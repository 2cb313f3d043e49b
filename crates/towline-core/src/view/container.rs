//! The summary of one of a pod's containers.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use towline_protocol::Report;

/// What a container is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub enum Role {
    /// It runs to its end before the others start.
    Init,
    /// A native sidecar: its exit code is not the job's.
    Sidecar,
    /// One of Towline's, which moves the job's files.
    Helper,
    /// An ordinary container.
    #[default]
    Worker,
}

/// A container.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ContainerView {
    /// Its name.
    pub name: String,
    /// Its image.
    pub image: String,
    /// What it is for.
    pub role: Role,
    /// Whether a webhook added it to the pod, so that it is no part of the job.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_injected: bool,
    /// Its memory limit.
    pub memory_limit: Option<String>,
    /// How often it was started again.
    pub restarts: u32,
    /// What it is doing.
    pub state: ContainerState,
    /// How its run before this one ended.
    pub previous: Option<Box<Ending>>,
}

impl ContainerView {
    /// How its current run ended, if it has.
    pub fn ending(&self) -> Option<&Ending> {
        match &self.state {
            ContainerState::Ended(ending) => Some(ending),
            _ => None,
        }
    }

    /// Whether it waits to start again. The node then gives its last run's log as the previous one too.
    pub fn is_backing_off(&self) -> bool {
        matches!(&self.state, ContainerState::Waiting { reason, .. } if reason == "CrashLoopBackOff")
    }

    /// When its current run started.
    pub fn started(&self) -> Option<Timestamp> {
        match &self.state {
            ContainerState::Waiting { .. } => None,
            ContainerState::Running { since } => Some(*since),
            ContainerState::Ended(ending) => ending.started,
        }
    }
}

/// What a container is doing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ContainerState {
    /// It has not started, or waits to start again.
    Waiting {
        /// The kubelet's reason.
        reason: String,
        /// The kubelet's message.
        message: String,
    },
    /// It runs.
    Running {
        /// When it started.
        since: Timestamp,
    },
    /// It has ended.
    Ended(Ending),
}

impl Default for ContainerState {
    fn default() -> Self {
        Self::Waiting { reason: String::new(), message: String::new() }
    }
}

/// How a container's run ended.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ending {
    /// Its exit code.
    pub code: i32,
    /// The runtime's reason.
    pub reason: String,
    /// Its termination message, or the runtime's error.
    pub message: String,
    /// When it started; none if it never did.
    pub started: Option<Timestamp>,
    /// When it ended.
    pub finished: Option<Timestamp>,
    /// What its agent knew of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub report: Option<Box<Report>>,
}
