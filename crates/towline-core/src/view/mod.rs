//! Small summaries of Jobs, Pods and Events: all that the tracker needs, and no variable's value.
//!
//! A process may hold tens of thousands, so what most of them lack is boxed.

mod api;

pub use api::{ApiEvent, ApiJob, ApiPod};

use crate::marks::HOLD_CONTAINER;
use crate::status::Verdict;
use crate::syntax::indexes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// What every object has.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Meta {
    /// Its name.
    pub name: String,
    /// Its namespace.
    pub namespace: String,
    /// Its UID.
    pub uid: String,
    /// Its resource version, where that is a number.
    pub version: Option<u64>,
    /// When it was created.
    pub created: Timestamp,
    /// When its deletion was asked for.
    pub deleted: Option<Timestamp>,
    /// The UID of the Job that made a pod, or of the CronJob that a Job is a run of.
    pub owner: Option<String>,
    /// The labels that its user gave it.
    pub labels: BTreeMap<String, String>,
    /// See [`crate::marks::RUNNER`].
    pub runner: Option<String>,
    /// See [`crate::marks::SUBMISSION`].
    pub submission: Option<String>,
    /// See [`crate::marks::WORK`].
    pub work: Option<String>,
    /// See [`crate::marks::KEY`].
    pub key: Option<String>,
    /// See [`crate::marks::STOP`].
    pub stop: Option<Box<Verdict>>,
    /// See [`crate::marks::RELATED`].
    pub related: Vec<(String, String)>,
}

impl Meta {
    /// Whether this is an earlier version of the object than `other`.
    pub fn is_older_than(&self, other: &Self) -> bool {
        self.version.zip(other.version).is_some_and(|(this, other)| this < other)
    }
}

/// A condition that holds.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Condition {
    /// Its reason.
    pub reason: String,
    /// Its message.
    pub message: String,
    /// Since when it holds.
    pub since: Timestamp,
}

/// A Job.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JobView {
    /// Its identity.
    pub meta: Meta,
    /// The label selector of its pods.
    pub selector: String,
    /// The images of its pods.
    pub images: Vec<String>,
    /// How many pods must succeed.
    pub completions: u32,
    /// How many may run at once.
    pub parallelism: u32,
    /// How many may fail.
    pub retries: u32,
    /// Its deadline in seconds.
    pub deadline: Option<u64>,
    /// Whether a failure policy, retries by index or another controller has a say in its outcome.
    pub has_failure_rules: bool,
    /// Whether it can succeed with fewer pods than its completions.
    pub has_success_policy: bool,
    /// Its tasks, if it is an indexed Job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub indexed: Option<Box<Indexed>>,
    /// Whether it is suspended.
    pub suspended: bool,
    /// Its count of active pods.
    pub active: u32,
    /// Its count of pods that succeeded.
    pub succeeded: u32,
    /// Its count of pods that failed.
    pub failed: u32,
    /// When the controller started it.
    pub started: Option<Timestamp>,
    /// Its `Complete` condition.
    pub complete: Option<Box<Condition>>,
    /// Its `Failed` condition.
    pub failure: Option<Box<Condition>>,
    /// Its `FailureTarget` condition, which comes while pods may still run.
    pub failing: Option<Box<Condition>>,
}

/// What an indexed Job says of its tasks, as ranges.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Indexed {
    /// See [`crate::marks::INDEXES`].
    pub indexes: Option<String>,
    /// The positions of the tasks that it counts as complete.
    pub completed: String,
    /// The positions of those that have no retry left.
    pub failed: String,
    /// Whether retries are counted for each by itself.
    pub counts_retries: bool,
}

impl Indexed {
    /// The tasks at these positions.
    pub fn tasks_at(&self, positions: &str) -> Vec<u32> {
        let positions = indexes::parse(positions).unwrap_or_default();
        match self.indexes.as_deref().filter(|_| !positions.is_empty()).and_then(|own| indexes::parse(own).ok()) {
            Some(own) => positions.into_iter().filter_map(|position| own.get(position as usize).copied()).collect(),
            None => positions,
        }
    }
}

impl JobView {
    /// Whether one pod at a time does all its work.
    pub fn is_single(&self) -> bool {
        self.completions <= 1 && self.parallelism <= 1
    }

    /// The condition that Kubernetes ended it with.
    pub fn conclusion(&self) -> Option<&Condition> {
        self.complete.as_deref().or(self.failure.as_deref())
    }
}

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
}

impl PodView {
    /// Whether its phase is final.
    pub fn is_terminal(&self) -> bool {
        matches!(self.phase, Phase::Succeeded | Phase::Failed)
    }

    /// Whether its helper of this name is running.
    pub fn runs_helper(&self, name: &str) -> bool {
        let mut helpers = self.containers.iter().filter(|container| container.role == Role::Helper);
        helpers.any(|helper| helper.name == name && matches!(helper.state, ContainerState::Running { .. }))
    }

    /// Whether it outlasts its work, to hold its outputs.
    pub fn has_holder(&self) -> bool {
        self.containers.iter().any(|container| container.role == Role::Helper && container.name == HOLD_CONTAINER)
    }

    /// Its containers, without Towline's helpers.
    pub fn own_containers(&self) -> impl Iterator<Item = &ContainerView> {
        self.containers.iter().filter(|container| container.role != Role::Helper)
    }

    /// The containers that do the work.
    pub fn workers(&self) -> impl Iterator<Item = &ContainerView> {
        self.containers.iter().filter(|container| container.role == Role::Worker)
    }

    /// The annotated container, else the first.
    pub fn main_container(&self) -> Option<&ContainerView> {
        self.workers().find(|container| Some(&container.name) == self.main.as_ref()).or(self.workers().next())
    }

    /// When its first container started.
    pub fn started(&self) -> Option<Timestamp> {
        let runs = self
            .own_containers()
            .flat_map(|container| [container.started(), container.previous.as_deref().and_then(|end| end.started)]);
        runs.flatten().min()
    }

    /// When the container that ended last did so, native sidecars apart.
    pub fn finished(&self) -> Option<Timestamp> {
        let counted = self.own_containers().filter(|container| container.role != Role::Sidecar);
        counted.filter_map(|container| container.ending()?.finished).max()
    }
}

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
}

/// A Kubernetes Event.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct EventView {
    /// Its own UID.
    pub uid: String,
    /// The UID of the object that it is about.
    pub about: String,
    /// That object, as `kind/name`.
    pub object: String,
    /// Its reason.
    pub reason: String,
    /// Its message.
    pub message: String,
    /// When it first happened.
    pub first: Timestamp,
    /// When it last happened.
    pub last: Timestamp,
}
