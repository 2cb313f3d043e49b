//! What a caller brings to a submission, beside the job's description.

use crate::error::{CallbackError, Error, Result};
use serde_json::Value;
use std::sync::Arc;
use towline_core::status::Reason;
use towline_core::syntax::items::Items;

/// What `each` is if the tasks are in no file that could be read again.
pub const NO_FILE: &str = "<list>";

/// The hint for a detached job that needs its submitter to stay.
pub const USE_RUN: &str = "use towline run in place of submit";

pub type Transform = dyn Fn(&mut Value) -> Result<(), CallbackError> + Send + Sync;

/// How a job is submitted, beyond what its description says.
#[derive(Clone, Default)]
pub struct CallOptions {
    pub transform: Option<Arc<Transform>>,
    pub local: bool,
    /// The tasks of an `each` that is [`NO_FILE`].
    pub items: Option<Arc<Items>>,
    /// Whether the submitter leaves at once.
    pub is_detached: bool,
    /// Whether manifests that have no job, or several, are refused.
    pub wants_one_job: bool,
    /// Whether a service runs the job, and so is sent its files whole.
    pub is_for_service: bool,
    /// Whether only the job's objects are passed on, as by SQS, so that it can have no agent.
    pub sends_only_objects: bool,
    /// Whether it follows the job, and submits it again if that fails for a wrong guess about its agent.
    pub can_restart: bool,
    /// Whether it shows a terminal's output as it is, and not line by line.
    pub shows_terminal: bool,
    /// Whether its workers run processes that the caller starts, and are dealt no tasks.
    pub is_pool: bool,
    /// Once notified, the submission gives up unless it may have created something.
    pub interrupt: Arc<tokio::sync::Notify>,
}

impl CallOptions {
    /// Whether nothing stays with the job to move its files or deal its tasks. A service does that itself.
    pub fn leaves_job_unattended(&self) -> bool {
        self.is_detached && !self.is_for_service
    }

    /// Awaits a step that creates nothing, and so may be left at any time.
    pub async fn unless_interrupted<T>(&self, step: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            result = step => result,
            () = self.interrupt.notified() => {
                Err(Error::refused(Reason::Cancelled, "the job was not created, since the command was interrupted"))
            }
        }
    }
}

/// Runs a caller's callback where it may block.
pub async fn call_back<T: Send + 'static>(
    name: &str,
    callback: impl FnOnce() -> Result<T, CallbackError> + Send + 'static,
) -> Result<T> {
    let answer = tokio::task::spawn_blocking(callback).await.unwrap_or_else(|panic| Err(panic.into()));
    answer.map_err(|error| Error::invalid(format!("the {name} failed: {error}")))
}
