//! A warm pod: what decides whether a run can reuse one, and what is sent with each run in place of a pod.

use super::files::{mount, mounting};
use super::pod::{DEFAULT_GRACE_SECONDS, is_in_volume, main_container, output_paths};
use super::workers::{add_scratch, idle_seconds};
use crate::json::{entry, put, remove};
use crate::limits::check_count;
use crate::object::{items, pod_template, template_of};
use crate::render::context::{Context, WarmPod};
use crate::render::helpers::{Layout, Mounting, WORKDIR, drop_where};
use crate::syntax::names;
use crate::syntax::paths::JobPath;
use crate::{InputError, JobOptions, marks};
use serde_json::{Value, json};
use towline_protocol::launch::Launch;
use towline_protocol::work::Assignment;

/// Linux starts no program with more, unless its limits were raised.
const LARGEST_ASSIGNMENT: usize = 2 << 20;

/// One run, as far as its pod matters.
#[derive(Clone, Copy)]
pub struct WarmRun<'a> {
    /// The Job that its pod would have, before the agent is added.
    pub host: &'a Value,
    /// All of the run's options.
    pub options: &'a JobOptions,
    /// Where its files go.
    pub sent: &'a [JobPath],
}

impl WarmRun<'_> {
    fn main(&self) -> Result<&Value, InputError> {
        Ok(&template_of(self.host)["spec"]["containers"][main_container(self.host, self.options)?])
    }
}

/// The mounts that the run needs, and the digest of all that a pod must share with it. Paths are mounted only
/// where they could not be written otherwise, so that most runs can share a pod whatever they send and fetch.
pub fn warm_layout(run: WarmRun<'_>, agents: &[String]) -> Result<WarmPod, InputError> {
    let main = run.main()?;
    let mut pod = template_of(run.host).clone();
    // The limits on paths are those of any job.
    Layout::of(main, run.sent.iter(), &run.options.fetch, Mounting::AgentAsRoot)?;
    let can_write = mounting(main, &pod["spec"], true) == Mounting::AgentAsRoot;
    let needs_mount = |path: &JobPath| !can_write && (!path.is_relative() || main["workingDir"].is_string());
    let sent: Vec<_> = run.sent.iter().filter(|path| needs_mount(path) || is_in_volume(main, path)).cloned().collect();
    let fetches: Vec<_> = run.options.fetch.iter().filter(|fetch| needs_mount(&fetch.path)).cloned().collect();

    remove(entry(&mut pod, &["metadata", "labels"]), marks::RUNNER);
    for container in crate::json::list(&mut pod, &["spec", "containers"]) {
        drop_where(container, "env", |variable| variable["name"] == "TOWLINE_JOB");
    }
    pod.sort_all_objects();
    let fetched: Vec<_> = fetches.iter().map(|fetch| &fetch.path).collect();
    let of_job = [&run.host["metadata"]["labels"][marks::KUEUE_QUEUE], &run.host["spec"]["podFailurePolicy"]];
    let shared = json!([pod, of_job, run.options.setup, sent, fetched, agents]);
    Ok(WarmPod { digest: names::derived_id(&shared.to_string()), sent, fetches, ..WarmPod::default() })
}

/// What the pod is told of a run with this name.
pub fn warm_assignment(run: WarmRun<'_>, name: &str, context: &Context) -> Result<Assignment, InputError> {
    let WarmRun { options, sent, .. } = run;
    let main = run.main()?;
    let has_relative_path = sent.iter().chain(options.fetch.iter().map(|fetch| &fetch.path)).any(JobPath::is_relative);
    let own_name = [("TOWLINE_JOB".to_owned(), name.to_owned())];
    let assignment = Assignment {
        name: name.to_owned(),
        command: options.argv()?,
        variables: own_name.iter().chain(&context.variables).chain(&context.secrets).cloned().collect(),
        folder: (has_relative_path && main["workingDir"].is_null()).then(|| WORKDIR.to_owned()),
        setup: options.setup.clone(),
        stdin: options.stdin == Some(true),
        tty: options.tty == Some(true),
        attached: false,
        grace: options.grace.unwrap_or(DEFAULT_GRACE_SECONDS),
        idle: options.idle,
        outputs: output_paths(main, &options.fetch),
        slots: 1,
    };
    let texts = assignment.variables.iter().flat_map(|(name, value)| [name, value]).chain(&assignment.command);
    let size = texts.chain(&assignment.setup).map(|text| text.len() + 1).sum();
    check_count(size, LARGEST_ASSIGNMENT, "bytes in the command, the variables and the setup of a warm run")?;
    Ok(assignment)
}

/// Makes `object`, whose container at `position` is main, the Job of a warm pod.
pub(super) fn add(
    object: &mut Value,
    position: usize,
    options: &JobOptions,
    warm: &WarmPod,
    launch: &mut Launch,
) -> Result<(), InputError> {
    let pod = pod_template(object);
    let mut main = pod["spec"]["containers"][position].take();
    // Any later run may have a relative path, and only such a run starts in that folder.
    let is_taken = items(&main["volumeMounts"]).any(|mount| mount["mountPath"] == WORKDIR);
    let workdir =
        (main["workingDir"].is_null() && !is_taken).then(|| JobPath { is_folder: true, ..JobPath::default() });
    let layout = Layout::of(&main, warm.sent.iter().chain(&workdir), &warm.fetches, Mounting::AgentAsAnyUser)?;
    mount(&layout, &mut main, pod);
    if layout.gives_workdir {
        remove(&mut main, "workingDir");
    }
    pod["spec"]["containers"][position] = main;
    add_scratch(pod, position);
    launch.idle = Some(idle_seconds(options));
    launch.warm_for = Some(warm.first_job.clone());
    for (label, value) in [(marks::WARM, &warm.digest), (marks::OWNER, &warm.owner)] {
        put(pod_template(object), &["metadata", "labels", label], value.as_str());
        put(object, &["metadata", "labels", label], value.as_str());
    }
    Ok(())
}
