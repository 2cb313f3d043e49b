//! The backend that runs jobs as processes on this machine.
//!
//! Each job has a supervisor, which runs its [`Execution`] and writes its journal. So the store is all
//! that there is to ask about a local job.

mod agent;
mod attempt;
mod config;
mod containers;
mod execution;
mod machine;
mod orphans;
mod outputs;
mod process;
mod query;
mod stop;
mod submit;
mod workspace;

pub use config::{LocalJobConfig, is_local};
pub use execution::Execution;
pub use machine::{Local, Supervisors};
pub use query::observe_lost_supervisor;
