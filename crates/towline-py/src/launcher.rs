//! [`towline::Launcher`] for Python.

use crate::client::Client;
use crate::convert::{from_json, to_exception, to_json};
use crate::job::Job;
use crate::runtime::{PyFuture, spawn};
use crate::wait_options::WaitOptions;
use pyo3::prelude::*;
use towline::{CallbackError, DryRun};

#[pyclass(frozen)]
pub struct Launcher {
    pub inner: towline::Launcher,
    client: towline::Client,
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
        let shared_options = from_json(fixed).map_err(|error| to_exception(py, &error))?;
        let mut launcher = towline::Launcher::new(&client.inner, shared_options);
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
        Ok(Self { inner: launcher, client: client.inner.clone() })
    }

    fn counters(&self) -> String {
        to_json(&self.client.counters())
    }

    /// Checks the options for a job's `wait`.
    fn waiting(&self, py: Python<'_>, timeout: Option<&str>, sinks: Vec<String>) -> PyResult<WaitOptions> {
        WaitOptions::new(py, &self.client, timeout, &sinks)
    }

    fn with_local(&self, local: bool) -> Self {
        Self { inner: self.inner.clone().local(local), client: self.client.clone() }
    }

    /// `call` holds the options of this one job.
    fn submit(&self, py: Python<'_>, call: String) -> PyResult<PyFuture> {
        let launcher = self.inner.clone();
        let client = self.client.clone();
        spawn(py, async move {
            let spec = from_json(&call)?;
            let handle = launcher.submit(spec).await?;
            Ok(Job { handle, client })
        })
    }

    /// Gives a job whose workers take no tasks, and the slots that each has.
    fn start_workers(&self, py: Python<'_>, call: String) -> PyResult<PyFuture> {
        let launcher = self.inner.clone();
        let client = self.client.clone();
        spawn(py, async move {
            let (handle, slots) = launcher.start_workers(from_json(&call)?).await?;
            Ok((Job { handle, client }, slots))
        })
    }

    fn dry_run(&self, py: Python<'_>, call: String, on_server: bool) -> PyResult<PyFuture> {
        let launcher = self.inner.clone();
        let mode = if on_server { DryRun::Server } else { DryRun::Client };
        spawn(py, async move {
            let spec = from_json(&call)?;
            let objects = launcher.dry_run(spec, mode).await?;
            Ok(to_json(&objects))
        })
    }
}

/// Runs a callback of the user's from one of the runtime's threads.
fn call_python(callback: impl FnOnce(Python<'_>) -> PyResult<String>) -> Result<String, CallbackError> {
    match Python::try_attach(|py| callback(py).map_err(|error| error.to_string())) {
        Some(Ok(text)) => Ok(text),
        Some(Err(message)) => Err(message.into()),
        None => Err("Python is shutting down".into()),
    }
}
