//! What the agent's parts read from a job's pod.

use crate::object::{items, template_of};
use crate::render::container;
use crate::render::helpers::{VOLUME, WORKDIR};
use crate::syntax::paths::{Fetch, JobPath, below};
use crate::{InputError, JobOptions, marks};
use serde_json::Value;
use towline_protocol::work::OutputPath;

pub const GRACE: &str = "terminationGracePeriodSeconds";
pub const DEFAULT_GRACE_SECONDS: u64 = 30;

/// The position of the main container among the pod's. A patch may have put others beside the one that Towline built.
pub fn main_container(object: &Value, options: &JobOptions) -> Result<usize, InputError> {
    let pod = template_of(object);
    let is_built = object["metadata"]["labels"][marks::RUNNER].is_string();
    let built = || items(&pod["spec"]["containers"]).position(|container| is_built && container["name"] == "main");
    container::main_container(pod, options).or_else(|unclear| built().ok_or(unclear))
}

pub fn grace_seconds(pod: &Value) -> u64 {
    pod["spec"][GRACE].as_u64().unwrap_or(DEFAULT_GRACE_SECONDS)
}

/// Whether a path lies in one of the volumes that its user gave the container.
pub fn is_in_volume(main: &Value, path: &JobPath) -> bool {
    let whole = path.within(main["workingDir"].as_str().unwrap_or(WORKDIR));
    let mounts = items(&main["volumeMounts"]).filter(|mount| mount["name"] != VOLUME);
    mounts.filter_map(|mount| mount["mountPath"].as_str()).any(|mount| below(&whole, mount).is_some())
}

/// The fetched paths, as a worker is told of them.
pub fn output_paths(main: &Value, fetches: &[Fetch]) -> Vec<OutputPath> {
    let output = |Fetch { path, .. }: &Fetch| OutputPath {
        path: path.text.clone(),
        is_folder: path.is_folder,
        is_in_volume: is_in_volume(main, path),
    };
    fetches.iter().map(output).collect()
}
