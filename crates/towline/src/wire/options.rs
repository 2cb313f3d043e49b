//! Which of a job's options travel to a service.

use serde::{Serialize, Serializer};
use serde_json::Value;
use towline_core::option::Property;
use towline_core::{JobSpec, spec};

/// Leaves out the options that name the caller's files or variables, and so mean nothing to the service, and
/// those that are not set, which an earlier service may not know.
pub fn serialize_sendable<S: Serializer>(all: &JobSpec, serializer: S) -> Result<S::Ok, S::Error> {
    let mut sendable = spec::select(all, |option| !option.has(Property::ReadByCaller));
    sendable.command = all.command.clone();
    let mut options = serde_json::to_value(sendable).map_err(serde::ser::Error::custom)?;
    if let Value::Object(options) = &mut options {
        options.retain(|_, value| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty));
    }
    options.serialize(serializer)
}
