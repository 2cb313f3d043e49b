//! What users of the library hold: a client, its jobs, and their updates.

mod counters;
mod filter;
mod follow;
mod handle;
mod job;
mod jobs;
mod launcher;
mod logs;
mod outcome;
mod submission;
mod transfer_task;
mod updates;
mod watchdog;

pub use counters::Counters;
pub use follow::Follow;
pub use handle::JobHandle;
pub use jobs::Client;
pub use launcher::Launcher;
pub use outcome::{JobFailed, Outcome, OwnedLine};
pub use submission::Submission;
pub use updates::Updates;
