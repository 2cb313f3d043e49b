//! How much CPU and memory the helpers ask for.

use crate::json::put;
use crate::marks;
use crate::object::{for_each_container, pod_template};
use crate::syntax::quantity;
use serde_json::Value;

const MIB: u64 = 1 << 20;

/// A resource, with the helpers' amounts of it in thousandths of a CPU or in bytes.
struct Resource {
    name: &'static str,
    /// How many of those units make 1.
    scale: f64,
    request: u64,
    /// The limit where it is reserved, or counts against a bound.
    modest_limit: u64,
    limit: u64,
}

const CPU: Resource = Resource { name: "cpu", scale: 1000.0, request: 10, modest_limit: 100, limit: 1000 };
const MEMORY: Resource =
    Resource { name: "memory", scale: 1.0, request: 16 * MIB, modest_limit: 64 * MIB, limit: 256 * MIB };

/// What a namespace's LimitRanges allow a container of one resource, in CPUs or bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Range {
    /// The least request.
    pub min: Option<f64>,
    /// The largest limit.
    pub max: Option<f64>,
    /// The most that the limit may be, as a multiple of the request.
    pub ratio: Option<f64>,
}

/// What is known to bound the helpers' resources.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Constraints {
    /// The range for CPU.
    pub cpu: Range,
    /// The range for memory.
    pub memory: Range,
    /// Whether a quota, or a maximum for the pod, leaves them little.
    pub is_tight: bool,
    /// Whether the namespace's defaults make the job's own containers Guaranteed.
    pub is_guaranteed: bool,
}

fn amount(written: &Value) -> Option<f64> {
    written.as_f64().or_else(|| quantity::value(written.as_str()?))
}

impl Resource {
    fn units(&self, amount: f64) -> u64 {
        (amount * self.scale).round() as u64
    }

    fn write(&self, units: u64) -> String {
        match self.name {
            "cpu" if units.is_multiple_of(1000) => (units / 1000).to_string(),
            "cpu" => format!("{units}m"),
            _ if units.is_multiple_of(MIB) => format!("{}Mi", units / MIB),
            _ => units.to_string(),
        }
    }

    /// The request and the limit that are nearest to `wanted_limit` and the usual request.
    fn fit(&self, wanted_limit: u64, range: Range, is_guaranteed: bool) -> (u64, u64) {
        let min = range.min.map_or(1, |min| self.units(min));
        let max = range.max.map_or(u64::MAX, |max| self.units(max));
        let limit = wanted_limit.max(self.request).min(max).max(min);
        let request = if is_guaranteed { limit } else { self.request.max(min).min(limit) };
        let Some(ratio) = range.ratio else { return (request, limit) };
        // Lowering the limit costs the user less than raising the request.
        let allowed_limit = (request as f64 * ratio) as u64;
        let limit = limit.min(allowed_limit.max(self.modest_limit)).max(request);
        let needed_request = (limit as f64 / ratio).ceil() as u64;
        (request.max(needed_request).min(limit), limit)
    }
}

fn own_containers<'a>(pod: &'a Value, list: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    pod[list].as_array().into_iter().flatten().filter(|container| !is_helper(container))
}

/// Whether a container is one that Towline adds.
pub fn is_helper(container: &Value) -> bool {
    marks::HELPERS.iter().any(|name| container["name"] == *name)
}

/// Whether the pod with this spec would be of the class Guaranteed, if it had no helpers.
pub fn is_guaranteed(pod: &Value) -> bool {
    let is_fixed = |resources: &Value, name: &str| {
        let limit = amount(&resources["limits"][name]);
        limit.is_some() && amount(&resources["requests"][name]).is_none_or(|request| Some(request) == limit)
    };
    let mut containers = own_containers(pod, "initContainers").chain(own_containers(pod, "containers"));
    containers.all(|container| is_fixed(&container["resources"], "cpu") && is_fixed(&container["resources"], "memory"))
}

/// Sets the requests and limits of the helpers of a Job or Pod.
pub fn set_resources(object: &mut Value, constraints: &Constraints) {
    let pod = &pod_template(object)["spec"];
    let is_guaranteed = constraints.is_guaranteed || is_guaranteed(pod);
    let is_sparing = is_guaranteed || constraints.is_tight || pod["resources"]["limits"].is_object();
    let first = own_containers(pod, "containers").next();
    let own_limits = first.map(|container| container["resources"]["limits"].clone()).unwrap_or_default();
    for_each_container(object, |container| {
        if !is_helper(container) {
            return;
        }
        for (resource, range) in [(CPU, constraints.cpu), (MEMORY, constraints.memory)] {
            let runs_alone = container["name"] != marks::HOLD_CONTAINER;
            let wanted_limit = match amount(&own_limits[resource.name]) {
                _ if !is_sparing => resource.limit,
                // An init container adds nothing to the pod, up to what the pod has anyway.
                Some(own) if runs_alone => resource.units(own).min(resource.limit),
                _ => resource.modest_limit,
            };
            let (request, limit) = resource.fit(wanted_limit, range, is_guaranteed);
            put(container, &["resources", "requests", resource.name], resource.write(request));
            put(container, &["resources", "limits", resource.name], resource.write(limit));
        }
    });
}
