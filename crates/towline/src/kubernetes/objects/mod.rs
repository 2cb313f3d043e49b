//! Single reads and deletions of jobs and what belongs to them, with no watch.

pub mod access;
pub mod agent;
mod client;
pub mod lists;
pub mod removal;
pub mod snapshot;

pub use client::{ClusterClient, kind_of};
