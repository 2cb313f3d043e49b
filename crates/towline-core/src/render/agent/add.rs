//! Adds the agent to a Job or Pod that is otherwise ready.

use super::pod::{GRACE, grace_seconds, main_container};
use super::strip::{ARCHITECTURE, AgentAnnotation, VOLUME};
use super::{files, warm, workers};
use crate::job_files::FilesAnnotation;
use crate::json::{entry, list, put, remove};
use crate::object::{items, pod_template, template_of};
use crate::render::container::literal;
use crate::render::context::Context;
use crate::render::helpers;
use crate::{InputError, JobOptions, marks};
use base64::Engine;
use serde_json::{Value, json};
use towline_protocol::launch::Launch;

/// A sidecar that ignores SIGTERM runs for all of the pod's grace period, so that must not grow by much.
const MOST_ADDED_GRACE_SECONDS: u64 = 60;
const DIGEST_LENGTH: usize = 16;
/// The warning for a job that has `--stdin` and asks for retries.
pub const NO_RETRIES: &str = "stdin can be read only once, so a job with --stdin is never tried again";

/// How the agent gets into one job.
#[derive(Debug, Clone, Default)]
pub struct Delivery {
    /// The name of the ConfigMap that has it.
    pub config_map: String,
    /// The architecture that the job must be kept on, if nothing else keeps it there.
    pub pinned_to: Option<String>,
    /// Whether the job is started again if its user turns out unable to write its files.
    pub may_guess: bool,
    /// Whether the submitter is going to take the command's terminal.
    pub shows_terminal: bool,
}

/// The name of the ConfigMap for this build of the agent. Anyone may create a namesake, so its content is compared
/// all the same.
pub fn config_map_name(program: &[u8]) -> String {
    let digest = format!("{:032x}", xxhash_rust::xxh3::xxh3_128(program));
    format!("{VOLUME}-{}", &digest[..DIGEST_LENGTH])
}

/// The one copy of the agent that a namespace's jobs share.
pub fn config_map(namespace: &str, program: &[u8]) -> Value {
    let name = config_map_name(program);
    json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": name, "namespace": namespace, "labels": {marks::AGENT: name}},
        "immutable": true,
        "binaryData": {VOLUME: base64::engine::general_purpose::STANDARD.encode(program)},
    })
}

/// Fails, with the reason, unless the agent can be added.
pub fn check(object: &Value, options: &JobOptions) -> Result<(), InputError> {
    let pod = &template_of(object)["spec"];
    let main = &pod["containers"][main_container(object, options)?];
    let is_windows = pod["os"]["name"] == "windows" || pod["nodeSelector"]["kubernetes.io/os"] == "windows";
    let has_several_pods = ["completions", "parallelism"].iter().any(|field| object["spec"][field].as_u64() > Some(1));
    let obstacles = [
        (main["command"][0].is_null(), "it cannot know the image's entrypoint", "give the whole command after --"),
        (main["command"][0] == marks::AGENT_PATH, "the manifest has one already", "run a copy with --from"),
        (is_windows, "it runs only on Linux", "choose a Linux node"),
        (main["tty"] == true, "the container has a terminal of its own", "take `tty` out of the container"),
        (options.stdin == Some(true) && has_several_pods, "only one pod can read stdin", "use --send or --each"),
        (
            options.keep_failed.is_some() && pod["restartPolicy"] != "Never",
            "a container that restarts in place cannot be kept",
            "pass --restart-policy Never",
        ),
    ];
    match obstacles.into_iter().find(|(is_there, ..)| *is_there) {
        Some((_, reason, hint)) => Err(InputError::new(reason).hint(hint)),
        None => workers::check(object, main, options),
    }
}

/// Stdin can be read only once. Says whether the job would have been tried again.
fn forbid_retries(object: &mut Value) -> bool {
    put(pod_template(object), &["spec", "restartPolicy"], "Never");
    if object["kind"] == "Pod" {
        return false;
    }
    let job = entry(object, &["spec"]);
    let had_retries = job["backoffLimit"] != 0 || job.get("podFailurePolicy").is_some();
    remove(job, "podFailurePolicy");
    put(job, &["backoffLimit"], 0);
    had_retries
}

