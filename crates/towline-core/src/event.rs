//! Lifecycle events, as CloudEvents 1.0.

use crate::status::Reason;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// One change of a job or of one of its pods. Every observer gives it the same id.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Event {
    /// `towline.job.STATE`, or `towline.pod.` with `pending`, `running`, `succeeded`, `failed`,
    /// `evicted`, `killed` or `lost`.
    #[serde(rename = "type")]
    pub kind: String,
    /// The version of CloudEvents.
    pub specversion: String,
    /// Derived from the object's UID, the change, and how often it has happened.
    pub id: String,
    /// The job, as a path.
    pub source: String,
    /// The name of the pod or job that changed.
    pub subject: String,
    /// When it changed.
    pub time: Timestamp,
    /// The id of the same job's event before this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows: Option<String>,
    /// The details.
    pub data: EventData,
}

/// The details of an [`Event`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EventData {
    /// Whether the pod or job will change no more.
    #[serde(rename = "final")]
    pub is_final: bool,
    /// Whether it ended well, once it is final.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub succeeded: Option<bool>,
    /// Its exit code, once it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// Why it did not succeed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// The same in a plain sentence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// What changed: its `kind`, `uid`, `name` and `namespace`, and a pod's `node`.
    pub resource: BTreeMap<String, String>,
    /// What it belongs to, each with a `role`.
    pub related: Vec<BTreeMap<String, String>>,
}
