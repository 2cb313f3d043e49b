//! Finds the fields of a job that a server has dropped.
//!
//! A server refuses a field that it does not know. One that it knows, and whose feature is turned off, it
//! drops without a word.

use crate::object::{items, kind, template_of};
use serde_json::Value;

/// A Job's fields that have a feature gate, each with the version in which that is first on by default.
const JOB_FIELDS: [(&str, &str); 5] = [
    ("backoffLimitPerIndex", "1.29"),
    ("maxFailedIndexes", "1.29"),
    ("podFailurePolicy", "1.26"),
    ("successPolicy", "1.31"),
    ("managedBy", "1.32"),
];
/// The same for a pod.
const POD_FIELDS: [(&str, &str); 5] = [
    ("schedulingGates", "1.27"),
    ("hostUsers", "1.33"),
    ("resources", "1.34"),
    ("resourceClaims", "1.34"),
    ("hostnameOverride", "1.35"),
];
/// The same for the items of a pod's lists.
const ITEM_FIELDS: [(&str, &str, &str); 4] = [
    ("initContainers", "restartPolicy", "1.29"),
    ("containers", "restartPolicy", "1.35"),
    ("containers", "restartPolicyRules", "1.35"),
    ("volumes", "image", "1.35"),
];

/// A field that was sent and is not in the server's copy.
#[derive(Debug, PartialEq)]
pub struct Dropped {
    /// Its name.
    pub field: &'static str,
    /// The first version that has it by default.
    pub version: &'static str,
}

fn is_lost(sent: &Value, stored: &Value, field: &str) -> bool {
    let says_something = match &sent[field] {
        Value::Null => false,
        Value::Array(list) => !list.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        _ => true,
    };
    says_something && stored[field].is_null()
}

/// The first field of the Job or Pod `sent` without which it would do something else, if `stored` lacks one.
pub fn dropped_field(sent: &Value, stored: &Value) -> Option<Dropped> {
    let (sent_pod, stored_pod) = (&template_of(sent)["spec"], &template_of(stored)["spec"]);
    let of_job = JOB_FIELDS.into_iter().filter(|(field, _)| is_lost(&sent["spec"], &stored["spec"], field));
    let of_pod = POD_FIELDS.into_iter().filter(|(field, _)| is_lost(sent_pod, stored_pod, field));
    let of_items = ITEM_FIELDS.into_iter().filter_map(|(list, field, version)| {
        let mut users = items(&sent_pod[list]).filter(|item| !item[field].is_null());
        let is_dropped = users.any(|item| {
            items(&stored_pod[list]).any(|copy| copy["name"] == item["name"] && is_lost(item, copy, field))
        });
        is_dropped.then_some((field, version))
    });
    of_job.chain(of_pod).chain(of_items).next().map(|(field, version)| Dropped { field, version })
}

/// The warning for a Job that runs all the same, but without the rule that keeps its attempts apart.
pub fn warning(sent: &Value, stored: &Value) -> Option<String> {
    let may_overlap = kind(sent) == "Job" && is_lost(&sent["spec"], &stored["spec"], "podReplacementPolicy");
    may_overlap.then(|| {
        "the cluster has dropped podReplacementPolicy, which needs Kubernetes 1.29, so two attempts may overlap".into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_dropped_field_is_found_and_an_added_or_empty_one_is_not() {
        let job = |spec: Value| json!({"kind": "Job", "spec": spec});
        let with_init = |init: Value| job(json!({"template": {"spec": {"initContainers": init}}}));
        let array = job(json!({"backoffLimitPerIndex": 0, "podReplacementPolicy": "Failed"}));
        assert_eq!(dropped_field(&array, &array), None);
        assert_eq!(dropped_field(&array, &job(json!({}))).unwrap().field, "backoffLimitPerIndex");
        assert!(warning(&array, &array).is_none() && warning(&array, &job(json!({}))).is_some());

        let sidecar = with_init(json!([{"name": "own", "restartPolicy": "Always"}]));
        let injected = with_init(json!([{"name": "mesh"}, {"name": "own", "restartPolicy": "Always"}]));
        assert_eq!(dropped_field(&sidecar, &injected), None);
        assert_eq!(dropped_field(&sidecar, &with_init(json!([{"name": "own"}]))).unwrap().field, "restartPolicy");

        let pod = |spec: Value| json!({"kind": "Pod", "spec": spec});
        assert_eq!(dropped_field(&pod(json!({"schedulingGates": [], "resources": {}})), &pod(json!({}))), None);
    }
}
