//! Brings a local job's outputs out of its workspace.

use super::machine::Local;
use super::workspace::Workspace;
use crate::backend::TransferFiles;
use crate::error::{Error, ErrorKind, Result};
use crate::plan::stored_options;
use crate::task::lock;
use crate::transfer::{FinalStatus, OutputCollector, TransferPlan, TransferReport, final_status};
use async_trait::async_trait;
use towline_core::JobOptions;
use towline_core::status::{State, last_attempts};
use towline_core::syntax::paths::Fetch;
use towline_core::tracker::JobRef;

impl Local {
    async fn options_of(&self, job: &JobRef) -> Result<JobOptions> {
        let recipe = self.store.record(&job.uid).await.and_then(|record| record.origin.recipe);
        Ok(JobOptions::parse(&stored_options(&recipe.unwrap_or_default()))?)
    }
}

#[async_trait]
impl TransferFiles for Local {
    /// Nothing holds up a local task, so its outputs wait until the whole job has ended.
    async fn transfer(&self, job: &JobRef, plan: TransferPlan, mut ended: FinalStatus) -> Result<TransferReport> {
        let status = final_status(&mut ended).await.unwrap_or_default();
        let stored = Workspace::of(&self.options_of(job).await?, &job.uid, &self.store, None);
        let workspace = lock(&self.workspaces).remove(&job.uid).or(stored);
        let (Some(workspace), Some(target)) = (workspace, plan.fetch_target) else {
            return Ok(TransferReport::default());
        };
        let mut collector = OutputCollector::new(self.notices.clone());
        let collecting = tokio::task::spawn_blocking(move || {
            for attempt in last_attempts(&status).into_values().filter(|attempt| attempt.state != State::Cancelled) {
                workspace.collect(attempt, &target, &mut collector);
            }
            collector.close(&status)
        });
        collecting.await.map_err(|error| Error::new(ErrorKind::Store, error.to_string()))
    }

    async fn fetches(&self, job: &JobRef) -> Result<Vec<Fetch>> {
        Ok(self.options_of(job).await?.fetch.iter().map(Fetch::confined).collect())
    }
}
