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
use serde_json::{Value, json};
use std::time::Duration;
use tokio::time::Instant;
use towline_core::status::{JobStatus, Kind, Reason};
use towline_core::tracker::{Observation, Tracker};
use towline_core::view::{ApiJob, ApiPod};
use towline_core::{marks, render};

/// How often a name may be found taken again, by racing submissions, before giving up.
const MOST_COLLISIONS: usize = 8;
/// No job can start, end and be deleted faster than this.
const SHORTEST_LIFE: Duration = Duration::from_secs(1);

/// What `plan` creates, the job first.
pub fn objects(plan: &Plan) -> Result<Vec<Value>> {
    Ok([render::build(&plan.spec, &plan.name, &plan.context)?]
        .into_iter()
        .chain(render::secret(&plan.context))
        .collect())
}

pub(super) fn text<'a>(object: &'a Value, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap_or_default()
}

fn annotation(object: &Value, name: &str) -> Option<String> {
    object["metadata"]["annotations"][name].as_str().map(str::to_owned)
}

fn origin(object: &Value) -> Origin {
    Origin { key: annotation(object, marks::KEY), work: annotation(object, marks::WORK) }
}

fn kind_of(object: &Value) -> Kind {
    if object["kind"] == "Pod" { Kind::Pod } else { Kind::Job }
}

/// An object as `kind/name`.
pub(super) fn label(object: &Value) -> String {
    format!("{}/{}", object["kind"].as_str().unwrap_or_default().to_lowercase(), text(object, "name"))
}

fn plural(object: &Value) -> String {
    format!("{}s", object["kind"].as_str().unwrap_or_default().to_lowercase())
}

fn creation(object: &Value) -> Request {
    Request::create(request::collection(Some(text(object, "namespace")), &plural(object)), object)
}

fn path(object: &Value) -> String {
    request::object(text(object, "namespace"), &plural(object), text(object, "name"))
}

enum Creation {
    /// The object as the server has it, with the server's warnings.
    Created(Value, Vec<String>),
    /// Another's object has the name.
    Taken(Value),
}

impl Kubernetes {
    pub(super) fn creation_error(&self, object: &Value, failure: Failure) -> Error {
        let namespace = text(object, "namespace");
        if is_absence(&failure) && failure.to_string().starts_with("namespaces ") {
            return Error::refused(
                Reason::MissingConfig,
                format!("cannot create {}: there is no namespace {namespace:?}", label(object)),
            )
            .with_hint("pass --create-namespace, or choose another with -n");
        }
        self.api.error(&format!("create {} in namespace {namespace}", label(object)), failure)
    }

    pub(super) async fn validate(&self, object: &Value) -> Result<Value> {
        match self.api.call(&creation(object).dry_run()).await {
            // A name is checked last, so all else about the object is valid.
            Err(failure) if failure.code() == Some(409) => Ok(object.clone()),
            checked => checked.map_err(|failure| self.creation_error(object, failure)),
        }
    }

