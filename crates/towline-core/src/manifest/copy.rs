//! Makes a new job of an existing object, or of what the store keeps of one.

use super::{for_each_container, for_each_variable, kind, meta};
use crate::{InputError, marks};
use serde_json::{Value, json};

/// Stands in a recipe where a value was left out.
const NOT_STORED: &str = "towline.dev/not-stored";
const COMMAND: &str = "-- COMMAND";
const SHORTEST_TELLING_VALUE: usize = 4;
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
    if was_exported && super::is_workload(object) && object["spec"]["manualSelector"] != true {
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
    if let Some(waybill) = crate::cargo::Waybill::on(source) {
        crate::render::helpers::strip(&mut copy, &waybill);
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
    if kind(&copy) == "Job" && copy["metadata"]["labels"].get("kueue.x-k8s.io/queue-name").is_some() {
        copy["spec"]["suspend"] = true.into();
    }
    copy
}

/// The literal values of a Job's or Pod's variables.
pub fn variable_values(object: &Value) -> Vec<String> {
    let mut values = Vec::new();
    for_each_variable(&mut object.clone(), |variable| {
        let is_own = variable.get("name").and_then(Value::as_str).is_some_and(|name| OWN_VARIABLES.contains(&name));
        values.extend(
            variable.get("value").and_then(Value::as_str).filter(|_| !is_own).map(|value| value.replace("$$", "$")),
        );
    });
    values
}

/// Whether `text` repeats one of `values`, and so must not be stored either.
pub fn gives_away(text: &str, values: &[String]) -> bool {
    values.iter().any(|value| {
        value.len() >= SHORTEST_TELLING_VALUE && (text.contains(value) || text.contains(&value.replace('$', "$$")))
    })
}

/// What the store may keep of a Job or Pod: all but its variables' values, and any command that repeats one.
pub fn recipe(object: &Value, other_values: &[String]) -> Value {
    let values = [variable_values(object), other_values.to_vec()].concat();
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
    let mut own = recipe.clone();
    crate::render::helpers::strip(&mut own, &Default::default());
    let mut own_words = Vec::new();
    for_each_container(&mut own, |container| own_words.push(container.take()));
    for_each_container(&mut recipe, |container| {
        // The helpers' scripts may spell anything, and give nothing away.
        let own = own_words.iter().filter(|own| own["name"] == container["name"]);
        let words = own.flat_map(|own| [&own["command"], &own["args"]]).filter_map(Value::as_array).flatten();
        if words.filter_map(Value::as_str).any(|word| gives_away(word, &values)) {
            retain(container, "", |field| field != "args");
            container["command"] = json!([NOT_STORED]);
        }
    });
    recipe
}

/// Fills in what a recipe lacks from `variables`, or asks for it. So too for the values of `--secret`.
pub fn complete(object: &mut Value, variables: &[(String, String)], own_secret: &str) -> Result<(), InputError> {
    let mut wanted = Vec::new();
    for_each_variable(object, |variable| {
        let name = variable.get("name").and_then(Value::as_str).unwrap_or_default().to_owned();
        let secret =
            variable.get("valueFrom").and_then(|source| source["secretKeyRef"]["name"].as_str()).unwrap_or_default();
        if secret.starts_with(marks::SECRET_PREFIX) && secret != own_secret {
            wanted.push(format!("--secret {name}"));
        } else if variable.shift_remove(NOT_STORED).is_some() {
            match variables.iter().rfind(|(given, _)| *given == name) {
                Some((_, value)) => drop(variable.insert("value".to_owned(), value.replace('$', "$$").into())),
                None => wanted.push(format!("-e {name}=VALUE")),
            }
        }
    });
    for_each_container(object, |container| {
        wanted.extend((container["command"][0] == NOT_STORED).then(|| COMMAND.to_owned()))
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
