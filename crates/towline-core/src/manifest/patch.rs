//! The strategic merge of `kubectl patch`, for the lists that Jobs and Pods have.

use crate::InputError;
use crate::limits::{VALUE_SIZE, size_of};
use crate::object::{is_workload, kind, meta};
use serde_json::{Map, Value};
use std::collections::{HashMap, HashSet};

/// Each patch searches the lists that it changes. All patches of a submission may search this many items.
const MOST_SEARCHED: usize = 1_000_000;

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

/// Merges the patches of one submission.
#[derive(Default)]
pub struct Merger {
    searched: usize,
}

impl Merger {
    fn search(&mut self, items: usize) -> Result<(), InputError> {
        self.searched += items;
        if self.searched > MOST_SEARCHED {
            return Err(InputError::new(format!("the patches search more than the limit of {MOST_SEARCHED} items"))
                .hint("join the patches that change the same list"));
        }
        Ok(())
    }

    /// Merges `patch` into `target`. `null` removes a field, and `$patch` may be `delete` or `replace`.
    pub fn merge(&mut self, target: &mut Value, patch: &Value) -> Result<(), InputError> {
        let Some(changes) = patch.as_object() else {
            *target = patch.clone();
            return Ok(());
        };
        let mut fields = match target.take() {
            Value::Object(fields) if patch["$patch"] != "replace" => fields,
            _ => Map::new(),
        };
        let mut removed = HashSet::new();
        for (name, change) in changes.iter().filter(|(name, _)| *name != "$patch") {
            if name.starts_with('$') {
                return Err(InputError::new(format!("the directive {name} is not supported"))
                    .hint("use $patch: replace or $patch: delete"));
            }
            if change.is_null() || change["$patch"] == "delete" {
                removed.insert(name);
                continue;
            }
            let field = fields.entry(name).or_insert(Value::Null);
            match (change.as_array(), merge_key(name)) {
                (Some(items), Some(key)) => self.merge_list(field, items, key).map_err(|error| error.within(name))?,
                _ => self.merge(field, change)?,
            }
        }
        if !removed.is_empty() {
            self.search(fields.keys().map(|name| 1 + name.len() / VALUE_SIZE).sum())?;
            fields.retain(|name, _| !removed.contains(name));
        }
        *target = Value::Object(fields);
        Ok(())
    }

    fn merge_list(&mut self, target: &mut Value, changes: &[Value], key: &str) -> Result<(), InputError> {
        let is_reset = |change: &Value| change["$patch"] == "replace" && change.get(key).is_none();
        let kept =
            target.as_array_mut().filter(|_| !changes.iter().any(is_reset)).map(std::mem::take).unwrap_or_default();
        self.search(kept.iter().map(|item| size_of(&item[key]) / VALUE_SIZE).sum())?;
        let mut positions = HashMap::<Value, Vec<usize>>::new();
        for (position, item) in kept.iter().enumerate() {
            positions.entry(item[key].clone()).or_default().push(position);
        }

        let mut items: Vec<_> = kept.into_iter().map(Some).collect();
        for change in changes.iter().filter(|change| !is_reset(change)) {
            let identity = change.get(key).ok_or_else(|| InputError::new(format!("each item needs its {key}")))?;
            if change["$patch"] == "delete" {
                for position in positions.remove(identity).unwrap_or_default() {
                    items[position] = None;
                }
                continue;
            }
            let found = positions.entry(identity.clone()).or_insert_with(|| {
                items.push(None);
                vec![items.len() - 1]
            });
            // Of two variables with one name the later wins, so that is the one to change.
            let position = found[if key == "name" { found.len() - 1 } else { 0 }];
            self.merge(items[position].get_or_insert_default(), change)?;
        }
        *target = items.into_iter().flatten().collect();
        Ok(())
    }
}
