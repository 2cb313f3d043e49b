//! The plain types that all parts of the library share.

mod cluster_info;
#[allow(missing_docs, reason = "it is public only through `internal`")]
mod job_name;
mod options;
mod permissions;
mod progress;
mod reports;
mod resource_use;
mod scope;
mod update;
mod warm_pod;

pub use cluster_info::{ClusterInfo, LOCAL, LOCAL_UID_PREFIX, WARM_UID_PREFIX};
pub use job_name::JobName;
pub use options::{DryRun, ListOptions};
pub use permissions::PERMISSIONS;
pub use progress::{Stage, Transfer};
pub use reports::{Check, Listing};
pub use resource_use::ResourceUse;
pub use scope::{FollowScope, Logs};
pub use update::Update;
pub use warm_pod::WarmPod;
