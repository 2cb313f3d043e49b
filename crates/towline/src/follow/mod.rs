//! Follows jobs: writes what a backend emits to a job's journal, and reads that for consumers.
//!
//! A journal has one writer. For a job on a cluster, that is whichever follower holds its lock. For a local
//! job it is the job's supervisor.

mod election;
mod follower;
mod journal_poll;
pub mod reader;
mod recorder;
pub mod recording;
pub mod sender;
mod supervised;
mod supervisor;
mod supervisor_process;
mod supervisors;

pub use election::ClusterFollower;
pub use follower::Follower;
pub use journal_poll::{JournalPoll, Polled};
pub use recorder::{Recorder, WriterState};
pub use supervised::LocalFollower;
pub use supervisor_process::supervise;
pub use supervisors::OwnSupervisors;
