//! The options that belong to the pod as a whole.

use super::flag;
use super::json::{add, list, put};
use crate::syntax::placement::{Requirement, toleration};
use crate::syntax::{choice, duration, names};
use crate::{InputError, JobSpec};
use serde_json::{Value, json};

const SPOT_TAINTS: [&str; 3] = [
    "kubernetes.azure.com/scalesetpriority=spot:NoSchedule",
    "cloud.google.com/gke-spot=true:NoSchedule",
    "cloud.google.com/gke-preemptible=true:NoSchedule",
];
const GPU_TAINT: &str = "nvidia.com/gpu:NoSchedule";
const NODE_TERMS: [&str; 4] =
    ["affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms"];

pub fn apply(pod: &mut Value, spec: &JobSpec) -> Result<(), InputError> {
    for text in &spec.node_selector {
        let (key, value) = flag("node-selector", text, names::label)?;
        put(pod, &["nodeSelector", key], value);
    }
    for text in &spec.affinity {
        let requirement = flag("affinity", text, Requirement::parse)?;
        let terms = list(pod, &NODE_TERMS);
        if terms.is_empty() {
            terms.push(json!({}));
        }
        // Terms are alternatives, so a requirement holds only if it is in each.
        for term in terms {
            add(term, &["matchExpressions"], requirement.to_json());
        }
    }
    let spot = SPOT_TAINTS.into_iter().filter(|_| spec.spot == Some(true));
    let gpu = spec.gpu.filter(|count| *count > 0).map(|_| GPU_TAINT);
    for text in spec.tolerate.iter().map(String::as_str).chain(spot).chain(gpu) {
        add(pod, &["tolerations"], flag("tolerate", text, toleration)?);
    }
    if let Some(name) = &spec.priority_class {
        put(pod, &["priorityClassName"], flag("priority-class", name, names::object_name)?);
    }
    if let Some(name) = &spec.service_account {
        put(pod, &["serviceAccountName"], flag("service-account", name, names::object_name)?);
    }
    if let Some(policy) = &spec.restart_policy {
        put(pod, &["restartPolicy"], flag("restart-policy", policy, |policy| choice(policy, &["Never", "OnFailure"]))?);
    }
    if let Some(policy) = &spec.dns_policy {
        let policies = ["ClusterFirst", "ClusterFirstWithHostNet", "Default", "None"];
        put(pod, &["dnsPolicy"], flag("dns-policy", policy, |policy| choice(policy, &policies))?);
    }
    if let Some(is_shared) = spec.share_process_namespace {
        put(pod, &["shareProcessNamespace"], is_shared);
    }
    if let Some(group) = spec.fs_group {
        put(pod, &["securityContext", "fsGroup"], group);
    }
    for name in &spec.pull_secret {
        add(pod, &["imagePullSecrets"], json!({"name": flag("pull-secret", name, names::object_name)?}));
    }
    if let Some(text) = &spec.grace {
        put(pod, &["terminationGracePeriodSeconds"], flag("grace", text, duration::seconds)?);
    }
    Ok(())
}
