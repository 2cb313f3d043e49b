//! The rules of a job's life that lie outside the tracker: what to do next, given what has happened.
//!
//! Each is a function or a small state machine. Its driver does the I/O and passes in the time.

pub mod admission;
pub mod agent;
pub mod change;
pub mod collision;
pub mod creation;
pub mod failure;
pub mod features;
pub mod idle;
pub mod log_reading;
pub mod service;
pub mod transfer;
pub mod watchdog;
