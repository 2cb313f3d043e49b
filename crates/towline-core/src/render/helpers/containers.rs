//! Adds the helper containers to a pod, and takes them out of a copy.

use super::mounts::{Layout, Mounting, SECRET_FOLDER, SECRET_VOLUME, VOLUME};
use super::resources::{Constraints, is_helper, set_resources};
use crate::job_files::{FilesAnnotation, PART_SIZE, Tasks};
use crate::json::{entry, list, put, remove, replace_by};
use crate::object::pod_template;
use crate::render::array::from_annotation;
use crate::render::container::{literal, main_container};
use crate::render::context::Context;
use crate::render::restricted::NOBODY;
use crate::syntax::indexes;
use crate::{InputError, JobOptions, marks};
use serde_json::{Value, json};
use towline_protocol::launch::NO_CLIENT_CODE;

const DEFAULT_HOLD_SECONDS: u64 = 600;
/// An attached client needs a moment to see that the command has ended.
const SHORTEST_HOLD: u64 = 5;
/// It becomes a variable, and Linux limits those.
const LONGEST_INDEXES: usize = 100_000;

const LAUNCHER: [&str; 5] = ["/.towline/load", "--library-path", "/.towline/lib", "/.towline/bin/sh", "-c"];

/// How long a pod keeps its outputs.
pub fn hold_seconds(options: &JobOptions) -> u64 {
    options.hold.as_ref().map_or(DEFAULT_HOLD_SECONDS, |hold| hold.seconds).max(SHORTEST_HOLD)
}

/// Adds what the job's tasks and files need, if anything. `main_name` is the main container from before any patch.
pub fn apply(
    object: &mut Value,
    options: &JobOptions,
    context: &Context,
    main_name: Option<&str>,
) -> Result<(), InputError> {
    let files = &context.files;
    let tasks = Tasks::of(options, files.table.as_ref().map(|table| table.rows))?;
    let fetches = &options.fetch;
    let hold = hold_seconds(options);
    let launched = tasks.as_ref().filter(|tasks| files.table.is_some() || !tasks.are_plain());
    if files.sent.is_none() && fetches.is_empty() && launched.is_none() {
        return Ok(());
    }
    let mut annotation = FilesAnnotation {
        sent: files.sent.clone(),
        table: files.table.clone(),
        array: launched.map(|tasks| indexes::write(&tasks.indexes)),
        fetch: fetches.iter().map(|fetch| fetch.confined().to_string()).collect(),
        hold: options.hold.as_ref().map(|hold| hold.text.clone()),
        sync: options.sync,
        secret: files.inline().next().map(|_| context.files_secret_name()),
        ..FilesAnnotation::default()
    };
    let pod = pod_template(object);
    if pod["spec"]["restartPolicy"] != "Never" && (!fetches.is_empty() || files.is_streamed()) {
        return Err(InputError::new("--fetch, and a --send too large for a Secret, need restartPolicy: Never"));
    }
    let mut containers = pod["spec"]["containers"].as_array().into_iter().flatten();
    let position = match containers.position(|container| main_name.is_some_and(|name| container["name"] == name)) {
        Some(position) => position,
        None => main_container(pod, options)?,
    };
    let mut main = pod["spec"]["containers"][position].take();
    let layout = Layout::of(&main, files.sent.iter().flat_map(|sent| &sent.paths), fetches, Mounting::Helpers)?;
    annotation.gave_workdir = layout.gives_workdir;
    layout.mount_in(&mut main);
    let helper = |name, script, arguments| helper(name, script, arguments, &main, &pod["spec"], context);
    let parts = files.sent.as_ref().filter(|_| files.is_streamed()).map_or(0, |sent| sent.size.div_ceil(PART_SIZE));
    let arguments = [files.send_timeout.to_string(), parts.to_string()].into_iter().chain(layout.to_create());
    let mut setup = helper(marks::SETUP_CONTAINER, include_str!("setup.sh"), arguments.collect());
    let mut holder = helper(marks::HOLD_CONTAINER, include_str!("hold.sh"), vec![hold.to_string()]);
    layout.mount_for_unpacking(&mut setup);
    layout.mount_for_fetching(&mut holder);
    let mut init_containers = Vec::new();
    if (files.sent.is_some() || !fetches.is_empty()) && security_field(&main, &pod["spec"], "runAsUser").is_none() {
        init_containers.push(helper(marks::TOOLS_CONTAINER, include_str!("tools.sh"), Vec::new()));
        run_in_image_of(&main, &mut setup);
        run_in_image_of(&main, &mut holder);
    }
    if let Some(name) = &annotation.secret {
        list(&mut setup, &["volumeMounts"]).push(json!({"name": SECRET_VOLUME, "mountPath": SECRET_FOLDER}));
        list(pod, &["spec", "volumes"]).push(json!({"name": SECRET_VOLUME, "secret": {"secretName": name}}));
    }
    if let Some(indexes) = &annotation.array {
        launch_through_shell(pod, &mut main, &mut setup, indexes)?;
    }
    if !fetches.is_empty() {
        let marker = json!({"name": VOLUME, "mountPath": "/.towline-command", "subPath": "command", "readOnly": true});
        list(&mut main, &["volumeMounts"]).push(marker);
        // That is how the holder sees the command end, with no client to tell it.
        annotation.shared_processes = pod["spec"]["shareProcessNamespace"] != true && pod["spec"]["hostPID"] != true;
        if annotation.shared_processes {
            put(pod, &["spec", "shareProcessNamespace"], true);
        }
        put(pod, &["metadata", "annotations", marks::MAIN_CONTAINER], main["name"].clone());
        list(pod, &["spec", "containers"]).push(holder);
    }
    pod["spec"]["containers"][position] = main;
    init_containers.push(setup);
    list(pod, &["spec", "initContainers"]).splice(..0, init_containers);
    list(pod, &["spec", "volumes"]).push(json!({"name": VOLUME, "emptyDir": {}}));
    if files.is_streamed() && object["kind"] == "Job" {
        // With its sender gone, every further pod would wait in vain too.
        let codes = json!({"containerName": marks::SETUP_CONTAINER, "operator": "In", "values": [125]});
        list(object, &["spec", "podFailurePolicy", "rules"]).push(json!({"action": "FailJob", "onExitCodes": codes}));
        put(object, &["spec", "podReplacementPolicy"], "Failed");
    }
    set_resources(object, &Constraints::default());
    put(object, &["metadata", "annotations", marks::FILES], json!(annotation).to_string());
    Ok(())
}

