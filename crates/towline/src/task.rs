//! Background tasks that end with their owner.

use std::sync::{Mutex, MutexGuard, PoisonError};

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
pub async fn until(deadline: Option<tokio::time::Instant>) {
    match deadline {
        Some(deadline) => tokio::time::sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}

/// An identifier that no other has.
pub fn unique_id() -> String {
    let entropy = (
        jiff::Timestamp::now(),
        std::process::id(),
        fastrand::u128(..),
        std::hash::BuildHasher::hash_one(&std::hash::RandomState::new(), 0),
    );
    towline_core::syntax::names::derived_id(&format!("{entropy:?}"))
}
