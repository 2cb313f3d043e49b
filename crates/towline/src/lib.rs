//! Runs a container on Kubernetes as if it ran in your terminal: every line of its output, its own
//! exit code, and a plain reason when it waits or fails.
//!
//! ```no_run
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! let client = towline::Client::connect().await?;
//! let spec = towline::JobSpec::new(["echo", "hello"]).image("busybox:1.35");
//! let status = client.run(spec).await?.check()?;
//! println!("{} took {:?} seconds", status.name, status.duration_seconds);
//! # Ok(()) }
//! ```

#[allow(missing_docs, reason = "it is public only through `internal`")]
mod agent;
#[cfg(feature = "aws")]
mod aws;
#[allow(missing_docs, reason = "it is public only through `internal`")]
mod backend;
mod client;
mod cloudwatch;
mod connection;
#[allow(missing_docs, reason = "it is public only through `internal`")]
mod container;
mod descriptors;
mod direct;
mod error;
mod executor;
mod files;
#[allow(missing_docs, reason = "it is public only through `internal`")]
mod follow;

#[doc(hidden)]
pub mod internal;
#[allow(missing_docs, reason = "it is public only through `internal`")]
mod kubernetes;
mod local;
mod model;
mod net;
mod notices;
mod per_process;
#[allow(missing_docs, reason = "it is public only through `internal`")]
mod plan;
mod ports;
mod process;
mod project;
mod remote;
mod settings;
mod sinks;
mod store;
mod task;
#[allow(missing_docs, reason = "it is public only through `internal`")]
mod transfer;
mod wire;
#[allow(missing_docs, reason = "it is public only through `internal`")]
mod workers;

pub use client::{
    Client, Container, Counters, Follow, JobFailed, JobHandle, Launcher, Outcome, OwnedLine, PortForward, Submission,
    Updates,
};
pub use error::{CallbackError, Error, ErrorKind};
pub use executor::{Executor, ExecutorOptions, KnownTask, Phase, Task, TaskEvent};
#[doc(hidden)]
pub use follow::supervise;
#[doc(hidden)]
pub use model::WarmPod;
pub use model::{Check, DryRun, ListOptions, Listing, ResourceUse, Stage, Transfer, Update};
pub use process::{Process, ProcessControl};
#[doc(hidden)]
pub use settings::SETTINGS;
pub use settings::{Setting, Settings, SettingsBuilder};
pub use sinks::Sink;
pub use store::{PruneOptions, Pruned};
pub use towline_core::JobSpec;
pub use towline_core::event::{Event, EventData};
pub use towline_core::output::{Gap, Line, Output, Source};
pub use towline_core::status::{Attempt, JobStatus, Kind, Notice, Reason, State, TaskCounts, Transition, Usage};
