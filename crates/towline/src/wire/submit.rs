//! Submitting jobs.

use super::files::SentFiles;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use towline_core::JobSpec;
use towline_core::status::JobStatus;
use towline_core::syntax::items::Items;

/// What to run, and where.
#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Request))]
#[serde(default, deny_unknown_fields)]
pub struct SubmitRequest {
    #[cfg_attr(feature = "openapi", schema(schema_with = super::schema::job_options))]
    #[serde(serialize_with = "super::options::serialize_sendable")]
    pub job: JobSpec,
    /// The default is the token's first namespace, or the service's own.
    pub namespace: Option<String>,
    /// A cluster or a region. Without it, the least busy cluster takes the job.
    pub cluster: Option<String>,
    /// Run it as a process of the service's machine.
    pub local: bool,
    /// Variables that travel in a Secret that the job owns.
    pub secrets: BTreeMap<String, String>,
    /// Jobs or Pods, with the ConfigMaps and Secrets that they bring.
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<Object>))]
    pub manifests: Vec<Value>,
    /// Merged into the jobs, as `kubectl patch` does.
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<Object>))]
    pub patches: Vec<Value>,
    /// The tasks of `--each`: the `names` of their variables, and `rows` of values.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub tasks: Option<Items>,
    /// The files of `--send`: their `paths` in the job, a `digest`, and an `archive` in base64 or an `upload`.
    #[cfg_attr(feature = "openapi", schema(value_type = Option<Object>))]
    pub files: Option<SentFiles>,
    /// A stored template, in place of `manifests`.
    pub template: Option<String>,
    /// The values of the template's parameters.
    pub parameters: BTreeMap<String, String>,
    /// With the option `tty`, the command waits for the caller to take its terminal.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub attach: bool,
    /// The job's workers get no tasks, and run the processes that the caller starts, as those of a Python pool do.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub pool: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "lowercase")]
pub enum DryRunMode {
    Client,
    Server,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SubmitQuery {
    /// Queue nothing, and give the final objects. With `server` a cluster checks them too.
    #[cfg_attr(feature = "openapi", param(inline))]
    pub dry_run: Option<DryRunMode>,
}

/// The body of an SQS message. Other programs write these too, so unknown keys are ignored.
#[derive(Serialize, Deserialize)]
pub struct SqsSubmission {
    pub job_id: String,
    /// Objects or YAML text, alone or in a list.
    pub manifests: Value,
    pub namespace: Option<String>,
    pub priority: Option<u32>,
    /// It is for people, and the service does not read it.
    #[serde(skip_deserializing)]
    pub submitted_at: Option<Timestamp>,
}

/// What a submission did.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Accepted))]
pub struct SubmitReply {
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<super::schema::JobSchema>))]
    pub jobs: Vec<JobStatus>,
    #[serde(flatten)]
    pub summary: SubmitSummary,
}

// The service also stores this, to answer a retry with.
#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Summary))]
pub struct SubmitSummary {
    /// The ids of its jobs.
    pub ids: Vec<String>,
    /// Those of them that it queued, and did not find by `key` or `if-exists`.
    pub created: Vec<String>,
    /// The objects that it is going to create, as `kind/name`.
    pub resources: Vec<String>,
    pub warnings: Vec<String>,
    /// Whether the command of its one job waits for the caller to take its streams.
    #[serde(default, rename = "awaitsClient", skip_serializing_if = "std::ops::Not::not")]
    pub awaits_client: bool,
    /// For how many seconds that job's container stays after a failure.
    #[serde(rename = "keepFailed", skip_serializing_if = "Option::is_none")]
    pub keep_failed: Option<u64>,
    /// How many tasks each of its workers runs at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slots: Option<u32>,
    /// For a copy, the digest of the files that it runs with.
    #[serde(rename = "filesDigest", skip_serializing_if = "Option::is_none")]
    pub files_digest: Option<String>,
    /// For a copy, the digest of its tasks' rows.
    #[serde(rename = "tasksDigest", skip_serializing_if = "Option::is_none")]
    pub tasks_digest: Option<String>,
}

/// What a submission would create, with the values of Secrets left out.
#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Rendered))]
pub struct DryRunReply {
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<Object>))]
    pub objects: Vec<Value>,
    pub warnings: Vec<String>,
}
