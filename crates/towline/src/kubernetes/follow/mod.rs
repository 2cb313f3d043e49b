//! Observes jobs to their ends.

mod evictions;

mod idle;
mod observer;

pub use observer::Observers;
