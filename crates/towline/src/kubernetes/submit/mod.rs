//! Creates jobs and the objects that come with them.

mod abandoned;
mod admission;
mod apply;
mod create;
mod discovery;
pub mod held;
mod room;
mod submission;
mod throttle;

pub use create::{Creator, ensure_namespace};
pub use submission::{dry_run, submit};
