//! Watches of Jobs, pods and Events, shared among the jobs that are followed.

mod shared;
mod subscriptions;

pub use subscriptions::{ClusterWatches, Inbox, Scope, Subscriptions};
