//! Edits to a JSON object whose other fields must survive.

use serde_json::{Value, json};
use std::collections::{HashMap, HashSet};

/// The value at `path`, with the objects on the way created as needed.
pub fn entry<'a>(root: &'a mut Value, path: &[&str]) -> &'a mut Value {
    path.iter().fold(root, |parent, key| {
        if !parent.is_object() {
            *parent = json!({});
        }
        &mut parent[*key]
    })
}

/// Sets the value at `path`.
pub fn put(root: &mut Value, path: &[&str], value: impl Into<Value>) {
    *entry(root, path) = value.into();
}

/// Takes a field out, if this is an object that has it.
pub fn remove(object: &mut Value, key: &str) {
    if let Some(fields) = object.as_object_mut() {
        fields.shift_remove(key);
    }
}

/// The list at `path`, created as needed.
pub fn list<'a>(root: &'a mut Value, path: &[&str]) -> &'a mut Vec<Value> {
    let slot = entry(root, path);
    if !slot.is_array() {
        *slot = json!([]);
    }
    slot.as_array_mut().expect("it was just made a list")
}

/// Adds those of `wanted` that the list does not have.
pub fn add_all(root: &mut Value, path: &[&str], wanted: impl IntoIterator<Item = Value>) {
    let wanted: Vec<_> = wanted.into_iter().collect();
    if wanted.is_empty() {
        return;
    }
    let items = list(root, path);
    let mut known: HashSet<_> = items.iter().collect();
    let missing: Vec<_> = wanted.iter().filter(|item| known.insert(item)).cloned().collect();
    items.extend(missing);
}

/// Puts each of `wanted` in place of all that have the same `key`, or adds it.
pub fn replace_by(root: &mut Value, path: &[&str], key: &str, wanted: impl IntoIterator<Item = Value>) {
    let mut positions = HashMap::new();
    let mut latest: Vec<Option<Value>> = Vec::new();
    for item in wanted {
        let position = *positions.entry(item[key].clone()).or_insert(latest.len());
        if position == latest.len() {
            latest.push(None);
        }
        latest[position] = Some(item);
    }
    if latest.is_empty() {
        return;
    }
    let items = list(root, path);
    items.retain_mut(|existing| {
        let Some(position) = positions.get(&existing[key]) else { return true };
        // Of two variables with one name the later wins, so only the first place is kept.
        let Some(item) = latest[*position].take() else { return false };
        *existing = item;
        true
    });
    items.extend(latest.into_iter().flatten());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn replacing_many_at_once_is_like_replacing_one_by_one() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut some =
                || (0..random.usize(1..8)).map(|_| json!({"name": random.u8(..5), "value": random.u32(..)})).collect();
            let (mut expected, wanted): (Vec<_>, Vec<_>) = (some(), some());
            let mut root = json!({"env": expected});
            for item in &wanted {
                let first = expected.iter().position(|other| other["name"] == item["name"]).unwrap_or(expected.len());
                expected.retain(|other| other["name"] != item["name"]);
                expected.insert(first, item.clone());
            }
            replace_by(&mut root, &["env"], "name", wanted);
            assert_eq!(root["env"], json!(expected), "seed {seed}");
        }
    }
}
