//! What a running container uses, beside what it asked for.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use towline_core::syntax::quantity;

/// What one of a job's pods uses now. The measurements are missing for a pod that has no agent.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ResourceUse {
    /// The job's name.
    pub job: String,
    /// The pod's name.
    pub pod: String,
    /// Its task, in an array.
    pub index: Option<u32>,
    /// How many CPUs it kept busy over the last second.
    pub cpus: Option<f64>,
    /// Its CPU time so far.
    pub cpu_seconds: Option<f64>,
    /// Its request, in CPUs.
    pub cpu_request: Option<f64>,
    /// Its limit, in CPUs.
    pub cpu_limit: Option<f64>,
    /// Its memory, without the page cache.
    pub memory_bytes: Option<u64>,
    /// The most of that so far.
    pub peak_memory_bytes: Option<u64>,
    /// Its request.
    pub memory_request_bytes: Option<u64>,
    /// Its limit.
    pub memory_limit_bytes: Option<u64>,
}

impl ResourceUse {
    /// The requests and limits in a container's spec.
    #[doc(hidden)]
    pub fn asked_by(container: &Value) -> Self {
        let amount = |bound: &str, resource: &str| quantity::value(container["resources"][bound][resource].as_str()?);
        Self {
            cpu_request: amount("requests", "cpu"),
            cpu_limit: amount("limits", "cpu"),
            memory_request_bytes: amount("requests", "memory").map(|bytes| bytes as u64),
            memory_limit_bytes: amount("limits", "memory").map(|bytes| bytes as u64),
            ..Self::default()
        }
    }
}
