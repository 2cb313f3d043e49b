//! The options that belong to the pod as a whole.

use crate::json::{add_all, list, put};
use crate::limits::{Budget, size_of};
use crate::syntax::placement::{Requirement, toleration};
use crate::{InputError, JobOptions};
use serde_json::{Value, json};

const SPOT_TAINTS: [&str; 3] = [
    "kubernetes.azure.com/scalesetpriority=spot:NoSchedule",
    "cloud.google.com/gke-spot=true:NoSchedule",
    "cloud.google.com/gke-preemptible=true:NoSchedule",
];
const GPU_TAINT: &str = "nvidia.com/gpu:NoSchedule";
const NODE_TERMS: [&str; 4] =
    ["affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms"];

pub fn apply(pod: &mut Value, options: &JobOptions, budget: &Budget) -> Result<(), InputError> {
    for (key, value) in &options.node_selector {
        put(pod, &["nodeSelector", key], value.as_str());
    }
    if !options.affinity.is_empty() {
        let requirements: Vec<_> = options.affinity.iter().map(Requirement::to_json).collect();
        let terms = list(pod, &NODE_TERMS);
        if terms.is_empty() {
            terms.push(json!({}));
        }
        budget.check(terms.len(), requirements.iter().map(size_of).sum())?;
        // Terms are alternatives, so a requirement holds only if it is in each.
        for term in terms {
            add_all(term, &["matchExpressions"], requirements.clone());
        }
    }
    let mut tolerations = options.tolerate.clone();
    if options.spot == Some(true) {
        for taint in SPOT_TAINTS {
            tolerations.push(toleration(taint)?);
        }
    }
    if options.gpu.is_some_and(|count| count > 0) {
        tolerations.push(toleration(GPU_TAINT)?);
    }
    add_all(pod, &["tolerations"], tolerations);
    for (field, value) in [
        ("priorityClassName", options.priority_class.as_deref()),
        ("serviceAccountName", options.service_account.as_deref()),
        ("restartPolicy", options.restart_policy),
        ("dnsPolicy", options.dns_policy),
    ] {
        if let Some(value) = value {
            put(pod, &[field], value);
        }
    }
    if let Some(is_shared) = options.share_process_namespace {
        put(pod, &["shareProcessNamespace"], is_shared);
    }
    if let Some(group) = options.fs_group {
        put(pod, &["securityContext", "fsGroup"], group);
    }
    add_all(pod, &["imagePullSecrets"], options.pull_secret.iter().map(|name| json!({"name": name})));
    if let Some(seconds) = options.grace {
        put(pod, &["terminationGracePeriodSeconds"], seconds);
    }
    Ok(())
}
