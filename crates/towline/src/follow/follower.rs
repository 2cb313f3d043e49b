//! What following is, whoever writes the journal.

use crate::connection::Entries;
use crate::error::Result;
use crate::model::FollowScope;
use async_trait::async_trait;
use futures::future::BoxFuture;
use towline_core::tracker::JobRef;

/// Follows the jobs of one backend.
#[async_trait]
pub trait Follower: Send + Sync {
    /// The job's journal from its first entry. The job is followed while the stream lives, read or not.
    fn entries(&self, job: &JobRef, scope: FollowScope) -> Entries;

    /// Carries out `removal` so that the store keeps the job's output.
    async fn keep_output_through(&self, job: &JobRef, removal: BoxFuture<'_, Result<()>>) -> Result<()>;
}
