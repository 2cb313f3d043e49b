//! Towline's service: a durable queue in front of many clusters, with an HTTP API and a page.
//!
//! Use it through `towline serve`; this crate has no stable interface.

mod acceptance;
mod access;
mod api;
mod app;
mod blobs;
mod config;
mod db;
mod feed;
mod jobs;
mod listener;
mod metrics;
mod policy;
mod problem;
mod startup;
mod submission;
mod template;
mod vault;
mod work;

pub use startup::{Options, Server};

use std::os::unix::fs::DirBuilderExt;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks data that stays valid even if a holder panicked.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn private_folder(path: &std::path::Path) -> std::io::Result<()> {
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}
