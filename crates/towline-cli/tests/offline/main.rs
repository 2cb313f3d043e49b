//! What users see with no cluster: local jobs, the store, settings, and input that is refused.

#[path = "../support/mod.rs"]
mod support;

mod files;
mod help;
mod input;
mod local;
mod manifests;
mod many;
mod rendering;
mod settings;
mod store;
