//! How long a job lives, and what its submitter does about it.

use super::json::{entry, list, put, remove};
use super::{flag, pod_template};
use crate::syntax::{choice, duration, names};
use crate::{InputError, JobSpec};
use serde_json::{Value, json};
use std::time::Duration;

/// What to do when a job's name is taken.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfExists {
    /// Replace a finished job, and refuse an active one.
    Replace,
    /// Replace a finished job, and take another name beside an active one.
    Rename,
    /// Follow the existing job if it is the same work.
    Attach,
    /// Always refuse.
    Fail,
}

/// The lifetime options, checked.
#[derive(Debug, Clone, Copy)]
pub struct Lifetime {
    /// What to do when the name is taken.
    pub if_exists: IfExists,
    /// The most that the whole job may take, in seconds.
    pub deadline: Option<u64>,
    /// The most that it may wait to start.
    pub start_timeout: Option<Duration>,
    /// Seconds between SIGTERM and SIGKILL.
    pub grace: Option<u64>,
    /// Whether the job ends with its main container.
    pub stop_sidecars: bool,
    /// Whether a signal leaves the job running.
    pub detach_on_interrupt: bool,
    /// The share of its pods whose output is followed.
    pub log_fraction: Option<f64>,
}

pub fn positive_seconds(text: &str) -> Result<u64, InputError> {
    match duration::seconds(text)? {
        0 => Err(InputError::expected(text, "a duration of 1s or more")),
        seconds => Ok(seconds),
    }
}

impl Lifetime {
    /// Reads them from `spec`.
    pub fn of(spec: &JobSpec) -> Result<Self, InputError> {
        let pick = |name, value: &Option<String>, choices: &[&'static str]| {
            flag(name, value.as_deref().unwrap_or(choices[0]), |value| choice(value, choices))
        };
        let share = |text: &str| {
            let share = text.parse().ok().filter(|share| (0.0..=1.0).contains(share));
            share.ok_or_else(|| InputError::expected(text, "a share from 0 to 1, such as 0.1"))
        };
        if let Some(priority) = spec.priority.filter(|priority| *priority > 100) {
            return Err(InputError::new(format!("--priority: {priority} is not from 0 to 100")));
        }
        let start_timeout = spec.start_timeout.as_deref().map(|text| flag("start-timeout", text, duration::parse));
        Ok(Self {
            if_exists: match pick("if-exists", &spec.if_exists, &["replace", "rename", "attach", "fail"])? {
                "replace" => IfExists::Replace,
                "rename" => IfExists::Rename,
                "attach" => IfExists::Attach,
                _ => IfExists::Fail,
            },
            deadline: spec.deadline.as_deref().map(|text| flag("deadline", text, positive_seconds)).transpose()?,
            start_timeout: start_timeout.transpose()?,
            grace: spec.grace.as_deref().map(|text| flag("grace", text, duration::seconds)).transpose()?,
            stop_sidecars: pick("sidecars", &spec.sidecars, &["wait", "stop"])? == "stop",
            detach_on_interrupt: pick("on-interrupt", &spec.on_interrupt, &["cancel", "detach"])? == "detach",
            log_fraction: spec.log_fraction.as_deref().map(|text| flag("log-fraction", text, share)).transpose()?,
        })
    }
}

pub fn apply(object: &mut Value, spec: &JobSpec) -> Result<(), InputError> {
    if let Some(seconds) = Lifetime::of(spec)?.deadline {
        put(object, &["spec", "activeDeadlineSeconds"], seconds);
    }
    if let Some(queue) = &spec.kueue {
        put(object, &["metadata", "labels", "kueue.x-k8s.io/queue-name"], flag("kueue", queue, names::job_name)?);
    }
    let ttl = spec.ttl.as_deref().filter(|text| *text != "never");
    let ttl = ttl.map(|text| flag("ttl", text, duration::seconds)).transpose()?;
    if object["kind"] == "Pod" {
        if spec.retries.is_some_and(|retries| retries > 0) || spec.survive_disruptions == Some(true) {
            return Err(InputError::new(
                "a bare Pod is never tried again, so it takes neither --retries nor --survive-disruptions",
            )
            .hint("run it as a Job"));
        }
        return Ok(());
    }
    let restarts_in_place = entry(pod_template(object), &["spec"])["restartPolicy"] == "OnFailure";
    let job = entry(object, &["spec"]);
    match (ttl, &spec.ttl) {
        (Some(seconds), _) => put(job, &["ttlSecondsAfterFinished"], seconds),
        (None, Some(_never)) => remove(job, "ttlSecondsAfterFinished"),
        (None, None) => {}
    }
    if let Some(retries) = spec.retries.or((!spec.command.is_empty()).then_some(0)) {
        let retries =
            i32::try_from(retries).map_err(|_| InputError::new(format!("--retries: {retries} is too many")))?;
        let counts_by_index = job.get("backoffLimitPerIndex").is_some();
        put(job, &[if counts_by_index { "backoffLimitPerIndex" } else { "backoffLimit" }], retries);
    }
    if spec.kueue.is_some() {
        put(job, &["suspend"], true);
    }
    if spec.survive_disruptions.or(spec.spot) == Some(true) {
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
