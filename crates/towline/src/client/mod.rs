//! What users of the library hold: a client, its jobs, and their updates.

mod counters;
mod courier;
mod filter;
mod handle;
mod hosted;
mod launcher;
mod logs;
mod options;
mod outcome;
mod reports;
mod service;
mod updates;
mod watchdog;

pub use counters::Counters;
pub use handle::JobHandle;
pub use launcher::{CallbackError, Launcher};
pub(crate) use options::Logs;
pub use options::{DryRun, Follow, ListOptions};
pub use outcome::{JobFailed, Outcome, OwnedLine};
pub use reports::{Check, Listing, Submission};
pub(crate) use service::{Archived, Found, Item, Items, Service};
pub use updates::{Update, Updates};

use crate::backend::Submitted;
use crate::embedded::Embedded;
use crate::error::Result;
use crate::notices::Notices;
use crate::plan::Extras;
use crate::remote::Remote;
use crate::settings::Settings;
use crate::sink::Sink;
use crate::store::{PruneOptions, Pruned};
use std::sync::Arc;
use tokio::sync::Semaphore;
use towline_core::JobSpec;
use towline_core::status::JobStatus;

/// Starts and finds jobs. Clones share connections and watches.
#[derive(Clone)]
pub struct Client {
    service: Arc<dyn Service>,
    notices: Notices,
    tally: counters::Tally,
    /// Bounds the submissions that are in memory in full while they wait to be created.
    planning: Arc<Semaphore>,
}

impl Client {
    /// A client with the settings that the `towline` command would use here.
    pub async fn connect() -> Result<Self> {
        Ok(Self::new(Settings::builder().load()?).await)
    }

    /// A client with these settings. The cluster or service is first contacted when a call needs it.
    pub async fn new(settings: Settings) -> Self {
        let service: Arc<dyn Service> = match settings.uses_service() {
            true => Arc::new(Remote::new(settings.clone()).await),
            false => Arc::new(Embedded::new(settings.clone()).await),
        };
        Self::over(service, &settings)
    }

    /// Starts a job. However requests are retried, it starts once.
    ///
    /// Files that are too large for a Secret, and outputs, are moved for as long as the handle lives.
    pub fn submit(&self, spec: JobSpec) -> impl Future<Output = Result<JobHandle>> + Send {
        self.submit_with(spec, Extras::default())
    }

    /// Starts a job, and waits for its end. A job that fails is an [`Outcome`], not an error.
    pub fn run(&self, spec: JobSpec) -> impl Future<Output = Result<Outcome>> + Send {
        let submitting = self.submit(spec);
        async move {
            let job = submitting.await?;
            job.wait().await
        }
    }

    /// How many jobs this client and its clones have launched, and what has become of them.
    pub fn counters(&self) -> Counters {
        *crate::task::lock(&self.tally)
    }

    /// Opens a sink for [`Follow::sink`]: a JSON Lines file, an HTTP URL, or `prefect+` and a Prefect
    /// API's URL. Events that it has not taken before are sent now. Call it within a Tokio runtime.
    pub fn sink(&self, url: &str) -> Result<Sink> {
        self.service.sink(url)
    }

    /// The handle of a job that this caller started before, and so may remove if it can never start.
    pub(crate) fn owned(&self, job: towline_core::tracker::JobRef) -> JobHandle {
        JobHandle::found(self, Found { job, is_history: false }).taken_over()
    }

    /// Thousands of these futures may be held at once, so they are kept small.
    fn submit_with(&self, spec: JobSpec, extras: Extras) -> impl Future<Output = Result<JobHandle>> + Send {
        let call = Box::new((spec, extras));
        async move {
            let _turn = self.planning.acquire().await;
            let starting = Box::pin({
                let (spec, extras) = *{ call };
                self.start(spec, extras, true)
            });
            let Submission { mut jobs, warnings, .. } = starting.await?;
            warnings.iter().for_each(|warning| self.notices.warn(warning));
            Ok(jobs.remove(0).without_first_status())
        }
    }

    /// Like [`Self::submit`], for manifests with any number of jobs. All objects are checked first, then
    /// the supporting ones are applied, and then the Jobs and Pods are started.
    pub async fn apply(&self, spec: JobSpec) -> Result<Submission> {
        self.start(spec, Extras::default(), false).await
    }

    /// Like [`Self::apply`], for a caller that will not stay. What needs it to is refused, and outputs
    /// wait for [`JobHandle::fetch`].
    pub async fn apply_detached(&self, spec: JobSpec) -> Result<Submission> {
        self.start(spec, Extras { is_detached: true, ..Extras::default() }, false).await
    }

    async fn start(&self, spec: JobSpec, extras: Extras, wants_one: bool) -> Result<Submission> {
        let (Submitted { jobs, resources, warnings, errands }, lifetime) =
            self.service.submit(spec, extras, wants_one).await?;
        let jobs =
            jobs.into_iter().map(|started| JobHandle::submitted(self, started, lifetime, errands.clone())).collect();
        Ok(Submission { jobs, resources, warnings })
    }

    /// The objects that [`Self::submit`] would create, with the values of Secrets left out.
    pub async fn dry_run(&self, spec: JobSpec, dry_run: DryRun) -> Result<Vec<serde_json::Value>> {
        self.service.render(spec, Extras::default(), dry_run).await
    }

    /// Finds a job by `NAME`, `job/NAME`, `pod/NAME` or `cronjob/NAME`, in the cluster or else in the store.
    pub async fn job(&self, name: &str) -> Result<JobHandle> {
        Ok(JobHandle::found(self, self.service.find(name).await?))
    }

    /// The handle of a job that [`Self::list`] gave.
    pub fn handle(&self, status: &JobStatus) -> JobHandle {
        JobHandle::found(self, Found { job: status.into(), is_history: false })
    }

    /// Lists jobs, oldest first.
    pub async fn list(&self, options: ListOptions) -> Result<Vec<JobStatus>> {
        let Listing { jobs, failures } = self.service.list(&options, false).await?;
        failures.into_iter().next().map_or(Ok(jobs), Err)
    }

    /// Lists the jobs of all configured clusters at once. One that is down or slow does not hide the others.
    pub async fn list_all_clusters(&self, options: ListOptions) -> Result<Listing> {
        self.service.list(&options, true).await
    }

    /// Checks each cluster's connection, credentials and permissions, and the store.
    pub async fn doctor(&self) -> Result<Vec<Check>> {
        self.service.doctor().await
    }

    /// Trims the store by age and size.
    pub async fn prune(&self, options: PruneOptions) -> Result<Pruned> {
        self.service.prune(&options).await
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Client").finish_non_exhaustive()
    }
}
