//! A worker: an agent that runs the tasks which clients deal to it, and ends itself when it has none for long.
//!
//! Each attempt is an agent of its own, which looks after the command as it would in a local job.

mod attempt;
mod events;
mod job;
mod outputs;
mod state;
mod strays;

pub use state::{Ending, Worker};
