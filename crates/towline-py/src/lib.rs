//! The native part of the Python package. Values cross as JSON, and `python/towline` gives them types.

mod bridge;

use bridge::{JsonStream, RUNTIME, from_json, spawn, to_json, to_python};
use futures::{FutureExt, StreamExt, TryStreamExt};
use pyo3::prelude::*;
use serde_json::json;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use towline::{CallbackError, DryRun, ExecutorOptions, Follow, KnownTask, Settings};

type Promise = PyResult<Py<PyAny>>;

fn call_python(callback: impl FnOnce(Python<'_>) -> PyResult<String>) -> Result<String, CallbackError> {
    Ok(Python::try_attach(|py| callback(py).map_err(|error| error.to_string())).ok_or("Python is shutting down")??)
}

#[pyclass(frozen)]
struct Client(towline::Client);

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
        bridge::refuse_fork()?;
        // The listener may be called under a lock, so it must not wait for the GIL.
        let (notices, inbox) = std::sync::mpsc::channel::<towline::Notice>();
        std::thread::spawn(move || {
            for notice in inbox {
                Python::try_attach(|py| on_notice.call1(py, (notice.is_warning, notice.message)).ok());
            }
        });
        let builder = profiles.into_iter().fold(Settings::builder(), |builder, name| builder.profile(name));
        let builder = settings.into_iter().fold(builder, |builder, (key, value)| builder.set(key, value));
        let settings =
            builder.supervisor(supervisor).on_notice(move |notice| drop(notices.send(notice.clone()))).load();
        let settings = settings.map_err(|error| to_python(py, &error))?;
        Ok(Self(py.detach(|| RUNTIME.block_on(towline::Client::new(settings)))))
    }

    fn job(&self, py: Python<'_>, name: String) -> Promise {
        let client = self.0.clone();
        spawn(py, async move { Ok(Job { handle: client.job(&name).await?, client }) })
    }
}

/// How to wait. It can be made before the job, so that a mistake in it starts none.
#[pyclass(frozen)]
struct Waiting(Follow);

impl Waiting {
    fn new(py: Python<'_>, client: &towline::Client, timeout: Option<&str>, sinks: &[String]) -> PyResult<Self> {
        let _runtime = RUNTIME.enter();
        let timeout = timeout.map(towline_core::syntax::duration::parse).transpose();
        let timeout = timeout.map_err(|error| to_python(py, &error.within("timeout").into()))?;
        let follow = timeout.into_iter().fold(Follow::default(), Follow::timeout);
        let follow = sinks.iter().try_fold(follow, |follow, url| client.sink(url).map(|sink| follow.sink(sink)));
        follow.map(Self).map_err(|error| to_python(py, &error))
    }
}

#[pyclass(frozen)]
struct Job {
    handle: towline::JobHandle,
    client: towline::Client,
}

#[pymethods]
impl Job {
    fn identity(&self) -> (&str, &str) {
        (self.handle.name(), self.handle.namespace())
    }

    fn status(&self, py: Python<'_>) -> Promise {
        let job = self.handle.clone();
        spawn(py, async move { job.status().await.map(|status| to_json(&status)) })
    }

    fn cancel(&self, py: Python<'_>) -> Promise {
        let job = self.handle.clone();
        spawn(py, async move { job.cancel().await })
    }

    fn fetch(&self, py: Python<'_>, folder: PathBuf, overwrite: bool) -> Promise {
        let job = self.handle.clone();
        spawn(py, async move { job.fetch(folder, overwrite).await })
    }

    fn lines(&self) -> JsonStream {
        let _runtime = RUNTIME.enter();
        JsonStream::new(self.handle.lines().map_ok(|line| {
            // JSON has no bytes, so those of a line that is not UTF-8 travel as numbers.
            let raw = std::str::from_utf8(&line.bytes).is_err().then_some(&line.bytes);
            json!([
                line.text(),
                raw,
                line.time,
                line.source.pod,
                line.source.container,
                line.source.attempt,
                line.source.index
            ])
            .to_string()
        }))
    }

    fn events(&self) -> JsonStream {
        let _runtime = RUNTIME.enter();
        JsonStream::new(self.handle.events().map_ok(|event| to_json(&event)))
    }

    fn waiting(&self, py: Python<'_>, timeout: Option<&str>, sinks: Vec<String>) -> PyResult<Waiting> {
        Waiting::new(py, &self.client, timeout, &sinks)
    }

    /// Each status as it changes, then the outcome.
    fn wait(&self, how: &Waiting) -> JsonStream {
        let _runtime = RUNTIME.enter();
        let (follow, job) = (how.0.clone(), self.handle.clone());
        let (sender, items) = futures::channel::mpsc::unbounded();
        let waiting = async move {
            let outcome = job
                .wait_with(follow, |status| drop(sender.unbounded_send(Ok(json!({"status": status}).to_string()))))
                .await;
            sender.unbounded_send(outcome.map(|outcome| to_json(&outcome))).ok();
        };
        JsonStream::new(futures::stream::select(items, waiting.into_stream().filter_map(|()| async { None })))
    }
}

