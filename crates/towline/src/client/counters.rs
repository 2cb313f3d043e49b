//! Counts the jobs that a client has started.

use crate::task::lock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use towline_core::status::{JobStatus, State};

/// What has become of the jobs that a [`crate::Client`] and its clones started.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, serde::Serialize)]
#[non_exhaustive]
pub struct Counters {
    /// The jobs that it created.
    pub launched: u64,
    /// Those whose handles have not yet seen them end.
    pub unfinished: u64,
    /// Those that ended without success.
    pub failed: u64,
}

pub type SharedCounters = Arc<Mutex<Counters>>;

/// One job's place in the counters.
pub struct CountedJob {
    counters: SharedCounters,
    has_ended: AtomicBool,
}

impl CountedJob {
    pub fn new(shared: &SharedCounters) -> Self {
        let mut counters = lock(shared);
        counters.launched += 1;
        counters.unfinished += 1;
        Self { counters: shared.clone(), has_ended: false.into() }
    }

    pub fn see(&self, status: &JobStatus) {
        if status.state.is_final() && !self.has_ended.swap(true, Ordering::Relaxed) {
            let mut counters = lock(&self.counters);
            counters.unfinished -= 1;
            counters.failed += u64::from(status.state != State::Succeeded);
        }
    }
}
