//! A dealt job's running attempts, as its containers.

use super::job::DealtJob;
use crate::container::RunningContainer;
use crate::error::Result;
use crate::task::blocking;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;
use towline_protocol::work;

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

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
        let host = self.host();
        let pods = self.cluster.pods(&host.namespace, &format!("controller-uid={}", host.uid)).await?;
        let by_worker: HashMap<_, _> =
            pods.iter().filter_map(|pod| Some((dealing.worker_in(&pod.meta.uid)?.0, pod))).collect();
        let containers = attempts.iter().filter_map(|attempt| {
            let socket = work::socket_of(&self.reference.uid, attempt.ticket);
            self.cluster.attempt((*by_worker.get(&attempt.worker)?).clone(), socket, attempt.index)
        });
        Ok(containers.collect())
    }
}
