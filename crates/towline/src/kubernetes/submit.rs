//! Submits a bundle: checks all of it, applies the supporting objects, then starts the jobs.

use super::Kubernetes;
use super::api::is_absence;
use super::create::creation;
use super::discovery::Discovery;
use super::request::{Failure, Request, segment};
use crate::backend::Submitted;
use crate::error::{Error, ErrorKind, Result};
use crate::plan::Plan;
use serde_json::Value;
use std::collections::BTreeSet;
use std::time::Duration;
use tokio::time::Instant;
use towline_core::manifest::bundle::Bundle;
use towline_core::manifest::{Document, is_workload, kind, meta, title};

/// Whether other objects can be checked only once this one exists.
fn is_foundation(object: &Value) -> bool {
    ["Namespace", "CustomResourceDefinition"].contains(&kind(object))
}

fn in_file(document: &Document, error: Error) -> Error {
    error
        .map_message(|message| if document.file.is_empty() { message } else { format!("{}: {message}", document.file) })
}

/// One submission on its way.
struct Submission<'a> {
    cluster: &'a Kubernetes,
    plan: &'a Plan,
    bundle: Bundle,
    discovery: Discovery,
    done: Submitted,
}

impl Kubernetes {
    fn submission<'a>(&'a self, plan: &'a Plan) -> Result<Submission<'a>> {
        let bundle = plan.bundle()?;
        let done = Submitted { warnings: bundle.warnings.clone(), ..Submitted::default() };
        Ok(Submission { cluster: self, plan, bundle, discovery: Discovery::default(), done })
    }

    /// The objects as the server would store them, where it can tell yet.
    pub(super) async fn check_plan(&self, plan: &Plan) -> Result<Vec<Value>> {
        let mut submission = self.submission(plan)?;
        submission.bundle = plan.transformed(submission.bundle).await?;
        let checked = submission.check().await?;
        let objects =
            submission.bundle.objects().zip(checked).map(|(sent, checked)| checked.unwrap_or_else(|| sent.clone()));
        let tidy = |mut object: Value| {
            object["metadata"].as_object_mut().map(|fields| fields.shift_remove("managedFields"));
            object
        };
        Ok(objects.map(tidy).collect())
    }

    pub(super) async fn submit_plan(&self, plan: &Plan) -> Result<Submitted> {
        let mut submission = self.submission(plan)?;
        let error = match submission.carry_out().await {
            Ok(()) => return Ok(submission.done),
            Err(error) if submission.done.resources.is_empty() => return Err(error),
            Err(error) => error,
        };
        let kind = match error.kind() {
            _ if !submission.done.jobs.is_empty() => ErrorKind::Unknown,
            ErrorKind::Invalid => ErrorKind::Refused,
            kind => kind,
        };
        Err(error.with_kind(kind).map_message(|message| {
            format!("{message}; created or changed before that: {}", submission.done.resources.join(", "))
        }))
    }
}

