//! What a caller may do.

use crate::error::{Problem, Result};
use crate::model::Job;
use towline::internal::{LOCAL, Principal, Role};
use towline_core::quoted;

pub trait Permissions {
    /// `action` completes "NAME may not ..." in the refusal.
    fn require_role(&self, role: Role, action: &str) -> Result<()>;
    fn require_namespace(&self, namespace: &str) -> Result<()>;
    fn may_change(&self, job: &Job) -> bool;
    /// Whether it may have the job's secrets and files.
    fn owns(&self, job: &Job) -> bool;
}

impl Permissions for Principal {
    fn require_role(&self, role: Role, action: &str) -> Result<()> {
        if self.role >= role {
            return Ok(());
        }
        Err(Problem::forbidden(format!("{} may not {action}: that takes the role {role}", self.name)))
    }

    fn require_namespace(&self, namespace: &str) -> Result<()> {
        if self.can_see(namespace) {
            return Ok(());
        }
        let problem = Problem::forbidden(format!("{} may not use the namespace {}", self.name, quoted(namespace)));
        Err(problem.hint(format!("choose with -n among: {}", self.namespaces.join(", "))))
    }

    fn owns(&self, job: &Job) -> bool {
        job.submitter == self.name || self.role == Role::Admin
    }

    /// Processes on the service's machine are for administrators alone.
    fn may_change(&self, job: &Job) -> bool {
        job.target != LOCAL || self.role == Role::Admin
    }
}
