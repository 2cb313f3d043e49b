//! Where the agent of a pod is, and whether its command has ended.

use super::agent::AgentView;
use super::container::{ContainerState, ContainerView, Ending};
use super::pod::PodView;

impl PodView {
    /// The container that has the agent.
    pub fn agent_container(&self) -> Option<&ContainerView> {
        let agent = self.agent.as_ref()?;
        self.containers.iter().find(|container| container.name == agent.container)
    }

    /// Whether the agent can be reached now.
    pub fn runs_agent(&self) -> bool {
        self.agent_container().is_some_and(|container| matches!(container.state, ContainerState::Running { .. }))
    }

    /// Whether its command may end long before its status shows that, so that the agent must be asked. A task of an
    /// array holds its outputs only for a moment, since an array that fetches has a client.
    pub fn may_end_unseen(&self) -> bool {
        let stays = |agent: &AgentView| agent.keeps_failed || (agent.holds_outputs && self.index.is_none());
        self.agent.as_deref().is_some_and(stays) && self.runs_agent()
    }

    /// Whether the agent's container runs on after the command.
    pub fn is_staying(&self) -> bool {
        self.agent.as_ref().is_some_and(|agent| agent.is_staying)
    }

    /// Counts the agent's container as having ended in this way.
    pub(crate) fn end_command(&mut self, ending: &Ending) {
        let is_running = self.runs_agent();
        let Some(agent) = &mut self.agent else { return };
        let Some(container) = self.containers.iter_mut().find(|container| container.name == agent.container) else {
            return;
        };
        agent.has_told_of_end = true;
        agent.is_staying |= is_running;
        let started = container.started();
        container.state =
            ContainerState::Ended(Ending { started, finished: ending.finished.max(started), ..ending.clone() });
        self.phase = self.effective_phase();
    }
}
