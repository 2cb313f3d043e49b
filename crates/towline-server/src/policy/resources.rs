//! The caps on what all of a job's pods may use at once.

use super::{Review, items};
use serde::Deserialize;
use serde_json::Value;
use towline_core::syntax::quantity;

/// A cap, with the words that the config file has for it.
#[derive(Debug, Deserialize)]
#[serde(try_from = "Value")]
pub struct Amount {
    value: f64,
    words: String,
}

impl TryFrom<Value> for Amount {
    type Error = String;

    fn try_from(written: Value) -> Result<Self, String> {
        let value = amount(&written).ok_or_else(|| format!("{written} is not a quantity such as 8 or \"64Gi\""))?;
        Ok(Self { value, words: written.as_str().map_or(written.to_string(), str::to_owned) })
    }
}

fn amount(written: &Value) -> Option<f64> {
    written.as_f64().or_else(|| quantity::value(written.as_str()?)).filter(|value| *value >= 0.0)
}

/// The larger of a container's request and limit, if it has either. One that cannot be read is endless.
fn demand(container: &Value, resource: &str) -> Option<f64> {
    let counts = |name: &str| match resource {
        "GPUs" => name.contains("gpu") || name.starts_with("nvidia.com/"),
        _ => name == resource,
    };
    let sum = |side: &str| {
        let named = container["resources"][side].as_object()?.iter().filter(|(name, _)| counts(name));
        named.map(|(_, written)| amount(written).unwrap_or(f64::INFINITY)).reduce(|sum, next| sum + next)
    };
    ["requests", "limits"].into_iter().filter_map(sum).reduce(f64::max)
}

impl Review<'_> {
    pub(super) fn resources(&mut self, pod: &Value, parallelism: f64) {
        let policy = self.policy;
        for (resource, cap, key) in [
            ("cpu", &policy.max_cpu, "max-cpu"),
            ("memory", &policy.max_memory, "max-memory"),
            ("GPUs", &policy.max_gpus, "max-gpus"),
        ] {
            let Some(cap) = cap else { continue };
            let (mut together, mut alone) = (0.0, 0.0_f64);
            let initial = items(&pod["initContainers"]).map(|init| (init, init["restartPolicy"] == "Always"));
            for (container, runs_throughout) in initial.chain(items(&pod["containers"]).map(|main| (main, true))) {
                match demand(container, resource) {
                    Some(wanted) if runs_throughout => together += wanted,
                    Some(wanted) => alone = alone.max(together + wanted),
                    // To name no amount is to take any, which would get around the cap.
                    None if resource == "GPUs" || demand(pod, resource).is_some_and(|whole| whole > 0.0) => {}
                    None => self.deny(format_args!("container {} must state its {resource}", container["name"]), key),
                }
                if resource != "GPUs" && demand(container, resource) == Some(0.0) {
                    self.deny(format_args!("container {} must state more {resource} than 0", container["name"]), key);
                }
            }
            let each = together.max(alone).max(demand(pod, resource).unwrap_or_default());
            if each * parallelism > cap.value * (1.0 + 1e-9) {
                let each =
                    if resource == "memory" { format!("{}Mi", (each / 1048576.0).ceil()) } else { each.to_string() };
                let asked = format!("{each} for each pod, and {parallelism} at once");
                self.deny(format_args!("it asks for more {resource} than {}: {asked}", cap.words), key);
            }
        }
    }
}
