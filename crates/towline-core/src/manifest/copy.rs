//! Makes a new job of an existing object, or of what the store keeps of one.

use super::kueue;
use crate::limits::Budget;
use crate::object::{containers_in, for_each_container, for_each_variable, items, kind, meta, template_of};
use crate::redaction::Values;
use crate::render::{agent, helpers};
use crate::{InputError, marks};
use serde_json::{Value, json};
use std::collections::{HashMap, HashSet};

/// Stands in a recipe where a value was left out.
const NOT_STORED: &str = "towline.dev/not-stored";
const COMMAND: &str = "-- COMMAND";
const OWN_VARIABLES: [&str; 3] = ["TOWLINE_IMAGE", "TOWLINE_NAMESPACE", "TOWLINE_JOB"];

fn retain(object: &mut Value, pointer: &str, keep: impl Fn(&str) -> bool) {
    if let Some(fields) = object.pointer_mut(pointer).and_then(Value::as_object_mut) {
        fields.retain(|name, _| keep(name));
    }
}

/// Drops what a server has added, so that the output of `kubectl get -o yaml` can be created again.
pub fn drop_server_fields(object: &mut Value) {
    let assigned = ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"];
    let was_exported = !meta(object, "uid").is_empty();
    retain(object, "/metadata", |field| !assigned.contains(&field) && !field.starts_with("deletion"));
    if was_exported {
        retain(object, "", |field| field != "status");
    }
    if was_exported && crate::object::is_workload(object) {
        kueue::drop_marks(object);
    }
    if was_exported && crate::object::is_workload(object) && object["spec"]["manualSelector"] != true {
        retain(object, "/spec", |field| field != "selector");
        let ties = |label: &str| {
            ["controller-uid", "job-name", "job-completion-index"]
                .contains(&label.trim_start_matches("batch.kubernetes.io/"))
        };
        for labels in ["/metadata/labels", "/spec/template/metadata/labels"] {
            retain(object, labels, |label| !ties(label) && label != marks::RUNNER);
        }
        retain(object, "/metadata/annotations", |name| !name.starts_with("towline.dev/"));
    }
}

/// A Job or Pod that does the work of `source`, has no owner, and is named after it.
pub fn copy_of(source: &Value) -> Value {
    let mut copy = match kind(source) {
        "CronJob" => {
            let template = &source["spec"]["jobTemplate"];
            json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": template["metadata"].as_object().cloned().unwrap_or_default(), "spec": template["spec"]})
        }
        _ => source.clone(),
    };
    drop_injected_containers(&mut copy);
    agent::strip(&mut copy);
    if let Some(annotation) = crate::job_files::FilesAnnotation::on(source) {
        helpers::strip(&mut copy, &annotation);
    }
    retain(&mut copy, "/spec", |field| !["manualSelector", "nodeName", "ephemeralContainers"].contains(&field));
    drop_server_fields(&mut copy);
    retain(&mut copy, "/metadata", |field| ["labels", "annotations"].contains(&field));
    let is_of_one_run = |name: &str| {
        ["towline.dev/", "batch.kubernetes.io/"].iter().any(|start| name.starts_with(start))
            || name.ends_with("/last-applied-configuration")
    };
    retain(&mut copy, "/metadata/annotations", |name| !is_of_one_run(name));
    copy["metadata"]["namespace"] = meta(source, "namespace").into();
    copy["metadata"]["generateName"] = meta(source, "name").into();
    if kind(source) == "CronJob" {
        copy["metadata"]["annotations"][marks::CRON_JOB] = meta(source, "uid").into();
    }
    // Kueue has resumed the source, and must get to admit the copy too.
    if kind(&copy) == "Job" && kueue::is_managed(&copy) {
        copy["spec"]["suspend"] = true.into();
    }
    copy
}

/// In a Pod's copy they would count as its own, and the webhook adds them again in any case.
fn drop_injected_containers(pod: &mut Value) {
    let Some(declared) = pod["metadata"]["annotations"][marks::CONTAINERS].as_str().map(str::to_owned) else { return };
    let declared: HashSet<_> = declared.split(',').collect();
    for list in ["/spec/initContainers", "/spec/containers"] {
        if let Some(containers) = pod.pointer_mut(list).and_then(Value::as_array_mut) {
            containers.retain(|container| container["name"].as_str().is_some_and(|name| declared.contains(name)));
        }
    }
}

/// The literal values of a Job's or Pod's variables.
pub fn variable_values(object: &Value) -> impl Iterator<Item = String> {
    let variables = containers_in(&template_of(object)["spec"]).flat_map(|container| items(&container["env"]));
    let given = variables.filter(|variable| !OWN_VARIABLES.iter().any(|own| variable["name"] == *own));
    given.filter_map(|variable| variable["value"].as_str()).map(|value| value.replace("$$", "$"))
}

