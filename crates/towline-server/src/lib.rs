//! Towline's service: a durable queue in front of many clusters, with an HTTP API and a page.
//!
//! Use it through `towline serve`; this crate has no stable interface.

mod app;
mod auth;
mod config;
mod crypto;
mod db;
mod error;
mod http;
mod jobs;
mod json;
mod launch;
mod log_store;
mod model;
mod policy;
mod private_files;
mod server;
mod stores;
mod submit;
mod sync;

mod workers;

pub use server::{Options, Server};
