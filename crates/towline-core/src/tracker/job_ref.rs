//! The identity of a job.

use crate::status::{JobStatus, Kind};
use serde::{Deserialize, Serialize};

/// Which job, on which cluster.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JobRef {
    /// The cluster's name.
    pub cluster: String,
    /// The cluster's region.
    pub region: Option<String>,
    /// The namespace.
    pub namespace: String,
    /// Whether it is a Job or a Pod.
    pub kind: Kind,
    /// The name.
    pub name: String,
    /// The UID that its backend gave it. A job in a service's queue has none yet.
    pub uid: String,
    /// The id that a service gave it, if it was submitted to one.
    pub service_id: Option<String>,
}

impl JobRef {
    /// What its caller knows it by: its id at a service, or else its UID.
    pub fn id(&self) -> &str {
        self.service_id.as_deref().unwrap_or(&self.uid)
    }
}

impl From<&JobStatus> for JobRef {
    fn from(status: &JobStatus) -> Self {
        let JobStatus { cluster, region, namespace, kind, name, uid, id, .. } = status;
        Self {
            cluster: cluster.clone(),
            region: region.clone(),
            namespace: namespace.clone(),
            kind: *kind,
            name: name.clone(),
            uid: uid.clone(),
            service_id: (!id.is_empty()).then(|| id.clone()),
        }
    }
}
