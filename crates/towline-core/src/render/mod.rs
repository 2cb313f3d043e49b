//! Turns a job description into Kubernetes objects.
//!
//! A job built from flags starts as a skeleton, and takes its options the way a manifest does.

pub mod agent;
mod array;
mod container;
mod context;
pub mod helpers;
mod job;
mod lifetime;
mod naming;
mod pod;
pub mod restricted;
mod secrets;

pub use context::{Context, WarmPod};
pub use job::{apply, build, complete, label, least_growth, main_name, mark, own_variables};
pub use lifetime::Lifetime;
pub use naming::{generated_name, job_name, renamed};
pub use secrets::{secret_value, secrets};
