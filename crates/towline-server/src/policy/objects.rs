//! The rules for a submission's objects: their kinds and namespaces.

use super::pod::check_pod;
use super::resources::check_resources;
use super::review::{Review, is_on, text};
use crate::config::Policy;
use serde_json::Value;
use std::collections::HashSet;
use towline::internal::Principal;
use towline_core::object::{is_workload, kind, meta, template_of};
use towline_core::{marks, quoted};

/// The cluster fills in or trusts Secrets of other types, such as a service account's token.
const PLAIN_SECRET_TYPES: [&str; 6] = [
    "Opaque",
    "kubernetes.io/dockerconfigjson",
    "kubernetes.io/dockercfg",
    "kubernetes.io/basic-auth",
    "kubernetes.io/ssh-auth",
    "kubernetes.io/tls",
];

/// The rules that the objects break.
pub fn violations(policy: &Policy, objects: &[&Value], caller: &Principal) -> Vec<String> {
    let mut violations = Vec::new();
    let of_core_api = objects.iter().filter(|object| object["apiVersion"] == "v1");
    let brought = of_core_api.map(|object| (kind(object), meta(object, "namespace"), meta(object, "name"))).collect();
    for object in objects {
        check_object(&mut Review { policy, brought: &brought, object, violations: &mut violations }, caller);
    }
    let mut listed = HashSet::new();
    violations.retain(|violation| listed.insert(violation.clone()));
    violations
}

fn check_object(review: &mut Review<'_>, caller: &Principal) {
    let object = review.object;
    let namespace = meta(object, if kind(object) == "Namespace" { "name" } else { "namespace" });
    if !caller.can_see(namespace) {
        review.deny(format_args!("{} may not use the namespace {}", caller.name, quoted(namespace)), "");
    }
    if !namespace.is_empty() && !review.policy.allows_namespace(namespace) {
        review.deny(format_args!("the namespace {} is not allowed", quoted(namespace)), "namespaces");
    }
    match (text(&object["apiVersion"]), kind(object)) {
        _ if is_workload(object) => check_workload(review),
        ("v1", "ConfigMap") => {
            if meta(object, "name").starts_with(marks::AGENT_PREFIX) {
                review.deny("its name is that of the program which the jobs of others run", "");
            }
        }
        ("v1", "Secret") => {
            if !object["type"].is_null() && !PLAIN_SECRET_TYPES.contains(&text(&object["type"])) {
                review.deny(format_args!("a Secret may not have the type {}", object["type"]), "");
            }
        }
        // A custom kind of the same name is another thing.
        (_, other) if review.policy.kinds.has(other) && !["Job", "Pod"].contains(&other) => {}
        (version, other) => {
            review.deny(format_args!("the kind {} of {version} is not allowed", quoted(other)), "kinds");
        }
    }
}

fn check_workload(review: &mut Review<'_>) {
    let spec = &review.object["spec"];
    let is_bare = kind(review.object) == "Pod";
    let pod = if is_bare { spec } else { &spec["template"]["spec"] };
    if is_on(&spec["manualSelector"]) {
        review.deny("a selector of its own could take over the pods of others", "");
    }
    if is_bare && is_on(&pod["nodeName"]) {
        review.deny("a bare Pod with a nodeName would start before the service has recorded it", "");
    }
    let [own_uid, old_uid, ..] = marks::CONTROLLER_LABELS;
    for label in [own_uid, old_uid, marks::WARM, marks::OWNER] {
        if !template_of(review.object)["metadata"]["labels"][label].is_null() {
            review.deny(format_args!("the label {label} could pass its pods off as another's"), "");
        }
    }
    check_pod(review, pod);
    let count = |field: &str| spec[field].as_f64().filter(|_| !is_bare);
    let parallelism = count("parallelism").unwrap_or(1.0);
    let completions = count("completions").unwrap_or(f64::MAX);
    check_resources(review, pod, parallelism.min(completions).max(1.0));
}
