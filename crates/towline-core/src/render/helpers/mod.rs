//! The containers that move a job's files, so that its own image needs no shell or tar.
//!
//! They share one volume with the main container. Its folder `root` mirrors the paths that are sent
//! or fetched, and each of those is mounted in its place.

mod containers;
mod mounts;
mod patches;
mod resources;

pub use containers::{apply, launcher_length, strip};
pub(super) use containers::{drop_where, helper_security, hold_seconds, security_field};
pub use mounts::WORKDIR;
pub(super) use mounts::{Layout, Mounting, SECRET_FOLDER, SECRET_VOLUME, VOLUME};
pub use patches::split_patch;
pub use resources::{Constraints, Range, is_guaranteed, is_helper, set_resources};
