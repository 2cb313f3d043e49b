//! Runs futures for Python, which gets a `concurrent.futures.Future` to block on or await.

use crate::convert::to_exception;
use futures::FutureExt;
use pyo3::prelude::*;
use std::panic::AssertUnwindSafe;
use tokio::runtime::Runtime;
use towline::internal::PerProcess;
use towline::{Error, ErrorKind};

/// A `concurrent.futures.Future`.
pub type PyFuture = Py<PyAny>;

pub static RUNTIME: PerProcess<Runtime> = PerProcess::new(|| {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .expect("a process can start two threads")
});

/// The work goes on even if Python stops waiting for it, so that nothing is left half done.
pub fn spawn<T>(py: Python<'_>, work: impl Future<Output = Result<T, Error>> + Send + 'static) -> PyResult<PyFuture>
where
    T: for<'py> IntoPyObject<'py> + Send + 'static,
{
    let future = py.import("concurrent.futures")?.call_method0("Future")?;
    future.call_method0("set_running_or_notify_cancel")?;
    let to_complete = future.clone().unbind();
    RUNTIME.spawn(async move {
        let result = match AssertUnwindSafe(work).catch_unwind().await {
            Ok(result) => result,
            // The panic hook has printed its message.
            Err(_panic) => Err(Error::new(ErrorKind::Unknown, "Towline hit a bug of its own")),
        };
        // Waiting for the GIL must not hold up the following of jobs.
        tokio::task::spawn_blocking(move || {
            // If Python is shutting down, nothing waits for the result.
            Python::try_attach(|py| complete(py, &to_complete, result));
        });
    });
    Ok(future.unbind())
}

fn complete<'py>(py: Python<'py>, future: &PyFuture, result: Result<impl IntoPyObject<'py>, Error>) {
    let completed = match result {
        Ok(value) => future.call_method1(py, "set_result", (value,)),
        Err(error) => {
            let exception = to_exception(py, &error).into_value(py);
            future.call_method1(py, "set_exception", (exception,))
        }
    };
    // No caller is there to raise this to, so it goes to `sys.unraisablehook`.
    if let Err(error) = completed {
        error.write_unraisable(py, Some(future.bind(py)));
    }
}
