//! The service, as its users and its operators meet it.

mod api;
mod commands;
mod files;
mod fixture;
mod queue;
mod replicas;
mod security;
mod sqs;
mod stored;
#[path = "../support/mod.rs"]
mod support;
