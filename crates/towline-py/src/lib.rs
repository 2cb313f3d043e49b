//! The native part of the Python package. Values cross as JSON, and `python/towline` gives them types.

mod client;
mod convert;
mod executor;
mod fork;
mod inside;
mod job;
mod launcher;
mod queries;
mod runtime;
mod stream;
mod updates;
mod wait_options;

use pyo3::prelude::*;
use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;

/// Runs the `towline` command. `itself` is the command line that starts it again.
#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<OsString>, itself: Vec<PathBuf>) -> i32 {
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
    use super::{
        client::Client, executor::Executor, fork::after_fork, fork::before_fork, inside::PortForward, inside::Running,
        inside::Target, job::Job, launcher::Launcher, main, option_shapes, stream::JsonStream,
        wait_options::WaitOptions,
    };
}
