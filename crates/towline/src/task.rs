//! Helpers for async work: tasks that end with their owner, timers and blocking calls.

use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tokio::time::{Instant, Interval, MissedTickBehavior};

/// A spawned task that is aborted when this is dropped.
#[derive(Debug)]
pub struct Task(tokio::task::JoinHandle<()>);

impl Task {
    pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Self {
        Self(tokio::spawn(work))
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Locks data that stays valid even if a holder panicked.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Waits until `deadline`, or for ever if there is none.
pub async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

static FIRST_TICK: LazyLock<Instant> = LazyLock::new(Instant::now);

/// Ticks together with all others of the same period, so that the process wakes once for them all.
pub fn shared_ticks(period: Duration) -> Interval {
    let mut ticks = tokio::time::interval_at(*FIRST_TICK, period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    ticks
}

/// The first of the [`shared_ticks`] that comes after `time`.
pub fn next_shared_tick(time: Instant, period: Duration) -> Instant {
    let ticks = time.duration_since(*FIRST_TICK).div_duration_f64(period).floor();
    *FIRST_TICK + period.mul_f64(ticks + 1.0)
}

/// A number that no other process has. `fastrand` alone would not do, since its seed is only the time.
pub fn random_number() -> u128 {
    let keyed = std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), std::process::id());
    fastrand::u128(..) ^ u128::from(keyed)
}

/// An identifier that no other has.
pub fn unique_id() -> String {
    let entropy = (jiff::Timestamp::now(), random_number());
    towline_core::syntax::names::derived_id(&format!("{entropy:?}"))
}

/// Runs `work` where it may block, so that timers and signals are not held up.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and drops the caller too.
        Err(Err(_)) => std::future::pending().await,
    }
}
