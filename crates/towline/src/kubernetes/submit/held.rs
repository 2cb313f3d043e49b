//! The requests behind the service's way of creating a job: suspended, given its own objects, and then released.

use super::agent::AgentDelivery;
use super::create::{Creator, creation_error, owner_reference, plural, unknown_kind};
use super::discovery::Discovery;
use super::submission::check_access;
use crate::backend::{Started, Submitted};
use crate::error::{Error, Result};
use crate::kubernetes::http::request::{self, segment};
use crate::kubernetes::http::{Api, Failure, Request};
use crate::kubernetes::objects::ClusterClient;
use crate::plan::Plan;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::Instant;
use towline_core::json::{list, put, remove};
use towline_core::manifest::bundle::Workload;
use towline_core::marks;
use towline_core::object::{is_workload, meta, title};
use towline_core::status::{JobStatus, Kind, Reason};

/// How long the objects of a job that was replaced may take to follow it.
const GARBAGE_COLLECTION: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub async fn add_agent(
    cluster: &ClusterClient,
    agents: &AgentDelivery,
    plan: &Plan,
    object: &mut Value,
) -> Result<bool> {
    if plan.needs_agent() {
        check_access(&cluster.api, plan).await?;
    }
    let mut with_agent = object.clone();
    let delivered = Box::pin(agents.deliver(cluster, plan, &mut with_agent)).await?;
    // A suspended Job has no first pod that could show the namespace's consent.
    let is_added = delivered.is_some_and(|delivered| delivered.unconfirmed.is_none() || plan.needs_agent());
    if is_added {
        *object = with_agent;
    }
    Ok(is_added)
}

pub async fn create(creator: &Creator, plan: &Plan, workload: &Workload) -> Result<Option<Started>> {
    let mut submitted = Submitted::default();
    creator.start(plan, &plan.values(), workload, &mut submitted).await?;
    let Some(mut started) = submitted.jobs.pop() else { return Ok(None) };
    // The submitter has long had their reply, so the status is what can still tell them.
    started.status.warnings.extend(submitted.warnings);
    Ok(Some(started))
}

async fn collection_of(api: &Api, object: &mut Value) -> Result<String> {
    let plural = plural(object);
    let is_well_known = object["apiVersion"] == "v1" && ["secrets", "configmaps"].contains(&plural.as_str());
    if is_workload(object) || is_well_known {
        return Ok(request::collection(Some(meta(object, "namespace")), &plural));
    }
    match Discovery::default().collection(api, object).await {
        Ok(Some(collection)) => Ok(collection),
        Ok(None) => Err(unknown_kind(object)),
        Err(failure) => Err(creation_error(api, object, failure)),
    }
}

/// The objects as the server would create them. Unlike applying, this shows nothing of a namesake.
pub async fn try_creations(api: &Api, objects: Vec<Value>) -> Result<Vec<Value>> {
    let mut checked = Vec::new();
    for mut object in objects {
        let collection = collection_of(api, &mut object).await?;
        match api.call::<Value>(&Request::create(collection, &object).dry_run()).await {
            Ok(mut created) => {
                remove(&mut created["metadata"], "managedFields");
                checked.push(created);
            }
            Err(failure) if failure.code() == Some(409) => checked.push(object),
            Err(failure) => return Err(creation_error(api, &object, failure)),
        }
    }
    Ok(checked)
}

