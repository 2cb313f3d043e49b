//! [`towline::Launcher`] for Python.

use crate::client::Client;
use crate::convert::{from_json, from_value, to_exception, to_json};
use crate::fork::ProcessBound;
use crate::job::Job;
use crate::runtime::{PyFuture, spawn};
use crate::wait_options::WaitOptions;
use pyo3::prelude::*;
use serde_json::Value;
use towline::internal::NO_FILE;
use towline::{CallbackError, DryRun, Error, JobSpec};
use towline_core::syntax::items::Items;

#[pyclass(frozen)]
pub struct Launcher {
    pub inner: ProcessBound<towline::Launcher>,
    client: ProcessBound<towline::Client>,
}

#[pymethods]
impl Launcher {
    /// `fixed` holds the job options that all its jobs share.
    #[new]
    fn new(
        py: Python<'_>,
        client: &Client,
        fixed: &str,
        image: Option<Py<PyAny>>,
        transform: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let client = client.inner.get()?;
        let (shared_options, items) = read_spec(fixed).map_err(|error| to_exception(py, &error))?;
        let mut launcher = with_items(towline::Launcher::new(client, shared_options), items);
        if let Some(image) = image {
            launcher = launcher.image_from(move || call_python(|py| image.call0(py)?.extract(py)));
        }
        if let Some(transform) = transform {
            launcher = launcher.transform(move |object| {
                let before = object.to_string();
                let after = call_python(|py| transform.call1(py, (before,))?.extract(py))?;
                *object = serde_json::from_str(&after)?;
                Ok(())
            });
        }
        Ok(Self { inner: launcher.into(), client: client.clone().into() })
    }

    fn counters(&self) -> PyResult<String> {
        Ok(to_json(&self.client.get()?.counters()))
    }

    /// Checks the options for a job's `wait`.
    fn waiting(&self, py: Python<'_>, timeout: Option<&str>, sinks: Vec<String>) -> PyResult<WaitOptions> {
        WaitOptions::new(py, self.client.get()?, timeout, &sinks)
    }

    fn with_local(&self, local: bool) -> PyResult<Self> {
        Ok(Self { inner: self.inner.get()?.clone().local(local).into(), client: self.client.get()?.clone().into() })
    }

    /// `call` holds the options of this one job.
    fn submit(&self, py: Python<'_>, call: String) -> PyResult<PyFuture> {
        let launcher = self.inner.get()?.clone();
        let client = self.client.get()?.clone();
        spawn(py, async move {
            let (spec, items) = read_spec(&call)?;
            Ok(Job::new(with_items(launcher, items).submit(spec).await?, client))
        })
    }

    /// Gives a job whose workers take no tasks, and the slots that each has.
    fn start_workers(&self, py: Python<'_>, call: String) -> PyResult<PyFuture> {
        let launcher = self.inner.get()?.clone();
        let client = self.client.get()?.clone();
        spawn(py, async move {
            let (handle, slots) = launcher.start_workers(from_json(&call)?).await?;
            Ok((Job::new(handle, client), slots))
        })
    }

    fn dry_run(&self, py: Python<'_>, call: String, on_server: bool) -> PyResult<PyFuture> {
        let launcher = self.inner.get()?.clone();
        let mode = if on_server { DryRun::Server } else { DryRun::Client };
        spawn(py, async move {
            let (spec, items) = read_spec(&call)?;
            Ok(to_json(&with_items(launcher, items).dry_run(spec, mode).await?))
        })
    }
}

/// Python's `each` may hold the tasks themselves, in place of a path.
fn read_spec(text: &str) -> Result<(JobSpec, Option<Items>), Error> {
    let mut spec: Value = from_json(text)?;
    let table = spec.get_mut("each").filter(|each| each.is_object());
    let items = table.map(|table| from_value(std::mem::replace(table, NO_FILE.into()))).transpose()?;
    Ok((from_value(spec)?, items))
}

fn with_items(launcher: towline::Launcher, items: Option<Items>) -> towline::Launcher {
    items.into_iter().fold(launcher, towline::Launcher::items)
}

/// Runs a callback of the user's from one of the runtime's threads.
fn call_python(callback: impl FnOnce(Python<'_>) -> PyResult<String>) -> Result<String, CallbackError> {
    match Python::try_attach(|py| callback(py).map_err(|error| error.to_string())) {
        Some(Ok(text)) => Ok(text),
        Some(Err(message)) => Err(message.into()),
        None => Err("Python is shutting down".into()),
    }
}
