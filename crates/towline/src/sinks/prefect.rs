//! Pod events as Prefect's Kubernetes worker emits them.

use serde_json::{Value, json};
use towline_core::event::Event;
use towline_core::syntax::names;

/// The event for Prefect, if it is a pod's. `follows` is the job's last event that Prefect was given.
pub fn translate(event: &Event, follows: Option<&String>) -> Option<Value> {
    let phase = event.kind.strip_prefix("towline.pod.")?;
    let pod = &event.data.resource;
    let mut resource = json!({
        "prefect.resource.id": format!("prefect.kubernetes.pod.{}", pod.get("uid")?),
        "prefect.resource.name": pod.get("name")?,
        "kubernetes.namespace": pod.get("namespace")?,
    });
    if let Some(reason) = event.data.reason {
        resource["kubernetes.reason"] = reason.to_string().into();
    }
    // The runner stands for the worker, unless the caller has named one.
    let has_worker = event.data.related.iter().any(|related| related.get("role").is_some_and(|role| role == "worker"));
    let related = event.data.related.iter().filter_map(|related| {
        let role = related.get("role")?.as_str();
        let name = related.get("name")?;
        let (role, id) = match role {
            "worker" | "runner" if role == "worker" || !has_worker => {
                ("worker", format!("prefect.worker.kubernetes.{}", names::made_valid(name, 200)))
            }
            "job" | "runner" => (role, format!("towline.{role}.{}", related.get("uid").unwrap_or(name))),
            _ => (role, format!("prefect.{role}.{name}")),
        };
        Some(json!({"prefect.resource.id": id, "prefect.resource.role": role, "prefect.resource.name": name}))
    });
    Some(json!([{
        "id": event.id, "occurred": event.time, "event": format!("prefect.kubernetes.pod.{phase}"), "follows": follows,
        "resource": resource, "related": related.collect::<Vec<_>>(), "payload": {},
    }]))
}
