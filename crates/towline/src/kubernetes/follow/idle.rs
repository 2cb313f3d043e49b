//! Keeps jobs idle, at next to no cost, until there is something to follow.

use crate::kubernetes::watch::{ClusterWatches, Scope, Subscriptions};
use crate::task::lock;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use towline_core::lifecycle::idle::IdleJob;
use towline_core::status::Kind;
use towline_core::tracker::JobRef;

/// This many jobs are followed in full from their start.
const FOLLOWED_AT_ONCE: usize = 64;
/// This many wake at a time, so that jobs which end together are not all in memory together.
const WAKING_AT_ONCE: usize = 64;

/// What a follower takes over from a job that was idle.
pub struct Woken {
    pub subscriptions: Subscriptions,
    pub wake_permit: Option<OwnedSemaphorePermit>,
}

type WokenByUid = Arc<Mutex<HashMap<String, Woken>>>;

pub struct IdleJobs {
    follower_permits: Arc<Semaphore>,
    wake_permits: Arc<Semaphore>,
    woken: WokenByUid,
}

impl Default for IdleJobs {
    fn default() -> Self {
        Self {
            follower_permits: Arc::new(Semaphore::new(FOLLOWED_AT_ONCE)),
            wake_permits: Arc::new(Semaphore::new(WAKING_AT_ONCE)),
            woken: Arc::default(),
        }
    }
}

/// Clears away what no follower took, as when another process was storing the job.
struct WokenGuard {
    woken: WokenByUid,
    uid: String,
}

impl Drop for WokenGuard {
    fn drop(&mut self) {
        let untaken = lock(&self.woken).remove(&self.uid);
        // Ending a subscription takes its watch's lock, so this one is released first.
        drop(untaken);
    }
}

impl IdleJobs {
    pub fn take_over(&self, job: &JobRef) -> Option<Woken> {
        lock(&self.woken).remove(&job.uid)
    }

    /// Completes once the job needs a follower, or `patience` has run out. Keep the result while following.
    pub async fn wait(
        &self,
        watches: &ClusterWatches,
        job: &JobRef,
        with_logs: bool,
        patience: Option<Duration>,
    ) -> Box<dyn Send> {
        if let Ok(permit) = self.follower_permits.clone().try_acquire_owned() {
            return Box::new(permit);
        }
        let scope = match watches.scope_of(job) {
            Scope::Single if job.kind == Kind::Pod => return Box::new(()),
            Scope::Single => Scope::Namespace,
            shared => shared,
        };
        let mut subscriptions = Subscriptions::start(watches, job, scope);
        let inbox = subscriptions.inbox.clone();
        let mut idle = IdleJob::new(with_logs);
        let deadline = patience.map(|patience| Instant::now() + patience);
        let unabsorbed = loop {
            let unabsorbed = idle.absorb(inbox.take());
            if !unabsorbed.is_empty() {
                break unabsorbed;
            }
            if let Some(uid) = idle.pod_uid() {
                subscriptions.add_events(watches, job, uid);
            }
            let Some(wake) = idle.wake_at(deadline, Instant::now()) else {
                inbox.filled.notified().await;
                continue;
            };
            // Boxed, since most idle jobs need no timer and each would pay for its size.
            if Box::pin(tokio::time::timeout_at(wake.into(), inbox.filled.notified())).await.is_err() {
                break Vec::new();
            }
        };
        inbox.put_back(idle.replay(job.kind).into_iter().chain(unabsorbed));
        // The semaphore is never closed.
        let wake_permit = Box::pin(self.wake_permits.clone().acquire_owned()).await.ok();
        lock(&self.woken).insert(job.uid.clone(), Woken { subscriptions, wake_permit });
        Box::new(WokenGuard { woken: self.woken.clone(), uid: job.uid.clone() })
    }
}
