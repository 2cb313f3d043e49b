//! A running job's container, streams and ports, for Python.

use crate::fork::ProcessBound;
use crate::runtime::{PyFuture, spawn};
use pyo3::prelude::*;
use std::fs::File;
use std::os::fd::{BorrowedFd, RawFd};
use std::path::PathBuf;
use std::sync::Mutex;
use tokio::sync::watch;
use towline::{Error, Process};

/// The descriptors of a process's stdin, stdout and stderr.
pub type Descriptors = (RawFd, RawFd, RawFd);

/// The caller's own copies of them, which Python may then close.
pub fn duplicate(py: Python<'_>, (stdin, stdout, stderr): Descriptors) -> PyResult<[File; 3]> {
    let copy = |descriptor: RawFd| -> PyResult<File> {
        // It raises for a descriptor that is not open.
        py.import("os")?.call_method1("fstat", (descriptor,))?;
        #[allow(unsafe_code, reason = "Python can pass a file only as its number")]
        // SAFETY: it is open, and with the GIL held no Python code closes it before it has been copied.
        let borrowed = unsafe { BorrowedFd::borrow_raw(descriptor) };
        Ok(borrowed.try_clone_to_owned()?.into())
    };
    Ok([copy(stdin)?, copy(stdout)?, copy(stderr)?])
}

/// A process on its way to its exit code.
#[pyclass(frozen)]
pub struct Running {
    #[pyo3(get)]
    code: PyFuture,
    is_left: ProcessBound<watch::Sender<bool>>,
}

impl Running {
    pub fn start(
        py: Python<'_>,
        [stdin, stdout, stderr]: [File; 3],
        starting: impl Future<Output = Result<Process, Error>> + Send + 'static,
    ) -> PyResult<Self> {
        let (is_left, mut leaving) = watch::channel(false);
        let code = spawn(py, async move {
            tokio::select! {
                code = async { starting.await?.communicate(stdin, stdout, stderr).await } => code.map(Some),
                _ = leaving.wait_for(|is_left| *is_left) => Ok(None),
            }
        })?;
        Ok(Self { code, is_left: is_left.into() })
    }
}

#[pymethods]
impl Running {
    /// Hangs up on it, unless it has ended.
    fn close(&self) {
        if let Some(is_left) = self.is_left.if_own() {
            is_left.send_replace(true);
        }
    }
}

/// What the calls for one container start from.
#[pyclass(frozen)]
pub struct Target {
    pub job: ProcessBound<towline::JobHandle>,
    pub index: Option<u32>,
}

#[pymethods]
impl Target {
    fn exec(&self, py: Python<'_>, command: Vec<String>, tty: bool, streams: Descriptors) -> PyResult<Running> {
        let (job, index) = (self.job.get()?.clone(), self.index);
        Running::start(py, duplicate(py, streams)?, async move {
            let container = job.container(index).await?;
            if tty { container.exec_in_terminal(command, 80, 24).await } else { container.exec(command).await }
        })
    }

    /// Starts a process of the job's own command in a worker.
    fn serve(&self, py: Python<'_>, streams: Descriptors) -> PyResult<Running> {
        let (job, index) = (self.job.get()?.clone(), self.index.unwrap_or_default());
        Running::start(py, duplicate(py, streams)?, async move { job.serve(index).await })
    }

    fn copy_from(&self, py: Python<'_>, path: String, destination: PathBuf) -> PyResult<PyFuture> {
        let (job, index) = (self.job.get()?.clone(), self.index);
        spawn(py, async move { job.container(index).await?.copy_from(&path, destination).await })
    }

    fn copy_to(&self, py: Python<'_>, source: PathBuf, path: String) -> PyResult<PyFuture> {
        let (job, index) = (self.job.get()?.clone(), self.index);
        spawn(py, async move { job.container(index).await?.copy_to(source, &path).await })
    }

    fn forward_port(&self, py: Python<'_>, local: u16, port: u16) -> PyResult<PyFuture> {
        let (job, index) = (self.job.get()?.clone(), self.index);
        spawn(py, async move {
            let forward = job.forward_port(local, port, index).await?;
            Ok(PortForward { local_port: forward.local_port(), forward: Mutex::new(Some(forward)).into() })
        })
    }
}

#[pyclass(frozen)]
pub struct PortForward {
    #[pyo3(get)]
    local_port: u16,
    forward: ProcessBound<Mutex<Option<towline::PortForward>>>,
}

#[pymethods]
impl PortForward {
    fn close(&self) {
        if let Some(Ok(mut forward)) = self.forward.if_own().map(Mutex::lock) {
            *forward = None;
        }
    }
}
