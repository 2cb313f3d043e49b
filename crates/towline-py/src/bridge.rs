//! Runs futures for Python, which gets a `concurrent.futures.Future` to block on or await.

use futures::stream::BoxStream;
use futures::{FutureExt, Stream, StreamExt};
use pyo3::prelude::*;
use std::sync::{Arc, LazyLock};
use tokio::runtime::Runtime;
use tokio::sync::{Mutex, watch};
use towline::{Error, ErrorKind};

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .enable_all()
        .build()
        .expect("a process can start two threads")
});

/// A forked child has none of the runtime's threads, and must not share the store's connections.
pub fn refuse_fork() -> PyResult<()> {
    static FIRST_USER: LazyLock<u32> = LazyLock::new(std::process::id);
    if *FIRST_USER == std::process::id() {
        return Ok(());
    }
    Err(pyo3::exceptions::PyRuntimeError::new_err(
        "towline was used before this process was forked; start it with multiprocessing's spawn or forkserver",
    ))
}

pub fn to_python(py: Python<'_>, error: &Error) -> PyErr {
    let details = (
        format!("{:?}", error.kind()),
        error.to_string(),
        error.hint(),
        error.reason().map(|reason| reason.to_string()),
    );
    let exception = py.import("towline._errors").and_then(|errors| errors.call_method1("from_native", details));
    exception.map_or_else(|failure| failure, PyErr::from_value)
}

pub fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::json!(value).to_string()
}

pub fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, Error> {
    serde_json::from_str(text).map_err(|error| Error::new(ErrorKind::Invalid, error.to_string()))
}

/// The work goes on even if Python stops waiting for it, so that nothing is left half done.
pub fn spawn<T>(py: Python<'_>, work: impl Future<Output = Result<T, Error>> + Send + 'static) -> PyResult<Py<PyAny>>
where
    T: for<'py> IntoPyObject<'py> + Send + 'static,
{
    refuse_fork()?;
    let future = py.import("concurrent.futures")?.call_method0("Future")?;
    future.call_method0("set_running_or_notify_cancel")?;
    let promise = future.clone().unbind();
    RUNTIME.spawn(async move {
        let result = std::panic::AssertUnwindSafe(work).catch_unwind().await;
        let result = result.unwrap_or_else(|_| Err(Error::new(ErrorKind::Unknown, "Towline hit a bug of its own")));
        // Waiting for the GIL must not hold up the following of jobs.
        tokio::task::spawn_blocking(move || {
            Python::try_attach(|py| match result {
                Ok(value) => promise.call_method1(py, "set_result", (value,)).ok(),
                Err(error) => promise.call_method1(py, "set_exception", (to_python(py, &error).into_value(py),)).ok(),
            })
        });
    });
    Ok(future.unbind())
}

type Batches = BoxStream<'static, Vec<Result<String, Error>>>;

/// A stream of JSON texts, read in batches. Closing or dropping it stops the following, never the job.
#[pyclass(frozen, name = "Stream")]
pub struct JsonStream {
    batches: Arc<Mutex<Batches>>,
    is_closed: watch::Sender<bool>,
}

impl JsonStream {
    pub fn new(items: impl Stream<Item = Result<String, Error>> + Send + 'static) -> Self {
        Self {
            batches: Arc::new(Mutex::new(items.fuse().ready_chunks(1000).boxed())),
            is_closed: watch::Sender::new(false),
        }
    }
}

#[pymethods]
impl JsonStream {
    /// The next items; none at the end.
    fn next(&self, py: Python<'_>) -> PyResult<Py<PyAny>> {
        let (batches, mut is_closed) = (self.batches.clone(), self.is_closed.subscribe());
        spawn(py, async move {
            let mut batches = batches.lock().await;
            let batch = tokio::select! {
                batch = batches.next() => batch.unwrap_or_default(),
                _ = is_closed.wait_for(|is_closed| *is_closed) => Vec::new(),
            };
            let (items, failures): (Vec<_>, Vec<_>) = batch.into_iter().partition(Result::is_ok);
            if items.is_empty() {
                *batches = futures::stream::empty().boxed();
                return failures.into_iter().collect();
            }
            // The items that came before an error are given first.
            if !failures.is_empty() {
                *batches = futures::stream::iter([failures]).boxed();
            }
            items.into_iter().collect::<Result<Vec<_>, _>>()
        })
    }

    fn close(&self) {
        self.is_closed.send_replace(true);
        let batches = self.batches.clone();
        RUNTIME.spawn(async move { *batches.lock().await = futures::stream::empty().boxed() });
    }
}