/// A field of a container's security context, or else of its pod's.
pub fn security_field<'a>(container: &'a Value, pod: &'a Value, field: &str) -> Option<&'a Value> {
    [container, pod].into_iter().map(|owner| &owner["securityContext"][field]).find(|value| !value.is_null())
}

/// The main container's security context, so that each can read the other's files, without its privileges.
pub fn helper_security(main: &Value) -> Value {
    let mut security = main["securityContext"].as_object().map_or(json!({}), |fields| fields.clone().into());
    remove(&mut security, "privileged");
    if let Some(capabilities) = security.get_mut("capabilities") {
        remove(capabilities, "add");
    }
    security
}

fn helper(name: &str, script: &str, arguments: Vec<String>, main: &Value, pod: &Value, context: &Context) -> Value {
    let script: Vec<_> = script.lines().map(str::trim).filter(|line| !line.starts_with('#')).collect();
    let words = ["/bin/sh", "-c", &script.join("\n"), name].map(str::to_owned).into_iter().chain(arguments);
    let mut security = helper_security(main);
    let may_not_be_root = security_field(main, pod, "runAsNonRoot") == Some(&json!(true));
    if may_not_be_root && security_field(main, pod, "runAsUser").is_none() {
        put(&mut security, &["runAsUser"], NOBODY);
    }
    json!({
        "name": name,
        "image": context.files.helper_image,
        "command": words.map(|word| literal(&word)).collect::<Vec<_>>(),
        "securityContext": security,
        "volumeMounts": [{"name": VOLUME, "mountPath": "/.towline"}],
    })
}

