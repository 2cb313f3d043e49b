//! What is kept of a submission for as long as its job's record. The names of fields are stored.

use super::usage::Resources;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::time::Duration;
use towline::JobStatus;
use towline::internal::DealtConfig;
use towline_core::job_files::ArchiveInfo;
use towline_core::tracker::JobRef;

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
    pub resources: Resources,
    /// An array's indexes, as ranges.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub indexes: Option<String>,
    /// The seconds of `--sync`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sync: Option<u64>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub keeps_failed: bool,
    /// Whether its workers run the submitter's own processes.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_pool: bool,
    /// How the service deals its commands to kept pods, if it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dealt: Option<Box<DealtConfig>>,
    /// For a warm run, the [`super::KeptPod::digest`] of a pod that it can have.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub warm_digest: String,
}

impl StoredOptions {
    /// The Job of a warm run's pod. It has a UID once the run has one.
    pub fn warm_host(&self) -> Option<&JobRef> {
        self.dealt.as_ref()?.warm_host()
    }

    /// The Job or Pod that the job's pods belong to.
    pub fn host(&self, job: &JobStatus) -> JobRef {
        self.warm_host().cloned().unwrap_or_else(|| job.into())
    }
}

/// An archive that the service keeps.
#[derive(Clone, Serialize, Deserialize)]
pub struct Upload {
    /// Its name in the log store.
    pub name: String,
    pub size: u64,
}
