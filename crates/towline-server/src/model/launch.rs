//! What waits, encrypted, in a queued job's row. The names of fields and variants are stored.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use towline_core::JobSpec;
use towline_core::syntax::items::Items;

/// All that is needed to create a job. It holds the values of variables and Secrets.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub id: String,
    pub name: String,
    pub namespace: String,
    pub submitter: String,
    #[serde(rename = "work")]
    pub definition: JobDefinition,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum JobDefinition {
    /// A Job or Pod, and the objects that support it.
    Cluster { object: Value, supports: Vec<Value>, has_fixed_name: bool, if_exists: Option<String> },
    /// A process of the service's machine.
    Local { spec: Box<JobSpec>, secrets: Vec<(String, String)>, tasks: Option<Items> },
}
