//! The one copy of the agent that a namespace's jobs share.

use crate::kubernetes::http::request::{self, Propagation};
use crate::kubernetes::http::{Api, Failure, Request};
use jiff::{SignedDuration, Timestamp};
use serde::de::IgnoredAny;
use serde_json::Value;
use towline_core::object::{items, meta};
use towline_core::render::agent;
use towline_core::{InputError, marks};

/// Until then, another build of Towline is taken to be still in use beside this one.
const SHORTEST_LIFE: SignedDuration = SignedDuration::from_hours(7 * 24);
const MOST_REMOVED: usize = 8;

/// Makes sure that the namespace has this very program. The inner error is a lasting obstacle.
pub async fn ensure(api: &Api, namespace: &str, program: &[u8]) -> Result<Result<(), InputError>, Failure> {
    let wanted = agent::config_map(namespace, program);
    let name = meta(&wanted, "name");
    match read_or_create(api, &wanted).await {
        Ok(found) if found["immutable"] == true && found["binaryData"] == wanted["binaryData"] => Ok(Ok(())),
        Ok(_) => Ok(Err(InputError::new(format!("ConfigMap {name} in namespace {namespace} holds something else"))
            .hint("delete it, and find out who made it"))),
        Err(failure) if failure.is_transient() || matches!(failure.code(), None | Some(401 | 404)) => Err(failure),
        Err(failure) => Ok(Err(InputError::new(format!("its ConfigMap cannot be had: {failure}"))
            .hint("ask for the verbs create and get on configmaps; `towline doctor --role` prints a Role"))),
    }
}

async fn read_or_create(api: &Api, wanted: &Value) -> Result<Value, Failure> {
    let namespace = meta(wanted, "namespace");
    let reading = Request::get(request::object(namespace, "configmaps", meta(wanted, "name")));
    match api.call(&reading).await {
        Err(failure) if failure.is_absence() => {}
        found => return found,
    }
    match api.call(&Request::create(request::collection(Some(namespace), "configmaps"), wanted)).await {
        Err(failure) if failure.is_name_taken() => api.call(&reading).await,
        Err(failure) => Err(failure),
        Ok(created) => {
            if let Err(failure) = remove_unused(api, namespace).await {
                tracing::debug!("older copies of the agent stay: {failure}");
            }
            Ok(created)
        }
    }
}

/// Removes the old copies that no Job or Pod has. Whoever still needs one creates it again.
async fn remove_unused(api: &Api, namespace: &str) -> Result<(), Failure> {
    let list = |plural, selector: &str, limit: usize| {
        Request::get(request::collection(Some(namespace), plural)).with("labelSelector", selector).with("limit", limit)
    };
    let (copies, _) = api.try_once::<Value>(&list("configmaps", marks::AGENT, MOST_REMOVED)).await?;
    let is_old = |copy: &&Value| {
        let created = meta(copy, "creationTimestamp").parse::<Timestamp>();
        created.is_ok_and(|created| Timestamp::now().duration_since(created) > SHORTEST_LIFE)
    };
    for copy in items(&copies["items"]).filter(is_old) {
        let name = meta(copy, "name");
        let mut is_used = false;
        for plural in ["jobs", "pods"] {
            let (users, _) = api.try_once::<Value>(&list(plural, &format!("{}={name}", marks::AGENT), 1)).await?;
            is_used |= !users["items"][0].is_null() || !meta(&users, "continue").is_empty();
        }
        if !is_used {
            let path = request::object(namespace, "configmaps", name);
            api.try_once::<IgnoredAny>(&Request::delete(path, meta(copy, "uid"), Propagation::Background)).await?;
        }
    }
    Ok(())
}
