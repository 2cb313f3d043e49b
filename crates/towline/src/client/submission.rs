//! The result of applying manifests.

use super::handle::JobHandle;

/// What [`crate::Client::apply`] did.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub struct Submission {
    /// The Jobs and Pods that it started, or found to be its own.
    pub jobs: Vec<JobHandle>,
    /// Every object that it created or changed, as `kind/name`.
    pub resources: Vec<String>,
    /// What Towline and the server warned of.
    pub warnings: Vec<String>,
}
