//! The arguments of Python's `wait`, checked.

use crate::convert::to_exception;
use crate::fork::ProcessBound;
use crate::runtime::RUNTIME;
use pyo3::prelude::*;
use towline::{Client, Error, Follow};
use towline_core::syntax::duration;

/// How to wait. It can be made before the job, so that a mistake in it starts none.
#[pyclass(frozen, name = "Waiting")]
pub struct WaitOptions {
    pub follow: ProcessBound<Follow>,
}

impl WaitOptions {
    pub fn new(py: Python<'_>, client: &Client, timeout: Option<&str>, sinks: &[String]) -> PyResult<Self> {
        let _runtime = RUNTIME.enter();
        match follow_options(client, timeout, sinks) {
            Ok(follow) => Ok(Self { follow: follow.into() }),
            Err(error) => Err(to_exception(py, &error)),
        }
    }
}

fn follow_options(client: &Client, timeout: Option<&str>, sinks: &[String]) -> Result<Follow, Error> {
    let mut options = Follow::default();
    if let Some(text) = timeout {
        let timeout = duration::parse(text).map_err(|error| error.within("timeout"))?;
        options = options.timeout(timeout);
    }
    for url in sinks {
        options = options.sink(client.sink(url)?);
    }
    Ok(options)
}
