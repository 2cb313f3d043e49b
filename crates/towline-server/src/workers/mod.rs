//! What a replica does by itself. All replicas do all of it.

mod cleanup;
mod dispatcher;
mod health;
mod job_files;
mod job_runner;
mod kept_pods;
mod orphans;
mod run;
mod sampling;
mod sqs;
mod task;
mod warm_run;
mod webhook_delivery;

pub use run::run;
#[cfg(test)]
pub use task::supervise;
