//! Files on their way into a job and out of it, whatever runs the job.

mod collection;
mod depot;
mod landing;
mod pack;
mod unpack;

pub use collection::{Carried, Collection};
pub use depot::{Consignment, Depot, Parked};
pub use landing::{Landing, Staged};
pub use pack::{Parcel, pack, too_large_for_a_secret};
pub use unpack::{Trust, unpack};

use towline_core::status::JobStatus;

/// What a client that stays with a job does for it.
#[derive(Clone, Default)]
pub struct Errands {
    /// The files that are too large for a Secret, which each pod waits for.
    pub parcel: Option<Parcel>,
    /// Where the outputs go.
    pub landing: Option<Landing>,
}

/// The job's final status, once its follower has it.
pub type Ended = tokio::sync::watch::Receiver<Option<Box<JobStatus>>>;

/// Waits for that status. None if the follower is gone.
pub async fn final_status(ended: &mut Ended) -> Option<Box<JobStatus>> {
    ended.wait_for(Option::is_some).await.ok()?.clone()
}

/// How far a transfer of files has got.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Transfer {
    /// What is being done.
    pub stage: Stage,
    /// The bytes so far.
    pub done: u64,
    /// The bytes in all, where that is known. The last report has it, equal to `done`.
    pub total: Option<u64>,
}

/// The stages of a [`Transfer`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Reading and compressing the files of `send`.
    Packing,
    /// Sending them to a pod.
    Sending,
    /// Bringing outputs back.
    Fetching,
}
