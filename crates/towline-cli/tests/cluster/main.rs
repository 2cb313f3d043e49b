//! What users see, through the real binary on a real cluster. Each test has a namespace of its own.

#[path = "../support/mod.rs"]
mod support;

mod access;
mod archive;
mod commands;
mod connection;
mod files;
mod history;
mod manifests;
mod many;
mod options;
mod outcomes;
mod output;
mod waiting;
