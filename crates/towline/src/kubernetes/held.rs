//! The requests behind the service's way of creating a job: held, furnished, and then released.

use super::api::is_absence;
use super::create::owner_reference;
use super::discovery::Discovery;
use super::request::{self, Failure, Request, segment};
use super::{Kubernetes, path_of};
use crate::backend::{Started, Submitted};
use crate::error::{Error, Result};
use crate::plan::Plan;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::Instant;
use towline_core::manifest::bundle::Workload;
use towline_core::manifest::{is_workload, meta, title};
use towline_core::marks;
use towline_core::render::json::{list, put};
use towline_core::status::{JobStatus, Kind, Reason};
use towline_core::tracker::JobRef;

/// How long the objects of a job that was replaced may take to follow it.
const COLLECTION: Duration = Duration::from_secs(10);

impl Kubernetes {
    pub async fn create_held(&self, plan: &Plan, workload: &Workload) -> Result<Option<Started>> {
        let mut submitted = Submitted::default();
        self.start(plan, workload, &mut submitted).await?;
        Ok(submitted.jobs.pop())
    }

    /// Merges a patch that names the job's UID. A job that is gone needs none.
    pub async fn amend(&self, job: &JobRef, patch: &Value) -> Result<()> {
        match self.api.call::<IgnoredAny>(&Request::merge(path_of(job), patch)).await {
            Err(failure) if self.read(job).await?.is_some() => {
                Err(self.api.error(&format!("change job {}", job.name), failure))
            }
            _ => Ok(()),
        }
    }

    pub async fn discard(&self, job: &JobRef) -> Result<()> {
        self.begin_delete(job, "Background").await
    }

    async fn collection_of(&self, object: &mut Value) -> Result<String> {
        let plural = format!("{}s", towline_core::manifest::kind(object).to_lowercase());
        if is_workload(object) || (object["apiVersion"] == "v1" && ["secrets", "configmaps"].contains(&plural.as_str()))
        {
            return Ok(request::collection(Some(meta(object, "namespace")), &plural));
        }
        let found = Discovery::default().collection(&self.api, object).await;
        found
            .map_err(|failure| self.creation_error(object, failure))?
            .ok_or_else(|| super::submit::unknown_kind(object))
    }

    /// The objects as the server would create them. Unlike applying, this shows nothing of a namesake.
    pub async fn try_creations(&self, objects: impl Iterator<Item = &Value>) -> Result<Vec<Value>> {
        let mut checked = Vec::new();
        for mut object in objects.cloned().collect::<Vec<_>>() {
            let request = Request::create(self.collection_of(&mut object).await?, &object).dry_run();
            checked.push(match self.api.call::<Value>(&request).await {
                Ok(mut created) => {
                    towline_core::render::json::remove(&mut created["metadata"], "managedFields");
                    created
                }
                Err(failure) if failure.code() == Some(409) => object,
                Err(failure) => return Err(self.creation_error(&object, failure)),
            });
        }
        Ok(checked)
    }

    /// Creates a supporting object that goes with `owner`. One that is there is never changed, and is
    /// shared only if the same submitter brought the same object, as `digest` shows.
    pub async fn furnish(&self, mut object: Value, digest: &str, owner: &Value) -> Result<()> {
        let (collection, start) = (self.collection_of(&mut object).await?, Instant::now());
        let path = format!("{collection}/{}", segment(meta(&object, "name")));
        let reference = owner_reference(owner);
        let can_be_owned = meta(&object, "namespace") == meta(owner, "namespace");
        put(&mut object, &["metadata", "annotations", marks::BROUGHT], digest);
        put(&mut object, &["metadata", "ownerReferences"], Vec::from_iter(can_be_owned.then(|| reference.clone())));
        let failed = |failure| self.creation_error(&object, failure);
        let is_race = |failure: &Failure| failure.code() == Some(409) || is_absence(failure);
        loop {
            match self.api.call::<IgnoredAny>(&Request::create(collection.clone(), &object)).await {
                Err(failure) if failure.code() == Some(409) => {}
                created => return created.map(drop).map_err(failed),
            }
            let Some(mut existing) = self.api.get::<Value>(path.clone()).await.map_err(failed)? else { continue };
            let brought = existing["metadata"]["annotations"][marks::BROUGHT].clone();
            if brought == digest {
                let version = existing["metadata"]["resourceVersion"].take();
                let owners = list(&mut existing, &["metadata", "ownerReferences"]);
                if !can_be_owned || owners.iter().any(|known| known["uid"] == reference["uid"]) {
                    return Ok(());
                }
                owners.push(reference.clone());
                let patch = json!({"metadata": {"resourceVersion": version, "ownerReferences": owners}});
                match self.api.call::<IgnoredAny>(&Request::merge(path.clone(), &patch)).await {
                    Err(failure) if is_race(&failure) => {}
                    shared => return shared.map(drop).map_err(failed),
                }
            } else if brought.is_null() || start.elapsed() > COLLECTION {
                let message = format!("{} already exists, and a submission may bring only new objects", title(&object));
                return Err(Error::refused(Reason::AlreadyExists, message).with_hint("give it another name"));
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    /// Looks in all namespaces, or without that right, in `namespaces`.
    pub async fn held_objects(&self, service: &str, namespaces: &[String]) -> Result<Vec<JobStatus>> {
        let mut held = Vec::new();
        for kind in [Kind::Job, Kind::Pod] {
            let list = async |namespace| {
                let all = Request::get(request::collection(namespace, request::plural(kind)));
                let request = all.with("labelSelector", format!("{}={service}", marks::HELD));
                self.api.list::<Value, Value>(&request, true).await.map(|(objects, _)| objects)
            };
            let objects = match list(None).await {
                Err(failure) if failure.code() == Some(403) => {
                    let lists = futures::future::join_all(namespaces.iter().map(|name| list(Some(name)))).await;
                    lists.into_iter().flatten().flatten().collect()
                }
                listed => listed.map_err(|failure| self.api.error("list the jobs that are held", failure))?,
            };
            held.extend(objects.iter().map(|object| {
                let mut status = JobStatus::default();
                status.id =
                    object["metadata"]["annotations"][marks::SUBMISSION].as_str().unwrap_or_default().to_owned();
                [status.namespace, status.name, status.uid] =
                    ["namespace", "name", "uid"].map(|field| meta(object, field).to_owned());
                (status.cluster, status.kind) = (self.home.cluster.clone(), kind);
                status
            }));
        }
        Ok(held)
    }
}