impl Submission<'_> {
    async fn carry_out(&mut self) -> Result<()> {
        if !self.plan.spec.fetch.is_empty() || self.plan.context.cargo.is_streamed() {
            self.cluster.check_exec(&self.plan.context.namespace).await?;
        }
        // For one object by itself, creating it is the check.
        let mut is_checked = true;
        if self.bundle.objects().count() > 1 || self.plan.creates_namespace {
            // A transform hook may be what makes the objects valid, so they are checked after it.
            is_checked = self.plan.extras.transform.is_none() && self.check().await?.iter().all(Option::is_some);
            for workload in &self.bundle.workloads {
                self.cluster.check_name(self.plan, workload).await?;
            }
        }
        let (foundations, others): (Vec<_>, Vec<_>) =
            self.bundle.supports.iter().cloned().partition(|document| is_foundation(&document.object));
        for document in &foundations {
            self.apply(document).await?;
        }
        if self.plan.creates_namespace {
            let namespaces: BTreeSet<_> =
                self.bundle.objects().map(|object| meta(object, "namespace").to_owned()).collect();
            for namespace in namespaces.iter().filter(|namespace| !namespace.is_empty()) {
                let is_new = self.cluster.ensure_namespace(namespace).await?;
                self.done.resources.extend(is_new.then(|| format!("namespace/{namespace}")));
            }
        }
        self.bundle = self.plan.transformed(std::mem::take(&mut self.bundle)).await?;
        if !is_checked && self.bundle.objects().count() > 1 {
            self.await_custom_kinds(&others).await;
            self.check().await?;
        }
        for document in &others {
            self.apply(document).await?;
        }
        let mut created = Vec::new();
        for workload in &self.bundle.workloads {
            created.extend(
                self.cluster
                    .start(self.plan, workload, &mut self.done)
                    .await
                    .map_err(|error| in_file(&workload.document, error))?,
            );
        }
        for secret in self.bundle.secrets.iter().filter(|_| !created.is_empty()) {
            self.cluster.add_secret(secret.clone(), &created, &mut self.done).await?;
        }
        Ok(())
    }

    /// The request that sends an object; none if the server does not have its kind.
    async fn request(&mut self, object: &Value) -> Result<Option<Request>, Failure> {
        if is_workload(object) || self.bundle.secrets.contains(object) {
            return Ok(Some(creation(object)));
        }
        let mut object = object.clone();
        let Some(collection) = self.discovery.collection(&self.cluster.api, &mut object).await? else {
            return Ok(None);
        };
        Ok(Some(match meta(&object, "name") {
            "" => Request::create(collection, &object),
            name => Request::apply(format!("{collection}/{}", segment(name)), &object),
        }))
    }

    /// Asks the server about every object. It cannot judge those that need others of the bundle to exist.
    async fn check(&mut self) -> Result<Vec<Option<Value>>> {
        let workloads = self.bundle.workloads.iter().map(|workload| workload.document.clone());
        let secret = self.bundle.secrets.iter().cloned().map(|object| Document { object, file: String::new() });
        let mut checked = Vec::new();
        for document in self.bundle.supports.iter().cloned().chain(workloads).chain(secret).collect::<Vec<_>>() {
            checked.push(self.check_one(&document.object).await.map_err(|error| in_file(&document, error))?);
        }
        Ok(checked)
    }

    async fn try_out(&mut self, object: &Value) -> Result<Option<Value>, Failure> {
        let Some(request) = self.request(object).await? else { return Ok(None) };
        match self.cluster.api.call(&request.dry_run()).await {
            // A name is checked last, so all else about the object is valid.
            Err(failure) if failure.code() == Some(409) => Ok(Some(object.clone())),
            checked => checked.map(Some),
        }
    }

    async fn check_one(&mut self, object: &Value) -> Result<Option<Value>> {
        let failure = match self.try_out(object).await {
            Ok(None) if !self.defines(object) => return Err(unknown_kind(object)),
            Ok(checked) => return Ok(checked),
            Err(failure) => failure,
        };
        let message = failure.to_string();
        let lacks_namespace = is_absence(&failure) && message.starts_with("namespaces ");
        let names = |other: &Value| {
            [format!("\"{}\" not found", meta(other, "name")), format!("with name {} was found", meta(other, "name"))]
        };
        let awaits_bundle =
            self.bundle.supports.iter().flat_map(|other| names(&other.object)).any(|phrase| message.contains(&phrase));
        if !(awaits_bundle
            || (lacks_namespace && self.plan.creates_namespace)
            || message.contains("serviceaccount \"default\" not found"))
        {
            return Err(self.cluster.creation_error(object, failure));
        }
        // Its fields can be checked in a namespace that does exist.
        let mut stand_in = object.clone();
        stand_in["metadata"]["namespace"] = "default".into();
        match self.try_out(&stand_in).await {
            Err(failure) if lacks_namespace && failure.is_invalid() => {
                Err(self.cluster.creation_error(object, failure))
            }
            _ => Ok(None),
        }
    }

    /// Whether the bundle brings the definition of this object's kind.
    fn defines(&self, object: &Value) -> bool {
        let group = object["apiVersion"].as_str().and_then(|version| version.split('/').next());
        let mut specs = self.bundle.supports.iter().map(|document| &document.object["spec"]);
        specs.any(|spec| spec["names"]["kind"] == kind(object) && spec["group"].as_str() == group)
    }

    /// The server offers a new kind a moment after it has taken its definition.
    async fn await_custom_kinds(&mut self, documents: &[Document]) {
        let start = Instant::now();
        for Document { object, .. } in documents {
            while self.defines(object)
                && matches!(self.request(object).await, Ok(None))
                && start.elapsed() < self.cluster.api.timeouts.request
            {
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
    }

    async fn apply(&mut self, document: &Document) -> Result<()> {
        let failed = |failure| in_file(document, self.cluster.creation_error(&document.object, failure));
        let request = self
            .request(&document.object)
            .await
            .map_err(failed)?
            .ok_or_else(|| in_file(document, unknown_kind(&document.object)))?;
        let applied = match request.method == http::Method::POST {
            true => self.cluster.api.try_once::<Value>(&request).await.map(|(created, _)| created),
            false => self.cluster.api.call(&request).await,
        };
        self.done.resources.push(title(&applied.map_err(failed)?));
        Ok(())
    }
}

pub(super) fn unknown_kind(object: &Value) -> Error {
    Error::invalid(format!(
        "the cluster has no kind {} in {}",
        kind(object),
        object["apiVersion"].as_str().unwrap_or_default()
    ))
    .with_hint("check kind and apiVersion; a custom kind needs its CustomResourceDefinition")
}
