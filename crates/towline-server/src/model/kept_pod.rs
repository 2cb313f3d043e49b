//! A pod that outlasts its job, and goes on counting against the caps: a warm one, or one of `--keep-failed`.

use super::job::Job;
use towline::JobStatus;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct KeptPod {
    /// The UID of its Job, or of the bare Pod.
    pub uid: String,
    /// That object's name.
    pub name: String,
    pub cluster: String,
    pub namespace: String,
    pub submitter: String,
    /// A digest of the submitter and of all that a warm run must share with it. It is empty if no run may have it.
    pub digest: String,
    /// The id of the job that has it, or had it last.
    pub job: String,
}

impl KeptPod {
    /// The pod of `object`, which was created for `job`. No run may have it.
    pub fn of(job: &Job, object: &JobStatus) -> Self {
        Self {
            uid: object.uid.clone(),
            name: object.name.clone(),
            cluster: job.cluster.clone(),
            namespace: job.namespace.clone(),
            submitter: job.submitter.clone(),
            digest: String::new(),
            job: job.id.clone(),
        }
    }

    pub fn is_warm(&self) -> bool {
        !self.digest.is_empty()
    }
}
