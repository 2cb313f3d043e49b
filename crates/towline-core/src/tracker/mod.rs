//! The one state machine that decides what is true of a job.
//!
//! It is level-triggered: observations only replace what is known, and [`Tracker::step`] derives
//! everything from that. So a live watch, a relist and a restart take the same path.
//!
//! `state` holds what is known, `observe` changes it, and `step` draws the conclusions, by the rules
//! in `outcome` and `waiting`. Which containers decide a pod's outcome is in `view/roles.rs`.

mod agent;
mod ending;
mod events;
mod history;
mod injected;
mod job;
mod job_ref;
mod observation;
mod observe;
mod outcome;
mod pod;
mod pod_table;
mod presence;
mod ranges;
mod report;
mod runs;
mod state;
mod step;
mod tasks;
mod waiting;
mod wording;
mod workers;

pub(crate) use ending::container_verdict;
pub use injected::HeldPod;
pub use job_ref::JobRef;
pub use observation::{Observation, Question};
pub use runs::{PodRuns, Run};
pub use state::Tracker;
pub use step::Changes;
pub use wording::start_error_code;
