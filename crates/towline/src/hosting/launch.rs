//! Creates a job in two steps, so that the service can record it in between.

use super::prepared::SAFE_TTL;
use super::{Host, Order, in_cluster};
use crate::backend::Backend;
use crate::error::{Error, ErrorKind, Result};
use crate::plan::{Plan, runner};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use towline_core::manifest::bundle::Workload;
use towline_core::manifest::{Document, kind, meta};
use towline_core::render::json::{list, put, remove};
use towline_core::render::pod_template;
use towline_core::status::{JobStatus, State, Verdict};
use towline_core::syntax::items::Items;
use towline_core::syntax::names;
use towline_core::{JobSpec, marks};

const KUEUE: &str = "kueue.x-k8s.io/queue-name";

/// All that is needed to create a job. It holds the values of variables and Secrets.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub(super) id: String,
    pub(super) name: String,
    pub(super) namespace: String,
    pub(super) submitter: String,
    pub(super) work: Work,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Work {
    Cluster { object: Value, supports: Vec<Value>, has_fixed_name: bool, if_exists: Option<String> },
    Local { spec: Box<JobSpec>, secrets: Vec<(String, String)>, tasks: Option<Items> },
}

/// The object as it is created: it cannot start, and its TTL cannot take its output away.
fn held(launch: &Launch, object: &Value, service: &str) -> Value {
    let mut object = object.clone();
    put(&mut object, &["metadata", "annotations", marks::SUBMISSION], launch.id.as_str());
    put(&mut object, &["metadata", "annotations", marks::SUBMITTER], launch.submitter.as_str());
    put(&mut object, &["metadata", "labels", marks::HELD], service);
    if !object["metadata"]["labels"][marks::RUNNER].is_null() {
        put(&mut object, &["metadata", "labels", marks::RUNNER], runner());
        put(pod_template(&mut object), &["metadata", "labels", marks::RUNNER], runner());
    }
    if kind(&object) == "Pod" {
        list(&mut object, &["spec", "schedulingGates"]).push(json!({"name": marks::HELD}));
        return object;
    }
    // Kueue would resume it by itself.
    remove(&mut object["metadata"]["labels"], KUEUE);
    put(&mut object, &["spec", "suspend"], true);
    if object["spec"]["ttlSecondsAfterFinished"].as_u64().is_some_and(|ttl| ttl < SAFE_TTL) {
        put(&mut object, &["spec", "ttlSecondsAfterFinished"], SAFE_TTL);
    }
    object
}

/// The patch that makes the held object `live` into `wanted`, but for its TTL.
fn release(wanted: &Value, live: &Value) -> Value {
    let mut patch = json!({"metadata": {"uid": live["metadata"]["uid"], "labels": {marks::HELD: null}}});
    if kind(wanted) == "Pod" {
        let gates = live["spec"]["schedulingGates"].as_array().into_iter().flatten();
        patch["spec"] =
            json!({"schedulingGates": gates.filter(|gate| gate["name"] != marks::HELD).collect::<Vec<_>>()});
    } else if let Some(queue) = wanted["metadata"]["labels"].get(KUEUE) {
        patch["metadata"]["labels"][KUEUE] = queue.clone();
    } else if wanted["spec"]["suspend"] != true {
        patch["spec"] = json!({"suspend": false});
    }
    patch
}

impl Host {
    /// A plan that knows the launch's values, to keep them out of errors.
    fn plan_of(&self, launch: &Launch) -> Result<Plan> {
        let order = Order { id: launch.id.clone(), namespace: launch.namespace.clone(), ..Order::default() };
        self.plan(match launch.work.clone() {
            Work::Cluster { object, supports, if_exists, .. } => {
                let spec = if_exists.into_iter().fold(JobSpec::default(), JobSpec::if_exists);
                Order { spec, manifests: supports.into_iter().chain([object]).collect(), ..order }
            }
            Work::Local { spec, secrets, tasks } => {
                // By the key, a second try on this machine finds the process that the first one started.
                let mut spec = spec.name(&launch.name).key(&launch.id).if_exists("rename");
                spec.workdir.get_or_insert_with(|| std::env::temp_dir().display().to_string());
                Order { spec, secrets, tasks, ..order }
            }
        })
    }

    /// Creates the job so that it cannot start, or finds the one that an earlier try created.
    pub async fn hold(&self, cluster: &str, launch: &Launch) -> Result<JobStatus> {
        let plan = self.plan_of(launch)?;
        let started = match &launch.work {
            Work::Local { .. } => self.embedded.local().submit(&plan).await?.jobs.pop(),
            Work::Cluster { object, supports, has_fixed_name, .. } => {
                let backend = self.backend(cluster).await?;
                for namespace in supports.iter().filter(|object| kind(object) == "Namespace") {
                    backend.ensure_namespace(meta(namespace, "name")).await?;
                }
                let document = Document { object: held(launch, object, &self.service), file: String::new() };
                let workload = Workload { document, has_fixed_name: *has_fixed_name };
                backend.create_held(&plan, &workload).await.map_err(|error| plan.redact(error))?
            }
        };
        let mut status = started.ok_or_else(|| Error::new(ErrorKind::Unknown, "no job was started"))?.status;
        Verdict::plain(State::Pending).write_to(&mut status);
        Ok(status)
    }

    /// Creates what the recorded job brings, and lets it start. It is safe to repeat.
    pub async fn release(&self, job: &JobStatus, launch: &Launch) -> Result<()> {
        let Work::Cluster { object, supports, .. } = &launch.work else { return Ok(()) };
        let (backend, job) = (self.backend(&job.cluster).await?, in_cluster(job));
        let is_ours = |live: &Value| {
            live["metadata"]["labels"][marks::HELD] == self.service.as_str()
                && live["metadata"]["annotations"][marks::SUBMISSION] == launch.id.as_str()
        };
        let Some(live) = backend.read(&job).await?.filter(is_ours) else { return Ok(()) };
        for support in supports.iter().filter(|object| kind(object) != "Namespace") {
            let digest = names::derived_id(&format!("{} {support}", launch.submitter));
            if let Err(error) = backend.furnish(support.clone(), &digest, &live).await {
                return Err(self.plan_of(launch)?.redact(error));
            }
        }
        backend.amend(&job, &release(object, &live)).await
    }
}