/// Whether the job has one pod, once.
pub fn runs_once(object: &Value) -> bool {
    let job = &object["spec"];
    let survives_disruptions = items(&job["podFailurePolicy"]["rules"]).any(|rule| rule["action"] == "Ignore");
    object["kind"] == "Pod"
        || (job["backoffLimit"] == 0 && !survives_disruptions && job["completions"].as_u64() <= Some(1))
}

/// Whether the command of a job that has the agent waits for a client to take its streams.
pub fn awaits_client(object: &Value, options: &JobOptions, shows_terminal: bool) -> bool {
    options.stdin == Some(true) || (options.tty == Some(true) && shows_terminal && runs_once(object))
}

/// Adds the agent to an object that has passed [`check`], and gives a warning if there is one.
pub fn add(
    object: &mut Value,
    options: &JobOptions,
    context: &Context,
    delivery: &Delivery,
) -> Result<Option<&'static str>, InputError> {
    let job_files = FilesAnnotation::on(object);
    if let Some(annotation) = &job_files {
        helpers::strip(object, annotation);
    }
    let stdin = options.stdin == Some(true);
    let tty = options.tty == Some(true);
    let has_lost_retries = stdin && forbid_retries(object);
    let mut launch = Launch {
        stdin,
        tty,
        attached: awaits_client(object, options, delivery.shows_terminal),
        setup: options.setup.clone(),
        keep_failed: options.keep_failed,
        ..Launch::default()
    };
    let position = main_container(object, options)?;
    let folder = marks::AGENT_PATH.rsplit_once('/').unwrap_or_default().0;
    let main = &mut pod_template(object)["spec"]["containers"][position];
    list(main, &["volumeMounts"]).push(json!({"name": VOLUME, "mountPath": folder, "readOnly": true}));
    // With this policy, any message would take the place of the log's last lines.
    if main["terminationMessagePolicy"] != "FallbackToLogsOnError" {
        launch.report = Some(main["terminationMessagePath"].as_str().unwrap_or("/dev/termination-log").to_owned());
    }
    if let Some(annotation) = job_files {
        files::add(object, position, annotation, (options, context), delivery.may_guess, &mut launch)?;
    }
    if let Some(warm) = &context.warm {
        warm::add(object, position, options, warm, &mut launch)?;
    } else if let Some(count) = options.workers {
        workers::add(object, position, options, count, &mut launch);
    }
    launch.patience = (launch.attached || launch.awaits_files).then_some(context.files.send_timeout);

    let pod = pod_template(object);
    if let Some(hold) = launch.hold {
        // The agent kills the command in time, and stays beyond that only while a client is fetching.
        let grace = grace_seconds(pod);
        put(pod, &["spec", GRACE], grace.saturating_add(hold.min(MOST_ADDED_GRACE_SECONDS)));
        launch.grace = Some(grace);
    }
    if let Some(architecture) = &delivery.pinned_to {
        put(pod, &["spec", "nodeSelector", ARCHITECTURE], architecture.as_str());
    }
    let words = [marks::AGENT_PATH.to_owned()].into_iter().chain(launch.words()).map(|word| literal(&word).into());
    list(&mut pod["spec"]["containers"][position], &["command"]).splice(..0, words);
    let source = json!({"name": delivery.config_map, "defaultMode": 0o555});
    list(pod, &["spec", "volumes"]).push(json!({"name": VOLUME, "configMap": source}));
    put(pod, &["metadata", "labels", marks::AGENT], delivery.config_map.as_str());

    let annotation = AgentAnnotation {
        is_pinned: delivery.pinned_to.is_some(),
        grace: launch.grace,
        keep_failed: launch.keep_failed,
        has_setup: launch.setup.is_some(),
        has_stdin: stdin,
    };
    put(object, &["metadata", "labels", marks::AGENT], delivery.config_map.as_str());
    put(object, &["metadata", "annotations", marks::AGENT], json!(annotation).to_string());
    Ok(has_lost_retries.then_some(NO_RETRIES))
}
