//! [`towline::Client`] for Python.

use crate::convert::{from_json, to_exception, to_json};
use crate::fork::ProcessBound;
use crate::job::Job;
use crate::queries::{ListQuery, log_options, prune_options};
use crate::runtime::{PyFuture, RUNTIME, spawn};
use crate::stream::JsonStream;
use crate::updates;
use pyo3::prelude::*;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::mpsc;
use towline::{Listing, Notice, Settings};

#[pyclass(frozen)]
pub struct Client {
    pub inner: ProcessBound<towline::Client>,
    /// Each setting with its source, as JSON.
    #[pyo3(get)]
    settings: String,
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
        let mut builder = Settings::builder().supervisor(supervisor).on_notice(notice_listener(on_notice));
        for name in profiles {
            builder = builder.profile(name);
        }
        for (key, value) in settings {
            builder = builder.set(key, value);
        }
        let settings = builder.load().map_err(|error| to_exception(py, &error))?;
        let described = to_json(&settings.describe());
        let inner = py.detach(|| RUNTIME.block_on(towline::Client::new(settings)));
        Ok(Self { inner: inner.into(), settings: described })
    }

    fn job(&self, py: Python<'_>, name: String) -> PyResult<PyFuture> {
        let client = self.inner.get()?.clone();
        spawn(py, async move { Ok(Job::new(client.job(&name).await?, client)) })
    }

    /// The job that has this `reference`, with no request.
    fn handle(&self, py: Python<'_>, reference: &str) -> PyResult<Job> {
        let client = self.inner.get()?.clone();
        let reference = from_json(reference).map_err(|error| to_exception(py, &error))?;
        Ok(Job::new(client.handle_of(reference), client))
    }

    /// Gives each job with its status. One of several clusters that does not answer costs only a warning.
    fn list(&self, py: Python<'_>, query: String) -> PyResult<PyFuture> {
        let client = self.inner.get()?.clone();
        spawn(py, async move {
            let query: ListQuery = from_json(&query)?;
            let statuses = if query.all_clusters {
                let Listing { jobs, failures, .. } = client.list_all_clusters(query.options()?).await?;
                failures.iter().for_each(|error| client.tell(Notice::warning(error.to_string())));
                jobs
            } else {
                client.list(query.options()?).await?
            };
            let with_job = |status| (Job::new(client.handle(status), client.clone()), to_json(status));
            Ok(statuses.iter().map(with_job).collect::<Vec<_>>())
        })
    }

    /// Starts every job of some manifests.
    fn apply(&self, py: Python<'_>, spec: String) -> PyResult<PyFuture> {
        let client = self.inner.get()?.clone();
        spawn(py, async move {
            let submission = client.apply(from_json(&spec)?).await?;
            submission.warnings.into_iter().for_each(|warning| client.tell(Notice::warning(warning)));
            Ok(submission.jobs.into_iter().map(|handle| Job::new(handle, client.clone())).collect::<Vec<_>>())
        })
    }

    fn logs(&self, py: Python<'_>, name: &str, query: &str) -> PyResult<JsonStream> {
        let _runtime = RUNTIME.enter();
        let client = self.inner.get()?;
        let options = log_options(query).map_err(|error| to_exception(py, &error))?;
        Ok(updates::lines(client.logs(name, options), client.clone()))
    }

    fn doctor(&self, py: Python<'_>) -> PyResult<PyFuture> {
        let client = self.inner.get()?.clone();
        spawn(py, async move { Ok(to_json(&client.doctor().await?)) })
    }

    fn prune(
        &self,
        py: Python<'_>,
        older_than: Option<String>,
        max_size: Option<String>,
        dry_run: bool,
    ) -> PyResult<PyFuture> {
        let client = self.inner.get()?.clone();
        spawn(py, async move {
            let options = prune_options(older_than.as_deref(), max_size.as_deref(), dry_run)?;
            Ok(to_json(&client.prune(options).await?))
        })
    }

    fn warm_pods(&self, py: Python<'_>) -> PyResult<PyFuture> {
        let client = self.inner.get()?.clone();
        spawn(py, async move { Ok(to_json(&client.warm_pods().await?)) })
    }

    fn stop_warm_pods(&self, py: Python<'_>, names: Vec<String>) -> PyResult<PyFuture> {
        let client = self.inner.get()?.clone();
        spawn(py, async move {
            let pods = client.named_warm_pods(&names).await?;
            futures::future::try_join_all(pods.iter().map(|pod| client.stop_warm_pod(pod))).await.map(drop)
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
