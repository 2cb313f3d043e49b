//! What is kept of a submission for as long as its job's record. The names of fields are stored.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::time::Duration;
use towline_core::job_files::ArchiveInfo;

/// It holds no variable's value.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredOptions {
    /// A digest of its `--key`.
    pub key: Option<String>,
    /// A digest of what it does.
    pub work: Option<String>,
    /// The most that it may wait to start, in the queue and after.
    pub start_timeout: Option<Duration>,
    /// The files that each pod is sent.
    pub upload: Option<(Upload, ArchiveInfo)>,
    /// Each `--fetch`.
    pub fetch: Vec<String>,
    /// What a rerun starts from, once the cluster no longer has the job.
    pub recipe: Value,
    /// Its own TTL, where that is too short to be set from the start.
    pub ttl: Option<u64>,
    pub stops_sidecars: bool,
    pub log_fraction: Option<f64>,
    /// Whether it is meant to stay suspended after its release.
    pub is_suspended: bool,
    /// Once it has been created, what tells its cluster from another of the same name.
    pub cluster_id: Option<String>,
}

/// An archive that the service keeps.
#[derive(Clone, Serialize, Deserialize)]
pub struct Upload {
    /// Its name in the log store.
    pub name: String,
    pub size: u64,
}
