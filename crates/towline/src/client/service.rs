//! The seam between the public client and whatever does its work.

use super::{Check, DryRun, Follow, ListOptions, Listing};
use crate::backend::Submitted;
use crate::error::Result;
use crate::plan::Extras;
use crate::sink::Sink;
use crate::store::frame::Note;
use crate::store::{PruneOptions, Pruned};
use crate::transfer::{Carried, Ended, Errands};
use async_trait::async_trait;
use futures::stream::BoxStream;
use std::time::Duration;
use towline_core::JobSpec;
use towline_core::output::Output;
use towline_core::render::Lifetime;
use towline_core::status::{JobStatus, Report, Verdict};
use towline_core::syntax::route::Fetch;
use towline_core::tracker::JobRef;

pub struct Found {
    pub job: JobRef,
    /// Whether the cluster no longer has it.
    pub is_history: bool,
}

/// What a cluster's archive has of a job's output.
pub struct Archived {
    pub source: String,
    pub output: Result<Vec<Output>, String>,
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
    /// With `wants_one`, manifests that have no or several jobs are refused before anything is created.
    async fn submit(&self, spec: JobSpec, extras: Extras, wants_one: bool) -> Result<(Submitted, Lifetime)>;
    async fn render(&self, spec: JobSpec, extras: Extras, dry_run: DryRun) -> Result<Vec<serde_json::Value>>;
    async fn find(&self, name: &str) -> Result<Found>;
    async fn report(&self, job: &JobRef) -> Result<Report>;
    async fn recent_events(&self, status: &JobStatus) -> Result<Vec<String>>;
    async fn list(&self, options: &ListOptions, all_clusters: bool) -> Result<Listing>;
    /// Where the job's output is about to come from, if that is worth saying.
    fn source_of_output(&self, job: &JobRef) -> Option<&'static str>;
    /// None if the cluster has no archive.
    async fn archived(&self, name: &str, job: Option<&JobRef>, follow: &Follow) -> Option<Archived>;
    async fn doctor(&self) -> Result<Vec<Check>>;
    async fn items(&self, job: &JobRef, follow: &Follow) -> Result<Items>;
    /// Completes once the job needs following, or after `patience`. Keep the result while following.
    async fn await_activity(&self, _job: &JobRef, _with_logs: bool, _patience: Option<Duration>) -> Box<dyn Send> {
        Box::new(())
    }
    /// Sends and fetches the job's files, until it has ended and all of them have come.
    async fn carry(&self, job: &JobRef, errands: Errands, ended: Ended) -> Result<Carried>;
    /// What the job keeps to be fetched, with destinations that stay in the caller's folder.
    async fn fetches(&self, job: &JobRef) -> Result<Vec<Fetch>>;
    /// Ends an unfinished job with `verdict`, keeping its record and output.
    async fn stop(&self, job: &JobRef, verdict: &Verdict) -> Result<()>;
    /// Orders the same, and does not wait.
    async fn begin_stop(&self, job: &JobRef, verdict: &Verdict) -> Result<()>;
    async fn raw_object(&self, job: &JobRef) -> Option<serde_json::Value>;
    /// What the store has of the job, with no look at the cluster.
    fn recorded_notes(&self, job: &JobRef) -> Vec<Note>;
    fn sink(&self, url: &str) -> Result<Sink>;
    async fn delete(&self, job: &JobRef, purge: bool) -> Result<()>;
    async fn prune(&self, options: &PruneOptions) -> Result<Pruned>;
}
