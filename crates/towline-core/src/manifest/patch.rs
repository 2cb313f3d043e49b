//! The strategic merge of `kubectl patch`, for the lists that Jobs and Pods have.

use super::{is_workload, kind, meta};
use crate::InputError;
use serde_json::{Map, Value};

/// The field that tells the items of a list apart. Other lists are replaced whole.
fn merge_key(list: &str) -> Option<&'static str> {
    Some(match list {
        "containers" | "initContainers" | "env" | "volumes" | "imagePullSecrets" | "schedulingGates"
        | "resourceClaims" => "name",
        "volumeMounts" => "mountPath",
        "volumeDevices" => "devicePath",
        "ports" => "containerPort",
        "hostAliases" => "ip",
        "topologySpreadConstraints" => "topologyKey",
        "ownerReferences" => "uid",
        _ => return None,
    })
}

/// Whether `patch` is meant for `object`: by kind and name where it gives them, else every Job and Pod.
pub fn targets(patch: &Value, object: &Value) -> bool {
    let is_of_kind = if kind(patch).is_empty() { is_workload(object) } else { kind(patch) == kind(object) };
    is_of_kind && ["", meta(object, "name")].contains(&meta(patch, "name"))
}

/// Merges `patch` into `target`. `null` removes a field, and `$patch` may be `delete` or `replace`.
pub fn merge(target: &mut Value, patch: &Value) -> Result<(), InputError> {
    let Some(changes) = patch.as_object() else {
        *target = patch.clone();
        return Ok(());
    };
    let mut fields = match target.take() {
        Value::Object(fields) if patch["$patch"] != "replace" => fields,
        _ => Map::new(),
    };
    for (name, change) in changes.iter().filter(|(name, _)| *name != "$patch") {
        if name.starts_with('$') {
            return Err(InputError::new(format!("the directive {name} is not supported"))
                .hint("use $patch: replace or $patch: delete"));
        }
        if change.is_null() || change["$patch"] == "delete" {
            fields.shift_remove(name);
            continue;
        }
        let field = fields.entry(name).or_insert(Value::Null);
        match (change.as_array(), merge_key(name)) {
            (Some(items), Some(key)) => merge_list(field, items, key).map_err(|error| error.within(name))?,
            _ => merge(field, change)?,
        }
    }
    *target = Value::Object(fields);
    Ok(())
}

fn merge_list(target: &mut Value, changes: &[Value], key: &str) -> Result<(), InputError> {
    let is_reset = |change: &Value| change["$patch"] == "replace" && change.get(key).is_none();
    let mut items =
        target.as_array_mut().filter(|_| !changes.iter().any(is_reset)).map(std::mem::take).unwrap_or_default();
    for change in changes.iter().filter(|change| !is_reset(change)) {
        let identity = change.get(key).ok_or_else(|| InputError::new(format!("each item needs its {key}")))?;
        if change["$patch"] == "delete" {
            items.retain(|item| item[key] != *identity);
            continue;
        }
        let position = items.iter().position(|item| item[key] == *identity).unwrap_or_else(|| {
            items.push(Value::Null);
            items.len() - 1
        });
        merge(&mut items[position], change)?;
    }
    *target = items.into();
    Ok(())
}
