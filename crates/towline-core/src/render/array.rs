//! Makes a Job an array of tasks.

use super::container::main_container;
use crate::job_files::Tasks;
use crate::json::{entry, put, remove, replace_by};
use crate::object::{meta, pod_template};
use crate::{InputError, JobOptions, marks};
use serde_json::{Value, json};

const LONGEST_HOSTNAME: usize = 63;

pub fn from_annotation(variable: &str, annotation: &str) -> Value {
    json!({"name": variable, "valueFrom": {"fieldRef": {"fieldPath": format!("metadata.annotations['{annotation}']")}}})
}

pub fn apply(object: &mut Value, options: &JobOptions, tasks: Option<&Tasks>) -> Result<(), InputError> {
    if let Some(seconds) = options.task_deadline {
        put(pod_template(object), &["spec", "activeDeadlineSeconds"], seconds);
    }
    if let Some(tasks) = tasks {
        index(object, options, tasks)?;
    }
    match options.fail_fast.filter(|_| object["spec"].get("backoffLimitPerIndex").is_some()) {
        Some(true) => put(object, &["spec", "maxFailedIndexes"], 0),
        Some(false) => remove(&mut object["spec"], "maxFailedIndexes"),
        None => {}
    }
    Ok(())
}

fn index(object: &mut Value, options: &JobOptions, tasks: &Tasks) -> Result<(), InputError> {
    if object["kind"] == "Pod" || pod_template(object)["spec"]["restartPolicy"] != "Never" {
        return Err(InputError::new("--array and --each need a Job with restartPolicy: Never"));
    }
    let count = tasks.indexes.len();
    let name = meta(object, "name");
    let room = LONGEST_HOSTNAME - format!("-{}", count - 1).len();
    if name.len() > room || name.contains('.') {
        return Err(InputError::new(format!("the name of {count} tasks may have {room} characters and no dot"))
            .hint("choose a shorter --name, or use --prefix"));
    }
    let pod = pod_template(object);
    let main = main_container(pod, options)?;
    let variable = from_annotation("TOWLINE_INDEX", marks::COMPLETION_INDEX);
    replace_by(&mut pod["spec"]["containers"][main], &["env"], "name", [variable]);
    let job = entry(object, &["spec"]);
    let earlier_limit = job["parallelism"].as_u64().filter(|limit| job["completions"].as_u64() > Some(*limit));
    let at_once = tasks.at_once.map(u64::from).or(earlier_limit).unwrap_or(u64::MAX).min(count as u64);
    let retries = job.get("backoffLimitPerIndex").or(job.get("backoffLimit")).cloned().unwrap_or(0.into());
    remove(job, "backoffLimit");
    for (field, value) in [
        ("completionMode", "Indexed".into()),
        ("completions", count.into()),
        ("parallelism", at_once.into()),
        ("backoffLimitPerIndex", retries),
    ] {
        put(job, &[field], value);
    }
    Ok(())
}
