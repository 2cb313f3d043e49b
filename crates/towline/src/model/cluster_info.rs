//! Where a backend's jobs run.

use towline_core::status::{JobStatus, Kind};
use towline_core::tracker::JobRef;

/// The address and the cluster name of this machine.
pub const LOCAL: &str = "local";
/// How the UID of a job of this machine starts.
pub const LOCAL_UID_PREFIX: &str = "local-";
/// How the UID of a run in a warm pod starts. Such a job is in the store, and is no object on its cluster.
pub const WARM_UID_PREFIX: &str = "warm-";

/// A cluster as the settings name it, or this machine.
#[derive(Debug, Clone)]
pub struct ClusterInfo {
    /// The API server, or [`LOCAL`].
    pub address: String,
    pub cluster: String,
    pub region: Option<String>,
    /// The namespace of jobs that name none.
    pub namespace: String,
}

impl ClusterInfo {
    /// A job of this cluster.
    pub fn job(&self, kind: Kind, namespace: &str, name: &str, uid: &str) -> JobRef {
        JobRef {
            cluster: self.cluster.clone(),
            region: self.region.clone(),
            namespace: namespace.to_owned(),
            kind,
            name: name.to_owned(),
            uid: uid.to_owned(),
            service_id: None,
        }
    }

    /// A stored status with the cluster's present name and region, which may have changed since.
    pub fn relabel(&self, mut status: JobStatus) -> JobStatus {
        status.cluster = self.cluster.clone();
        status.region = self.region.clone();
        status
    }
}
