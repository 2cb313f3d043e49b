//! Moves files into a job's pods and out of them.

mod helper;
mod outputs;
mod transfers;

pub use transfers::Files;
