//! Which fields of an object came from earlier versions of its manifest, as its `managedFields` tell.
//!
//! Server-side apply removes only the fields that the same manager set. To the user, `kubectl apply` and
//! Towline apply the same file, so the fields of both count as one set.

use serde_json::{Map, Value, json};

const MANAGER: &str = "towline";
const LAST_APPLIED: &str = "f:kubectl.kubernetes.io/last-applied-configuration";

fn entries(object: &Value) -> impl Iterator<Item = &Value> {
    object["metadata"]["managedFields"].as_array().into_iter().flatten()
}

/// Whether an entry of `managedFields` stands for a manifest, and not for a controller or an edit by hand.
fn is_from_manifest(entry: &Value) -> bool {
    let is_applier = match entry["manager"].as_str() {
        Some(MANAGER | "kubectl-client-side-apply") => true,
        Some("kubectl") if entry["operation"] == "Apply" => true,
        // `kubectl create --save-config` starts what `kubectl apply` continues.
        _ => entry["fieldsV1"]["f:metadata"]["f:annotations"].get(LAST_APPLIED).is_some(),
    };
    is_applier && entry["subresource"].as_str().is_none_or(str::is_empty)
}

fn manifest_fields(object: &Value) -> Map<String, Value> {
    let mut all = Map::new();
    for entry in entries(object).filter(|entry| is_from_manifest(entry)) {
        if let Some(fields) = entry["fieldsV1"].as_object() {
            unite(&mut all, fields);
        }
    }
    all
}

/// In a set of fields, an empty node means the field itself. Beside children, that is written as `.`.
fn unite(all: &mut Map<String, Value>, more: &Map<String, Value>) {
    for (name, added) in more {
        let (Some(Value::Object(known)), Some(children)) = (all.get_mut(name), added.as_object()) else {
            all.insert(name.clone(), added.clone());
            continue;
        };
        if known.is_empty() != children.is_empty() {
            known.insert(".".to_owned(), json!({}));
        }
        unite(known, children);
    }
}

/// The merge patch after which Towline's next apply removes all that the manifest no longer has.
/// There is none if that holds already.
pub fn takeover_patch(live: &Value) -> Option<Value> {
    let is_own = |entry: &Value| entry["manager"] == MANAGER && entry["operation"] == "Apply";
    if !entries(live).any(|entry| is_from_manifest(entry) && !is_own(entry)) {
        return None;
    }
    let mut managers: Vec<_> = entries(live).filter(|entry| !is_from_manifest(entry)).cloned().collect();
    managers.push(json!({
        "manager": MANAGER, "operation": "Apply", "apiVersion": live["apiVersion"],
        "fieldsType": "FieldsV1", "fieldsV1": manifest_fields(live),
    }));
    Some(json!({"metadata": {"resourceVersion": live["metadata"]["resourceVersion"], "managedFields": managers}}))
}

/// The merge patch that does the work of an apply, for a manifest that server-side apply refuses.
pub fn update_patch(live: &Value, manifest: &Value) -> Value {
    let mut patch = manifest.clone();
    if let Some(changes) = patch.as_object_mut() {
        mark_removed(changes, live, &manifest_fields(live));
    }
    crate::json::put(&mut patch, &["metadata", "resourceVersion"], live["metadata"]["resourceVersion"].clone());
    patch
}

/// Adds a `null` for each of the `owned` fields that `changes` lacks. A merge patch replaces lists whole.
fn mark_removed(changes: &mut Map<String, Value>, live: &Value, owned: &Map<String, Value>) {
    for (key, children) in owned {
        let (Some(name), Some(children)) = (key.strip_prefix("f:"), children.as_object()) else { continue };
        let Some(current) = live.get(name) else { continue };
        let current_fields = current.as_object();
        // A map with no children in the set, such as a node selector, is owned as a whole.
        let whole: Map<_, _> =
            current_fields.into_iter().flatten().map(|(name, _)| (format!("f:{name}"), json!({}))).collect();
        let children = if children.is_empty() { &whole } else { children };
        match changes.get_mut(name) {
            Some(Value::Object(inner)) => mark_removed(inner, current, children),
            Some(_) => {}
            None => {
                let mut inner = Map::new();
                mark_removed(&mut inner, current, children);
                let has_others = current_fields.into_iter().flatten().any(|(name, _)| {
                    let change = inner.get(name);
                    change.is_none_or(Value::is_object)
                });
                changes.insert(name.to_owned(), if has_others { inner.into() } else { Value::Null });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn entry(manager: &str, operation: &str, fields: Value) -> Value {
        json!({"manager": manager, "operation": operation, "fieldsV1": fields})
    }

    #[test]
    fn kubectls_fields_join_towlines_and_an_edit_by_hand_stays_apart() {
        let edit = entry("kubectl-edit", "Update", json!({"f:data": {"f:edited": {}}}));
        let own = entry("towline", "Apply", json!({"f:data": {"f:a": {}}, "f:spec": {}}));
        let applied = entry("kubectl", "Apply", json!({"f:data": {"f:b": {}}, "f:spec": {"f:c": {}}}));
        let patch = takeover_patch(&json!({"metadata": {"managedFields": [own, applied, edit]}})).unwrap();
        let managers = &patch["metadata"]["managedFields"];
        assert_eq!(managers[0], edit);
        assert_eq!(managers[1]["fieldsV1"], json!({"f:data": {"f:a": {}, "f:b": {}}, "f:spec": {".": {}, "f:c": {}}}));
        assert_eq!(takeover_patch(&patch), None);
    }

    #[test]
    fn an_update_removes_only_what_a_manifest_set() {
        let fields =
            json!({"f:shared": {".": {}, "f:old": {}}, "f:gone": {"f:a": {}}, "f:list": {"v:1": {}}, "f:whole": {}});
        let live = json!({
            "metadata": {"resourceVersion": "7", "managedFields": [entry("towline", "Update", fields)]},
            "shared": {"old": 1, "foreign": 2}, "gone": {"a": 1}, "list": [1], "whole": {"x": 1, "y": 2}, "other": 3,
        });
        let expected = json!({
            "metadata": {"resourceVersion": "7"},
            "shared": {"old": null}, "gone": null, "list": null, "whole": {"x": 5, "y": null},
        });
        assert_eq!(update_patch(&live, &json!({"whole": {"x": 5}})), expected);
    }
}
