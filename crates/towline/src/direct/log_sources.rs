//! The places that may have a job's output: the store, the cluster, and where the cluster ships its logs.

use super::backends::Direct;
use super::history::History;
use crate::backend::InspectJobs;
use crate::cloudwatch;
use crate::connection::{Archived, LogSources};
use crate::follow::WriterState;
use crate::local;
use crate::model::JobName;
use crate::workers::DealtJob;
use async_trait::async_trait;
use jiff::Timestamp;
use std::time::Duration;
use towline_core::tracker::JobRef;

/// How far back an archive is searched, unless the caller says.
const DEFAULT_SEARCH: Duration = Duration::from_secs(24 * 3600);

#[async_trait]
impl LogSources for Direct {
    fn source_of_output(&self, job: &JobRef) -> Option<&'static str> {
        if local::is_local(job) || DealtJob::is_in(&self.store, &job.uid) {
            return None;
        }
        let writer = self.store.saved(&job.uid).and_then(|saved| WriterState::of(&saved));
        if writer.is_some_and(|writer| writer.is_complete && writer.with_logs) {
            return Some("the store");
        }
        self.settings.clusters.iter().any(|cluster| cluster.log_group().is_some()).then_some("the cluster")
    }

    /// Gives what the first archive with any lines of the job has, or else why the last has none.
    async fn search_archives(&self, name: &str, job: Option<&JobRef>, since: Option<Duration>) -> Option<Archived> {
        let (kind, name) = match (job, JobName::parse(name)) {
            (Some(job), _) => (job.kind, job.name.clone()),
            (None, Ok(JobName::Of(kind, name))) => (kind, name),
            (None, _) => return None,
        };
        let start = Timestamp::now().checked_sub(since.unwrap_or(DEFAULT_SEARCH)).unwrap_or_default();
        let mut last = None;
        for cluster in self.candidates(false).ok()? {
            let is_its_cluster = job.is_none_or(|job| job.cluster == cluster.name);
            let Some(group) = cluster.log_group().filter(|_| is_its_cluster) else { continue };
            // The archive can be read with no kubeconfig, and then the settings alone name the namespace.
            let (namespace, record) = match self.connect(&cluster).await {
                Ok(backend) => {
                    let history = History::of(&*backend, self);
                    let record = history.newest_record(&JobName::Of(kind, name.clone())).await;
                    (backend.info().namespace.clone(), record)
                }
                Err(_) => (self.local.info().namespace.clone(), None),
            };
            let uid = job.map(|job| job.uid.clone());
            let record = record.filter(|record| uid.as_ref().is_none_or(|uid| *uid == record.status.uid));
            let is_array = record.map(|record| record.status.tasks.is_some());
            let wanted = cloudwatch::Wanted { name: name.clone(), namespace, kind, uid, is_array };
            let output = cloudwatch::read(&cluster, &group, &wanted, start, self.settings.timeouts).await;
            let has_lines = output.as_ref().is_ok_and(|output| !output.is_empty());
            last = Some(Archived { source: format!("CloudWatch Logs ({group})"), output });
            if has_lines {
                break;
            }
        }
        last
    }
}
