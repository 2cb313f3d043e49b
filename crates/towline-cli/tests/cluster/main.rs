//! All that needs a cluster, through the real binary. Each test has a namespace of its own.
//!
//! A plain `cargo test` leaves these out. `scripts/test` starts what they need, and runs them.

#[path = "../support/mod.rs"]
mod support;

mod direct;
mod exclusive;
mod installed;
mod service;
