//! Turns the Job of an array into that of its workers, and back.

use super::pod::{grace_seconds, main_container, output_paths};
use crate::dealing::Rules;
use crate::job_files::FilesAnnotation;
use crate::json::{entry, list, put, remove};
use crate::object::{for_each_container, items, meta, pod_template, template_of};
use crate::render::helpers::drop_where;
use crate::syntax::quantity;
use crate::{InputError, JobOptions, marks};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use towline_protocol::launch::Launch;
use towline_protocol::work::{Assignment, MOST_SLOTS, SCRATCH};

const DEFAULT_IDLE_SECONDS: u64 = 600;
const SCRATCH_VOLUME: &str = "towline-scratch";
/// The fields of a Job's spec that are about tasks in an array, and about workers here.
const REPLACED: [&str; 6] =
    ["completions", "parallelism", "backoffLimitPerIndex", "maxFailedIndexes", "podFailurePolicy", "successPolicy"];
const POD_DEADLINE: &str = "activeDeadlineSeconds";
/// A worker that was killed or told to stop is replaced, and one that has ended itself is not.
const CODES_OF_SIGNALS: [u8; 2] = [137, 143];
const MOST_REPLACEMENTS: u32 = 1000;

/// What the Job of workers notes of them, and of the array that it stands for.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Workers {
    /// `--workers`.
    pub count: u32,
    /// How many tasks each runs at once.
    pub slots: u32,
    /// Whether `--slots` said so.
    pub has_chosen_slots: bool,
    /// `--idle`, in seconds.
    pub idle: u64,
    /// The array's own values of the fields that were replaced.
    array: Map<String, Value>,
    task_deadline: Option<u64>,
}

/// How long a warm pod or a worker waits for work.
pub fn idle_seconds(options: &JobOptions) -> u64 {
    options.idle.unwrap_or(DEFAULT_IDLE_SECONDS)
}

impl Workers {
    /// The note that a Job bears.
    pub fn on(object: &Value) -> Option<Self> {
        serde_json::from_str(object["metadata"]["annotations"][marks::WORKERS].as_str()?).ok()
    }

    /// How the tasks of the Job that bears it are dealt, and what they have in common.
    pub fn dealing(&self, object: &Value, options: &JobOptions) -> Result<(Rules, Assignment), InputError> {
        let pod = template_of(object);
        let main = &pod["spec"]["containers"][main_container(object, options)?];
        let number = |field: &str| self.array.get(field)?.as_u64().and_then(|number| u32::try_from(number).ok());
        let counted = || format!("0-{}", number("completions").unwrap_or(1).saturating_sub(1));
        let policy = self.array.get("podFailurePolicy");
        let rules = Rules {
            indexes: Some(FilesAnnotation::on(object).and_then(|files| files.array).unwrap_or_else(counted)),
            workers: self.count,
            slots: self.slots,
            at_once: number("parallelism"),
            retries: number("backoffLimitPerIndex").unwrap_or(0),
            survives_disruptions: policy.is_some_and(|it| items(&it["rules"]).any(|rule| rule["action"] == "Ignore")),
            fails_fast: self.array.contains_key("maxFailedIndexes"),
            fetches: !options.fetch.is_empty(),
            task_deadline: self.task_deadline,
            deadline: None,
        };
        let assignment = Assignment {
            name: meta(object, "name").to_owned(),
            tty: options.tty == Some(true),
            grace: grace_seconds(pod),
            outputs: output_paths(main, &options.fetch),
            slots: self.slots,
            ..Assignment::default()
        };
        Ok((rules, assignment))
    }
}

fn has_absolute_output(options: &JobOptions) -> bool {
    options.fetch.iter().any(|fetch| !fetch.path.is_relative())
}

/// Whether the kubelet fills in the pod's index anywhere, which would then be the worker's.
fn has_index_filled_in(main: &Value) -> bool {
    let variables = items(&main["env"]).filter(|variable| variable["name"] != "TOWLINE_INDEX");
    let parts = variables.chain(["command", "args", "volumeMounts"].map(|field| &main[field]));
    let text = parts.map(Value::to_string).collect::<String>().replace("$$", "");
    [marks::COMPLETION_INDEX, "$(JOB_COMPLETION_INDEX)", "$(TOWLINE_INDEX)"].iter().any(|index| text.contains(index))
}