#[pyclass(frozen)]
struct Launcher {
    launcher: towline::Launcher,
    client: towline::Client,
}

#[pymethods]
impl Launcher {
    #[new]
    fn new(
        py: Python<'_>,
        client: &Client,
        fixed: &str,
        image: Option<Py<PyAny>>,
        transform: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let mut launcher = towline::Launcher::new(&client.0, from_json(fixed).map_err(|error| to_python(py, &error))?);
        if let Some(image) = image {
            launcher = launcher.image_from(move || call_python(|py| image.call0(py)?.extract(py)));
        }
        if let Some(transform) = transform {
            launcher = launcher.transform(move |object| {
                *object =
                    serde_json::from_str(&call_python(|py| transform.call1(py, (object.to_string(),))?.extract(py))?)?;
                Ok(())
            });
        }
        Ok(Self { launcher, client: client.0.clone() })
    }

    fn counters(&self) -> String {
        to_json(&self.client.counters())
    }

    fn waiting(&self, py: Python<'_>, timeout: Option<&str>, sinks: Vec<String>) -> PyResult<Waiting> {
        Waiting::new(py, &self.client, timeout, &sinks)
    }

    fn with_local(&self, local: bool) -> Self {
        Self { launcher: self.launcher.clone().local(local), client: self.client.clone() }
    }

    fn submit(&self, py: Python<'_>, call: String) -> Promise {
        let (launcher, client) = (self.launcher.clone(), self.client.clone());
        spawn(py, async move { Ok(Job { handle: launcher.submit(from_json(&call)?).await?, client }) })
    }

    fn dry_run(&self, py: Python<'_>, call: String, on_server: bool) -> Promise {
        let (launcher, checker) = (self.launcher.clone(), if on_server { DryRun::Server } else { DryRun::Client });
        spawn(py, async move { launcher.dry_run(from_json(&call)?, checker).await.map(|objects| to_json(&objects)) })
    }
}

#[pyclass(frozen)]
struct Executor {
    executor: Arc<towline::Executor>,
    #[pyo3(get)]
    events: Py<JsonStream>,
}

#[pymethods]
impl Executor {
    #[new]
    fn new(py: Python<'_>, launcher: &Launcher, known: &str, raw_objects: bool, store_output: bool) -> PyResult<Self> {
        let _runtime = RUNTIME.enter();
        let options = ExecutorOptions::default().raw_objects(raw_objects).store_output(store_output);
        let started = from_json::<Vec<KnownTask>>(known)
            .and_then(|known| towline::Executor::start(launcher.launcher.clone(), options.known(known)));
        let (executor, events) = started.map_err(|error| to_python(py, &error))?;
        Ok(Self {
            executor: Arc::new(executor),
            events: Py::new(py, JsonStream::new(events.map(|event| Ok(to_json(&event)))))?,
        })
    }

    fn run(&self, py: Python<'_>, call: String, metadata: String) -> Promise {
        let executor = self.executor.clone();
        spawn(py, async move { executor.run(from_json(&call)?, from_json(&metadata)?).await })
    }

    fn kill(&self, py: Python<'_>, id: String) -> Promise {
        let executor = self.executor.clone();
        spawn(py, async move { executor.kill(&id).await })
    }

    fn reconcile(&self, py: Python<'_>, task: String) -> Promise {
        let executor = self.executor.clone();
        spawn(py, async move { executor.reconcile(from_json(&task)?).await.map(|task| to_json(&task)) })
    }

    fn task(&self, id: &str) -> Option<String> {
        self.executor.task(id).map(|task| to_json(&task))
    }

    fn forget(&self, id: &str) {
        self.executor.forget(id);
    }

    fn stop(&self, py: Python<'_>) -> Promise {
        let executor = self.executor.clone();
        spawn(py, async move { Ok(executor.stop().map(|()| true).await) })
    }
}

/// Runs the `towline` command.
#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<std::ffi::OsString>, itself: Vec<PathBuf>) -> i32 {
    py.detach(|| towline_cli::main(arguments, itself))
}

/// Each job option with the kind of value that it takes.
#[pyfunction]
fn option_shapes() -> HashMap<&'static str, String> {
    towline_core::spec::OPTIONS.iter().map(|(_, _, option)| (option.field, format!("{:?}", option.shape))).collect()
}

#[pymodule]
mod _native {
    #[pymodule_export]
    use super::{Client, Executor, Job, JsonStream, Launcher, Waiting, main, option_shapes};
}
