//! What users see with no cluster: local jobs, the store, settings, and input that is refused.

#[path = "../support/mod.rs"]
mod support;

mod agent;
mod arrays;
mod damage;
mod everyday;
mod files;
mod help;
mod input;
mod kept_pods;
mod limits;
mod local;
mod manifests;
mod project;
mod release;
mod rendering;
mod settings;
mod sinks;
mod store;
