//! The record of who has got into a job.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What the caller went in for. The names are stored.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    /// The streams of the job's own command.
    Attach,
    Exec,
    /// A command with a terminal.
    Terminal,
    CopyFrom,
    CopyTo,
    Sync,
    Port,
    /// A process of a Python pool.
    Pool,
}

impl Action {
    /// Whether one use of it opens connection after connection.
    pub fn is_repetitive(self) -> bool {
        matches!(self, Self::Sync | Self::Port)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, ToSchema)]
pub struct Entry {
    /// The job's id.
    pub job: String,
    pub namespace: String,
    pub pod: String,
    /// The token's name.
    pub by: String,
    pub action: Action,
    #[schema(value_type = String)]
    pub at: Timestamp,
}