/// Only the image knows its user. So the helper runs in that image, with BusyBox mounted over its programs.
fn run_in_image_of(main: &Value, helper: &mut Value) {
    for field in ["image", "imagePullPolicy"] {
        if let Some(value) = main.get(field) {
            put(helper, &[field], value.clone());
        }
    }
    remove(&mut helper["securityContext"], "runAsUser");
    for (path, folder) in [("/bin", "tools/bin"), ("/lib", "tools/lib"), ("/lib64", "tools/lib")] {
        let mount = json!({"name": VOLUME, "mountPath": path, "subPath": folder, "readOnly": true});
        list(helper, &["volumeMounts"]).push(mount);
    }
    for (name, value) in [("PATH", "/bin"), ("LD_LIBRARY_PATH", "/lib"), ("LD_PRELOAD", "")] {
        list(helper, &["env"]).push(json!({"name": name, "value": value}));
    }
}

/// All pods of a Job have the same variables, so a shell that the helper brings sets each task's own.
fn launch_through_shell(pod: &mut Value, main: &mut Value, setup: &mut Value, indexes: &str) -> Result<(), InputError> {
    let Some(command) = main["command"].as_array().filter(|command| !command.is_empty()).cloned() else {
        return Err(InputError::new("--each, and indexes that do not count from 0, need the whole command")
            .hint("give it after --, with the image's entrypoint first if you need that"));
    };
    if indexes.len() > LONGEST_INDEXES {
        return Err(InputError::new("--array: the indexes are too scattered to be listed on a pod").hint("split them"));
    }
    let script = literal(include_str!("launch.sh").split_once('\n').unwrap_or_default().1);
    let launcher = LAUNCHER.into_iter().chain([script.as_str(), "towline"]).map(Value::from);
    main["command"] = launcher.chain(command).collect();
    list(main, &["volumeMounts"]).insert(0, json!({"name": VOLUME, "mountPath": "/.towline", "readOnly": true}));
    put(pod, &["metadata", "annotations", marks::INDEXES], indexes);
    let variables = [from_annotation("INDEXES", marks::INDEXES), from_annotation("POSITION", marks::COMPLETION_INDEX)];
    replace_by(setup, &["env"], "name", variables);
    Ok(())
}

/// Takes items out of a list, and the list too if that leaves it empty.
pub fn drop_where(parent: &mut Value, key: &str, is_ours: impl Fn(&Value) -> bool) {
    let Some(items) = parent.get_mut(key).and_then(Value::as_array_mut) else { return };
    items.retain(|item| !is_ours(item));
    if items.is_empty() {
        remove(parent, key);
    }
}

/// Takes out of a copy all that was added for its files and tasks, so that it can be added anew.
pub fn strip(object: &mut Value, annotation: &FilesAnnotation) {
    if let Some(policy) = object.pointer_mut("/spec/podFailurePolicy") {
        let is_ours = |codes: &Value| {
            codes["containerName"] == marks::SETUP_CONTAINER || codes["values"] == json!([NO_CLIENT_CODE])
        };
        drop_where(policy, "rules", |rule| is_ours(&rule["onExitCodes"]));
        if policy.get("rules").is_none() {
            remove(&mut object["spec"], "podFailurePolicy");
        }
    }
    let pod = pod_template(object);
    if let Some(annotations) = pod.pointer_mut("/metadata/annotations") {
        remove(annotations, marks::INDEXES);
    }
    let pod = entry(pod, &["spec"]);
    drop_where(pod, "initContainers", is_helper);
    drop_where(pod, "containers", is_helper);
    drop_where(pod, "volumes", |volume| volume["name"] == VOLUME || volume["name"] == SECRET_VOLUME);
    if annotation.shared_processes {
        remove(pod, "shareProcessNamespace");
    }
    for container in list(pod, &["containers"]).iter_mut().filter(|container| container.is_object()) {
        let is_main = container["volumeMounts"].as_array().into_iter().flatten().any(|mount| mount["name"] == VOLUME);
        drop_where(container, "volumeMounts", |mount| mount["name"] == VOLUME || mount["name"] == SECRET_VOLUME);
        if is_main && annotation.gave_workdir {
            remove(container, "workingDir");
        }
        if let length @ 1.. = launcher_length(container) {
            let command = list(container, &["command"]);
            command.drain(..command.len().min(length));
        }
    }
}

/// How many words the helpers have put before a container's own command.
pub fn launcher_length(container: &Value) -> usize {
    if container["command"][0] == LAUNCHER[0] { LAUNCHER.len() + 2 } else { 0 }
}
