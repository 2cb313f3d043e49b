//! `--sync` through a service: the caller copies the changes itself, from each container that runs.

use super::service::Remote;
use crate::agent::Syncer;
use crate::container::EnterJobs;
use crate::error::ErrorKind;
use crate::task::until;
use crate::transfer::FetchTarget;
use futures::{FutureExt, StreamExt, stream};
use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;
use tokio::time::Instant;
use towline_core::tracker::JobRef;

const CONTAINERS_AT_ONCE: usize = 8;

impl Remote {
    /// Copies the changes as often as the target says. It never ends.
    pub(super) async fn sync(&self, job: &JobRef, target: &FetchTarget) -> Infallible {
        let notices = &self.settings.notices;
        let mut syncers = HashMap::new();
        loop {
            until(target.sync.and_then(|every| Instant::now().checked_add(every))).await;
            let running = match self.containers(job, None, Duration::ZERO).await {
                Ok(running) => running,
                // The job's follower tells of an outage.
                Err(error) if error.kind() == ErrorKind::Unreachable => continue,
                Err(error) => {
                    notices.warn_once("sync", format!("--sync cannot copy, and will try again: {error}"));
                    continue;
                }
            };
            let mut rounds = Vec::new();
            for container in running {
                let Some(agent) = container.agent() else { continue };
                let id = container.id();
                let mut syncer = syncers.remove(&id).unwrap_or_else(|| Syncer::new(target, container.index(), notices));
                let round = async move {
                    syncer.copy_changes(&agent).await;
                    (id, syncer)
                };
                rounds.push(round.boxed());
            }
            syncers = stream::iter(rounds).buffer_unordered(CONTAINERS_AT_ONCE).boxed().collect().await;
        }
    }
}
