//! Takes back what Kueue writes into a job when it admits it, so that a copy can be admitted anew.

use crate::json::{entry, put, remove};
use crate::marks;
use crate::object::{kind, pod_template};
use serde_json::{Value, json};

const PREFIX: &str = "kueue.x-k8s.io/";
/// Holds the job's own placement, to which Kueue adds that of a resource flavor.
const PLACEMENT: &str = "towline.dev/placement";
const PLACEMENT_FIELDS: [&str; 2] = ["nodeSelector", "tolerations"];
/// Labels and annotations of one admission. The others with Kueue's prefix are the user's requests.
const MARKS: [&str; 12] = [
    "workload",
    "workload-slice-name",
    "prebuilt-workload-name",
    "podset",
    "cluster-queue-name",
    "local-queue-name",
    "managed",
    "role-hash",
    "tas",
    "multikueue-origin",
    "original-node-selectors",
    "original-pod-sets-info",
];
/// These name the nodes that an autoscaler provided for one admission.
const PROVISIONING_MARKS: [&str; 2] = ["/consume-provisioning-request", "/provisioning-class-name"];

fn pod_of(object: &Value) -> &Value {
    if kind(object) == "Pod" { object } else { &object["spec"]["template"] }
}

/// Whether Kueue may have changed this Job or Pod.
pub fn is_managed(object: &Value) -> bool {
    object["metadata"]["labels"].get(marks::KUEUE_QUEUE).is_some()
        || pod_of(object)["metadata"]["annotations"].get(format!("{PREFIX}workload")).is_some()
}

fn placement(object: &Value) -> Value {
    let spec = &pod_of(object)["spec"];
    json!({"nodeSelector": spec["nodeSelector"], "tolerations": spec["tolerations"]})
}

/// Notes a new job's placement on it, since its owner may not be allowed to read Kueue's own record.
pub fn note_placement(object: &mut Value) {
    let note = placement(object).to_string();
    put(object, &["metadata", "annotations", PLACEMENT], note);
}

fn noted_placement(object: &Value) -> Option<Value> {
    serde_json::from_str(object["metadata"]["annotations"][PLACEMENT].as_str()?).ok()
}

/// Whether the job has a node selector, and nothing on it says which part is Kueue's.
pub fn has_unexplained_selector(object: &Value) -> bool {
    noted_placement(object).is_none() && !pod_of(object)["spec"]["nodeSelector"].is_null()
}

fn set_placement(object: &mut Value, original: &Value) {
    let pod = pod_template(object);
    for field in PLACEMENT_FIELDS {
        match original.get(field).filter(|value| !value.is_null()) {
            Some(value) => put(pod, &["spec", field], value.clone()),
            None => remove(entry(pod, &["spec"]), field),
        }
    }
}

/// Gives a job the placement and size that it asked for, from a pod set of its Workload.
pub fn restore(object: &mut Value, pod_set: &Value) {
    set_placement(object, &pod_set["template"]["spec"]);
    note_placement(object);
    // Kueue may admit such a job with fewer pods.
    let annotations = object["metadata"]["annotations"].clone();
    if pod_set["count"].is_u64() && annotations.get(format!("{PREFIX}job-min-parallelism")).is_some() {
        put(object, &["spec", "parallelism"], pod_set["count"].clone());
        if annotations[format!("{PREFIX}job-completions-equal-parallelism")] == "true" {
            put(object, &["spec", "completions"], pod_set["count"].clone());
        }
    }
}

/// Removes the marks of an admission from a Job or Pod that was read from a cluster.
pub(super) fn drop_marks(object: &mut Value) {
    if !is_managed(object) {
        return;
    }
    if let Some(original) = noted_placement(object) {
        set_placement(object, &original);
    }
    let is_mark = |name: &str| {
        name.strip_prefix(PREFIX).is_some_and(|name| MARKS.contains(&name))
            || PROVISIONING_MARKS.iter().any(|ending| name.ends_with(ending))
    };
    for root in ["", "/spec/template"] {
        for map in ["labels", "annotations"] {
            if let Some(Value::Object(fields)) = object.pointer_mut(&format!("{root}/metadata/{map}")) {
                fields.retain(|name, _| !is_mark(name));
            }
        }
        if let Some(Value::Array(gates)) = object.pointer_mut(&format!("{root}/spec/schedulingGates")) {
            gates.retain(|gate| !gate["name"].as_str().is_some_and(|name| name.starts_with(PREFIX)));
        }
    }
}
