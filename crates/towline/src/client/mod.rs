//! What users of the library hold: a client, its jobs, and their updates.

mod filter;
mod handle;
mod logs;
mod options;
mod reports;
mod service;
mod updates;
mod watchdog;

pub use handle::JobHandle;
pub(crate) use options::Logs;
pub use options::{DryRun, Follow, ListOptions};
pub use reports::{Check, Listing, Submission};
pub(crate) use service::{Archived, Found, Item, Items, Service};
pub use updates::{Update, Updates};

use crate::backend::Submitted;
use crate::embedded::Embedded;
use crate::error::Result;
use crate::notices::Notices;
use crate::settings::Settings;
use crate::store::{PruneOptions, Pruned};
use std::sync::Arc;
use towline_core::JobSpec;
use towline_core::status::JobStatus;

/// Starts and finds jobs. Clones share connections and watches.
#[derive(Clone)]
pub struct Client {
    service: Arc<dyn Service>,
    notices: Notices,
}

impl Client {
    /// A client with the settings that the `towline` command would use here.
    pub async fn connect() -> Result<Self> {
        Ok(Self::new(Settings::builder().load()?).await)
    }

    /// A client with these settings. The cluster is first contacted when a call needs it.
    pub async fn new(settings: Settings) -> Self {
        Self { notices: settings.notices.clone(), service: Arc::new(Embedded::new(settings).await) }
    }

    /// Starts a job. However requests are retried, it starts once.
    pub async fn submit(&self, spec: JobSpec) -> Result<JobHandle> {
        let Submission { mut jobs, warnings, .. } = self.start(spec, true).await?;
        warnings.iter().for_each(|warning| self.notices.warn(warning));
        Ok(jobs.remove(0))
    }

    /// Like [`Self::submit`], for manifests with any number of jobs. All objects are checked first, then
    /// the supporting ones are applied, and then the Jobs and Pods are started.
    pub async fn apply(&self, spec: JobSpec) -> Result<Submission> {
        self.start(spec, false).await
    }

    async fn start(&self, spec: JobSpec, wants_one: bool) -> Result<Submission> {
        let (Submitted { jobs, resources, warnings }, lifetime) = self.service.submit(spec, wants_one).await?;
        let jobs =
            jobs.into_iter().map(|started| JobHandle::submitted(self.service.clone(), started, lifetime)).collect();
        Ok(Submission { jobs, resources, warnings })
    }

    /// The objects that [`Self::submit`] would create, with the values of Secrets left out.
    pub async fn dry_run(&self, spec: JobSpec, dry_run: DryRun) -> Result<Vec<serde_json::Value>> {
        self.service.render(spec, dry_run).await
    }

    /// Finds a job by `NAME`, `job/NAME`, `pod/NAME` or `cronjob/NAME`, in the cluster or else in the store.
    pub async fn job(&self, name: &str) -> Result<JobHandle> {
        Ok(JobHandle::found(self.service.clone(), self.service.find(name).await?))
    }

    /// The handle of a job that [`Self::list`] gave.
    pub fn handle(&self, status: &JobStatus) -> JobHandle {
        JobHandle::found(self.service.clone(), Found { job: status.into(), is_history: false })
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
