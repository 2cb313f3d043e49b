//! Stops a dealt job, from any process, and removes it.

use super::follow::status_scope;
use super::job::DealtJob;
use super::own::OwnDealers;
use crate::backend::StopJobs;
use crate::error::{Error, ErrorKind, Result};
use futures::{TryStreamExt, future};
use std::time::Duration;
use towline_core::status::Verdict;

impl DealtJob {
    /// Orders it to end with `verdict`, and does not wait.
    pub async fn begin_stop(&self, verdict: &Verdict) -> Result<()> {
        let requested = self.request_stop(verdict);
        match self.config.warm {
            Some(_) => requested,
            None => self.cluster.begin_stop(&self.reference, verdict).await,
        }
    }

    /// Has its dealer stop its attempts, or does so itself, and waits until nothing of it runs.
    pub async fn stop(&self, own: &OwnDealers, verdict: &Verdict) -> Result<()> {
        let ending = async {
            self.request_stop(verdict)?;
            self.entries(own, status_scope(true)).try_for_each(|_| future::ok(())).await
        };
        let patience = Duration::from_secs(self.config.grace).saturating_add(self.settings.timeouts.request * 2);
        let ended = tokio::time::timeout(patience, ending).await.unwrap_or_else(|_| {
            let message = format!("job {} was told to stop, and has not been seen to", self.reference.name);
            Err(Error::new(ErrorKind::Unknown, message).with_hint("`towline warm stop` ends its pod"))
        });
        if self.config.warm.is_some() {
            return ended;
        }
        // Deleting its Job stops workers in any case.
        self.cluster.begin_stop(&self.reference, verdict).await?;
        self.cluster.wait_until_stopped(&self.reference).await
    }

    /// Removes what is left of it once it has ended, so that only the store's history has it.
    pub async fn delete(&self) -> Result<()> {
        match self.config.warm {
            Some(_) => self.store.mark_deleted(&self.reference.uid).await,
            None => self.cluster.delete(&self.reference).await,
        }
    }

    /// The refusal to fetch its outputs in any other way than by dealing it.
    pub fn fetch_refusal(&self) -> Error {
        let (name, outputs) = (&self.reference.name, &self.config.outputs);
        let refusal = |cause: &str| Error::new(ErrorKind::NotFound, format!("cannot fetch from job {name}: {cause}"));
        if outputs.fetches.is_empty() {
            return refusal("it has no outputs");
        }
        refusal(&format!("the client that is attached to it brings its outputs to {}", outputs.base.display()))
            .with_hint(format!("run `towline attach {name}`"))
    }
}
