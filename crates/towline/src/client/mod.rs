//! What users of the library hold: a client, its jobs, and their updates.

mod container;
mod copy;
mod counters;
mod filter;
mod follow;
mod handle;
mod inside;
mod job;
mod jobs;
mod kept_pods;
mod launcher;
mod logs;
mod outcome;
mod port_forward;
mod submission;
mod transfer_task;
mod updates;
mod watchdog;
mod wrong_guess;

pub use container::Container;
pub use counters::Counters;
pub use follow::Follow;
pub use handle::JobHandle;
pub use jobs::Client;
pub use launcher::Launcher;
pub use outcome::{JobFailed, Outcome, OwnedLine};
pub use port_forward::PortForward;
pub use submission::Submission;
pub use updates::Updates;
