//! [`towline::Client`] for Python.

use crate::convert::to_exception;
use crate::job::Job;
use crate::runtime::{PyFuture, RUNTIME, check_not_forked, spawn};
use pyo3::prelude::*;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::mpsc;
use towline::{Notice, Settings};

#[pyclass(frozen)]
pub struct Client {
    pub inner: towline::Client,
}

#[pymethods]
impl Client {
    #[new]
    fn new(
        py: Python<'_>,
        settings: HashMap<String, String>,
        profiles: Vec<String>,
        supervisor: Vec<PathBuf>,
        on_notice: Py<PyAny>,
    ) -> PyResult<Self> {
        check_not_forked()?;
        let mut builder = Settings::builder().supervisor(supervisor).on_notice(notice_listener(on_notice));
        for name in profiles {
            builder = builder.profile(name);
        }
        for (key, value) in settings {
            builder = builder.set(key, value);
        }
        let settings = builder.load().map_err(|error| to_exception(py, &error))?;
        let inner = py.detach(|| RUNTIME.block_on(towline::Client::new(settings)));
        Ok(Self { inner })
    }

    fn job(&self, py: Python<'_>, name: String) -> PyResult<PyFuture> {
        let client = self.inner.clone();
        spawn(py, async move {
            let handle = client.job(&name).await?;
            Ok(Job { handle, client })
        })
    }
}

/// A listener may be called under a lock, so it must not wait for the GIL. A thread calls Python for it.
fn notice_listener(callback: Py<PyAny>) -> impl Fn(&Notice) + Send + Sync + 'static {
    let (sender, notices) = mpsc::channel::<Notice>();
    std::thread::spawn(move || {
        for notice in notices {
            // A notice is only advice: one that Python cannot take must not stop the job, or the next notice.
            Python::try_attach(|py| callback.call1(py, (notice.is_warning, notice.message)).ok());
        }
    });
    move |notice| {
        // The thread receives for as long as this sender exists.
        sender.send(notice.clone()).ok();
    }
}
