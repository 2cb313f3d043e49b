//! Creates a job exactly once, and deals with another that has its name.

use super::abandoned::is_abandoned;
use super::admission::{Admission, fit_by_dry_runs};
use super::throttle::Throttle;
use crate::backend::{Started, Submitted};
use crate::error::{Error, ErrorKind, Result};
use crate::kubernetes::http::request::{self, Propagation};
use crate::kubernetes::http::{Api, Failure, Request, Retry};
use crate::kubernetes::objects::{ClusterClient, kind_of, removal, snapshot};
use crate::kubernetes::watch::ClusterWatches;
use crate::plan::Plan;
use crate::store::Origin;
use crate::task::{lock, unique_id};
use jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use towline_core::json::put;
use towline_core::lifecycle::admission::Adaptation;
use towline_core::lifecycle::collision::{Collision, Resolution};
use towline_core::lifecycle::creation::{self, Creation, Step};
use towline_core::lifecycle::features::{self, Dropped};
use towline_core::manifest::bundle::{self, Workload};
use towline_core::manifest::copy;
use towline_core::object::{kind, meta, title};
use towline_core::quota::Shortage;
use towline_core::redaction::Values;
use towline_core::status::{JobStatus, Kind, Reason};
use towline_core::tracker::{Observation, Tracker};
use towline_core::view::{ApiJob, ApiPod};
use towline_core::{marks, render};

/// How often a name may be found taken again, by racing submissions, before giving up.
const MOST_COLLISIONS: usize = 8;

fn origin(object: &Value) -> Origin {
    let annotation = |name: &str| object["metadata"]["annotations"][name].as_str().map(str::to_owned);
    Origin { key: annotation(marks::KEY), work: annotation(marks::WORK), ..Origin::default() }
}

/// The refusal of a job that the server has stored without a field that it needs.
fn lacking_feature(sent: &Value, stored: &Value) -> Option<Failure> {
    let Dropped { field, version } = features::dropped_field(sent, stored)?;
    let message = format!("the cluster would drop {field}, which needs Kubernetes {version} or its feature gate");
    Some(Failure::status(422, message))
}

pub fn plural(object: &Value) -> String {
    format!("{}s", kind(object).to_lowercase())
}

fn path(object: &Value) -> String {
    request::object(meta(object, "namespace"), &plural(object), meta(object, "name"))
}

pub fn creation(object: &Value) -> Request {
    Request::create(request::collection(Some(meta(object, "namespace")), &plural(object)), object)
}

pub fn owner_reference(owner: &Value) -> Value {
    json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": meta(owner, "name"), "uid": meta(owner, "uid")})
}

pub fn creation_error(api: &Api, object: &Value, failure: Failure) -> Error {
    let namespace = meta(object, "namespace");
    if failure.is_absence() && failure.to_string().starts_with("namespaces ") {
        let message = format!("cannot create {}: there is no namespace {namespace:?}", title(object));
        return Error::refused(Reason::MissingConfig, message)
            .with_hint("pass --create-namespace, or choose another with -n");
    }
    let place = if namespace.is_empty() { String::new() } else { format!(" in namespace {namespace}") };
    api.error(&format!("create {}{place}", title(object)), failure)
}

pub fn unknown_kind(object: &Value) -> Error {
    let version = object["apiVersion"].as_str().unwrap_or_default();
    Error::invalid(format!("the cluster has no kind {} in {version}", kind(object)))
        .with_hint("check kind and apiVersion; a custom kind needs its CustomResourceDefinition")
}

fn unknown_outcome(object: &Value, cause: &str) -> Error {
    Error::new(ErrorKind::Unknown, format!("{} may or may not have been created: {cause}", title(object)))
        .with_hint(format!("look with `towline show {}` before you submit it again", title(object)))
}

enum Outcome {
    /// The object as the server has it, with the server's warnings.
    Created(Value, Vec<String>),
    /// Another's object has the name.
    Taken(Value),
}

