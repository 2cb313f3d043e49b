//! Learns from agents of the commands that end while their containers stay.

use crate::agent::{SessionError, Watch};
use crate::kubernetes::http::Api;
use crate::kubernetes::objects::agent;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;
use towline_core::tracker::{Observation, Tracker};
use towline_core::view::PodView;

const RETRY_PAUSE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct CommandEnds {
    /// By the pod's UID and its container's restarts.
    watched: HashSet<(String, u32)>,
    watches: FuturesUnordered<BoxFuture<'static, Option<Observation>>>,
}

/// With nothing from the agent, the pod's status tells of the end once the container goes.
async fn watch(api: Arc<Api>, pod: PodView) -> Option<Observation> {
    loop {
        let mut watch = Watch::new(agent::of(&api, &pod), false);
        match watch.ended().await {
            Ok(ending) => {
                tokio::spawn(watch.close());
                return Some(Observation::CommandEnded(pod.meta.uid, ending));
            }
            Err(SessionError::Ended) => return None,
            Err(SessionError::Failed(failure)) if failure.code() == Some(403) => {
                let message = "you may not use pods/exec, so a job that keeps its container ends only when that does";
                api.notices.warn_once("command ends", message);
                return None;
            }
            Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
        }
    }
}

impl CommandEnds {
    /// Starts to watch the tracker's pods that need it.
    pub fn cover(&mut self, api: &Arc<Api>, tracker: &Tracker) {
        for pod in tracker.pods_that_may_end_unseen() {
            let restarts = pod.agent_container().map_or(0, |container| container.restarts);
            if self.watched.insert((pod.meta.uid.clone(), restarts)) {
                self.watches.push(watch(api.clone(), pod.clone()).boxed());
            }
        }
    }

    /// It may be dropped and called again at any point.
    pub async fn next(&mut self) -> Observation {
        while let Some(watched) = self.watches.next().await {
            if let Some(observation) = watched {
                return observation;
            }
        }
        std::future::pending().await
    }
}
