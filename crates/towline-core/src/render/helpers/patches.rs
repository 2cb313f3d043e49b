//! The helpers are made from the patched job, so what a patch says about them must wait until they exist.

use super::mounts::{SECRET_VOLUME, VOLUME};
use crate::json::{put, remove};
use crate::marks;
use serde_json::{Value, json};

/// Takes out of a patch for a Job or Pod the entries that name a helper or its volumes, and gives them as a patch.
pub fn split_patch(patch: &mut Value) -> Value {
    let is_for_helper = |item: &Value| {
        let name = item["name"].as_str().unwrap_or_default();
        marks::HELPERS.contains(&name) || [VOLUME, SECRET_VOLUME].contains(&name)
    };
    let mut for_helpers = json!({});
    for path in [&["spec"][..], &["spec", "template", "spec"][..]] {
        let Some(pod) = patch.pointer_mut(&format!("/{}", path.join("/"))) else { continue };
        for field in ["initContainers", "containers", "volumes"] {
            let Some(items) = pod[field].as_array().filter(|items| items.iter().any(is_for_helper)) else { continue };
            let (taken, kept): (Vec<_>, Vec<_>) = items.iter().cloned().partition(is_for_helper);
            put(&mut for_helpers, &[path, &[field][..]].concat(), taken);
            if kept.is_empty() {
                remove(pod, field);
            } else {
                put(pod, &[field], kept);
            }
        }
    }
    for_helpers
}