pub struct Creator {
    pub cluster: Arc<ClusterClient>,
    watches: Arc<ClusterWatches>,
    limit: usize,
    /// By namespace, since a slow webhook in one must not hold up the others.
    throttles: Mutex<HashMap<String, Arc<Throttle>>>,
    admission: Admission,
}

impl Creator {
    /// At most `limit` objects are being created at once in each namespace.
    pub fn new(cluster: Arc<ClusterClient>, watches: Arc<ClusterWatches>, limit: usize) -> Self {
        Self { cluster, watches, limit, throttles: Mutex::default(), admission: Admission::default() }
    }

    fn throttle_of(&self, namespace: &str) -> Arc<Throttle> {
        let mut throttles = lock(&self.throttles);
        throttles.entry(namespace.to_owned()).or_insert_with(|| Arc::new(Throttle::new(self.limit))).clone()
    }

    async fn create(&self, object: &Value) -> Result<Outcome> {
        let api = &self.cluster.api;
        let throttle = self.throttle_of(meta(object, "namespace"));
        // The slot is kept through retries, so that a server that is struggling gets no more.
        let _slot = throttle.enter().await;
        let mut retry = Retry::brief(&api.outage);
        let mut progress = Creation::new(object, api.patience(), Instant::now());
        loop {
            let request = match progress.send(Instant::now()) {
                creation::Request::Create => creation(object),
                creation::Request::Read => Request::get(path(object)),
            };
            let failure = match api.try_once::<Value>(&request).await {
                Ok((found, warnings)) => {
                    retry.succeeded();
                    throttle.succeeded();
                    return Ok(if progress.is_ours(&found) {
                        Outcome::Created(found, warnings)
                    } else {
                        Outcome::Taken(found)
                    });
                }
                Err(failure) => failure,
            };
            if failure.code() == Some(429) {
                throttle.slow_down();
            }
            match progress.failed(&failure, Instant::now()) {
                Step::Continue => {}
                Step::Pause => retry.pause(Duration::ZERO).await,
                Step::BackOff => retry.after(&failure).await,
                Step::Exists => return Ok(Outcome::Created(object.clone(), Vec::new())),
                Step::Unknown(cause) => return Err(unknown_outcome(object, &cause)),
                Step::NoRoom(refusal) => return Err(creation_error(api, object, refusal)),
                Step::Failed => return Err(creation_error(api, object, failure)),
            }
        }
    }

    /// Creates a Job or Pod, changing `object` as far as its namespace needs that.
    async fn create_admitted(&self, object: &mut Value, adaptation: &mut Adaptation) -> Result<Outcome> {
        let api = &self.cluster.api;
        let is_judged = self.admission.prepare(api, adaptation, object).await;
        // Each round has changed the object for a rule that it did not know, and those are few.
        loop {
            let (created, warnings) = match self.create(object).await {
                Ok(Outcome::Created(created, warnings)) if !is_judged => (created, warnings),
                Err(error) if kind(object) == "Pod" && error.kind() == ErrorKind::Refused => {
                    if adaptation.refused(object, &error.to_string()) {
                        continue;
                    }
                    return Err(error);
                }
                outcome => return outcome,
            };
            if !self.admission.must_replace(api, adaptation, object, &created, &warnings).await {
                return Ok(Outcome::Created(created, warnings));
            }
            // A Job's pod template cannot be changed.
            removal::delete(&self.cluster, &self.cluster.job_of(&created), Propagation::Background).await?;
        }
    }

