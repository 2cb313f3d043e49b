//! The summary of a Pod.

use super::agent::AgentView;
use super::container::{ContainerState, ContainerView, Role};
use super::meta::{Condition, Meta};
use crate::marks::HOLD_CONTAINER;
use serde::{Deserialize, Serialize};

/// A pod's phase.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
pub enum Phase {
    /// Not all of its containers have started.
    #[default]
    Pending,
    /// They have.
    Running,
    /// All exited with 0.
    Succeeded,
    /// All ended, and not all with 0.
    Failed,
    /// Its node does not report.
    #[serde(other)]
    Unknown,
}

/// A Pod.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct PodView {
    /// Its identity.
    pub meta: Meta,
    /// Its node.
    pub node: Option<String>,
    /// Its task, in an indexed Job.
    pub index: Option<u32>,
    /// Its phase.
    pub phase: Phase,
    /// The reason that the kubelet gives for the pod as a whole.
    pub reason: String,
    /// The message that goes with it.
    pub message: String,
    /// Its `DisruptionTarget` condition.
    pub disruption: Option<Box<Condition>>,
    /// Why the scheduler has not placed it.
    pub unscheduled: Option<Box<Condition>>,
    /// Whether a failed container starts again in the same pod.
    pub restarts_in_place: bool,
    /// The container that its annotation names as the main one.
    pub main: Option<String>,
    /// Whether it has a limit of local disk, past which the kubelet evicts it.
    pub has_disk_limit: bool,
    /// Its containers, init containers first.
    pub containers: Vec<ContainerView>,
    /// The agent that runs its command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub agent: Option<Box<AgentView>>,
}

impl PodView {
    /// Whether its phase is final.
    pub fn is_terminal(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// Whether it has neither ended nor been deleted.
    pub fn is_alive(&self) -> bool {
        !self.is_terminal() && self.meta.deleted.is_none()
    }

    /// Whether its helper of this name is running.
    pub fn runs_helper(&self, name: &str) -> bool {
        let mut helpers = self.containers.iter().filter(|container| container.role == Role::Helper);
        helpers.any(|helper| helper.name == name && matches!(helper.state, ContainerState::Running { .. }))
    }

    /// Whether it outlasts its work, to hold its outputs or to be looked into.
    pub fn has_holder(&self) -> bool {
        self.agent.as_ref().is_some_and(|agent| agent.has_told_of_end)
            || self
                .containers
                .iter()
                .any(|container| container.role == Role::Helper && container.name == HOLD_CONTAINER)
    }
}
