//! Creates jobs and the objects that come with them.

mod abandoned;
mod admission;
mod agent;
mod apply;
mod create;
mod discovery;
pub mod held;
mod room;
mod submission;
mod throttle;

pub use agent::AgentDelivery;
pub use create::{Creator, ensure_namespace};
pub use submission::{dry_run, may_be_about_agent, submit};
