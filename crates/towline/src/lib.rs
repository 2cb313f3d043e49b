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

mod archive;
#[cfg(feature = "aws")]
mod aws;
mod backend;
mod client;
mod descriptors;
mod embedded;
mod error;
mod executor;
mod files;
#[doc(hidden)]
pub mod hosting;
mod kubernetes;
mod local;
mod notices;
mod plan;
mod recorder;
mod remote;
mod settings;
mod sink;
mod store;
mod task;
mod transfer;

pub use client::{CallbackError, JobFailed, Launcher, Outcome, OwnedLine};
pub use client::{
    Check, Client, Counters, DryRun, Follow, JobHandle, ListOptions, Listing, Submission, Update, Updates,
};
pub use error::{Error, ErrorKind};
pub use executor::{Executor, ExecutorOptions, KnownTask, Phase, Task, TaskEvent};
#[doc(hidden)]
pub use local::supervise;
pub use settings::{Setting, Settings, SettingsBuilder};
pub use sink::Sink;
pub use store::{PruneOptions, Pruned};
pub use towline_core::JobSpec;
pub use towline_core::event::{Event, EventData};
pub use towline_core::output::{Gap, Line, Output, Source};
pub use towline_core::status::{Attempt, JobStatus, Kind, Notice, Reason, State, TaskCounts, Transition};
pub use transfer::{Stage, Transfer};

#[doc(hidden)]
pub use settings::SETTINGS;
