//! Which of the replica's workers have lately panicked, for `/readyz`.

use crate::sync::lock;
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;
use tokio::time::Instant;

/// A worker counts as well once it has run for this long, so one that keeps panicking never does.
const PROBATION: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct WorkerHealth {
    last_panics: Mutex<BTreeMap<&'static str, Instant>>,
}

impl WorkerHealth {
    pub fn note_panic(&self, worker: &'static str) {
        lock(&self.last_panics).insert(worker, Instant::now());
    }

    pub fn failing(&self) -> Vec<&'static str> {
        let last_panics = lock(&self.last_panics);
        last_panics.iter().filter(|(_, time)| time.elapsed() < PROBATION).map(|(worker, _)| *worker).collect()
    }
}
