//! Creates a job in two steps, so that the service can record it in between.

use super::backends::Backends;
use super::held::{held_object, is_held_for, release_patch};
use super::plan::plan_request;
use crate::model::{JobDefinition, Launch};
use serde_json::json;
use towline::internal::{Plan, StartJobs, Started, SubmitRequest};
use towline::{Error, ErrorKind, JobStatus, State};
use towline_core::manifest::Document;
use towline_core::manifest::bundle::Workload;
use towline_core::object::{kind, meta};
use towline_core::status::Verdict;
use towline_core::syntax::names;
use towline_core::tracker::JobRef;

/// A plan that knows the launch's values, to keep them out of errors.
fn plan_launch(backends: &Backends, launch: &Launch) -> Result<Plan, Error> {
    let mut request = SubmitRequest::default();
    match launch.definition.clone() {
        JobDefinition::Cluster { object, supports, if_exists, .. } => {
            request.job.if_exists = if_exists;
            request.manifests = supports;
            request.manifests.push(object);
        }
        JobDefinition::Local { spec, secrets, tasks } => {
            // By the key, a second try on this machine finds the process that the first one started.
            request.job = spec.name(&launch.name).key(&launch.id).if_exists("rename");
            request.job.workdir.get_or_insert_with(|| std::env::temp_dir().display().to_string());
            request.secrets = secrets.into_iter().collect();
            request.tasks = tasks;
        }
    }
    plan_request(request, &launch.id, &launch.namespace, None, backends.settings())
}

/// Creates the job so that it cannot start, or finds the one that an earlier try created.
pub async fn create_held(backends: &Backends, cluster: &str, launch: &Launch) -> Result<Started, Error> {
    let plan = plan_launch(backends, launch)?;
    let started = match &launch.definition {
        JobDefinition::Local { .. } => backends.local().submit(&plan).await?.jobs.pop(),
        JobDefinition::Cluster { object, supports, has_fixed_name, .. } => {
            let backend = backends.kubernetes(cluster).await?;
            for namespace in supports.iter().filter(|object| kind(object) == "Namespace") {
                backend.ensure_namespace(meta(namespace, "name")).await?;
            }
            let document = Document { object: held_object(launch, object, &backends.service_id), file: String::new() };
            let workload = Workload { document, has_fixed_name: *has_fixed_name };
            backend.create_held(&plan, &workload).await.map_err(|error| plan.redact(error))?
        }
    };
    let mut started = started.ok_or_else(|| Error::new(ErrorKind::Unknown, "no job was started"))?;
    Verdict::plain(State::Pending).write_to(&mut started.status);
    Ok(started)
}

/// Creates what the recorded job brings, and lets it start. It is safe to repeat.
pub async fn release(backends: &Backends, job: &JobStatus, launch: &Launch) -> Result<(), Error> {
    let JobDefinition::Cluster { object, supports, .. } = &launch.definition else { return Ok(()) };
    let backend = backends.kubernetes(&job.cluster).await?;
    let job = JobRef::from(job);
    let live = backend.read(&job).await?;
    let Some(live) = live.filter(|live| is_held_for(live, launch, &backends.service_id)) else { return Ok(()) };
    for support in supports.iter().filter(|object| kind(object) != "Namespace") {
        let digest = names::derived_id(&format!("{} {support}", launch.submitter));
        if let Err(error) = backend.create_owned(support.clone(), &digest, &live).await {
            return Err(plan_launch(backends, launch)?.redact(error));
        }
    }
    backend.patch(&job, &release_patch(object, &live)).await
}

/// Gives a job its own TTL, once its end is on record.
pub async fn restore_ttl(backends: &Backends, job: &JobStatus, ttl: u64) {
    let patch = json!({"metadata": {"uid": job.uid}, "spec": {"ttlSecondsAfterFinished": ttl}});
    let patching = async { backends.kubernetes(&job.cluster).await?.patch(&JobRef::from(job), &patch).await };
    if let Err(error) = patching.await {
        backends.settings.warn(format!("job {} is kept for an hour, and not for its own TTL: {error}", job.name));
    }
}
