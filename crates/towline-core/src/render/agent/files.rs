//! Has the agent do what the helper containers would.

use super::strip::VOLUME as AGENT_VOLUME;
use crate::job_files::{FILES_KEY, FilesAnnotation, TASKS_KEY};
use crate::json::{list, put};
use crate::object::{items, pod_template};
use crate::render::container::literal;
use crate::render::context::Context;
use crate::render::helpers::{self, Constraints, Layout, Mounting, SECRET_FOLDER, SECRET_VOLUME, VOLUME};
use crate::{InputError, JobOptions, marks};
use serde_json::{Value, json};
use towline_protocol::launch::{Launch, NO_CLIENT_CODE, TOUCH};

/// `may_guess` allows taking a user that the job leaves to its image for root.
pub(super) fn mounting(main: &Value, pod: &Value, may_guess: bool) -> Mounting {
    let field = |name| helpers::security_field(main, pod, name);
    let is_root = match field("runAsUser") {
        Some(user) => user == 0,
        None => may_guess && field("runAsNonRoot") != Some(&json!(true)),
    };
    let keeps_capabilities = items(&main["securityContext"]["capabilities"]["drop"]).next().is_none();
    let can_write = is_root && keeps_capabilities && field("readOnlyRootFilesystem") != Some(&json!(true));
    if can_write { Mounting::AgentAsRoot } else { Mounting::AgentAsAnyUser }
}

/// An init container in the job's own image, in which the agent creates the files that are to be mounted.
fn placeholder_container(main: &Value, files: Vec<&String>) -> Value {
    let words = [marks::AGENT_PATH, TOUCH, "/.towline/root"].into_iter().chain(files.into_iter().map(String::as_str));
    let agent_mount = items(&main["volumeMounts"]).find(|mount| mount["name"] == AGENT_VOLUME);
    let mut container = json!({
        "name": marks::SETUP_CONTAINER,
        "image": main["image"],
        "command": words.map(literal).collect::<Vec<_>>(),
        "securityContext": helpers::helper_security(main),
        "volumeMounts": [{"name": VOLUME, "mountPath": "/.towline"}, agent_mount],
    });
    if let Some(policy) = main.get("imagePullPolicy") {
        put(&mut container, &["imagePullPolicy"], policy.clone());
    }
    container
}

/// Gives the pod, and its container `main`, the mounts of a layout.
pub(super) fn mount(layout: &Layout, main: &mut Value, pod: &mut Value) {
    let mounted_files: Vec<_> = layout.mounted_files().collect();
    if !mounted_files.is_empty() {
        list(pod, &["spec", "initContainers"]).insert(0, placeholder_container(main, mounted_files));
    }
    if layout.has_mounts() {
        layout.mount_in(main);
        list(pod, &["spec", "volumes"]).push(json!({"name": VOLUME, "emptyDir": {}}));
    }
}

/// `object` has been stripped of its helpers, which `annotation` describes. Its container at `position` is main.
pub fn add(
    object: &mut Value,
    position: usize,
    mut annotation: FilesAnnotation,
    (options, context): (&JobOptions, &Context),
    may_guess: bool,
    launch: &mut Launch,
) -> Result<(), InputError> {
    let files = &context.files;
    let pod = pod_template(object);
    let mut main = pod["spec"]["containers"][position].take();
    let sent = files.sent.iter().flat_map(|sent| &sent.paths);
    let layout = Layout::of(&main, sent, &options.fetch, mounting(&main, &pod["spec"], may_guess))?;
    mount(&layout, &mut main, pod);
    if let Some(name) = &annotation.secret {
        list(&mut main, &["volumeMounts"]).push(json!({"name": SECRET_VOLUME, "mountPath": SECRET_FOLDER}));
        list(pod, &["spec", "volumes"]).push(json!({"name": SECRET_VOLUME, "secret": {"secretName": name}}));
    }
    if let Some(indexes) = &annotation.array {
        put(pod, &["metadata", "annotations", marks::INDEXES], indexes.as_str());
    }
    let name = main["name"].clone();
    pod["spec"]["containers"][position] = main;

    let in_secret = |key: &str| files.inline().any(|(own, _)| own == key).then(|| format!("{SECRET_FOLDER}/{key}"));
    launch.files = in_secret(FILES_KEY);
    launch.tasks = in_secret(TASKS_KEY);
    launch.indexes = annotation.array.clone();
    launch.awaits_files = files.is_streamed();
    launch.outputs = layout.to_create().collect();
    launch.hold = (!options.fetch.is_empty()).then(|| helpers::hold_seconds(options));
    if files.is_streamed() && object["kind"] == "Job" {
        let codes = json!({"containerName": name, "operator": "In", "values": [NO_CLIENT_CODE]});
        list(object, &["spec", "podFailurePolicy", "rules"]).push(json!({"action": "FailJob", "onExitCodes": codes}));
    }
    helpers::set_resources(object, &Constraints::default());
    annotation.gave_workdir = layout.gives_workdir;
    annotation.shared_processes = false;
    put(object, &["metadata", "annotations", marks::FILES], json!(annotation).to_string());
    Ok(())
}
