//! Lists the Events of evictions, which each success must wait for. One list answers all who asked before it.

use super::request::Failure;
use super::{Kubernetes, look};
use crate::task::lock;
use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::Notify;
use tokio::time::Instant;
use towline_core::tracker::Observation;

/// After this many lists in quick succession, there is one for each interval or each crowd.
const BURST: u32 = 12;
const INTERVAL: Duration = Duration::from_secs(2);
const CROWD: u64 = 50;

/// By namespace.
#[derive(Default)]
pub struct Evictions(Mutex<HashMap<String, Arc<Desk>>>);

#[derive(Default)]
struct Desk {
    asked: AtomicU64,
    crowded: Notify,
    answer: tokio::sync::Mutex<Answer>,
}

#[derive(Default)]
struct Answer {
    /// How many had asked when the list began.
    covers: u64,
    seen: Vec<Observation>,
    /// When the lists so far would be over, at one for each interval.
    paid_until: Option<Instant>,
}

impl Kubernetes {
    /// The evictions of these pods, from a list that began after this call.
    pub(super) async fn observe_evictions(
        &self,
        namespace: &str,
        pods: &[String],
    ) -> Result<Vec<Observation>, Failure> {
        let desk = lock(&self.evictions.0).entry(namespace.to_owned()).or_default().clone();
        let ticket = desk.asked.fetch_add(1, Ordering::Relaxed) + 1;
        if ticket.is_multiple_of(CROWD) {
            desk.crowded.notify_one();
        }
        let mut answer = desk.answer.lock().await;
        if answer.covers < ticket {
            let paid_until = answer.paid_until.max(Some(Instant::now())).unwrap_or_else(Instant::now);
            let wait = paid_until.duration_since(Instant::now()).saturating_sub(INTERVAL * BURST);
            if wait.is_zero() || tokio::time::timeout(wait, desk.crowded.notified()).await.is_err() {
                answer.paid_until = Some(paid_until + INTERVAL);
            }
            let covers = desk.asked.load(Ordering::Relaxed);
            answer.seen = self.observe_warnings(&look::warnings(Some(namespace), ",reason=Evicted")).await?;
            answer.covers = covers;
        }
        let is_relevant =
            |seen: &&Observation| !matches!(seen, Observation::Warning(event) if !pods.contains(&event.about));
        Ok(answer.seen.iter().filter(is_relevant).cloned().collect())
    }
}
