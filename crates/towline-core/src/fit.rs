//! Whether a node could take a pod if it were empty. It helps choose a cluster; Kubernetes still schedules.

use crate::manifest::bundle::Bundle;
use crate::object::kind;
use crate::syntax::placement::Requirement;
use crate::syntax::quantity;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn amount(quantity: &Value) -> f64 {
    quantity.as_f64().or_else(|| quantity::value(quantity.as_str()?)).unwrap_or(0.0)
}

/// What the pod asks for. A limit with no request is also the request.
fn requests(pod: &Value) -> BTreeMap<&str, f64> {
    let mut total = BTreeMap::<_, f64>::new();
    let together =
        items(&pod["containers"]).chain(items(&pod["initContainers"]).filter(|init| init["restartPolicy"] == "Always"));
    let alone = items(&pod["initContainers"]).map(|container| (container, false));
    for (container, adds_up) in together.map(|container| (container, true)).chain(alone) {
        let sides =
            ["limits", "requests"].into_iter().filter_map(|side| container["resources"][side].as_object()).flatten();
        for (name, wanted) in sides.map(|(name, wanted)| (name.as_str(), amount(wanted))).collect::<BTreeMap<_, _>>() {
            let sum = total.entry(name).or_default();
            *sum = if adds_up { *sum + wanted } else { sum.max(wanted) };
        }
    }
    total
}

fn tolerates(toleration: &Value, taint: &Value) -> bool {
    let agrees = |field: &str| toleration[field].as_str().is_none_or(|own| own.is_empty() || taint[field] == own);
    let has_value = toleration["value"].as_str().unwrap_or_default() == taint["value"].as_str().unwrap_or_default();
    agrees("key") && agrees("effect") && (toleration["operator"] == "Exists" || has_value)
}

/// Whether each job of the bundle fits one of these nodes.
pub fn fits_among(bundle: &Bundle, nodes: &[Value]) -> bool {
    bundle.workloads.iter().map(|workload| &workload.document.object).all(|object| {
        let pod = if kind(object) == "Pod" { &object["spec"] } else { &object["spec"]["template"]["spec"] };
        nodes.iter().any(|node| fits(pod, node))
    })
}

/// Whether the pod with this spec fits the node's size, labels and taints.
pub fn fits(pod: &Value, node: &Value) -> bool {
    let labels = BTreeMap::<String, String>::deserialize(&node["metadata"]["labels"]).unwrap_or_default();
    let meets = |term: &Value| {
        items(&term["matchExpressions"])
            .all(|rule| Requirement::from_json(rule).is_some_and(|rule| rule.holds_for(&labels)))
    };
    let terms = &pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
    let mut taints = items(&node["spec"]["taints"]).filter(|taint| taint["effect"] != "PreferNoSchedule");
    pod["nodeSelector"]
        .as_object()
        .into_iter()
        .flatten()
        .all(|(key, value)| labels.get(key).is_some_and(|own| value == own))
        && (terms.is_null() || items(terms).any(meets))
        && taints.all(|taint| items(&pod["tolerations"]).any(|toleration| tolerates(toleration, taint)))
        && requests(pod).into_iter().all(|(name, wanted)| wanted <= amount(&node["status"]["allocatable"][name]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::JobSpec;
    use crate::render::{Context, build};
    use serde_json::json;

    #[test]
    fn size_labels_and_taints_all_count() {
        let node = json!({
            "metadata": {"labels": {"zone": "a", "cores": "8"}},
            "spec": {"taints": [{"key": "dedicated", "value": "gpu", "effect": "NoSchedule"}]},
            "status": {"allocatable": {"cpu": "7900m", "memory": "16Gi", "nvidia.com/gpu": "1"}},
        });
        let fit = |spec: JobSpec| {
            let options = crate::JobOptions::parse(&spec.image("app").pod(true)).unwrap();
            fits(&build(&options, "job", &Context::default()).unwrap()["spec"], &node)
        };
        let allowed = || JobSpec::default().tolerate("dedicated=gpu");
        assert!(fit(allowed().cpu("7:99").memory("16Gi").gpu(1).node_selector("zone=a").affinity("cores>4")));
        let misfits = [
            JobSpec::default(),
            JobSpec::default().tolerate("dedicated=cpu"),
            allowed().cpu(":8"),
            allowed().gpu(2),
            allowed().node_selector("zone=b"),
            allowed().affinity("!zone"),
        ];
        assert_eq!(misfits.map(fit), [false; 6]);
    }
}
