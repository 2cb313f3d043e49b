//! [`towline::JobHandle`] for Python.

use crate::convert::{to_exception, to_json};
use crate::fork::ProcessBound;
use crate::inside::{Descriptors, Running, Target, duplicate};
use crate::queries::log_options;
use crate::runtime::{PyFuture, RUNTIME, spawn};
use crate::stream::JsonStream;
use crate::updates::{self, status_to_json};
use crate::wait_options::WaitOptions;
use futures::{FutureExt, StreamExt, TryStreamExt};
use pyo3::prelude::*;
use std::collections::HashMap;
use std::path::PathBuf;
use towline::internal::TaskQuery;
use towline::{JobHandle, JobStatus};

#[pyclass(frozen)]
pub struct Job {
    handle: ProcessBound<JobHandle>,
    client: ProcessBound<towline::Client>,
    /// Which job it is, as JSON.
    #[pyo3(get)]
    reference: String,
}

impl Job {
    pub fn new(handle: JobHandle, client: towline::Client) -> Self {
        Self { reference: to_json(handle.reference()), handle: handle.into(), client: client.into() }
    }
}

#[pymethods]
impl Job {
    /// Its name and namespace.
    fn identity(&self) -> PyResult<(&str, &str)> {
        self.handle.get().map(|job| (job.name(), job.namespace()))
    }

    fn status(&self, py: Python<'_>) -> PyResult<PyFuture> {
        let job = self.handle.get()?.clone();
        spawn(py, async move {
            let status = job.status().await?;
            Ok(to_json(&status))
        })
    }

    fn cancel(&self, py: Python<'_>) -> PyResult<PyFuture> {
        let job = self.handle.get()?.clone();
        spawn(py, async move { job.cancel().await })
    }

    fn delete(&self, py: Python<'_>, purge: bool) -> PyResult<PyFuture> {
        let job = self.handle.get()?.clone();
        spawn(py, async move { if purge { job.purge().await } else { job.delete().await } })
    }

    /// Ends the job of a pool as one that has succeeded.
    fn finish(&self, py: Python<'_>) -> PyResult<PyFuture> {
        let job = self.handle.get()?.clone();
        spawn(py, async move { job.finish().await })
    }

    fn fetch(&self, py: Python<'_>, folder: PathBuf, overwrite: bool) -> PyResult<PyFuture> {
        let job = self.handle.get()?.clone();
        spawn(py, async move { job.fetch(folder, overwrite).await })
    }

    fn target(&self, index: Option<u32>) -> PyResult<Target> {
        Ok(Target { job: self.handle.get()?.clone().into(), index })
    }

    fn attach(&self, py: Python<'_>, streams: Descriptors) -> PyResult<Running> {
        let job = self.handle.get()?.clone();
        Running::start(py, duplicate(py, streams)?, async move { job.attach().await })
    }

    /// The local port for each of the job's that its `port` option has named.
    fn ports(&self) -> PyResult<HashMap<u16, u16>> {
        Ok(self.handle.get()?.forwarded_ports().iter().map(|port| (port.job_port(), port.local_port())).collect())
    }

    fn resource_use(&self, py: Python<'_>) -> PyResult<PyFuture> {
        let job = self.handle.get()?.clone();
        spawn(py, async move { Ok(to_json(&job.resource_use().await?)) })
    }

    fn tasks(&self, py: Python<'_>) -> PyResult<PyFuture> {
        let job = self.handle.get()?.clone();
        spawn(py, async move {
            let page = job.tasks(&TaskQuery::all()).await?;
            Ok(to_json(&Vec::from_iter(page.items())))
        })
    }

    fn logs(&self, py: Python<'_>, query: &str) -> PyResult<JsonStream> {
        let _runtime = RUNTIME.enter();
        let options = log_options(query).map_err(|error| to_exception(py, &error))?;
        Ok(updates::lines(self.handle.get()?.updates(options), self.client.get()?.clone()))
    }

    fn events(&self) -> PyResult<JsonStream> {
        let _runtime = RUNTIME.enter();
        Ok(JsonStream::new(self.handle.get()?.events().map_ok(|event| to_json(&event))))
    }

    /// Checks the options for `wait`.
    fn waiting(&self, py: Python<'_>, timeout: Option<&str>, sinks: Vec<String>) -> PyResult<WaitOptions> {
        WaitOptions::new(py, self.client.get()?, timeout, &sinks)
    }

    /// Each status as it changes, then the outcome. With `lends_streams`, a job that has `stdin` gets Python's own.
    /// Any other job gives its lines too if `with_lines` is on.
    fn wait(&self, how: &WaitOptions, lends_streams: bool, with_lines: bool) -> PyResult<JsonStream> {
        let _runtime = RUNTIME.enter();
        let job = self.handle.get()?.clone();
        let options = how.follow.get()?.clone();
        if with_lines && !(lends_streams && job.awaits_client()) {
            return Ok(updates::lines_and_statuses(job.updates(options), self.client.get()?.clone()));
        }
        let (sender, items) = futures::channel::mpsc::unbounded();
        let waiting = async move {
            // Sending cannot fail, since the receiver is part of the same stream as this future.
            let on_status = |status: &JobStatus| {
                sender.unbounded_send(Ok(status_to_json(status))).ok();
            };
            let outcome = match lends_streams {
                true => job.wait_with_own_streams(options, on_status).await,
                false => job.wait_with(options, on_status).await,
            };
            sender.unbounded_send(outcome.map(|outcome| to_json(&outcome))).ok();
        };
        // The wait gives no item itself. As part of the stream it runs while Python reads, and ends when that closes.
        let driver = waiting.into_stream().filter_map(|()| async { None });
        Ok(JsonStream::new(futures::stream::select(items, driver)))
    }
}
