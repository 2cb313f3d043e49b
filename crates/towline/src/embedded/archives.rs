//! Looks for a job's output where its cluster ships logs to.

use super::Embedded;
use crate::archive;
use crate::backend::{Backend, JobName};
use crate::client::Archived;
use std::time::Duration;
use towline_core::tracker::JobRef;

const USUAL_REACH: Duration = Duration::from_secs(24 * 3600);

impl Embedded {
    /// What the first archive with any lines of the job has, or else why the last has none.
    pub(super) async fn search_archives(
        &self,
        name: &str,
        job: Option<&JobRef>,
        since: Option<Duration>,
    ) -> Option<Archived> {
        let JobName::Of(kind, name) =
            job.map_or(JobName::parse(name), |job| Ok(JobName::Of(job.kind, job.name.clone()))).ok()?
        else {
            return None;
        };
        let start = jiff::Timestamp::now().checked_sub(since.unwrap_or(USUAL_REACH)).unwrap_or_default();
        let mut last = None;
        for cluster in
            self.candidates(false).ok()?.iter().filter(|cluster| job.is_none_or(|job| job.cluster == cluster.name))
        {
            let Some(group) = cluster.log_group() else { continue };
            let home = self.connect(cluster).await.map_or(self.local.home().clone(), |backend| backend.home().clone());
            let wanted = archive::Wanted {
                name: name.clone(),
                namespace: home.namespace,
                kind,
                uid: job.map(|job| job.uid.clone()),
            };
            let output = archive::read(cluster, &group, &wanted, start, self.settings.timeouts).await;
            let has_lines = output.as_ref().is_ok_and(|output| !output.is_empty());
            last = Some(Archived { source: format!("CloudWatch Logs ({group})"), output });
            if has_lines {
                break;
            }
        }
        last
    }
}
