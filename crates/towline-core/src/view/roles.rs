//! Which containers decide a pod's outcome.
//!
//! A container is the job's own if its user declared it, and injected if a webhook added it. [`role_of`] gives
//! each its role when a pod is read, and [`PodView::assign_roles`] marks the injected ones. The other methods
//! say what each kind counts for, and the tracker judges a pod through them.

use super::container::{ContainerView, Ending, Role};
use super::pod::{Phase, PodView};
use crate::marks;
use jiff::Timestamp;

/// The list of the pod's spec that a container is in.
#[derive(Clone, Copy)]
pub(super) enum ListedIn {
    InitContainers,
    Containers,
}

/// What a container is for, by its spec.
pub(super) fn role_of(name: &str, listed_in: ListedIn, restart_policy: &str) -> Role {
    match listed_in {
        _ if is_helper(name) => Role::Helper,
        ListedIn::InitContainers if restart_policy == "Always" => Role::Sidecar,
        ListedIn::InitContainers => Role::Init,
        ListedIn::Containers => Role::Worker,
    }
}

/// Whether the container of this name is one of Towline's.
pub(super) fn is_helper(name: &str) -> bool {
    marks::HELPERS.contains(&name)
}

impl PodView {
    /// Marks the containers that are not among the `declared` ones as injected, and gives the pod the phase
    /// that follows. Names that fit none of its ordinary containers say nothing about it.
    pub(crate) fn assign_roles(&mut self, declared: &[impl AsRef<str>]) {
        let is_declared = |container: &ContainerView| declared.iter().any(|name| name.as_ref() == container.name);
        if self.containers.iter().any(|container| container.role == Role::Worker && is_declared(container)) {
            for container in &mut self.containers {
                container.is_injected = !is_declared(container);
            }
        }
        self.phase = self.effective_phase();
    }

    /// The containers that its user declared.
    pub fn own_containers(&self) -> impl Iterator<Item = &ContainerView> {
        self.logged_containers().filter(|container| !container.is_injected)
    }

    /// Its containers, without Towline's helpers. These have their logs read.
    pub(crate) fn logged_containers(&self) -> impl Iterator<Item = &ContainerView> {
        self.containers.iter().filter(|container| container.role != Role::Helper)
    }

    /// The containers that do the work.
    pub fn workers(&self) -> impl Iterator<Item = &ContainerView> {
        self.own_containers().filter(|container| container.role == Role::Worker)
    }

    /// The injected containers that Kubernetes waits for, and whose exit codes it counts.
    pub(crate) fn injected_workers(&self) -> impl Iterator<Item = &ContainerView> {
        self.containers.iter().filter(|container| container.is_injected && container.role == Role::Worker)
    }

    /// The containers whose failure is the pod's: its own init containers and workers.
    pub(crate) fn essential_containers(&self) -> impl Iterator<Item = &ContainerView> {
        self.own_containers().filter(|container| matches!(container.role, Role::Init | Role::Worker))
    }

    /// Whether its helper or its agent still keeps files for its user.
    pub(crate) fn holds_outputs(&self) -> bool {
        self.runs_helper(marks::HOLD_CONTAINER) || self.is_staying()
    }

    /// The annotated container, else the first.
    pub fn main_container(&self) -> Option<&ContainerView> {
        self.workers().find(|container| Some(&container.name) == self.main.as_ref()).or(self.workers().next())
    }

    /// The container whose exit code is the pod's: a failed init container, else a failed worker,
    /// else the main container.
    pub(crate) fn deciding_container(&self) -> Option<(&ContainerView, &Ending)> {
        let init = self.own_containers().filter(|container| container.role == Role::Init);
        for container in init.chain(self.main_container()).chain(self.workers()) {
            if let Some(ending) = container.ending().filter(|ending| ending.code != 0) {
                return Some((container, ending));
            }
        }
        let main = self.main_container()?;
        Some((main, main.ending()?))
    }

    /// Whether no worker will run again.
    pub(crate) fn has_done_its_work(&self) -> bool {
        self.is_terminal() || self.has_workers_ended()
    }

    /// Whether each worker has ended, and is not going to be started again.
    pub(crate) fn has_workers_ended(&self) -> bool {
        let is_done = |container: &ContainerView| {
            container.ending().is_some_and(|ending| ending.code == 0 || !self.restarts_in_place)
        };
        self.workers().all(is_done)
    }

    /// The phase that its job goes by. Neither holding outputs nor an injected container has a say in it.
    pub(super) fn effective_phase(&self) -> Phase {
        let has_others = self.has_holder() || self.injected_workers().next().is_some();
        if !has_others || !self.reason.is_empty() || !self.has_workers_ended() {
            return self.phase;
        }
        let all_succeeded = self.workers().filter_map(ContainerView::ending).all(|ending| ending.code == 0);
        if all_succeeded { Phase::Succeeded } else { Phase::Failed }
    }

    /// When its first container started.
    pub fn started(&self) -> Option<Timestamp> {
        let current = self.own_containers().filter_map(ContainerView::started);
        let previous = self.own_containers().filter_map(|container| container.previous.as_deref()?.started);
        current.chain(previous).min()
    }

    /// When the container that ended last did so, native sidecars apart.
    pub fn finished(&self) -> Option<Timestamp> {
        self.essential_containers().filter_map(|container| container.ending()?.finished).max()
    }
}