/// The main container's own command as a status shows it. `values` are those of the submission's variables.
pub fn shown_command(object: &Value, values: &Values) -> Vec<String> {
    let pod = template_of(object);
    let chosen = &pod["metadata"]["annotations"][marks::MAIN_CONTAINER];
    let containers = || items(&pod["spec"]["containers"]);
    let Some(main) = containers().find(|container| container["name"] == *chosen).or(containers().next()) else {
        return Vec::new();
    };
    let added = agent::launch_of(main).map_or_else(|| helpers::launcher_length(main), |(_, length)| length);
    let program: Vec<_> = items(&main["command"]).skip(added).collect();
    if program.is_empty() {
        return Vec::new();
    }
    let words = program.into_iter().chain(items(&main["args"])).filter_map(Value::as_str);
    let own_values: Values = variable_values(object).collect();
    let words: Vec<_> = words.map(|word| word.replace("$$", "$")).collect();
    if words.iter().any(|word| own_values.occur_in(word)) { Vec::new() } else { values.shown_command(words) }
}

/// What the store may keep of a Job or Pod: all but its variables' values, and any command that repeats one.
pub fn recipe(object: &Value, other_values: &Values) -> Value {
    let own_values: Values = variable_values(object).collect();
    let mut recipe = object.clone();
    retain(&mut recipe, "/metadata/annotations", |name| {
        !name.ends_with("/last-applied-configuration") && name != marks::WORK
    });
    for_each_variable(&mut recipe, |variable| {
        let is_own = variable.get("name").and_then(Value::as_str).is_some_and(|name| OWN_VARIABLES.contains(&name));
        if !is_own && variable.shift_remove("value").is_some() {
            variable.insert(NOT_STORED.to_owned(), true.into());
        }
    });
    // The helpers' scripts and the agent's flags may spell anything, and give nothing away.
    let mut own = recipe.clone();
    agent::strip(&mut own);
    helpers::strip(&mut own, &Default::default());
    let has_value = |word: &str| own_values.occur_in(word) || other_values.occur_in(word);
    let gives_value_away = |container: &&Value| {
        items(&container["command"]).chain(items(&container["args"])).filter_map(Value::as_str).any(has_value)
    };
    let setup_has_value = agent::setup_script(&recipe).is_some_and(|script| has_value(&script));
    let telling = containers_in(&template_of(&own)["spec"]).filter(gives_value_away);
    let telling: HashSet<_> = telling.map(|container| &container["name"]).collect();
    for_each_container(&mut recipe, |container| {
        if container.is_object() && telling.contains(&container["name"]) {
            retain(container, "", |field| field != "args");
            container["command"] = json!([NOT_STORED]);
        } else if setup_has_value && container["command"][0] == marks::AGENT_PATH {
            let words = crate::json::list(container, &["command"]);
            let script = words.iter().position(|word| word.as_str().is_some_and(|word| word.starts_with("--setup=")));
            if let Some(position) = script {
                words.remove(position);
            }
        }
    });
    recipe
}

/// Fills in what a recipe lacks from `variables`, or asks for it. So too for the values of `--secret`.
pub fn complete(
    object: &mut Value,
    variables: &[(String, String)],
    own_secret: &str,
    budget: &Budget,
) -> Result<(), InputError> {
    let given: HashMap<_, _> = variables.iter().map(|(name, value)| (name.as_str(), value)).collect();
    let lacking = containers_in(&template_of(object)["spec"]).flat_map(|container| items(&container["env"]));
    let lacking = lacking.filter(|variable| variable.get(NOT_STORED).is_some());
    let needed = lacking.filter_map(|variable| given.get(variable["name"].as_str()?));
    budget.check(1, needed.map(|value| value.len()).sum())?;

    let mut wanted = Vec::new();
    for_each_variable(object, |variable| {
        let name = variable.get("name").and_then(Value::as_str).unwrap_or_default().to_owned();
        let secret =
            variable.get("valueFrom").and_then(|source| source["secretKeyRef"]["name"].as_str()).unwrap_or_default();
        if secret.starts_with(marks::SECRET_PREFIX) && secret != own_secret {
            wanted.push(format!("--secret {name}"));
        } else if variable.shift_remove(NOT_STORED).is_some() {
            match given.get(name.as_str()) {
                Some(value) => {
                    variable.insert("value".to_owned(), value.replace('$', "$$").into());
                }
                None => wanted.push(format!("-e {name}=VALUE")),
            }
        }
    });
    for_each_container(object, |container| {
        if container["command"][0] == NOT_STORED {
            wanted.push(COMMAND.to_owned());
        }
    });
    ask_for(&wanted)
}

/// The error that asks for these flags, if there are any.
pub fn ask_for(flags: &[String]) -> Result<(), InputError> {
    match flags {
        [] => Ok(()),
        [only] if only == COMMAND => {
            Err(InputError::new("the job's command repeats a variable's value, so it was not stored")
                .hint(format!("pass {COMMAND}")))
        }
        flags => Err(InputError::new("the values of the job's variables were not stored, so they are needed again")
            .hint(format!("pass {}", flags.join(" ")))),
    }
}
