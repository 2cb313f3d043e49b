//! What a replica does by itself. All replicas do all of it.

mod cleanup;
mod dispatcher;
mod health;
mod job_files;
mod job_runner;
mod orphans;
mod run;
mod sqs;
mod task;
mod webhook_delivery;

pub use run::run;
#[cfg(test)]
pub use task::supervise;
