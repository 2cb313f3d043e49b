//! Creates a job exactly once, whatever becomes of the requests.

use super::Kubernetes;
use super::api::is_absence;
use super::request::{self, Failure, Request};
use super::retry::Retry;
use crate::backend::{Collision, JobName, Started, Submitted, resolve_collision};
use crate::error::{Error, ErrorKind, Result};
use crate::plan::Plan;
use crate::store::Origin;
use crate::task::unique_id;
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::Instant;
use towline_core::manifest::bundle::{self, Workload};
use towline_core::manifest::{copy, meta, title};
use towline_core::status::{JobStatus, Kind, Reason};
use towline_core::tracker::{JobRef, Observation, Tracker};
use towline_core::view::{ApiJob, ApiPod};
use towline_core::{marks, render};

/// How often a name may be found taken again, by racing submissions, before giving up.
const MOST_COLLISIONS: usize = 8;
/// No job can start, end and be deleted faster than this.
const SHORTEST_LIFE: Duration = Duration::from_secs(1);

fn annotation(object: &Value, name: &str) -> Option<String> {
    object["metadata"]["annotations"][name].as_str().map(str::to_owned)
}

fn origin(object: &Value) -> Origin {
    Origin { key: annotation(object, marks::KEY), work: annotation(object, marks::WORK), recipe: None }
}

fn kind_of(object: &Value) -> Kind {
    if object["kind"] == "Pod" { Kind::Pod } else { Kind::Job }
}

fn plural(object: &Value) -> String {
    format!("{}s", object["kind"].as_str().unwrap_or_default().to_lowercase())
}

pub(super) fn creation(object: &Value) -> Request {
    Request::create(request::collection(Some(meta(object, "namespace")), &plural(object)), object)
}

pub(super) fn owner_reference(owner: &Value) -> Value {
    let (name, uid) = (meta(owner, "name"), meta(owner, "uid"));
    json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid})
}

fn path(object: &Value) -> String {
    request::object(meta(object, "namespace"), &plural(object), meta(object, "name"))
}

enum Creation {
    /// The object as the server has it, with the server's warnings.
    Created(Value, Vec<String>),
    /// Another's object has the name.
    Taken(Value),
}

impl Kubernetes {
    pub(super) fn job_of(&self, object: &Value) -> JobRef {
        self.home.job(kind_of(object), meta(object, "namespace"), meta(object, "name"), meta(object, "uid"))
    }

    pub(super) fn creation_error(&self, object: &Value, failure: Failure) -> Error {
        let namespace = meta(object, "namespace");
        if is_absence(&failure) && failure.to_string().starts_with("namespaces ") {
            return Error::refused(
                Reason::MissingConfig,
                format!("cannot create {}: there is no namespace {namespace:?}", title(object)),
            )
            .with_hint("pass --create-namespace, or choose another with -n");
        }
        let place = if namespace.is_empty() { String::new() } else { format!(" in namespace {namespace}") };
        self.api.error(&format!("create {}{place}", title(object)), failure)
    }

    /// After a lost reply or a conflict, the object is adopted if it bears this submission's id.
    async fn create(&self, object: &Value) -> Result<Creation> {
        // The slot is kept through retries, so that a server that is struggling gets no more.
        let _slot = self.creations.enter().await;
        let (mut retry, start) = (Retry::brief(&self.api.outage), Instant::now());
        let ttl = object["spec"]["ttlSecondsAfterFinished"].as_u64().map(Duration::from_secs);
        let mut unanswered_since = None;
        let mut should_look = false;
        let unknown = |cause: String| {
            Error::new(ErrorKind::Unknown, format!("{} may or may not have been created: {cause}", title(object)))
                .with_hint(format!("look with `towline show {}` before you submit it again", title(object)))
        };
        loop {
            let sent = Instant::now();
            let request = if should_look { Request::get(path(object)) } else { creation(object) };
            let failure = match self.api.try_once::<Value>(&request).await {
                Ok((found, warnings)) => {
                    retry.succeeded();
                    self.creations.succeeded();
                    let is_ours =
                        !should_look || annotation(&found, marks::SUBMISSION) == annotation(object, marks::SUBMISSION);
                    return Ok(if is_ours { Creation::Created(found, warnings) } else { Creation::Taken(found) });
                }
                Err(failure) => failure,
            };
            if failure.code() == Some(429) {
                self.creations.slow_down();
            }
            let is_waiting_for_account =
                failure.code() == Some(403) && failure.to_string().contains("serviceaccount \"default\" not found");
            if should_look && (is_absence(&failure) || (failure.code() == Some(403) && object["kind"] == "Secret")) {
                if unanswered_since
                    .zip(ttl)
                    .is_some_and(|(since, ttl): (Instant, _)| since.elapsed() > ttl + SHORTEST_LIFE)
                {
                    return Err(unknown(
                        "its reply was lost, and with so short a --ttl it may have run and gone".into(),
                    ));
                }
                should_look = false;
            } else if failure.code() == Some(409) && object["kind"] == "Secret" {
                // Its name is this submission's alone, and the user may have no right to read it.
                return Ok(Creation::Created(object.clone(), Vec::new()));
            } else if failure.code() == Some(409) && start.elapsed() < self.api.patience() {
                should_look = true;
            } else if is_waiting_for_account && start.elapsed() < self.api.patience() {
                retry.pause(Duration::ZERO).await;
            } else {
                if failure.is_ambiguous() && !should_look {
                    unanswered_since.get_or_insert(sent);
                    should_look = true;
                }
                match unanswered_since {
                    Some(since)
                        if since.elapsed() < self.api.patience()
                            && (failure.is_passing() || failure.code() == Some(401)) => {}
                    Some(_) if should_look || failure.is_passing() => return Err(unknown(failure.to_string())),
                    None if self.api.is_worth_retrying(&failure, start) => {}
                    _ => return Err(self.creation_error(object, failure)),
                }
                retry.after(&failure).await;
            }
        }
    }

