//! A dealt job's running attempts, as its containers.

use super::job::DealtJob;
use crate::agent::{self, SessionError};
use crate::container::RunningContainer;
use crate::error::{Error, Result};
use crate::kubernetes::Kubernetes;
use crate::task::blocking;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;
use towline_core::tracker::JobRef;
use towline_core::view::PodView;
use towline_protocol::work::{self, HeldAttempt, MOST_SLOTS};

const WORKERS_AT_ONCE: usize = 16;
const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// The running attempts of the job with this UID, as the workers in the pods of `host` tell. This needs no journal.
/// With `pod`, only that one is asked.
pub async fn ask_for_attempts(
    cluster: &Kubernetes,
    host: &JobRef,
    uid: &str,
    pod: Option<&str>,
) -> Result<Vec<Arc<dyn RunningContainer>>> {
    let mut pods = cluster.pods_of(host).await?;
    pods.retain(|other| other.runs_agent() && pod.is_none_or(|name| other.meta.name == name));
    let ask = async |pod: PodView| {
        let running = match agent::worker_state(cluster.worker(&pod)).await {
            Ok(state) => state.running,
            Err(SessionError::Ended) => Vec::new(),
            Err(error) => return Err(Error::from(error)),
        };
        let own = running.into_iter().filter(|attempt| attempt.job == uid).take(MOST_SLOTS as usize);
        let container = |held: HeldAttempt| cluster.attempt(pod.clone(), work::socket_of(uid, held.ticket), held.index);
        Ok(own.filter_map(container).collect::<Vec<_>>())
    };
    let questions: Vec<_> = pods.into_iter().map(|pod| ask(pod).boxed()).collect();
    let mut attempts = stream::iter(questions).buffer_unordered(WORKERS_AT_ONCE).boxed().try_concat().await?;
    attempts.sort_by_key(|attempt| attempt.index());
    Ok(attempts)
}

impl DealtJob {
    /// As [`crate::container::EnterJobs::containers`].
    pub async fn containers(&self, index: Option<u32>, patience: Duration) -> Result<Vec<Arc<dyn RunningContainer>>> {
        let start = Instant::now();
        let mut pause = FIRST_PAUSE;
        loop {
            let running = self.running_attempts(index).await?;
            if !running.is_empty() || start.elapsed() >= patience {
                return Ok(running);
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 3 / 2).min(LONGEST_PAUSE);
        }
    }

    async fn running_attempts(&self, index: Option<u32>) -> Result<Vec<Arc<dyn RunningContainer>>> {
        let job = self.clone();
        let dealing = blocking(move || job.replay()).await;
        let mut attempts: Vec<_> = dealing.running().filter(|attempt| !attempt.has_exited).collect();
        attempts.retain(|attempt| index.is_none() || attempt.index == index);
        attempts.sort_by_key(|attempt| attempt.index);
        if attempts.is_empty() {
            return Ok(Vec::new());
        }
        let pods = self.cluster.pods_of(self.host()).await?;
        let by_worker: HashMap<_, _> =
            pods.iter().filter_map(|pod| Some((dealing.worker_in(&pod.meta.uid)?.0, pod))).collect();
        let containers = attempts.iter().filter_map(|attempt| {
            let socket = work::socket_of(&self.reference.uid, attempt.ticket);
            self.cluster.attempt((*by_worker.get(&attempt.worker)?).clone(), socket, attempt.index)
        });
        Ok(containers.collect())
    }
}