/// Fails, with the reason, if the job asks for workers and cannot have them.
pub(super) fn check(object: &Value, main: &Value, options: &JobOptions) -> Result<(), InputError> {
    let obstacles = [
        (object["spec"].get("backoffLimitPerIndex").is_none(), "the job has no tasks", "add --array or --each"),
        (
            options.slots > Some(1) && has_absolute_output(options),
            "tasks that run at once would write to the same absolute path of --fetch",
            "fetch a relative path, or pass --slots 1",
        ),
        (
            has_index_filled_in(main),
            "Kubernetes would fill in the index of the worker, and not of the task",
            "have the command read the variable TOWLINE_INDEX",
        ),
    ];
    match obstacles.into_iter().find(|(is_there, ..)| *is_there && options.workers.is_some()) {
        Some((_, reason, hint)) => Err(InputError::new(reason).hint(hint)),
        None => Ok(()),
    }
}

fn default_slots(main: &Value, options: &JobOptions) -> u32 {
    let cpus = ["requests", "limits"].iter().find_map(|side| quantity::value(main["resources"][side]["cpu"].as_str()?));
    if has_absolute_output(options) { 1 } else { (cpus.unwrap_or_default() as u32).clamp(1, MOST_SLOTS) }
}

/// Gives the container at `position` the volume that a worker keeps its own files in.
pub(super) fn add_scratch(pod: &mut Value, position: usize) {
    let mount = json!({"name": SCRATCH_VOLUME, "mountPath": SCRATCH});
    list(&mut pod["spec"]["containers"][position], &["volumeMounts"]).push(mount);
    list(pod, &["spec", "volumes"]).push(json!({"name": SCRATCH_VOLUME, "emptyDir": {}}));
}

/// `object` is an array with all that its files need, and its container at `position` is main.
pub(super) fn add(object: &mut Value, position: usize, options: &JobOptions, count: u32, launch: &mut Launch) {
    let pod = pod_template(object);
    let main = &pod["spec"]["containers"][position];
    let name = main["name"].clone();
    let mut workers = Workers {
        count,
        slots: options.slots.unwrap_or_else(|| default_slots(main, options)),
        has_chosen_slots: options.slots.is_some(),
        idle: idle_seconds(options),
        array: Map::new(),
        task_deadline: pod["spec"][POD_DEADLINE].as_u64(),
    };
    remove(&mut pod["spec"], POD_DEADLINE);
    if let Some(annotations) = pod.pointer_mut("/metadata/annotations") {
        remove(annotations, marks::INDEXES);
    }
    add_scratch(pod, position);
    *launch = Launch { idle: Some(workers.idle), indexes: None, hold: None, tty: false, ..std::mem::take(launch) };

    let job = entry(object, &["spec"]);
    let useful = job["parallelism"].as_u64().unwrap_or(1).clamp(1, count.into());
    for field in REPLACED {
        workers.array.extend(job.get(field).map(|value| (field.to_owned(), value.clone())));
        remove(job, field);
    }
    let rules = json!([
        {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
        {"action": "FailIndex", "onExitCodes": {"containerName": name, "operator": "NotIn", "values": CODES_OF_SIGNALS}},
    ]);
    put(job, &["completions"], useful);
    put(job, &["parallelism"], useful);
    put(job, &["backoffLimitPerIndex"], MOST_REPLACEMENTS);
    put(job, &["podFailurePolicy", "rules"], rules);
    put(job, &["podReplacementPolicy"], "Failed");
    put(object, &["metadata", "annotations", marks::WORKERS], json!(workers).to_string());
}

/// Makes the Job of workers that of their array again.
pub(super) fn strip(object: &mut Value) {
    let Some(workers) = Workers::on(object) else { return };
    remove(entry(object, &["metadata", "annotations"]), marks::WORKERS);
    let job = entry(object, &["spec"]);
    for field in REPLACED {
        match workers.array.get(field) {
            Some(value) => put(job, &[field], value.clone()),
            None => remove(job, field),
        }
    }
    for_each_container(object, |container| {
        drop_where(container, "volumeMounts", |mount| mount["name"] == SCRATCH_VOLUME);
    });
    let pod = entry(pod_template(object), &["spec"]);
    drop_where(pod, "volumes", |volume| volume["name"] == SCRATCH_VOLUME);
    if let Some(seconds) = workers.task_deadline {
        put(pod, &[POD_DEADLINE], seconds);
    }
}
