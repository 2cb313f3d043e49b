//! Runs a container on Kubernetes as if it ran in your terminal: every line of its output, its own
//! exit code, and a plain reason when it waits or fails.
//!
//! ```no_run
//! # async fn example() -> Result<(), towline::Error> {
//! let client = towline::Client::connect().await?;
//! let job = client.submit(towline::JobSpec::new(["echo", "hello"]).image("busybox:1.35")).await?;
//! let status = job.wait().await?;
//! println!("{} with exit code {:?}", status.state, status.exit_code);
//! # Ok(()) }
//! ```

mod archive;
mod backend;
mod client;
mod embedded;
mod error;
mod files;
mod kubernetes;
mod local;
mod notices;
mod plan;
mod recorder;
mod settings;
mod store;
mod task;

pub use client::{Check, Client, DryRun, Follow, JobHandle, ListOptions, Listing, Submission, Update, Updates};
pub use error::{Error, ErrorKind};
#[doc(hidden)]
pub use local::supervise;
pub use settings::{Setting, Settings, SettingsBuilder};
pub use store::{PruneOptions, Pruned};
pub use towline_core::JobSpec;
pub use towline_core::event::{Event, EventData};
pub use towline_core::output::{Gap, Line, Output, Source};
pub use towline_core::status::{Attempt, JobStatus, Kind, Notice, Reason, State, Transition};

#[doc(hidden)]
pub use settings::SETTINGS;
