//! [`towline::JobHandle`] for Python.

use crate::convert::to_json;
use crate::inside::{Descriptors, Running, Target, duplicate};
use crate::runtime::{PyFuture, RUNTIME, spawn};
use crate::stream::JsonStream;
use crate::wait_options::WaitOptions;
use futures::{FutureExt, StreamExt, TryStreamExt};
use pyo3::prelude::*;
use serde_json::json;
use std::collections::HashMap;
use std::path::PathBuf;
use towline::{JobStatus, OwnedLine};

#[pyclass(frozen)]
pub struct Job {
    pub handle: towline::JobHandle,
    pub client: towline::Client,
}

#[pymethods]
impl Job {
    /// Its name and namespace.
    fn identity(&self) -> (&str, &str) {
        (self.handle.name(), self.handle.namespace())
    }

    fn status(&self, py: Python<'_>) -> PyResult<PyFuture> {
        let job = self.handle.clone();
        spawn(py, async move {
            let status = job.status().await?;
            Ok(to_json(&status))
        })
    }

    fn cancel(&self, py: Python<'_>) -> PyResult<PyFuture> {
        let job = self.handle.clone();
        spawn(py, async move { job.cancel().await })
    }

    /// Ends the job of a pool as one that has succeeded.
    fn finish(&self, py: Python<'_>) -> PyResult<PyFuture> {
        let job = self.handle.clone();
        spawn(py, async move { job.finish().await })
    }

    fn fetch(&self, py: Python<'_>, folder: PathBuf, overwrite: bool) -> PyResult<PyFuture> {
        let job = self.handle.clone();
        spawn(py, async move { job.fetch(folder, overwrite).await })
    }

    fn target(&self, index: Option<u32>) -> Target {
        Target { job: self.handle.clone(), index }
    }

    fn attach(&self, py: Python<'_>, streams: Descriptors) -> PyResult<Running> {
        let job = self.handle.clone();
        Running::start(py, duplicate(py, streams)?, async move { job.attach().await })
    }

    /// The local port for each of the job's that its `port` option has named.
    fn ports(&self) -> HashMap<u16, u16> {
        self.handle.forwarded_ports().iter().map(|port| (port.job_port(), port.local_port())).collect()
    }

    fn resource_use(&self, py: Python<'_>) -> PyResult<PyFuture> {
        let job = self.handle.clone();
        spawn(py, async move { Ok(to_json(&job.resource_use().await?)) })
    }

    fn lines(&self) -> JsonStream {
        let _runtime = RUNTIME.enter();
        JsonStream::new(self.handle.lines().map_ok(|line| line_to_json(&line)))
    }

    fn events(&self) -> JsonStream {
        let _runtime = RUNTIME.enter();
        JsonStream::new(self.handle.events().map_ok(|event| to_json(&event)))
    }

    /// Checks the options for `wait`.
    fn waiting(&self, py: Python<'_>, timeout: Option<&str>, sinks: Vec<String>) -> PyResult<WaitOptions> {
        WaitOptions::new(py, &self.client, timeout, &sinks)
    }

    /// Each status as it changes, then the outcome. With `lends_streams`, a job that has `stdin` gets Python's own.
    fn wait(&self, how: &WaitOptions, lends_streams: bool) -> JsonStream {
        let _runtime = RUNTIME.enter();
        let job = self.handle.clone();
        let options = how.follow.clone();
        let (sender, items) = futures::channel::mpsc::unbounded();
        let waiting = async move {
            // Sending cannot fail, since the receiver is part of the same stream as this future.
            let on_status = |status: &JobStatus| {
                let item = json!({"status": status}).to_string();
                sender.unbounded_send(Ok(item)).ok();
            };
            let outcome = match lends_streams {
                true => job.wait_with_own_streams(options, on_status).await,
                false => job.wait_with(options, on_status).await,
            };
            sender.unbounded_send(outcome.map(|outcome| to_json(&outcome))).ok();
        };
        // The wait gives no item itself. As part of the stream it runs while Python reads, and ends when that closes.
        let driver = waiting.into_stream().filter_map(|()| async { None });
        JsonStream::new(futures::stream::select(items, driver))
    }
}

fn line_to_json(line: &OwnedLine) -> String {
    // JSON has no bytes, so those of a line that is not UTF-8 travel as numbers.
    let is_text = std::str::from_utf8(&line.bytes).is_ok();
    let bytes = if is_text { None } else { Some(&line.bytes) };
    let source = &line.source;
    json!([line.text(), bytes, line.time, source.pod, source.container, source.attempt, source.index]).to_string()
}
