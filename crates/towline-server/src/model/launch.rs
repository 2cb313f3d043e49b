//! What waits, encrypted, in a queued job's row. The names of fields and variants are stored.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use towline::internal::AgentRequest;
use towline_core::JobSpec;
use towline_core::job_files::{FilesAnnotation, TASKS_KEY, TaskTable};
use towline_core::object::meta;
use towline_core::render::secret_value;
use towline_core::syntax::items::Items;
use towline_protocol::work::Assignment;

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
    Cluster {
        object: Value,
        supports: Vec<Value>,
        has_fixed_name: bool,
        if_exists: Option<String>,
        /// Set if it is to get the agent where it can.
        #[serde(default)]
        agent: Option<Box<AgentRequest>>,
    },
    /// A run in a warm pod. `host` is the Job of that pod, in case one has to be started.
    Warm { host: Value, supports: Vec<Value>, agent: Box<AgentRequest>, assignment: Box<Assignment> },
    /// A process of the service's machine.
    Local {
        spec: Box<JobSpec>,
        secrets: Vec<(String, String)>,
        tasks: Option<Items>,
        #[serde(default)]
        shows_terminal: bool,
    },
}

impl JobDefinition {
    /// The Job or Pod to create, and the objects that support it.
    pub fn objects(&self) -> Option<(&Value, &[Value])> {
        match self {
            Self::Cluster { object, supports, .. } | Self::Warm { host: object, supports, .. } => {
                Some((object, supports))
            }
            Self::Local { .. } => None,
        }
    }

    /// The table of `--each`, as [`TaskTable::packed`].
    pub fn packed_tasks(&self) -> Option<Vec<u8>> {
        if let Self::Local { tasks, .. } = self {
            return Some(TaskTable::of(tasks.as_ref()?).packed?.to_vec());
        }
        let (object, supports) = self.objects()?;
        let name = FilesAnnotation::on(object)?.secret?;
        secret_value(supports.iter().find(|support| meta(support, "name") == name)?, TASKS_KEY)
    }
}
