//! Gets the agent into a job: the right build, its copy in the namespace, and the namespace's consent.

mod config_map;
mod delivery;
mod nodes;
mod recent;

pub use delivery::{AgentDelivery, Delivered};
