//! Files on their way into a job and out of it, whatever runs the job.

mod collector;
mod fetch_target;
mod listing;
mod output_store;
mod pack;
mod packed_files;
mod piped;
mod project_outputs;
mod staging;
mod unpack;

pub use collector::{OutputCollector, TransferReport, fetched_notice};
pub use fetch_target::{FetchTarget, Staged};
pub use listing::FileList;
pub use output_store::{OutputRequest, OutputStore, Spooled, StoredOutput, copy_with_digest};
pub use pack::{InputArchive, digest_of, pack, pack_entries, too_large_for_a_secret};
pub use packed_files::PackedFiles;
pub use piped::{DownloadError, Piped, receive_archive, receive_output, send_archive, write_archive};
pub use project_outputs::ProjectOutputs;
pub use unpack::{LeftOut, Trust, unpack};

use towline_core::status::JobStatus;

/// What a client that stays with a job does for it.
#[derive(Clone, Default)]
pub struct TransferPlan {
    /// The files that are too large for a Secret, which each pod waits for.
    pub input_archive: Option<InputArchive>,
    /// Where the outputs go.
    pub fetch_target: Option<FetchTarget>,
}

/// The job's final status, once its follower has it.
pub type FinalStatus = tokio::sync::watch::Receiver<Option<Box<JobStatus>>>;

/// Waits for that status. None if the follower is gone.
pub async fn final_status(ended: &mut FinalStatus) -> Option<Box<JobStatus>> {
    ended.wait_for(Option::is_some).await.ok()?.clone()
}
