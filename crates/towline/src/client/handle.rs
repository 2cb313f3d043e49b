//! One job, as its caller holds it.

use super::service::{Found, Service};
use super::{Follow, Update, Updates};
use crate::backend::Started;
use crate::error::{Error, ErrorKind, Result};
use futures::StreamExt;
use std::sync::Arc;
use tokio::time::Instant;
use towline_core::render::Lifetime;
use towline_core::status::{JobStatus, Kind, Reason, State, Verdict};
use towline_core::tracker::JobRef;

/// What the caller that created a job has asked to be enforced.
#[derive(Debug, Clone, Copy)]
pub(super) struct Ownership {
    pub lifetime: Lifetime,
    pub since: Instant,
}

/// A job. Dropping the handle leaves the job running.
#[derive(Clone)]
pub struct JobHandle {
    pub(super) service: Arc<dyn Service>,
    pub(super) job: JobRef,
    pub(super) ownership: Option<Ownership>,
    is_history: bool,
    first_status: Option<JobStatus>,
}

impl JobHandle {
    pub(super) fn found(service: Arc<dyn Service>, Found { job, is_history }: Found) -> Self {
        Self { service, job, ownership: None, is_history, first_status: None }
    }

    pub(super) fn submitted(service: Arc<dyn Service>, started: Started, lifetime: Lifetime) -> Self {
        Self {
            ownership: started.is_new.then(|| Ownership { lifetime, since: Instant::now() }),
            first_status: Some(started.status.clone()),
            ..Self::found(service, Found { job: (&started.status).into(), is_history: false })
        }
    }

    /// The job's name.
    pub fn name(&self) -> &str {
        &self.job.name
    }

    /// The job's namespace.
    pub fn namespace(&self) -> &str {
        &self.job.namespace
    }

    /// Whether it is a Job or a Pod.
    pub fn kind(&self) -> Kind {
        self.job.kind
    }

    /// What tells it from other jobs that had its name.
    pub fn uid(&self) -> &str {
        &self.job.uid
    }

    /// Whether the cluster had deleted it when it was looked up, so that answers come from the store.
    pub fn is_history(&self) -> bool {
        self.is_history
    }

    /// Whether this handle's submission created it, and did not find it there already.
    pub fn is_new(&self) -> bool {
        self.ownership.is_some()
    }

    /// Its status as its submission saw it.
    pub fn first_status(&self) -> Option<&JobStatus> {
        self.first_status.as_ref()
    }

    /// Whether an interrupt should cancel it: this caller created it, and did not ask to detach.
    pub fn cancels_on_interrupt(&self) -> bool {
        self.ownership.is_some_and(|ownership| !ownership.lifetime.detach_on_interrupt)
    }

    /// The configured cluster that it runs on, else the kubeconfig context; `local` for this machine.
    pub fn cluster(&self) -> &str {
        &self.job.cluster
    }

    /// Its status now.
    pub async fn status(&self) -> Result<JobStatus> {
        Ok(self.service.report(&self.job).await?.status)
    }

    /// The latest Kubernetes Events about the job and its pods, as lines for people.
    pub async fn recent_events(&self) -> Result<Vec<String>> {
        self.service.recent_events(&self.status().await?).await
    }

    /// Its output, events and changes of state, each once and in order.
    ///
    /// A job that can never start ends the updates as failed. If this handle created it, it is also
    /// removed, as it is when its start timeout runs out.
    pub fn updates(&self, follow: Follow) -> Updates {
        Updates::start(self.clone(), follow)
    }

    /// Waits for the job to end, through any outage, and stores its output meanwhile.
    pub async fn wait(&self) -> Result<JobStatus> {
        let mut updates = self.updates(Follow::default().quietly());
        while let Some(update) = updates.next().await {
            if let Update::Finished(status) = update? {
                return Ok(*status);
            }
        }
        Err(self.lost_track())
    }

    pub(super) fn lost_track(&self) -> Error {
        Error::new(ErrorKind::Unknown, format!("following job {} stopped before it ended", self.name()))
    }

    /// Ends the job for good, keeps its record and output, and waits for its pods to go.
    /// A job that has ended is left as it is.
    pub async fn cancel(&self) -> Result<()> {
        self.service.stop(&self.job, &Verdict::new(State::Cancelled, Reason::Cancelled, "the job was cancelled")).await
    }

    /// Removes the job with its pods. Its record and output stay in the store.
    pub async fn delete(&self) -> Result<()> {
        self.service.delete(&self.job, false).await
    }

    /// Removes the job with its pods, its record and its output.
    pub async fn purge(&self) -> Result<()> {
        self.service.delete(&self.job, true).await
    }
}

impl std::fmt::Debug for JobHandle {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("JobHandle").field(&self.job).finish()
    }
}
