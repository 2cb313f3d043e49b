//! Values and errors on their way between Rust and Python.

use pyo3::prelude::*;
use towline::{Error, ErrorKind};

/// The package's exception for an error. If that cannot be made, it is the exception that says why.
pub fn to_exception(py: Python<'_>, error: &Error) -> PyErr {
    match new_exception(py, error) {
        Ok(exception) => PyErr::from_value(exception),
        Err(failure) => failure,
    }
}

fn new_exception<'py>(py: Python<'py>, error: &Error) -> PyResult<Bound<'py, PyAny>> {
    let kind = format!("{:?}", error.kind());
    let reason = error.reason().map(|reason| reason.to_string());
    let errors = py.import("towline._errors")?;
    errors.call_method1("from_native", (kind, error.to_string(), error.hint(), reason))
}

pub fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::json!(value).to_string()
}

pub fn from_json<T: serde::de::DeserializeOwned>(text: &str) -> Result<T, Error> {
    serde_json::from_str(text).map_err(|error| Error::new(ErrorKind::Invalid, error.to_string()))
}

pub fn from_value<T: serde::de::DeserializeOwned>(value: serde_json::Value) -> Result<T, Error> {
    serde_json::from_value(value).map_err(|error| Error::new(ErrorKind::Invalid, error.to_string()))
}
