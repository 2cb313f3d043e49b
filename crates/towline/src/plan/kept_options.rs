//! Which of the options for warm pods and workers apply to a call.

use super::call::CallOptions;
use crate::error::Result;
use towline_core::{JobOptions, JobSpec};

pub fn has_tasks(spec: &JobSpec) -> bool {
    spec.array.is_some() || spec.each.is_some()
}

/// What a run has that a warm pod cannot give it.
pub fn obstacle_to_warm(spec: &JobSpec, has_manifests: bool) -> Option<&'static str> {
    let obstacles = [
        (has_tasks(spec) || spec.workers.is_some(), "--array, --each or --workers"),
        (has_manifests, "manifests, or a copy of a job that was not warm"),
        (spec.pod == Some(true), "--pod"),
        (spec.keep_entrypoint == Some(true) || spec.command.is_empty(), "the image's entrypoint in place of a COMMAND"),
    ];
    obstacles.into_iter().find_map(|(is_there, obstacle)| is_there.then_some(obstacle))
}

/// Takes out of the settings' options those for kept pods that this job cannot have. Only a caller's own are refused.
pub fn drop_inapplicable(defaults: &mut JobSpec, own: &JobSpec, call: &CallOptions) {
    let has_manifests = own.from.is_some() || !own.filename.is_empty();
    let fetches = !own.fetch.is_empty() || !defaults.fetch.is_empty();
    let fetches_unattended = call.leaves_job_unattended() && fetches;
    let has_obstacle = call.is_pool || fetches_unattended || obstacle_to_warm(own, has_manifests).is_some();
    if call.sends_only_objects || has_obstacle {
        defaults.warm = None;
    }
    if call.leaves_job_unattended() || !has_tasks(own) {
        defaults.workers = None;
    }
    let has_workers = own.workers.or(defaults.workers).is_some();
    defaults.slots = defaults.slots.filter(|_| has_workers);
    defaults.idle = defaults.idle.take().filter(|_| has_workers || own.warm.or(defaults.warm) == Some(true));
}

/// Gives a pool a task for each worker. A local job needs no kept pods, so it gets only the limit that they set.
pub fn adapt_to_call(spec: &mut JobSpec, call: &CallOptions) -> Result<Option<u32>> {
    if call.is_pool {
        spec.array = Some(format!("0-{}", spec.workers.get_or_insert(1).saturating_sub(1)));
    }
    if !call.local {
        return Ok(None);
    }
    let JobOptions { workers, slots, .. } = JobOptions::parse(spec)?;
    (spec.warm, spec.workers, spec.slots, spec.idle) = (None, None, None, None);
    Ok(workers.map(|workers| workers * slots.unwrap_or(1)))
}