/// Creates a supporting object that goes with `owner`. One that is there is never changed, and is
/// shared only if the same submitter brought the same object, as `digest` shows.
pub async fn create_owned(api: &Api, mut object: Value, digest: &str, owner: &Value) -> Result<()> {
    let collection = collection_of(api, &mut object).await?;
    let start = Instant::now();
    let path = format!("{collection}/{}", segment(meta(&object, "name")));
    let reference = owner_reference(owner);
    let can_be_owned = meta(&object, "namespace") == meta(owner, "namespace");
    let owners = if can_be_owned { vec![reference.clone()] } else { Vec::new() };
    put(&mut object, &["metadata", "annotations", marks::SUPPORT_DIGEST], digest);
    put(&mut object, &["metadata", "ownerReferences"], owners);
    let failed = |failure| creation_error(api, &object, failure);
    while start.elapsed() < api.patience() + GARBAGE_COLLECTION {
        match api.call::<IgnoredAny>(&Request::create(collection.clone(), &object)).await {
            Ok(_) => return Ok(()),
            Err(failure) if failure.is_name_taken() => {}
            Err(failure) if failure.code() == Some(409) && start.elapsed() < api.patience() => {
                tokio::time::sleep(RETRY_PAUSE).await;
                continue;
            }
            Err(failure) => return Err(failed(failure)),
        }
        let Some(existing) = api.get::<Value>(path.clone()).await.map_err(failed)? else { continue };
        let brought = &existing["metadata"]["annotations"][marks::SUPPORT_DIGEST];
        if brought == digest {
            if !can_be_owned || add_owner(api, &path, existing, &reference).await.map_err(failed)? {
                return Ok(());
            }
        } else if brought.is_null() || start.elapsed() > GARBAGE_COLLECTION {
            let message = format!("{} already exists, and a submission may bring only new objects", title(&object));
            return Err(Error::refused(Reason::AlreadyExists, message).with_hint("give it another name"));
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
    Err(Error::refused(Reason::AlreadyExists, format!("{} keeps being changed by someone else", title(&object))))
}

/// False if the object has changed or gone since it was read.
async fn add_owner(api: &Api, path: &str, mut existing: Value, reference: &Value) -> Result<bool, Failure> {
    let version = existing["metadata"]["resourceVersion"].take();
    let owners = list(&mut existing, &["metadata", "ownerReferences"]);
    if owners.iter().any(|known| known["uid"] == reference["uid"]) {
        return Ok(true);
    }
    owners.push(reference.clone());
    let patch = json!({"metadata": {"resourceVersion": version, "ownerReferences": owners}});
    match api.call::<IgnoredAny>(&Request::merge(path.to_owned(), &patch)).await {
        Ok(_) => Ok(true),
        Err(failure) if failure.code() == Some(409) || failure.is_absence() => Ok(false),
        Err(failure) => Err(failure),
    }
}

/// The jobs that `service` has not released, in all namespaces, or without that right, in `namespaces`.
pub async fn list_held(cluster: &ClusterClient, service: &str, namespaces: &[String]) -> Result<Vec<JobStatus>> {
    let mut held = Vec::new();
    for kind in [Kind::Job, Kind::Pod] {
        let list = async |namespace| {
            let all = Request::get(request::collection(namespace, request::plural(kind)));
            let request = all.with("labelSelector", format!("{}={service}", marks::HELD));
            cluster.api.list::<Value, Value>(&request, true).await.map(|(objects, _)| objects)
        };
        let objects = match list(None).await {
            Ok(objects) => objects,
            Err(failure) if failure.code() == Some(403) => {
                let lists = futures::future::join_all(namespaces.iter().map(|name| list(Some(name)))).await;
                // A namespace that cannot be listed must not keep the others from being cleaned up.
                lists.into_iter().filter_map(Result::ok).flatten().collect()
            }
            Err(failure) => return Err(cluster.api.error("list the jobs that are held", failure)),
        };
        for object in &objects {
            let mut status = JobStatus::default();
            status.id = object["metadata"]["annotations"][marks::SUBMISSION].as_str().unwrap_or_default().to_owned();
            status.namespace = meta(object, "namespace").to_owned();
            status.name = meta(object, "name").to_owned();
            status.uid = meta(object, "uid").to_owned();
            status.cluster = cluster.info.cluster.clone();
            status.kind = kind;
            held.push(status);
        }
    }
    Ok(held)
}