    /// The Job or Pod as the server would create it.
    pub async fn try_out(&self, object: &Value) -> Result<Value, Failure> {
        let api = &self.cluster.api;
        let object = &mut object.clone();
        if kind(object) == "Pod" {
            fit_by_dry_runs(api, &mut Adaptation::default(), object).await;
        }
        let failure = match api.call::<Value>(&creation(object).dry_run()).await {
            Ok(checked) => return lacking_feature(object, &checked).map_or(Ok(checked), Err),
            Err(failure) => failure,
        };
        // A quota and then the name are checked last, so all else about the object is valid.
        let is_full = Shortage::parse(&failure.to_string()).is_some();
        let has_namesake = is_full && matches!(api.get::<IgnoredAny>(path(object)).await, Ok(Some(_)));
        if failure.code() == Some(409) || has_namesake { Ok(object.clone()) } else { Err(failure) }
    }

    /// The status of an object that has just been created, and so has no pods.
    fn status_of_new(&self, object: &Value) -> JobStatus {
        let mut tracker = Tracker::new(self.cluster.job_of(object), &Default::default());
        if kind_of(object) == Kind::Pod {
            let pods = ApiPod::deserialize(object).into_iter().map(Into::into).collect();
            tracker.observe(Observation::Pods(pods, None));
        } else {
            let job = ApiJob::deserialize(object).map_or(Observation::JobMissing, |job| Observation::Job(job.into()));
            tracker.observe(job);
            tracker.observe(Observation::Pods(Vec::new(), None));
        }
        self.take_status(tracker)
    }

    async fn status_of_existing(&self, object: &Value) -> Result<JobStatus> {
        let api = &self.cluster.api;
        let mut tracker = Tracker::new(self.cluster.job_of(object), &Default::default());
        if let Err(failure) = snapshot::take(api, &mut tracker).await {
            return Err(api.error(&format!("look at the existing {}", title(object)), failure));
        }
        Ok(self.take_status(tracker))
    }

    /// Also notes a job that this process built, so that it is followed on the shared watches.
    fn take_status(&self, mut tracker: Tracker) -> JobStatus {
        if let Some(meta) = tracker.meta()
            && meta.runner.as_deref() == Some(crate::plan::runner())
        {
            self.watches.add_own_job(&meta.uid);
        }
        tracker.step(Timestamp::now()).report.unwrap_or_default().status
    }

    /// What `--if-exists` says about the job that has the workload's name, and that job's status.
    async fn resolve(&self, plan: &Plan, object: &Value, existing: &Value) -> Result<(Resolution, JobStatus)> {
        let status = self.status_of_existing(existing).await?;
        if Box::pin(is_abandoned(&self.cluster.api, existing, &status)).await {
            return Ok((Resolution::Replace, status));
        }
        let wanted = origin(object);
        let existing = origin(existing);
        let collision = Collision {
            rule: plan.lifetime.if_exists,
            wanted: wanted.identity(),
            existing: existing.identity(),
            status: &status,
            called: status.kind,
        };
        Ok((collision.resolve(&unique_id()), status))
    }

    /// Fails if the workload's name is going to be refused, so that nothing is changed for its sake.
    pub async fn check_name(&self, plan: &Plan, workload: &Workload) -> Result<()> {
        let object = &workload.document.object;
        // If the name cannot be read, creating the job finds out.
        if workload.has_fixed_name
            && let Ok(Some(existing)) = self.cluster.api.get(path(object)).await
            && let (Resolution::Refuse(refusal), _) = self.resolve(plan, object, &existing).await?
        {
            return Err(Error::name_taken(refusal));
        }
        Ok(())
    }

