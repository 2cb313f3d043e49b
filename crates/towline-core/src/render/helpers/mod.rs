//! The containers that move a job's cargo, so that its own image needs no shell or tar.
//!
//! They share one volume with the main container. Its folder `root` mirrors the paths that are sent
//! or fetched, and each of those is mounted in its place.

mod mounts;

use super::container::{literal, main_container};
use super::json::{entry, list, put, remove, replace_by};
use super::{Context, flag, pod_template};
use crate::cargo::{self, LARGEST_INLINE, PART_SIZE, Tasks, Waybill};
use crate::syntax::{duration, indexes};
use crate::{InputError, JobSpec, marks};
use base64::Engine;
use mounts::{Layout, VOLUME};
use serde_json::{Value, json};

pub use mounts::WORKDIR;

const CARGO_VOLUME: &str = "towline-cargo";
const DEFAULT_HOLD: &str = "10m";
/// An attached client needs a moment to see that the command has ended.
const SHORTEST_HOLD: u64 = 5;
/// It becomes a variable, and Linux limits those.
const LONGEST_INDEXES: usize = 100_000;
const NOBODY: u32 = 65534;
const LAUNCHER: [&str; 5] = ["/.towline/load", "--library-path", "/.towline/lib", "/.towline/bin/sh", "-c"];

/// Adds what the job's tasks and files need, if anything.
pub fn apply(object: &mut Value, spec: &JobSpec, context: &Context, tasks: Option<&Tasks>) -> Result<(), InputError> {
    let (cargo, fetches) = (&context.cargo, cargo::fetches(spec)?);
    let hold = flag("hold", spec.hold.as_deref().unwrap_or(DEFAULT_HOLD), duration::seconds)?.max(SHORTEST_HOLD);
    let launched = tasks.filter(|tasks| cargo.table.is_some() || !tasks.are_plain());
    if cargo.sent.is_none() && fetches.is_empty() && launched.is_none() {
        return Ok(());
    }
    let mut waybill = Waybill {
        sent: cargo.sent.clone(),
        table: cargo.table.clone(),
        array: launched.map(|tasks| indexes::write(&tasks.indexes)),
        fetch: fetches.iter().map(|fetch| fetch.confined().to_string()).collect(),
        hold: spec.hold.clone(),
        secret: cargo.inline().next().map(|_| context.cargo_secret_name()),
        ..Waybill::default()
    };
    let pod = pod_template(object);
    if pod["spec"]["restartPolicy"] != "Never" && (!fetches.is_empty() || cargo.is_streamed()) {
        return Err(InputError::new("--fetch, and a --send too large for a Secret, need restartPolicy: Never"));
    }
    let position = main_container(pod, spec)?;
    let mut main = pod["spec"]["containers"][position].take();
    let layout = Layout::of(&main, cargo.sent.iter().flat_map(|sent| &sent.paths), &fetches)?;
    waybill.gave_workdir = layout.gives_workdir;
    layout.mount_in(&mut main);
    let helper = |name, script, arguments| helper(name, script, arguments, &main, &pod["spec"], context);
    let parts = cargo.sent.as_ref().filter(|_| cargo.is_streamed()).map_or(0, |sent| sent.size.div_ceil(PART_SIZE));
    let arguments = [cargo.send_timeout.to_string(), parts.to_string()].into_iter().chain(layout.to_create());
    let mut setup = helper(marks::SETUP_CONTAINER, include_str!("setup.sh"), arguments.collect());
    let mut holder = helper(marks::HOLD_CONTAINER, include_str!("hold.sh"), vec![hold.to_string()]);
    layout.mount_for_unpacking(&mut setup);
    layout.mount_for_fetching(&mut holder);
    if let Some(name) = &waybill.secret {
        list(&mut setup, &["volumeMounts"]).push(json!({"name": CARGO_VOLUME, "mountPath": "/.towline-cargo"}));
        list(pod, &["spec", "volumes"]).push(json!({"name": CARGO_VOLUME, "secret": {"secretName": name}}));
    }
    if let Some(indexes) = &waybill.array {
        launch_through_shell(pod, &mut main, &mut setup, indexes)?;
    }
    if !fetches.is_empty() {
        let marker = json!({"name": VOLUME, "mountPath": "/.towline-command", "subPath": "command", "readOnly": true});
        list(&mut main, &["volumeMounts"]).push(marker);
        // That is how the holder sees the command end, with no client to tell it.
        waybill.shared_processes = pod["spec"]["shareProcessNamespace"] != true && pod["spec"]["hostPID"] != true;
        if waybill.shared_processes {
            put(pod, &["spec", "shareProcessNamespace"], true);
        }
        put(pod, &["metadata", "annotations", marks::MAIN_CONTAINER], main["name"].clone());
        list(pod, &["spec", "containers"]).push(holder);
    }
    pod["spec"]["containers"][position] = main;
    list(pod, &["spec", "initContainers"]).insert(0, setup);
    list(pod, &["spec", "volumes"]).push(json!({"name": VOLUME, "emptyDir": {}}));
    if cargo.is_streamed() && object["kind"] == "Job" {
        // With its sender gone, every further pod would wait in vain too.
        let codes = json!({"containerName": marks::SETUP_CONTAINER, "operator": "In", "values": [125]});
        list(object, &["spec", "podFailurePolicy", "rules"]).push(json!({"action": "FailJob", "onExitCodes": codes}));
        put(object, &["spec", "podReplacementPolicy"], "Failed");
    }
    put(object, &["metadata", "annotations", marks::WAYBILL], json!(waybill).to_string());
    Ok(())
}

