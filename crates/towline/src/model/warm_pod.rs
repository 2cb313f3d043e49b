//! A pod that is kept for further runs.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

/// One of the caller's warm pods.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct WarmPod {
    /// The name of its Job.
    pub name: String,
    /// The pod's own name.
    pub pod: String,
    /// Its namespace.
    pub namespace: String,
    /// Its cluster.
    pub cluster: String,
    /// Its image.
    pub image: String,
    /// `starting`, `idle`, `busy`, or `unknown` if it does not answer.
    pub state: String,
    /// The job that it is busy with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// When it was created.
    pub created_at: Timestamp,
    /// In how many seconds an idle one ends itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ends_in_seconds: Option<u64>,
    #[serde(skip)]
    pub(crate) uid: String,
}
