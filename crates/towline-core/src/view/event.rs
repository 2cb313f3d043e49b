//! The summary of a Kubernetes Event.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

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
