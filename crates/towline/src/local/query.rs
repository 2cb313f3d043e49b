//! Finds local jobs in the store, and notices those whose supervisor has gone.

use super::machine::Local;
use crate::backend::InspectJobs;
use crate::error::Result;
use crate::model::{ClusterInfo, JobName, LOCAL, ListOptions};
use async_trait::async_trait;
use jiff::Timestamp;
use towline_core::status::{JobStatus, Kind};
use towline_core::syntax::selector::Selector;
use towline_core::tracker::{JobRef, Observation, Tracker};

/// Shows the tracker that nothing is left of its job.
pub fn observe_lost_supervisor(tracker: &mut Tracker) {
    tracker.observe(Observation::JobMissing);
    tracker.observe(Observation::Pods(Vec::new(), None));
    tracker.observe(Observation::EvictionsChecked(tracker.pod_uids().map(str::to_owned).collect()));
}

impl Local {
    /// A stored status, corrected if the job's supervisor has gone since.
    async fn present_status(&self, stored: JobStatus) -> Result<JobStatus> {
        if stored.state.is_final() || self.is_supervised(&stored.uid) {
            return Ok(stored);
        }
        let mut tracker = self.store.tracker(JobRef::from(&stored));
        tracker.remember(stored.clone());
        self.snapshot(&mut tracker).await?;
        Ok(tracker.into_status(Timestamp::now()).unwrap_or(stored))
    }
}

#[async_trait]
impl InspectJobs for Local {
    fn info(&self) -> &ClusterInfo {
        &self.info
    }

    fn place(&self) -> String {
        "on this machine".to_owned()
    }

    async fn find(&self, name: &JobName) -> Result<Option<JobRef>> {
        let JobName::Of(Kind::Job, name) = name else { return Ok(None) };
        Ok(self.current(name).await.map(|record| JobRef::from(&record.status)))
    }

    /// While its supervisor lives, the store has all that is known of a job, and there is nothing to add.
    async fn snapshot(&self, tracker: &mut Tracker) -> Result<()> {
        let uid = tracker.subject().uid.clone();
        if self.is_supervised(&uid) || self.store.folder().is_none() {
            return Ok(());
        }
        // The supervisor may have written the outcome since the tracker was read.
        if let Some(record) = self.store.record(&uid).await.filter(|record| record.status.state.is_final()) {
            tracker.remember(record.status);
        }
        observe_lost_supervisor(tracker);
        Ok(())
    }

    async fn list(&self, options: &ListOptions) -> Result<Vec<JobStatus>> {
        let selector = Selector::parse(&options.selector)?;
        let namespace = (!options.all_namespaces).then_some(self.info.namespace.as_str());
        let mut jobs = Vec::new();
        for record in self.store.records(namespace, None).await? {
            if record.address == LOCAL && !record.is_deleted && selector.matches(&record.status.labels) {
                jobs.push(self.present_status(record.status).await?);
            }
        }
        Ok(jobs)
    }
}
