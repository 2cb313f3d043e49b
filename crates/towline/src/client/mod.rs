//! What users of the library hold: a client, its jobs, and their updates.

mod filter;
mod handle;
mod options;
mod service;
mod updates;
mod watchdog;

pub use handle::JobHandle;
pub(crate) use options::Logs;
pub use options::{DryRun, Follow, ListOptions};
pub(crate) use service::{Found, Item, Items, Service};
pub use updates::{Update, Updates};

use crate::embedded::Embedded;
use crate::error::Result;
use crate::settings::Settings;
use crate::store::{PruneOptions, Pruned};
use std::sync::Arc;
use towline_core::JobSpec;
use towline_core::status::JobStatus;

/// Starts and finds jobs. Clones share connections and watches.
#[derive(Clone)]
pub struct Client {
    service: Arc<dyn Service>,
}

impl Client {
    /// A client with the settings that the `towline` command would use here.
    pub async fn connect() -> Result<Self> {
        Ok(Self::new(Settings::builder().load()?).await)
    }

    /// A client with these settings. The cluster is first contacted when a call needs it.
    pub async fn new(settings: Settings) -> Self {
        Self { service: Arc::new(Embedded::new(settings).await) }
    }

    /// Starts a job. However requests are retried, it starts once.
    pub async fn submit(&self, spec: JobSpec) -> Result<JobHandle> {
        let (mut submitted, lifetime) = self.service.submit(spec).await?;
        let started = submitted.jobs.remove(0);
        Ok(JobHandle::submitted(self.service.clone(), started, lifetime, &submitted))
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
        self.service.list(&options).await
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
