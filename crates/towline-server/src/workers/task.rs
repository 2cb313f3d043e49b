//! What the workers' loops are built from.

use crate::app::{App, metrics};
use futures::FutureExt;
use std::fmt::Display;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

const RESTART_PAUSE: Duration = Duration::from_secs(1);

/// A spawned task that is aborted when this is dropped.
pub type Task = tokio_util::task::AbortOnDropHandle<()>;

pub fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Task {
    Task::new(tokio::spawn(work))
}

/// Runs `work`, and says whether it panicked. All that must last is in the database, so it can then be begun anew.
pub async fn panics(app: &App, worker: &'static str, work: impl Future<Output = ()>) -> bool {
    let has_panicked = AssertUnwindSafe(work).catch_unwind().await.is_err();
    if has_panicked {
        tracing::error!("the {worker} worker has panicked, and is restarted");
        metrics::count(&app.metrics.panics, "worker", worker);
    }
    has_panicked
}

/// Runs a worker that the replica depends on, and restarts it after each panic.
pub async fn supervise<Work: Future<Output = ()>>(
    app: Arc<App>,
    worker: &'static str,
    start: impl Fn(Arc<App>) -> Work,
) {
    while panics(&app, worker, start(app.clone())).await {
        app.workers.note_panic(worker);
        tokio::time::sleep(RESTART_PAUSE).await;
    }
}

/// Logs the failure of a step that is going to be tried again.
pub fn log_failure<T>(step: impl Display, result: Result<T, impl Display>) -> Option<T> {
    match result {
        Ok(value) => Some(value),
        Err(error) => {
            tracing::warn!("{step} failed, and is tried again: {error}");
            None
        }
    }
}
