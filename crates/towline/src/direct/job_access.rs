//! Hands the calls about one job to the backend that has it.

use super::backends::Direct;
use crate::backend::TransferFiles;
use crate::connection::{Entries, FollowJobs, IdleJobs, RawObjects, WakePermit};
use crate::container::{EnterJobs, RunningContainer};
use crate::error::Result;
use crate::model::FollowScope;
use crate::transfer::{FinalStatus, TransferPlan, TransferReport};
use crate::workers::DealtJob;
use async_trait::async_trait;
use serde_json::Value;
use std::sync::Arc;
use std::time::Duration;
use towline_core::syntax::paths::Fetch;
use towline_core::tracker::JobRef;

#[async_trait]
impl FollowJobs for Direct {
    async fn entries(&self, job: &JobRef, scope: FollowScope) -> Result<Entries> {
        Ok(match self.dealt(job).await? {
            Some(dealt) => dealt.entries(&self.dealers, scope),
            None => self.follower_of(job).await?.entries(job, scope),
        })
    }
}

#[async_trait]
impl TransferFiles for Direct {
    async fn transfer(&self, job: &JobRef, plan: TransferPlan, ended: FinalStatus) -> Result<TransferReport> {
        self.backend_of(job).await?.transfer(job, plan, ended).await
    }

    async fn fetches(&self, job: &JobRef) -> Result<Vec<Fetch>> {
        match self.dealt(job).await? {
            Some(dealt) => Err(dealt.fetch_refusal()),
            None => self.backend_of(job).await?.fetches(job).await,
        }
    }
}

#[async_trait]
impl EnterJobs for Direct {
    async fn containers(
        &self,
        job: &JobRef,
        index: Option<u32>,
        patience: Duration,
    ) -> Result<Vec<Arc<dyn RunningContainer>>> {
        match self.dealt(job).await? {
            Some(dealt) => dealt.containers(index, patience).await,
            None => self.backend_of(job).await?.containers(job, index, patience).await,
        }
    }

    async fn sync_interval(&self, job: &JobRef) -> Result<Option<u64>> {
        // A dealer takes up the job's `--sync` by itself.
        if DealtJob::is_in(&self.store, &job.uid) {
            return Ok(None);
        }
        self.backend_of(job).await?.sync_interval(job).await
    }
}

#[async_trait]
impl RawObjects for Direct {
    async fn raw_object(&self, job: &JobRef) -> Option<Value> {
        let cluster = self.cluster_of(job).await.ok()??;
        cluster.read(job).await.ok()?
    }
}

#[async_trait]
impl IdleJobs for Direct {
    async fn wait_for_activity(&self, job: &JobRef, with_logs: bool, patience: Option<Duration>) -> Option<WakePermit> {
        if DealtJob::is_in(&self.store, &job.uid) {
            return None;
        }
        // Following comes next, and reports a cluster that cannot be used.
        let cluster = Box::pin(self.cluster_of(job)).await.ok()??;
        Some(cluster.wait_while_idle(job, with_logs, patience).await)
    }
}
