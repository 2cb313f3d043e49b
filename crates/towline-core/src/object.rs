//! Reads Kubernetes objects as JSON values, so that fields which Towline does not know survive.

use crate::json::entry;
use serde_json::Value;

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

/// The items of a list; none if it is anything else.
pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

/// The part of a Job or Pod that has the pod's metadata and spec, to read.
pub fn template_of(object: &Value) -> &Value {
    if kind(object) == "Pod" { object } else { &object["spec"]["template"] }
}

/// The containers of a pod's spec, init containers first.
pub fn containers_in(pod: &Value) -> impl Iterator<Item = &Value> {
    items(&pod["initContainers"]).chain(items(&pod["containers"]))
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

/// The part of a Job or Pod that has the pod's metadata and spec.
pub fn pod_template(object: &mut Value) -> &mut Value {
    if object["kind"] == "Pod" { object } else { entry(object, &["spec", "template"]) }
}
