//! Reaches into the containers of running jobs.

mod containers;
mod plain_exec;
mod port_forward;

pub use containers::{of_attempt, running_containers};
