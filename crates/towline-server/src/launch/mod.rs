//! Creates, follows and removes jobs, with the library's code that does so for every other caller.

mod backends;
mod cluster;
mod create;
mod follow;
mod held;
mod journal;
mod plan;

pub use backends::Backends;
pub use cluster::Cluster;
pub use create::{create_held, kept_pod_notice, release, restore_ttl, warm_run_uid};
pub use follow::{FollowStep, JobFiles, JobFollower};
pub use held::deferred_ttl;
pub use journal::{ScratchJournal, Segment};
pub use plan::plan_request;
