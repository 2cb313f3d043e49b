//! What lets Python fork: a child starts afresh, and leaves alone all that it has inherited.

use crate::runtime::RUNTIME;
use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use std::cell::Cell;
use std::time::Duration;
use towline::internal::{ClosedIndexes, close_indexes};

/// Longer than any statement waits for another process.
const LONGEST_PREPARATION: Duration = Duration::from_secs(30);

/// A value that only the process which made it may use. Even dropping it elsewhere would take locks that no thread
/// is there to free, or end what the parent is doing.
pub struct ProcessBound<T> {
    process_id: u32,
    value: Option<T>,
}

impl<T> From<T> for ProcessBound<T> {
    fn from(value: T) -> Self {
        Self { process_id: std::process::id(), value: Some(value) }
    }
}

impl<T> ProcessBound<T> {
    /// None in a forked child.
    pub fn if_own(&self) -> Option<&T> {
        self.value.as_ref().filter(|_| self.process_id == std::process::id())
    }

    pub fn get(&self) -> PyResult<&T> {
        self.if_own().ok_or_else(|| {
            PyRuntimeError::new_err("this was opened before the process was forked; open another in the child")
        })
    }
}

impl<T> Drop for ProcessBound<T> {
    fn drop(&mut self) {
        if self.if_own().is_none() {
            std::mem::forget(self.value.take());
        }
    }
}

thread_local! {
    static CLOSED: Cell<Option<ProcessBound<ClosedIndexes>>> = const { Cell::new(None) };
}

/// Keeps the store's index closed until this thread calls `after_fork`.
#[pyfunction]
pub fn before_fork(py: Python<'_>) {
    let Some(runtime) = RUNTIME.get() else { return };
    let closing = async { tokio::time::timeout(LONGEST_PREPARATION, close_indexes()).await };
    // A file system that hangs must not keep the program from forking.
    let closed = py.detach(|| runtime.block_on(closing)).ok();
    CLOSED.set(closed.map(ProcessBound::from));
}

/// For the parent and the child alike.
#[pyfunction]
pub fn after_fork() {
    CLOSED.take();
}