    /// Needs no right to list or read namespaces.
    async fn ensure_namespace(&self, name: &str, submitted: &mut Submitted) -> Result<()> {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        match self.api.call::<Value>(&Request::create(request::collection(None, "namespaces"), &namespace)).await {
            Ok(_) => submitted.resources.push(label(&namespace)),
            Err(failure) if failure.code() == Some(409) => {}
            // It may exist all the same, and then nothing more is needed.
            Err(failure) if failure.code() == Some(403) => {
                let probe =
                    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "probe", "namespace": name}});
                if self.api.call::<Value>(&creation(&probe).dry_run()).await.is_err_and(|probe| is_absence(&probe)) {
                    return Err(self.api.error(&format!("create namespace {name}"), failure));
                }
            }
            Err(failure) => return Err(self.api.error(&format!("create namespace {name}"), failure)),
        }
        Ok(())
    }

    /// After a lost reply or a conflict, the object is adopted if it bears this submission's id.
    async fn create(&self, object: &Value) -> Result<Creation> {
        let (mut retry, start) = (Retry::brief(&self.api.outage), Instant::now());
        let ttl = object["spec"]["ttlSecondsAfterFinished"].as_u64().map(Duration::from_secs);
        let mut unanswered_since = None;
        let mut should_look = false;
        let unknown = |cause: String| {
            Error::new(ErrorKind::Unknown, format!("{} may or may not have been created: {cause}", label(object)))
                .with_hint(format!("look with `towline show {}` before you submit it again", label(object)))
        };
        loop {
            let sent = Instant::now();
            let request = if should_look { Request::get(path(object)) } else { creation(object) };
            let failure = match self.api.try_once::<Value>(&request).await {
                Ok((found, warnings)) => {
                    retry.succeeded();
                    let is_ours =
                        !should_look || annotation(&found, marks::SUBMISSION) == annotation(object, marks::SUBMISSION);
                    return Ok(if is_ours { Creation::Created(found, warnings) } else { Creation::Taken(found) });
                }
                Err(failure) => failure,
            };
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
        let job = self.home.job(kind_of(object), text(object, "namespace"), text(object, "name"), text(object, "uid"));
        let mut tracker = Tracker::new(job, &Default::default());
        if with_pods {
            self.look_at(&mut tracker)
                .await
                .map_err(|failure| self.api.error(&format!("look at the existing {}", label(object)), failure))?;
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

    /// Creates the job that `build` gives for a name, settling collisions by the plan's rule.
    pub(super) async fn start(
        &self,
        plan: &Plan,
        first_name: &str,
        build: impl Fn(&str) -> Result<Value>,
        submitted: &mut Submitted,
    ) -> Result<Option<Value>> {
        let mut name = first_name.to_owned();
        for _ in 0..MOST_COLLISIONS {
            let object = build(&name)?;
            let existing = match self.create(&object).await? {
                Creation::Taken(existing) => existing,
                Creation::Created(created, warnings) => {
                    submitted.warnings.extend(warnings);
                    submitted.resources.push(label(&created));
                    submitted.jobs.push(Started {
                        status: self.status_of(&created, false).await?,
                        origin: origin(&object),
                        is_new: true,
                    });
                    return Ok(Some(created));
                }
            };
            let status = self.status_of(&existing, true).await?;
            let collision = match plan.has_fixed_name() {
                true => resolve_collision(plan.lifetime.if_exists, &origin(&object), &origin(&existing), &status)?,
                false => Collision::Rename,
            };
            let taken = JobName::Of(status.kind, name.clone());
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
                    name = render::renamed(first_name, &unique_id());
                    submitted.warnings.extend(
                        plan.has_fixed_name().then(|| format!("{taken} is still active, so this one is named {name}")),
                    );
                }
            }
        }
        Err(Error::refused(
            Reason::AlreadyExists,
            format!("cannot create job {first_name:?}: other submissions keep taking its name"),
        ))
    }

    /// The Secret follows its job, which owns it, so that it can never be left behind.
    async fn add_secret(&self, mut secret: Value, owner: &Value, submitted: &mut Submitted) -> Result<()> {
        let reference = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": text(owner, "name"), "uid": text(owner, "uid")});
        secret["metadata"]["ownerReferences"] = json!([reference]);
        if let Err(error) = self.create(&secret).await {
            let job = self.home.job(kind_of(owner), text(owner, "namespace"), text(owner, "name"), text(owner, "uid"));
            let left = self.delete(&job, "Background").await.is_err();
            return Err(error.map_message(|message| {
                if left { format!("{message}; {} was left waiting for it", label(owner)) } else { message }
            }));
        }
        submitted.resources.push(label(&secret));
        Ok(())
    }

    pub(super) async fn submit_plan(&self, plan: &Plan) -> Result<Submitted> {
        let build = |name: &str| Ok(render::build(&plan.spec, name, &plan.context)?);
        build(&plan.name)?;
        let mut submitted = Submitted::default();
        if plan.spec.create_namespace == Some(true) {
            self.ensure_namespace(&plan.context.namespace, &mut submitted).await?;
        }
        let secret = render::secret(&plan.context);
        if let Some(secret) = &secret {
            self.validate(secret).await?;
        }
        if let Some((created, secret)) = self.start(plan, &plan.name, build, &mut submitted).await?.zip(secret) {
            self.add_secret(secret, &created, &mut submitted).await?;
        }
        Ok(submitted)
    }
}
