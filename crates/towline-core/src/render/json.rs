//! Edits to a JSON object whose other fields must survive.

use serde_json::{Value, json};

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

/// Adds `item` unless the list has it.
pub fn add(root: &mut Value, path: &[&str], item: Value) {
    let items = list(root, path);
    if !items.contains(&item) {
        items.push(item);
    }
}

/// Replaces the item that has the same `key`, or adds `item`.
pub fn replace_by(root: &mut Value, path: &[&str], key: &str, item: Value) {
    let items = list(root, path);
    match items.iter_mut().find(|existing| existing[key] == item[key]) {
        Some(existing) => *existing = item,
        None => items.push(item),
    }
}
