//! The summary of a Job.

use super::meta::{Condition, Meta};
use crate::syntax::indexes;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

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
    /// The names of the containers in its template; empty if they are not known.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub containers: Vec<String>,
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
    /// How many retries each then has.
    pub retries: u32,
    /// Whether failed tasks can stop the others.
    pub fails_early: bool,
    /// Whether its indexes are those of workers, whose tasks Kubernetes does not know of.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub are_workers: bool,
}

impl Indexed {
    /// The tasks at these positions.
    pub fn tasks_at(&self, positions: &str) -> Vec<u32> {
        // An empty or unreadable list names no task.
        let Ok(positions) = indexes::parse(positions) else { return Vec::new() };
        match self.indexes.as_deref().map(indexes::parse) {
            Some(Ok(own)) => positions.into_iter().filter_map(|position| own.get(position as usize).copied()).collect(),
            // Without readable indexes of their own, tasks go by their positions.
            Some(Err(_)) | None => positions,
        }
    }
}

impl JobView {
    /// Whether one pod at a time does all its work.
    pub fn is_single(&self) -> bool {
        self.completions <= 1 && self.parallelism <= 1
    }

    /// Whether its pods are workers, and not tasks.
    pub fn has_workers(&self) -> bool {
        self.indexed.as_ref().is_some_and(|indexed| indexed.are_workers)
    }

    /// The condition that Kubernetes ended it with.
    pub fn conclusion(&self) -> Option<&Condition> {
        self.complete.as_deref().or(self.failure.as_deref())
    }
}
