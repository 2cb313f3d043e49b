//! What Jobs and Pods have in common.

use crate::status::Verdict;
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
    /// See [`crate::marks::COMMAND`].
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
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
