//! How long a job lives, and what its submitter does about it.

use crate::json::{entry, list, put, remove};
use crate::object::pod_template;
use crate::syntax::values::{IfExists, OnInterrupt, Sidecars, Ttl};
use crate::{InputError, JobOptions, marks};
use serde_json::{Value, json};
use std::time::Duration;

/// The rules that a job's submitter enforces.
#[derive(Debug, Clone, Copy)]
pub struct Lifetime {
    /// What to do when the name is taken.
    pub if_exists: IfExists,
    /// The most that it may wait to start.
    pub start_timeout: Option<Duration>,
    /// Whether the job ends with its main container.
    pub stop_sidecars: bool,
    /// Whether a signal leaves the job running.
    pub detach_on_interrupt: bool,
    /// The share of its pods whose output is followed.
    pub log_fraction: Option<f64>,
}

impl Lifetime {
    /// The rules of `options`, and where those say nothing, of `defaults`.
    pub fn of(options: &JobOptions, defaults: &JobOptions) -> Self {
        // A copy's other containers served the command that a new one replaces. Without one, they are its work too.
        let sidecars_of_a_copy = (options.from.is_some() && !options.command.is_empty()).then_some(Sidecars::Stop);
        Self {
            if_exists: options.if_exists.or(defaults.if_exists).unwrap_or(IfExists::Replace),
            start_timeout: options.start_timeout.or(defaults.start_timeout),
            stop_sidecars: options.sidecars.or(defaults.sidecars).or(sidecars_of_a_copy) == Some(Sidecars::Stop),
            detach_on_interrupt: options.on_interrupt.or(defaults.on_interrupt) == Some(OnInterrupt::Detach),
            log_fraction: options.log_fraction.or(defaults.log_fraction),
        }
    }
}

impl Default for Lifetime {
    fn default() -> Self {
        Self::of(&JobOptions::default(), &JobOptions::default())
    }
}

pub fn apply(object: &mut Value, options: &JobOptions) -> Result<(), InputError> {
    if let Some(seconds) = options.deadline {
        put(object, &["spec", "activeDeadlineSeconds"], seconds);
    }
    if let Some(queue) = &options.kueue {
        put(object, &["metadata", "labels", marks::KUEUE_QUEUE], queue.as_str());
    }
    // A new command is tried once, whatever the manifest allowed the old one.
    let retries = options.retries.or((!options.command.is_empty()).then_some(0));
    if retries == Some(0) && options.restart_policy.is_none() {
        // The kubelet would start a failed container again before any controller counted it.
        put(pod_template(object), &["spec", "restartPolicy"], "Never");
    }
    if object["kind"] == "Pod" {
        if options.retries.is_some_and(|retries| retries > 0) || options.survive_disruptions == Some(true) {
            return Err(InputError::new(
                "a bare Pod is never tried again, so it takes neither --retries nor --survive-disruptions",
            )
            .hint("run it as a Job"));
        }
        return Ok(());
    }
    let restarts_in_place = entry(pod_template(object), &["spec"])["restartPolicy"] == "OnFailure";
    let job = entry(object, &["spec"]);
    match options.ttl {
        Some(Ttl::Seconds(seconds)) => put(job, &["ttlSecondsAfterFinished"], seconds),
        Some(Ttl::Never) => remove(job, "ttlSecondsAfterFinished"),
        None => {}
    }
    if let Some(retries) = retries {
        let counts_by_index = job.get("backoffLimitPerIndex").is_some();
        put(job, &[if counts_by_index { "backoffLimitPerIndex" } else { "backoffLimit" }], retries);
    }
    if options.kueue.is_some() {
        put(job, &["suspend"], true);
    }
    if options.survive_disruptions.or(options.spot) == Some(true) {
        if restarts_in_place {
            return Err(InputError::new(
                "surviving disruptions needs restartPolicy: Never, and this job has OnFailure",
            ));
        }
        let rule = json!({"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]});
        let rules = list(job, &["podFailurePolicy", "rules"]);
        if !rules.contains(&rule) {
            rules.insert(0, rule);
        }
        put(job, &["podReplacementPolicy"], "Failed");
    }
    Ok(())
}
