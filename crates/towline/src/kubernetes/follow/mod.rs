//! Observes jobs to their ends.

mod command_ends;
mod evictions;

mod idle;
mod observer;

pub use observer::Observers;
