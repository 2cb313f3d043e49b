//! The direct way to work: the client talks to each backend itself, and keeps its own store.

mod admin;
mod backends;
mod choice;
mod connect;
mod control;
mod copy;
mod held_jobs;
mod history;
mod job_access;
mod kept_pods;
mod log_sources;
mod query;
mod submit;
mod tasks;

pub use backends::Direct;
pub use connect::connection;
