//! What the public client needs from the two ways to work: directly, or through a service.

use crate::backend::{Submitted, TransferFiles};
use crate::container::EnterJobs;
use crate::error::Result;
use crate::model::{Check, DryRun, FollowScope, ListOptions, Listing, WarmPod};
use crate::plan::CallOptions;
use crate::settings::Settings;
use crate::store::frame::Entry;
use crate::store::{PruneOptions, Pruned, Store};
use crate::wire::{TaskPage, TaskQuery};
use async_trait::async_trait;
use futures::stream::BoxStream;
use serde_json::Value;
use std::sync::Arc;
use std::time::Duration;
use towline_core::JobSpec;
use towline_core::output::Output;
use towline_core::render::Lifetime;
use towline_core::status::{JobStatus, Report, Verdict};
use towline_core::tracker::JobRef;

/// A client's way to its jobs, with one part for each purpose.
pub struct Connection {
    pub settings: Settings,
    /// The caller's own store.
    pub store: Arc<Store>,
    pub submit: Arc<dyn SubmitJobs>,
    pub query: Arc<dyn QueryJobs>,
    pub follow: Arc<dyn FollowJobs>,
    pub control: Arc<dyn ControlJobs>,
    pub files: Arc<dyn TransferFiles>,
    pub containers: Arc<dyn EnterJobs>,
    pub warm_pods: Arc<dyn WarmPods>,
    pub admin: Arc<dyn Administer>,
    /// These take a cluster's credentials, which the caller of a service does not have.
    pub log_sources: Option<Arc<dyn LogSources>>,
    pub raw_objects: Option<Arc<dyn RawObjects>>,
    pub idle_jobs: Option<Arc<dyn IdleJobs>>,
    pub held_jobs: Option<Arc<dyn HeldJobs>>,
}

impl Connection {
    /// A connection that has none of the optional parts.
    pub fn new<T>(settings: Settings, store: Arc<Store>, jobs: Arc<T>) -> Self
    where
        T: SubmitJobs + QueryJobs + FollowJobs + ControlJobs + TransferFiles,
        T: EnterJobs + WarmPods + Administer + 'static,
    {
        Self {
            settings,
            store,
            submit: jobs.clone(),
            query: jobs.clone(),
            follow: jobs.clone(),
            control: jobs.clone(),
            files: jobs.clone(),
            containers: jobs.clone(),
            warm_pods: jobs.clone(),
            admin: jobs,
            log_sources: None,
            raw_objects: None,
            idle_jobs: None,
            held_jobs: None,
        }
    }
}

/// Starts jobs from their descriptions.
#[async_trait]
pub trait SubmitJobs: Send + Sync {
    /// Gives the jobs, and the rules that their submitter is left to enforce.
    async fn submit(&self, spec: JobSpec, call: CallOptions) -> Result<(Submitted, Lifetime)>;

    /// The objects that `submit` would create, without the values of Secrets.
    async fn render(&self, spec: JobSpec, call: CallOptions, dry_run: DryRun) -> Result<Vec<Value>>;
}

/// Finds jobs, present and past, and tells their state.
#[async_trait]
pub trait QueryJobs: Send + Sync {
    async fn find(&self, name: &str) -> Result<Found>;

    /// The last job that the caller has started where the settings point.
    async fn latest(&self) -> Result<Option<Found>>;

    async fn report(&self, job: &JobRef) -> Result<Report>;

    async fn tasks(&self, job: &JobRef, query: &TaskQuery) -> Result<TaskPage>;

    async fn list(&self, options: &ListOptions, all_clusters: bool) -> Result<Listing>;

    /// The latest Kubernetes Events about the job and its pods, as lines for people.
    async fn recent_events(&self, status: &JobStatus) -> Result<Vec<String>>;
}

/// A job that was looked up by its name.
pub struct Found {
    pub job: JobRef,
    /// Whether the cluster no longer has it.
    pub is_history: bool,
}

/// Reads jobs' journals.
#[async_trait]
pub trait FollowJobs: Send + Sync {
    async fn entries(&self, job: &JobRef, scope: FollowScope) -> Result<Entries>;
}

/// A job's journal from its first entry. It ends when there is no more to come.
pub type Entries = BoxStream<'static, Result<Entry>>;

/// Ends jobs and deletes them.
#[async_trait]
pub trait ControlJobs: Send + Sync {
    /// Ends an unfinished job with `verdict`, keeping its record and output.
    async fn stop(&self, job: &JobRef, verdict: &Verdict) -> Result<()>;

    /// Orders the same, and does not wait.
    async fn begin_stop(&self, job: &JobRef, verdict: &Verdict) -> Result<()>;

    /// Removes the job, and with `purge` its record and output too.
    async fn delete(&self, job: &JobRef, purge: bool) -> Result<()>;
}

/// Looks after the connection and the stored jobs.
#[async_trait]
pub trait Administer: Send + Sync {
    async fn doctor(&self) -> Result<Vec<Check>>;

    async fn prune(&self, options: &PruneOptions) -> Result<Pruned>;
}

/// Knows of the several places that may have a job's output.
#[async_trait]
pub trait LogSources: Send + Sync {
    /// Where the job's output is about to come from, if that is worth saying.
    fn source_of_output(&self, job: &JobRef) -> Option<&'static str>;

    /// Looks where the cluster ships its logs. None if it ships them nowhere.
    async fn search_archives(&self, name: &str, job: Option<&JobRef>, since: Option<Duration>) -> Option<Archived>;
}

/// What a cluster's archive has of a job's output.
pub struct Archived {
    pub source: String,
    pub output: Result<Vec<Output>, String>,
}

/// Reads whole Kubernetes objects.
#[async_trait]
pub trait RawObjects: Send + Sync {
    /// The Job or Pod as its cluster has it, if it can be read.
    async fn raw_object(&self, job: &JobRef) -> Option<Value>;
}

/// Ends jobs whose work is over, and that containers which the cluster added keep running.
#[async_trait]
pub trait HeldJobs: Send + Sync {
    /// Removes the job if it is still held, noting its outcome for other observers. An error says why it stays.
    async fn release(&self, job: &JobRef, verdict: &Verdict, has_fetched: bool) -> Result<()>;
}

/// Shows and ends the caller's warm pods.
#[async_trait]
pub trait WarmPods: Send + Sync {
    async fn warm_pods(&self) -> Result<Vec<WarmPod>>;

    /// Waits until it is gone.
    async fn stop_warm_pod(&self, pod: &WarmPod) -> Result<()>;
}

/// Waits for thousands of jobs at less cost than following them has.
#[async_trait]
pub trait IdleJobs: Send + Sync {
    /// Completes once the job needs following, or after `patience`. Keep the result while following.
    async fn wait_for_activity(&self, job: &JobRef, with_logs: bool, patience: Option<Duration>) -> Option<WakePermit>;
}

/// A job's place among those that are followed in full.
pub type WakePermit = Box<dyn Send>;
