//! The seam between the public client and whatever does its work.

use super::{DryRun, Follow, ListOptions};
use crate::backend::Submitted;
use crate::error::Result;
use crate::store::frame::Note;
use crate::store::{PruneOptions, Pruned};
use async_trait::async_trait;
use futures::stream::BoxStream;
use towline_core::JobSpec;
use towline_core::output::Output;
use towline_core::render::Lifetime;
use towline_core::status::{JobStatus, Report, Verdict};
use towline_core::tracker::JobRef;

pub struct Found {
    pub job: JobRef,
    /// Whether the cluster no longer has it.
    pub is_history: bool,
}

/// One entry of a job's journal.
#[derive(Debug)]
pub enum Item {
    Output(Output),
    Note(Note),
}

/// A job's journal from its first entry. It ends when there is no more to come.
pub type Items = BoxStream<'static, Result<Item>>;

#[async_trait]
pub trait Service: Send + Sync {
    async fn submit(&self, spec: JobSpec) -> Result<(Submitted, Lifetime)>;
    async fn render(&self, spec: JobSpec, dry_run: DryRun) -> Result<Vec<serde_json::Value>>;
    async fn find(&self, name: &str) -> Result<Found>;
    async fn report(&self, job: &JobRef) -> Result<Report>;
    async fn recent_events(&self, status: &JobStatus) -> Result<Vec<String>>;
    async fn list(&self, options: &ListOptions) -> Result<Vec<JobStatus>>;
    async fn items(&self, job: &JobRef, follow: &Follow) -> Result<Items>;
    /// Ends an unfinished job with `verdict`, keeping its record and output.
    async fn stop(&self, job: &JobRef, verdict: &Verdict) -> Result<()>;
    async fn delete(&self, job: &JobRef, purge: bool) -> Result<()>;
    async fn prune(&self, options: &PruneOptions) -> Result<Pruned>;
}
