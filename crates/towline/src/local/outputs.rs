//! Brings a local job's outputs out of its workspace.

use super::machine::Local;
use super::workspace::Workspace;
use crate::agent::Syncer;
use crate::backend::TransferFiles;
use crate::error::{Error, ErrorKind, Result};
use crate::plan::stored_options;
use crate::task::lock;
use crate::transfer::{FetchTarget, FinalStatus, OutputCollector, TransferPlan, TransferReport, final_status};
use async_trait::async_trait;
use std::collections::HashMap;
use std::convert::Infallible;
use towline_core::JobOptions;
use towline_core::status::{State, last_attempts};
use towline_core::syntax::paths::Fetch;
use towline_core::tracker::JobRef;

impl Local {
    pub(super) async fn options_of(&self, job: &JobRef) -> Result<JobOptions> {
        let recipe = self.store.record(&job.uid).await.and_then(|record| record.origin.recipe);
        Ok(JobOptions::parse(&stored_options(&recipe.unwrap_or_default()))?)
    }

    /// Copies the changes of the running tasks' outputs, as often as the target says. It never ends.
    async fn sync(&self, job: &JobRef, workspace: &Workspace, target: &FetchTarget) -> Infallible {
        let Some(interval) = target.sync else { return std::future::pending().await };
        let mut syncers = HashMap::new();
        loop {
            tokio::time::sleep(interval).await;
            for attempt in self.running_attempts(job, None).await {
                let Some(agent) = attempt.agent() else { continue };
                let index = attempt.index();
                if target.fetches.iter().any(|wanted| workspace.is_barred(index, wanted, target)) {
                    continue;
                }
                let locate = |wanted: &Fetch| workspace.locate(index, &wanted.path).to_string_lossy().into_owned();
                let syncer = syncers
                    .entry(index)
                    .or_insert_with(|| Syncer::new(target, index, &self.notices).located_by(locate));
                syncer.copy_changes(&agent).await;
            }
        }
    }
}

#[async_trait]
impl TransferFiles for Local {
    /// Nothing holds up a local task, so its outputs wait until the whole job has ended.
    async fn transfer(&self, job: &JobRef, plan: TransferPlan, mut ended: FinalStatus) -> Result<TransferReport> {
        let options = self.options_of(job).await?;
        let workspace = lock(&self.workspaces).remove(&job.uid);
        let workspace = workspace.or_else(|| Workspace::of(&options, &job.uid, &self.store, None));
        let (Some(workspace), Some(target)) = (workspace, plan.fetch_target) else {
            return Ok(TransferReport::default());
        };
        let status = tokio::select! {
            status = final_status(&mut ended) => status.unwrap_or_default(),
            never = self.sync(job, &workspace, &target) => match never {},
        };
        let mut collector = OutputCollector::new(self.notices.clone());
        let collecting = tokio::task::spawn_blocking(move || {
            for attempt in last_attempts(&status).into_values() {
                let is_kept = attempt.state == State::Failed && options.keep_failed.is_some();
                workspace.collect(attempt, is_kept, &target, &mut collector);
            }
            collector.close(&status)
        });
        collecting.await.map_err(|error| Error::new(ErrorKind::Store, error.to_string()))
    }

    async fn fetches(&self, job: &JobRef) -> Result<Vec<Fetch>> {
        Ok(self.options_of(job).await?.fetch.iter().map(Fetch::confined).collect())
    }
}
