//! Jobs whose commands are dealt to pods that are kept: the tasks of `--workers`, and the runs of `--warm`.
//!
//! The journal's writer is the job's dealer. It drives the core's [`towline_core::dealing::Dealing`], and follows the
//! *host*, which is the Kubernetes Job that has the pods. With `--workers` that is the job itself. A warm run is only
//! in the store, and its host is shared with the runs before and after it.

mod config;
mod containers;
mod control;
mod dealer;
mod durability;
mod fetching;
mod follow;
mod host;
mod job;
mod link;
mod links;
mod own;
mod start;
mod warm_pods;

pub use config::{DealtConfig, is_warm_run};
pub use containers::ask_for_attempts;
pub use dealer::Commission;
pub use durability::{Confirmation, Durability};
pub use job::DealtJob;
pub use links::Claim;
pub use own::OwnDealers;
pub use start::Starter;
pub use warm_pods::{
    claim_host, describe_host, gone_notice, kept_notice, list_warm_pods, stop_warm_pod, stopped_verdict,
};
