//! Waiting between tries, and telling the user of an outage once.

use crate::notices::{Notices, RECOVERED};
use crate::task::lock;
use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use std::sync::Mutex;
use std::time::Duration;
use tokio::time::Instant;
use towline_core::lifecycle::failure::Failure;

/// A connection that is back within this time is not worth a word.
const BLIP: Duration = Duration::from_millis(700);
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(300);

/// An outage lasts from the first request that keeps failing until none does.
pub struct Outage {
    notices: Notices,
    state: Mutex<OutageState>,
}

#[derive(Default)]
struct OutageState {
    failing: usize,
    told: Option<String>,
}

impl Outage {
    pub fn new(notices: Notices) -> Self {
        Self { notices, state: Mutex::default() }
    }

    /// A job was followed to its end, so the outage is over even if a watch has yet to find out.
    pub fn end(&self) {
        if lock(&self.state).told.take().is_some() {
            self.notices.info(RECOVERED);
        }
    }

    pub fn current(&self) -> Option<String> {
        lock(&self.state).told.clone()
    }
}

/// The waits of one request or stream that is being tried again.
pub struct Retry<'a> {
    outage: &'a Outage,
    /// Whether the user is told of trouble, and not about to get an error for it.
    tells: bool,
    backoff: ExponentialBackoff,
    failing_since: Option<Instant>,
    has_told_of_webhook: bool,
}

fn backoff() -> ExponentialBackoff {
    let delays =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(100)).with_max_delay(Duration::from_secs(2));
    delays.with_jitter().without_max_times().build()
}

impl<'a> Retry<'a> {
    pub fn new(outage: &'a Outage) -> Self {
        Self { outage, tells: true, backoff: backoff(), failing_since: None, has_told_of_webhook: false }
    }

    /// One that keeps quiet about broken connections, since its caller soon gives up with an error.
    pub fn brief(outage: &'a Outage) -> Self {
        Self { outage, tells: false, backoff: backoff(), failing_since: None, has_told_of_webhook: false }
    }

    /// Waits before the next try.
    pub async fn after(&mut self, failure: &Failure) {
        tracing::debug!("trying again after: {failure}");
        let asked = match failure {
            Failure::Status { retry_after, .. } => retry_after.unwrap_or_default().min(LONGEST_RETRY_AFTER),
            _ => Duration::ZERO,
        };
        // A webhook may serve one namespace, so its trouble is no outage, which other jobs would be shown.
        if let Some(webhook) = failure.broken_webhook() {
            if !std::mem::replace(&mut self.has_told_of_webhook, true) {
                self.outage.notices.warn(format!("the admission webhook {webhook} does not answer; trying again"));
            }
        } else {
            let mut state = lock(&self.outage.state);
            if self.failing_since.is_none() {
                state.failing += 1;
            }
            let lasted = self.failing_since.get_or_insert_with(Instant::now).elapsed() + asked;
            if lasted >= BLIP && state.told.is_none() && (self.tells || failure.code().is_some()) {
                let message = format!("lost contact with the cluster ({failure}); trying again until it answers");
                self.outage.notices.warn(&message);
                state.told = Some(message);
            }
        }
        self.pause(asked).await;
    }

    /// Waits, for a reason that is no outage.
    pub async fn pause(&mut self, at_least: Duration) {
        tokio::time::sleep(at_least + self.backoff.next().unwrap_or_default()).await;
    }

    /// The server has answered.
    pub fn reached(&mut self) {
        if self.failing_since.take().is_some() {
            let mut state = lock(&self.outage.state);
            state.failing -= 1;
            if state.failing == 0 && state.told.take().is_some() {
                self.outage.notices.info(RECOVERED);
            }
        }
    }

    /// The work has moved on, so the next failure starts with a short wait.
    pub fn succeeded(&mut self) {
        self.reached();
        self.backoff = backoff();
    }
}

impl Drop for Retry<'_> {
    /// Giving up is no recovery.
    fn drop(&mut self) {
        if self.failing_since.is_some() {
            let mut state = lock(&self.outage.state);
            state.failing -= 1;
            if state.failing == 0 {
                state.told = None;
            }
        }
    }
}
