//! Lists the Events of evictions, which each success must wait for. One list answers all who asked before it.

use crate::kubernetes::http::{Api, Failure};
use crate::kubernetes::objects::{lists, snapshot};
use crate::task::lock;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::Instant;
use towline_core::tracker::Observation;

/// After this many lists in quick succession, there is one for each interval or each full batch of askers.
const BURST: u32 = 12;
const INTERVAL: Duration = Duration::from_secs(2);
const FULL_BATCH: u64 = 50;

/// By namespace.
#[derive(Default)]
pub struct Evictions(Mutex<HashMap<String, Arc<SharedList>>>);

#[derive(Default)]
struct SharedList {
    asked: AtomicU64,
    batch_full: Notify,
    answer: tokio::sync::Mutex<Answer>,
}

#[derive(Default)]
struct Answer {
    /// How many had asked when the list began.
    covers: u64,
    warnings: Vec<Observation>,
    /// When the lists so far would be over, at one for each interval.
    paced_until: Option<Instant>,
}

impl Evictions {
    /// The evictions of these pods, from a list that began after this call.
    pub async fn observe(&self, api: &Api, namespace: &str, pods: &[String]) -> Result<Vec<Observation>, Failure> {
        let shared = lock(&self.0).entry(namespace.to_owned()).or_default().clone();
        let place = shared.asked.fetch_add(1, Ordering::Relaxed) + 1;
        if place.is_multiple_of(FULL_BATCH) {
            shared.batch_full.notify_one();
        }
        let mut answer = shared.answer.lock().await;
        if answer.covers < place {
            let now = Instant::now();
            let paced_until = answer.paced_until.unwrap_or(now).max(now);
            let wait = paced_until.duration_since(now).saturating_sub(INTERVAL * BURST);
            let is_batch_full =
                !wait.is_zero() && tokio::time::timeout(wait, shared.batch_full.notified()).await.is_ok();
            if !is_batch_full {
                answer.paced_until = Some(paced_until + INTERVAL);
            }
            let covers = shared.asked.load(Ordering::Relaxed);
            answer.warnings = snapshot::warnings(api, &lists::warnings(Some(namespace), ",reason=Evicted")).await?;
            answer.covers = covers;
        }
        let is_relevant = |observation: &&Observation| match observation {
            Observation::Warning(event) => pods.contains(&event.about),
            _ => true,
        };
        Ok(answer.warnings.iter().filter(is_relevant).cloned().collect())
    }
}
