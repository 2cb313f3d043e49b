//! Small summaries of Jobs, Pods and Events: all that the tracker needs, and no variable's value.
//!
//! A process may hold tens of thousands, so what most of them lack is boxed.

mod agent;
mod api;
mod container;
mod event;
mod job;
mod meta;
mod pod;
mod pod_agent;
mod roles;

pub use agent::AgentView;
pub use api::{ApiEvent, ApiJob, ApiPod};
pub use container::{ContainerState, ContainerView, Ending, Role};
pub use event::EventView;
pub use job::{Indexed, JobView};
pub use meta::{Condition, Meta};
pub use pod::{Phase, PodView};
