//! What a job takes from outside its description.

use super::naming::UNIQUE_SUFFIX_LENGTH;
use crate::job_files::JobFiles;
use crate::limits::Budget;
use crate::marks;
use crate::syntax::names;
use crate::syntax::paths::{Fetch, JobPath};

/// What a job takes from outside its description.
#[derive(Clone, Default)]
pub struct Context {
    /// Where the job goes.
    pub namespace: String,
    /// Unique to this submission.
    pub submission: String,
    /// Unique to the submitting process.
    pub runner: String,
    /// Variables with their values, files and the caller's environment already read.
    pub variables: Vec<(String, String)>,
    /// Variables that travel in a Secret.
    pub secrets: Vec<(String, String)>,
    /// A second variable that carries the namespace.
    pub namespace_variable: Option<String>,
    /// Labels for the pods alone.
    pub pod_labels: Vec<(String, String)>,
    /// The files and tasks that go with it.
    pub files: JobFiles,
    /// How large its objects may become.
    pub budget: Budget,
    /// Set for the Job of a warm pod.
    pub warm: Option<WarmPod>,
}

/// What a warm pod has beyond its options.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct WarmPod {
    /// See [`marks::WARM`].
    pub digest: String,
    /// See [`marks::OWNER`].
    pub owner: String,
    /// The UID of the run that it is started for.
    pub first_job: String,
    /// The sent paths that are mounted.
    pub sent: Vec<JobPath>,
    /// The fetched paths that are.
    pub fetches: Vec<Fetch>,
}

impl Context {
    pub(crate) fn secret_name(&self) -> String {
        names::with_suffix(marks::SECRET_PREFIX, &self.submission, UNIQUE_SUFFIX_LENGTH)
    }

    pub(super) fn files_secret_name(&self) -> String {
        names::with_suffix(marks::FILES_SECRET_PREFIX, &self.submission, UNIQUE_SUFFIX_LENGTH)
    }
}