    /// The status of an object from the server, with or without a look at its pods.
    async fn status_of(&self, object: &Value, with_pods: bool) -> Result<JobStatus> {
        let mut tracker = Tracker::new(self.job_of(object), &Default::default());
        if with_pods {
            self.look_at(&mut tracker)
                .await
                .map_err(|failure| self.api.error(&format!("look at the existing {}", title(object)), failure))?;
        } else if kind_of(object) == Kind::Pod {
            tracker.observe(Observation::Pods(ApiPod::deserialize(object).into_iter().map(Into::into).collect(), None));
        } else {
            tracker.observe(
                ApiJob::deserialize(object).map_or(Observation::JobMissing, |job| Observation::Job(job.into())),
            );
            tracker.observe(Observation::Pods(Vec::new(), None));
        }
        if let Some(meta) = tracker.meta().filter(|meta| meta.runner.as_deref() == Some(crate::plan::runner())) {
            crate::task::lock(&self.own_jobs).insert(meta.uid.clone());
        }
        Ok(tracker.step(Timestamp::now()).report.unwrap_or_default().status)
    }

    /// What `--if-exists` says about the job that has the workload's name.
    async fn collision(&self, plan: &Plan, object: &Value, existing: &Value) -> Result<(Collision, JobStatus)> {
        let status = self.status_of(existing, true).await?;
        Ok((resolve_collision(plan.lifetime.if_exists, &origin(object), &origin(existing), &status)?, status))
    }

    /// Fails if the workload's name is going to be refused, so that nothing is changed for its sake.
    pub(super) async fn check_name(&self, plan: &Plan, workload: &Workload) -> Result<()> {
        let object = &workload.document.object;
        if workload.has_fixed_name
            && let Ok(Some(existing)) = self.api.get(path(object)).await
        {
            self.collision(plan, object, &existing).await?;
        }
        Ok(())
    }

    /// Creates the workload, settling collisions by the plan's rule, and gives it unless it was there.
    pub(super) async fn start(
        &self,
        plan: &Plan,
        workload: &Workload,
        submitted: &mut Submitted,
    ) -> Result<Option<Value>> {
        let mut object = workload.document.object.clone();
        let first_name = meta(&workload.document.object, "name");
        for _ in 0..MOST_COLLISIONS {
            let existing = match self.create(&object).await? {
                Creation::Taken(existing) => existing,
                Creation::Created(created, warnings) => {
                    submitted.warnings.extend(warnings);
                    submitted.resources.push(title(&created));
                    let origin = Origin { recipe: Some(copy::recipe(&object, &plan.values())), ..origin(&object) };
                    submitted.jobs.push(Started {
                        status: self.status_of(&created, false).await?,
                        origin,
                        is_new: true,
                    });
                    return Ok(Some(created));
                }
            };
            let is_fixed = workload.has_fixed_name && meta(&object, "name") == first_name;
            let (collision, status) = if is_fixed {
                self.collision(plan, &object, &existing).await?
            } else {
                (Collision::Rename, JobStatus::default())
            };
            let taken = JobName::Of(status.kind, first_name.to_owned());
            match collision {
                Collision::Adopt => {
                    if origin(&object).work != origin(&existing).work {
                        submitted.warnings.push(format!(
                            "this key already gave {taken}, which does other work than this submission asks for"
                        ));
                    }
                    submitted.jobs.push(Started { status, origin: origin(&existing), is_new: false });
                    return Ok(None);
                }
                Collision::Replace => self.delete(&(&status).into(), "Background").await?,
                Collision::Rename => {
                    let name = render::renamed(first_name, &unique_id());
                    submitted
                        .warnings
                        .extend(is_fixed.then(|| format!("{taken} is still active, so this one is named {name}")));
                    bundle::rename(&mut object, &name);
                }
            }
        }
        Err(Error::refused(
            Reason::AlreadyExists,
            format!("cannot create job {first_name:?}: other submissions keep taking its name"),
        ))
    }

    /// The Secret follows its jobs, which own it, so that it can never be left behind.
    pub(super) async fn add_secret(
        &self,
        mut secret: Value,
        owners: &[Value],
        submitted: &mut Submitted,
    ) -> Result<()> {
        secret["metadata"]["ownerReferences"] = owners.iter().map(owner_reference).collect();
        let Err(error) = self.create(&secret).await else {
            submitted.resources.push(title(&secret));
            return Ok(());
        };
        for owner in owners {
            let job = self.job_of(owner);
            if self.delete(&job, "Background").await.is_ok() {
                submitted.resources.retain(|resource| *resource != title(owner));
                submitted.jobs.retain(|started| started.status.uid != job.uid);
            }
        }
        Err(error)
    }

    /// Creates a namespace unless it is there, and says whether it did. It needs no right to list or read them.
    pub async fn ensure_namespace(&self, name: &str) -> Result<bool> {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        let creating = Request::create(request::collection(None, "namespaces"), &namespace);
        let Err(failure) = self.api.call::<IgnoredAny>(&creating).await else { return Ok(true) };
        // Without the right to create it, it may exist all the same, and then nothing more is needed.
        let probe = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "probe", "namespace": name}});
        let probe = creation(&probe).dry_run();
        match failure.code() {
            Some(409) => Ok(false),
            Some(403) if !self.api.call::<IgnoredAny>(&probe).await.is_err_and(|probe| is_absence(&probe)) => Ok(false),
            _ => Err(self.api.error(&format!("create namespace {name}"), failure)),
        }
    }
}
