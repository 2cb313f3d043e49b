//! What the client's calls give back, beyond jobs.

use super::permissions::PERMISSIONS;
use crate::error::Error;
use serde_json::{Value, json};
use towline_core::status::JobStatus;

/// The jobs of several clusters.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Listing {
    /// The jobs of those that answered, oldest first.
    pub jobs: Vec<JobStatus>,
    /// An error for each that did not, which names it.
    pub failures: Vec<Error>,
}

/// One finding of [`crate::Client::doctor`].
#[derive(Debug, Clone, serde::Serialize)]
#[non_exhaustive]
pub struct Check {
    /// The cluster that it is about.
    pub cluster: String,
    /// What was checked.
    #[serde(rename = "check")]
    pub name: String,
    /// Whether it passed.
    #[serde(rename = "ok")]
    pub is_ok: bool,
    /// Whether every job needs it, and not only one option.
    #[serde(rename = "required")]
    pub is_required: bool,
    /// What was found.
    pub detail: String,
    /// What to do about it, if anything.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
}

impl Check {
    pub(crate) fn new(cluster: &str, name: &str, is_ok: bool, detail: String) -> Self {
        Self { cluster: cluster.to_owned(), name: name.to_owned(), is_ok, is_required: true, detail, hint: None }
    }

    /// The smallest Role that passes the required checks.
    #[doc(hidden)]
    pub fn role() -> Value {
        let required = PERMISSIONS.iter().filter(|(.., needed_for)| needed_for.is_none());
        let rules: Vec<_> = required
            .map(|(group, resource, verbs, _)| json!({"apiGroups": [group], "resources": [resource], "verbs": verbs}))
            .collect();
        json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "metadata": {"name": "towline"}, "rules": rules})
    }
}
