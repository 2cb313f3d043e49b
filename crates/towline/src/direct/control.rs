//! Stops and deletes jobs, keeping their output in the store.

use super::backends::Direct;
use super::history::History;
use crate::backend::Backend;
use crate::connection::ControlJobs;
use crate::error::{ErrorKind, Result};
use async_trait::async_trait;
use towline_core::status::{Reason, State, Verdict};
use towline_core::tracker::JobRef;

async fn stop(backend: &dyn Backend, job: &JobRef, verdict: &Verdict) -> Result<()> {
    backend.begin_stop(job, verdict).await?;
    backend.wait_until_stopped(job).await
}

impl Direct {
    /// Of a job that has vanished, something may still run, as a process does after its supervisor was killed.
    async fn has_ended(&self, backend: &dyn Backend, job: &JobRef) -> Result<bool> {
        let status = History::of(backend, self).report(job).await?.status;
        Ok(status.state.is_final() && status.reason != Some(Reason::Vanished))
    }
}

#[async_trait]
impl ControlJobs for Direct {
    async fn stop(&self, job: &JobRef, verdict: &Verdict) -> Result<()> {
        let backend = self.backend_of(job).await?;
        match self.has_ended(&*backend, job).await {
            Ok(true) => return Ok(()),
            Ok(false) => {}
            // With no store to look in, the job is simply told to stop.
            Err(error) if error.kind() == ErrorKind::Store => {}
            Err(error) => return Err(error),
        }
        if let Some(dealt) = self.dealt(job).await? {
            return dealt.stop(&self.dealers, verdict).await;
        }
        self.follower_of(job).await?.keep_output_through(job, Box::pin(stop(&*backend, job, verdict))).await
    }

    async fn begin_stop(&self, job: &JobRef, verdict: &Verdict) -> Result<()> {
        match self.dealt(job).await? {
            Some(dealt) => dealt.begin_stop(verdict).await,
            None => self.backend_of(job).await?.begin_stop(job, verdict).await,
        }
    }

    async fn delete(&self, job: &JobRef, purge: bool) -> Result<()> {
        let backend = self.backend_of(job).await?;
        let has_ended = match self.has_ended(&*backend, job).await {
            // Another cluster answers, so the record is all that can be removed.
            Err(error) if purge && error.kind() == ErrorKind::Unknown => {
                self.settings.notices.warn(format!("only the record of job {} is removed: {error}", job.name));
                return self.store.purge(&job.uid).await;
            }
            has_ended => has_ended?,
        };
        let verdict = Verdict::new(State::Cancelled, Reason::Deleted, "the job was deleted before it ended");
        if let Some(dealt) = self.dealt(job).await? {
            if !has_ended {
                dealt.stop(&self.dealers, &verdict).await?;
            }
            dealt.delete().await?;
            return if purge { self.store.purge(&job.uid).await } else { Ok(()) };
        }
        let removal = Box::pin(async {
            if !has_ended {
                stop(&*backend, job, &verdict).await?;
            }
            backend.delete(job).await
        });
        if !purge {
            return self.follower_of(job).await?.keep_output_through(job, removal).await;
        }
        removal.await?;
        self.store.purge(&job.uid).await
    }
}
