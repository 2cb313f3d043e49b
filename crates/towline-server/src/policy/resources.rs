//! The caps on what all of a job's pods may use at once.

use super::review::{Review, items};
use crate::config::parse_amount;
use serde_json::Value;

/// The larger of a container's request and limit, if it has either. One that cannot be read is endless.
fn demand(container: &Value, resource: &str) -> Option<f64> {
    let counts = |name: &str| match resource {
        "GPUs" => name.contains("gpu") || name.starts_with("nvidia.com/"),
        _ => name == resource,
    };
    let sum = |side: &str| {
        let named = container["resources"][side].as_object()?.iter().filter(|(name, _)| counts(name));
        named.map(|(_, written)| parse_amount(written).unwrap_or(f64::INFINITY)).reduce(|sum, next| sum + next)
    };
    ["requests", "limits"].into_iter().filter_map(sum).reduce(f64::max)
}

pub fn check_resources(review: &mut Review<'_>, pod: &Value, parallelism: f64) {
    let policy = review.policy;
    for (resource, cap, key) in [
        ("cpu", &policy.max_cpu, "max-cpu"),
        ("memory", &policy.max_memory, "max-memory"),
        ("GPUs", &policy.max_gpus, "max-gpus"),
    ] {
        let Some(cap) = cap else { continue };
        let of_pod = demand(pod, resource).unwrap_or_default();
        let mut together = 0.0;
        let mut alone = 0.0_f64;
        let initial = items(&pod["initContainers"]).map(|init| (init, init["restartPolicy"] == "Always"));
        for (container, runs_throughout) in initial.chain(items(&pod["containers"]).map(|main| (main, true))) {
            match demand(container, resource) {
                Some(wanted) if runs_throughout => together += wanted,
                Some(wanted) => alone = alone.max(together + wanted),
                // To name no amount is to take any, which would get around the cap.
                None if resource == "GPUs" || of_pod > 0.0 => {}
                None => review.deny(format_args!("container {} must state its {resource}", container["name"]), key),
            }
            if resource != "GPUs" && demand(container, resource) == Some(0.0) {
                review.deny(format_args!("container {} must state more {resource} than 0", container["name"]), key);
            }
        }
        let each = together.max(alone).max(of_pod);
        if each * parallelism > cap.value * (1.0 + 1e-9) {
            let each = if resource == "memory" { format!("{}Mi", (each / 1048576.0).ceil()) } else { each.to_string() };
            let asked = format!("{each} for each pod, and {parallelism} at once");
            review.deny(format_args!("it asks for more {resource} than {}: {asked}", cap.words), key);
        }
    }
}
