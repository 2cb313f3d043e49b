//! Creates a job in two steps, so that the service can record it in between.

use super::backends::Backends;
use super::held::{held_object, is_held_for, release_patch};
use super::plan::plan_request;
use crate::model::{JobDefinition, Launch};
use serde_json::json;
use towline::internal::{Plan, StartJobs, Started, SubmitRequest, WARM_UID_PREFIX, kept_notice, may_be_about_agent};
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
    let mut agent_request = None;
    match launch.definition.clone() {
        JobDefinition::Cluster { object, supports, if_exists, agent, .. } => {
            request.job.if_exists = if_exists;
            request.manifests = supports;
            request.manifests.push(object);
            agent_request = agent;
        }
        JobDefinition::Warm { host, mut agent, .. } => {
            request.manifests.push(host);
            if let Some(warm) = &mut agent.warm {
                warm.owner = names::derived_id(&format!("{} {}", backends.service_id, launch.submitter));
                warm.first_job = warm_run_uid(&launch.id);
            }
            agent_request = Some(agent);
        }
        JobDefinition::Local { spec, secrets, tasks, shows_terminal } => {
            request.local = true;
            request.attach = shows_terminal;
            // By the key, a second try on this machine finds the process that the first one started.
            request.job = spec.name(&launch.name).key(&launch.id).if_exists("rename");
            request.job.workdir.get_or_insert_with(|| std::env::temp_dir().display().to_string());
            request.secrets = secrets.into_iter().collect();
            request.tasks = tasks;
        }
    }
    let mut plan = plan_request(request, &launch.id, &launch.namespace, None, backends.settings())?;
    if let Some(agent_request) = agent_request {
        plan.take_agent_request(*agent_request)?;
    }
    Ok(plan)
}

/// The UID of the warm run with this id, which is no object on its cluster.
pub fn warm_run_uid(id: &str) -> String {
    format!("{WARM_UID_PREFIX}{id}")
}

/// Tells of the pod that has been started for a warm run.
pub fn kept_pod_notice(backends: &Backends, launch: &Launch, name: &str) -> Result<String, Error> {
    Ok(kept_notice(name, &plan_launch(backends, launch)?.options))
}

async fn create_on_cluster(
    backends: &Backends,
    cluster: &str,
    launch: &Launch,
    plan: &Plan,
) -> Result<Option<Started>, Error> {
    let Some((object, supports)) = launch.definition.objects() else { return Ok(None) };
    let (has_fixed_name, wants_agent) = match &launch.definition {
        JobDefinition::Cluster { has_fixed_name, agent, .. } => (*has_fixed_name, agent.is_some()),
        _ => (false, true),
    };
    let backend = backends.kubernetes(cluster).await?;
    for namespace in supports.iter().filter(|object| kind(object) == "Namespace") {
        backend.ensure_namespace(meta(namespace, "name")).await?;
    }
    let held = |object| {
        let document = Document { object: held_object(launch, object, &backends.service_id), file: String::new() };
        Workload { document, has_fixed_name }
    };
    let mut with_agent = object.clone();
    if wants_agent && backend.add_agent(plan, &mut with_agent).await? {
        match backend.create_held(plan, &held(&with_agent)).await {
            Err(error) if !plan.needs_agent() && may_be_about_agent(&error) => {}
            created => return created,
        }
    }
    backend.create_held(plan, &held(object)).await
}

/// Creates the job so that it cannot start, or finds the one that an earlier try created. For a warm run, that is
/// the Job of its pod.
pub async fn create_held(backends: &Backends, cluster: &str, launch: &Launch) -> Result<Started, Error> {
    let plan = plan_launch(backends, launch)?;
    let started = match &launch.definition {
        JobDefinition::Local { .. } => backends.local().submit(&plan).await?.jobs.pop(),
        _ => create_on_cluster(backends, cluster, launch, &plan).await.map_err(|error| plan.redact(error))?,
    };
    let mut started = started.ok_or_else(|| Error::new(ErrorKind::Unknown, "no job was started"))?;
    Verdict::plain(State::Pending).write_to(&mut started.status);
    Ok(started)
}

/// Creates what the recorded job brings, and lets it start. It is safe to repeat.
pub async fn release(backends: &Backends, job: &JobRef, launch: &Launch) -> Result<(), Error> {
    let Some((object, supports)) = launch.definition.objects() else { return Ok(()) };
    let backend = backends.kubernetes(&job.cluster).await?;
    let live = backend.read(job).await?;
    let Some(live) = live.filter(|live| is_held_for(live, launch, &backends.service_id)) else { return Ok(()) };
    for support in supports.iter().filter(|object| kind(object) != "Namespace") {
        let digest = names::derived_id(&format!("{} {support}", launch.submitter));
        if let Err(error) = backend.create_owned(support.clone(), &digest, &live).await {
            return Err(plan_launch(backends, launch)?.redact(error));
        }
    }
    backend.patch(job, &release_patch(object, &live)).await
}

/// Gives a job its own TTL, once its end is on record.
pub async fn restore_ttl(backends: &Backends, job: &JobStatus, ttl: u64) {
    let patch = json!({"metadata": {"uid": job.uid}, "spec": {"ttlSecondsAfterFinished": ttl}});
    let patching = async { backends.kubernetes(&job.cluster).await?.patch(&JobRef::from(job), &patch).await };
    if let Err(error) = patching.await {
        backends.settings.warn(format!("job {} is kept for an hour, and not for its own TTL: {error}", job.name));
    }
}