    /// Creates the workload, settling collisions by the plan's rule, and gives it unless it was there.
    /// `values` are the plan's, which its recipe must not have.
    pub async fn start(
        &self,
        plan: &Plan,
        values: &Values,
        workload: &Workload,
        submitted: &mut Submitted,
    ) -> Result<Option<Value>> {
        let mut object = workload.document.object.clone();
        let command = copy::shown_command(&object, values);
        if !command.is_empty() {
            put(&mut object, &["metadata", "annotations", marks::COMMAND], json!(command).to_string());
        }
        let mut renamings = Vec::new();
        let mut adaptation = Adaptation::default();
        let first_name = meta(&workload.document.object, "name");
        for _ in 0..MOST_COLLISIONS {
            let existing = match self.create_admitted(&mut object, &mut adaptation).await? {
                Outcome::Taken(existing) => existing,
                Outcome::Created(created, warnings) => {
                    if let Some(failure) = lacking_feature(&object, &created) {
                        removal::delete(&self.cluster, &self.cluster.job_of(&created), Propagation::Background).await?;
                        return Err(creation_error(&self.cluster.api, &object, failure));
                    }
                    submitted.warnings.extend(features::warning(&object, &created));
                    submitted.warnings.extend(renamings);
                    submitted.warnings.extend(adaptation.notice());
                    submitted.warnings.extend(warnings);
                    submitted.resources.push(title(&created));
                    let recipe = Some(copy::recipe(&object, values));
                    let origin = Origin { recipe, cluster_id: self.cluster.id().await, ..origin(&object) };
                    submitted.jobs.push(Started { status: self.status_of_new(&created), origin, is_new: true });
                    return Ok(Some(created));
                }
            };
            let is_chosen_name = workload.has_fixed_name && meta(&object, "name") == first_name;
            if !is_chosen_name {
                bundle::rename(&mut object, &render::renamed(first_name, &unique_id()));
                continue;
            }
            let (resolution, status) = self.resolve(plan, &object, &existing).await?;
            match resolution {
                Resolution::Adopt { warning } => {
                    submitted.warnings.extend(warning);
                    let origin = Origin { cluster_id: self.cluster.id().await, ..origin(&existing) };
                    submitted.jobs.push(Started { status, origin, is_new: false });
                    return Ok(None);
                }
                Resolution::Replace => {
                    removal::delete(&self.cluster, &(&status).into(), Propagation::Background).await?
                }
                Resolution::Rename(renaming) => {
                    renamings.push(renaming.warning);
                    bundle::rename(&mut object, &renaming.name);
                }
                Resolution::Refuse(refusal) => return Err(Error::name_taken(refusal)),
            }
        }
        let message = format!("cannot create job {first_name:?}: other submissions keep taking its name");
        Err(Error::refused(Reason::AlreadyExists, message))
    }

    /// The Secret follows its jobs, which own it, so that it can never be left behind.
    pub async fn add_secret(&self, mut secret: Value, owners: &[Value], submitted: &mut Submitted) -> Result<()> {
        secret["metadata"]["ownerReferences"] = owners.iter().map(owner_reference).collect();
        let Err(error) = self.create(&secret).await else {
            submitted.resources.push(title(&secret));
            return Ok(());
        };
        for owner in owners {
            let job = self.cluster.job_of(owner);
            // A job that cannot be taken back stays among those that the error names.
            if removal::delete(&self.cluster, &job, Propagation::Background).await.is_ok() {
                submitted.resources.retain(|resource| *resource != title(owner));
                submitted.jobs.retain(|started| started.status.uid != job.uid);
            }
        }
        Err(error)
    }
}

/// Creates a namespace unless it is there, and says whether it did. It needs no right to list or read them.
pub async fn ensure_namespace(api: &Api, name: &str) -> Result<bool> {
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
    let creating = Request::create(request::collection(None, "namespaces"), &namespace);
    let Err(failure) = api.call::<IgnoredAny>(&creating).await else { return Ok(true) };
    match failure.code() {
        _ if failure.is_name_taken() => Ok(false),
        // Without the right to create it, it may exist all the same, and then nothing more is needed.
        Some(403) if !is_namespace_missing(api, name).await => Ok(false),
        _ => Err(api.error(&format!("create namespace {name}"), failure)),
    }
}

async fn is_namespace_missing(api: &Api, name: &str) -> bool {
    let probe = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "probe", "namespace": name}});
    let answer = api.call::<IgnoredAny>(&creation(&probe).dry_run()).await;
    answer.is_err_and(|failure| failure.is_absence())
}
