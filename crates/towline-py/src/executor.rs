//! [`towline::Executor`] for Python.

use crate::convert::{from_json, to_exception, to_json};
use crate::fork::ProcessBound;
use crate::launcher::Launcher;
use crate::runtime::{PyFuture, RUNTIME, spawn};
use crate::stream::JsonStream;
use futures::StreamExt;
use pyo3::prelude::*;
use std::sync::Arc;
use towline::{ExecutorOptions, KnownTask};

#[pyclass(frozen)]
pub struct Executor {
    inner: ProcessBound<Arc<towline::Executor>>,
    #[pyo3(get)]
    events: Py<JsonStream>,
}

#[pymethods]
impl Executor {
    #[new]
    fn new(py: Python<'_>, launcher: &Launcher, known: &str, raw_objects: bool, store_output: bool) -> PyResult<Self> {
        let _runtime = RUNTIME.enter();
        let known_tasks: Vec<KnownTask> = from_json(known).map_err(|error| to_exception(py, &error))?;
        let options = ExecutorOptions::default().raw_objects(raw_objects).store_output(store_output).known(known_tasks);
        let (executor, events) = towline::Executor::start(launcher.inner.get()?.clone(), options)
            .map_err(|error| to_exception(py, &error))?;
        let events = JsonStream::new(events.map(|event| Ok(to_json(&event))));
        Ok(Self { inner: Arc::new(executor).into(), events: Py::new(py, events)? })
    }

    /// `call` holds the options of the task's job.
    fn run(&self, py: Python<'_>, call: String, metadata: String) -> PyResult<PyFuture> {
        let executor = self.inner.get()?.clone();
        spawn(py, async move {
            let spec = from_json(&call)?;
            let metadata = from_json(&metadata)?;
            executor.run(spec, metadata).await
        })
    }

    fn kill(&self, py: Python<'_>, id: String) -> PyResult<PyFuture> {
        let executor = self.inner.get()?.clone();
        spawn(py, async move { executor.kill(&id).await })
    }

    fn reconcile(&self, py: Python<'_>, task: String) -> PyResult<PyFuture> {
        let executor = self.inner.get()?.clone();
        spawn(py, async move {
            let known_task = from_json(&task)?;
            let task = executor.reconcile(known_task).await?;
            Ok(to_json(&task))
        })
    }

    fn task(&self, id: &str) -> PyResult<Option<String>> {
        Ok(self.inner.get()?.task(id).map(|task| to_json(&task)))
    }

    fn forget(&self, id: &str) -> PyResult<()> {
        self.inner.get()?.forget(id);
        Ok(())
    }

    fn stop(&self, py: Python<'_>) -> PyResult<PyFuture> {
        let executor = self.inner.get()?.clone();
        spawn(py, async move {
            executor.stop().await;
            Ok(true)
        })
    }
}