/// A container that runs as the main one's user, so that each can read the other's files.
fn helper(name: &str, script: &str, arguments: Vec<String>, main: &Value, pod: &Value, context: &Context) -> Value {
    let script: Vec<_> = script.lines().map(str::trim).filter(|line| !line.starts_with('#')).collect();
    let words = ["/bin/sh", "-c", &script.join("\n"), name].map(str::to_owned).into_iter().chain(arguments);
    let mut security = main["securityContext"].as_object().map_or(json!({}), |fields| fields.clone().into());
    remove(&mut security, "privileged");
    security.get_mut("capabilities").into_iter().for_each(|capabilities| remove(capabilities, "add"));
    let either = |field| [&security[field], &pod["securityContext"][field]].into_iter().find(|set| !set.is_null());
    if either("runAsNonRoot") == Some(&json!(true)) && either("runAsUser").is_none() {
        put(&mut security, &["runAsUser"], NOBODY);
    }
    json!({
        "name": name,
        "image": context.cargo.helper_image,
        "command": words.map(|word| literal(&word)).collect::<Vec<_>>(),
        "resources": {"requests": {"cpu": "10m", "memory": "16Mi"}, "limits": {"cpu": "1", "memory": "256Mi"}},
        "securityContext": security,
        "volumeMounts": [{"name": VOLUME, "mountPath": "/.towline"}],
    })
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
    for (name, annotation) in [("INDEXES", marks::INDEXES), ("POSITION", marks::COMPLETION_INDEX)] {
        replace_by(setup, &["env"], "name", super::many::from_annotation(name, annotation));
    }
    Ok(())
}

/// The Secret that carries small cargo, if there is any.
pub fn secret(context: &Context) -> Result<Option<Value>, InputError> {
    let size: usize = context.cargo.inline().map(|(_, bytes)| bytes.len()).sum();
    if size as u64 > LARGEST_INLINE {
        let sizes = format!("{} KiB compressed, and the limit is {}", size >> 10, LARGEST_INLINE >> 10);
        return Err(InputError::new(format!("--each: the tasks take {sizes} KiB"))
            .hint("send large values as files with --send, and put their names in the table"));
    }
    let encode =
        |(key, bytes): (&str, _)| (key.to_owned(), base64::engine::general_purpose::STANDARD.encode(bytes).into());
    Ok(super::owned_secret(&context.cargo_secret_name(), context.cargo.inline().map(encode).collect(), context))
}

/// Takes out of a copy all that [`apply`] added, so that it can be added anew.
pub fn strip(object: &mut Value, waybill: &Waybill) {
    fn drop_where(parent: &mut Value, key: &str, is_ours: impl Fn(&Value) -> bool) {
        let Some(items) = parent.get_mut(key).and_then(Value::as_array_mut) else { return };
        items.retain(|item| !is_ours(item));
        if items.is_empty() {
            remove(parent, key);
        }
    }
    if let Some(policy) = object.pointer_mut("/spec/podFailurePolicy") {
        drop_where(policy, "rules", |rule| rule["onExitCodes"]["containerName"] == marks::SETUP_CONTAINER);
        if policy.get("rules").is_none() {
            remove(&mut object["spec"], "podFailurePolicy");
        }
    }
    let pod = pod_template(object);
    pod.pointer_mut("/metadata/annotations").into_iter().for_each(|notes| remove(notes, marks::INDEXES));
    let pod = entry(pod, &["spec"]);
    drop_where(pod, "initContainers", |container| container["name"] == marks::SETUP_CONTAINER);
    drop_where(pod, "containers", |container| container["name"] == marks::HOLD_CONTAINER);
    drop_where(pod, "volumes", |volume| volume["name"] == VOLUME || volume["name"] == CARGO_VOLUME);
    if waybill.shared_processes {
        remove(pod, "shareProcessNamespace");
    }
    for container in list(pod, &["containers"]).iter_mut().filter(|container| container.is_object()) {
        let is_main = container["volumeMounts"].as_array().into_iter().flatten().any(|mount| mount["name"] == VOLUME);
        drop_where(container, "volumeMounts", |mount| mount["name"] == VOLUME);
        if is_main && waybill.gave_workdir {
            remove(container, "workingDir");
        }
        if container.pointer("/command/0").is_some_and(|program| program == LAUNCHER[0]) {
            let command = list(container, &["command"]);
            command.drain(..command.len().min(LAUNCHER.len() + 2));
        }
    }
}
