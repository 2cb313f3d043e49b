//! Puts the agent in front of a job's command, and takes it out of a copy.
//!
//! It is added last, to a job that would run without it. So patches, hooks and policies see the user's own command,
//! and a job whose agent cannot be delivered is ready as it is.

mod add;
mod files;
mod pod;
mod strip;
mod warm;
mod workers;

pub use add::{Delivery, NO_RETRIES, add, awaits_client, check, config_map, config_map_name, runs_once};
pub use pod::main_container;
pub use strip::{ARCHITECTURE, AgentAnnotation, launch_of, setup_script, strip};
pub use warm::{WarmRun, warm_assignment, warm_layout};
pub use workers::{Workers, idle_seconds};
