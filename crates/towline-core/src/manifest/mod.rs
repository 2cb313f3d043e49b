//! Users' own manifests. They stay JSON values, so that fields Towline does not know survive.

pub mod bundle;
pub mod copy;
pub mod patch;
mod placeholders;
mod read;

pub use read::{LARGEST_FILE, read};

use serde_json::Value;

/// One object of a manifest.
#[derive(Clone, PartialEq)]
pub struct Document {
    /// The object.
    pub object: Value,
    /// The file that it came from, for messages; empty for a job built from options.
    pub file: String,
}

/// An object's kind.
pub fn kind(object: &Value) -> &str {
    object["kind"].as_str().unwrap_or_default()
}

/// A text field of an object's metadata.
pub fn meta<'a>(object: &'a Value, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap_or_default()
}

/// An object as `kind/name`.
pub fn title(object: &Value) -> String {
    let name = Some(meta(object, "name")).filter(|name| !name.is_empty()).unwrap_or(meta(object, "generateName"));
    format!("{}/{name}", kind(object).to_lowercase())
}

/// Whether an object is a Job or a Pod, and not a custom kind of the same name.
pub fn is_workload(object: &Value) -> bool {
    matches!((object["apiVersion"].as_str(), kind(object)), (Some("batch/v1"), "Job") | (Some("v1"), "Pod"))
}

/// Calls `visit` on each container of a Job or Pod, init containers too.
pub fn for_each_container(object: &mut Value, mut visit: impl FnMut(&mut Value)) {
    let pod = if kind(object) == "Pod" { "/spec" } else { "/spec/template/spec" };
    for list in ["initContainers", "containers"] {
        let containers = object.pointer_mut(&format!("{pod}/{list}")).and_then(Value::as_array_mut);
        containers.into_iter().flatten().for_each(&mut visit);
    }
}

/// Calls `visit` on each variable of each container.
pub fn for_each_variable(object: &mut Value, mut visit: impl FnMut(&mut serde_json::Map<String, Value>)) {
    for_each_container(object, |container| {
        let variables = container.get_mut("env").and_then(Value::as_array_mut);
        variables.into_iter().flatten().filter_map(Value::as_object_mut).for_each(&mut visit);
    });
}
