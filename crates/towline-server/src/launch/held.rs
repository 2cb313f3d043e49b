//! A held object is one that exists and cannot start: a suspended Job, or a Pod behind a scheduling gate.

use crate::model::Launch;
use serde_json::{Value, json};
use towline::internal::runner;
use towline_core::json::{list, put, remove};
use towline_core::marks;
use towline_core::object::kind;
use towline_core::object::pod_template;

/// Until its output is stored, a job is kept for at least this many seconds, whatever its own TTL.
const SAFE_TTL: u64 = 3600;

/// The object's own TTL, if that is so short that it must wait until the output is stored.
pub fn deferred_ttl(object: &Value) -> Option<u64> {
    object["spec"]["ttlSecondsAfterFinished"].as_u64().filter(|ttl| *ttl < SAFE_TTL)
}

/// The object as it is created: it cannot start, and its TTL cannot take its output away.
pub fn held_object(launch: &Launch, object: &Value, service_id: &str) -> Value {
    let mut object = object.clone();
    put(&mut object, &["metadata", "annotations", marks::SUBMISSION], launch.id.as_str());
    put(&mut object, &["metadata", "annotations", marks::SUBMITTER], launch.submitter.as_str());
    put(&mut object, &["metadata", "labels", marks::HELD], service_id);
    if !object["metadata"]["labels"][marks::RUNNER].is_null() {
        put(&mut object, &["metadata", "labels", marks::RUNNER], runner());
        put(pod_template(&mut object), &["metadata", "labels", marks::RUNNER], runner());
    }
    if kind(&object) == "Pod" {
        list(&mut object, &["spec", "schedulingGates"]).push(json!({"name": marks::HELD}));
        return object;
    }
    // Kueue would resume it by itself.
    remove(&mut object["metadata"]["labels"], marks::KUEUE_QUEUE);
    put(&mut object, &["spec", "suspend"], true);
    if deferred_ttl(&object).is_some() {
        put(&mut object, &["spec", "ttlSecondsAfterFinished"], SAFE_TTL);
    }
    object
}

/// Whether `live` is this launch's object, and still held.
pub fn is_held_for(live: &Value, launch: &Launch, service_id: &str) -> bool {
    live["metadata"]["labels"][marks::HELD] == service_id
        && live["metadata"]["annotations"][marks::SUBMISSION] == launch.id.as_str()
}

/// The patch that makes the held object `live` into `wanted`, but for its TTL.
pub fn release_patch(wanted: &Value, live: &Value) -> Value {
    let mut patch = json!({"metadata": {"uid": live["metadata"]["uid"], "labels": {marks::HELD: null}}});
    if kind(wanted) == "Pod" {
        let gates = live["spec"]["schedulingGates"].as_array().into_iter().flatten();
        let other_gates: Vec<_> = gates.filter(|gate| gate["name"] != marks::HELD).collect();
        patch["spec"] = json!({"schedulingGates": other_gates});
    } else if let Some(queue) = wanted["metadata"]["labels"].get(marks::KUEUE_QUEUE) {
        patch["metadata"]["labels"][marks::KUEUE_QUEUE] = queue.clone();
    } else if wanted["spec"]["suspend"] != true {
        patch["spec"] = json!({"suspend": false});
    }
    patch
}
