//! Moves files into a job's pods and out of them.

mod helper;
mod outputs;
mod script;
mod through_agent;
mod transfers;

pub use transfers::Files;
