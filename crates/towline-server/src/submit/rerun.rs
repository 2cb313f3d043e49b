//! Finds what `from` and a rerun start from. The library's plan makes the copy.

use crate::error::{Problem, Result};
use crate::launch::Backends;
use crate::model::{Job, StoredOptions, Upload};
use axum::http::StatusCode;
use serde_json::Value;
use towline::JobStatus;
use towline::internal::{JobName, LOCAL, Plan, SubmitRequest};
use towline_core::job_files::{FilesAnnotation, TaskTable};
use towline_core::marks;
use towline_core::object::meta;

/// A job of the service that is to be copied.
pub struct Source {
    pub status: JobStatus,
    pub options: StoredOptions,
    /// Whether the caller may have its secrets and files.
    pub is_own: bool,
    /// The table of its `--each`, as a pod reads it.
    pub packed_tasks: Option<Vec<u8>>,
}

/// Makes `request` ask for a copy of `job`, in its namespace and on its cluster.
pub fn rerun_request(mut request: SubmitRequest, job: &Job) -> Result<SubmitRequest> {
    if request.job.from.is_some() || request.template.is_some() || !request.manifests.is_empty() {
        return Err(Problem::invalid("a rerun takes neither from, a template nor manifests"));
    }
    let status = &job.report.status;
    request.job.from = Some(format!("{}/{}", status.kind, status.name));
    request.job.sidecars.get_or_insert_with(|| "wait".to_owned());
    request.namespace = Some(job.namespace.clone());
    request.cluster.get_or_insert_with(|| job.target_for_copy().to_owned());
    Ok(request)
}

/// Copies a job that the service ran on a cluster: the live object if it is still there, and else its recipe.
pub async fn copy_recorded(
    backends: &Backends,
    name: &JobName,
    source: Source,
    plan: &mut Plan,
    upload: &mut Option<Upload>,
) -> Result<()> {
    let Source { status, options, is_own, packed_tasks } = source;
    if status.cluster == LOCAL {
        return Err(Problem::invalid(format!("{name} is a local job, so its copy must be one too")));
    }
    if plan.spec.failed == Some(true) {
        plan.keep_failed_tasks(name, &status)?;
    }
    let lacks_files = options.upload.is_some() && plan.context.files.sent.is_none();
    if lacks_files && !is_own && options.dealt.as_ref().is_some_and(|dealt| dealt.warm_host().is_some()) {
        return Err(
            Problem::invalid("the job's files are its submitter's, so they are needed again").hint("pass --send PATH")
        );
    }
    if is_own
        && plan.context.files.sent.is_none()
        && let Some((stored, sent)) = options.upload
    {
        plan.context.files.sent = Some(sent);
        *upload = Some(stored);
    }
    let Some((mut object, with_secrets)) = read_live(backends, name, &status, plan).await else {
        if let (Some(packed), Some(table)) =
            (packed_tasks, FilesAnnotation::on(&options.recipe).and_then(|files| files.table))
        {
            plan.context.files.table.get_or_insert(TaskTable { packed: Some(packed.into()), ..table });
        }
        return Ok(plan.copy(&options.recipe)?);
    };
    if is_own {
        *plan = with_secrets;
    }
    if let Some(ttl) = options.ttl {
        object["spec"]["ttlSecondsAfterFinished"] = ttl.into();
    }
    Ok(plan.copy(&object)?)
}

/// This very job as its cluster has it, if it has been released and can be read.
async fn read_live(backends: &Backends, name: &JobName, job: &JobStatus, plan: &Plan) -> Option<(Value, Plan)> {
    if job.uid.is_empty() {
        return None;
    }
    // While the cluster is down, the recipe does.
    let (object, plan) = backends.read_source(&job.cluster, name, plan).await.ok()??;
    let is_released = object["metadata"]["labels"][marks::HELD].is_null();
    (meta(&object, "uid") == job.uid && is_released).then_some((object, plan))
}

/// Copies an object that the service did not run, from the first cluster that has it. Gives that cluster.
pub async fn copy_unrecorded(
    backends: &Backends,
    name: &JobName,
    clusters: &[&str],
    plan: &mut Plan,
) -> Result<String> {
    if plan.spec.failed == Some(true) {
        return Err(Problem::invalid(format!("--failed is for an array that the service ran, and {name} is none")));
    }
    let reads = clusters.iter().map(|cluster| backends.read_source(cluster, name, plan));
    let answers = futures::future::join_all(reads).await;
    let from = plan.spec.from.as_deref().unwrap_or_default();
    let mut failure =
        Problem::new(StatusCode::NOT_FOUND, format!("there is no {from} in namespace {}", plan.context.namespace));
    for (cluster, answer) in clusters.iter().zip(answers) {
        match answer {
            Ok(Some((object, _))) => {
                plan.copy(&object)?;
                return Ok((*cluster).to_owned());
            }
            Ok(None) => {}
            Err(error) => failure = error.into(),
        }
    }
    Err(failure)
}

/// Copies a process that ran on the service's machine.
pub fn copy_local(name: &JobName, source: Option<Source>, plan: &mut Plan) -> Result<()> {
    let Some(source) = source.filter(|source| source.status.cluster == LOCAL) else {
        let from = plan.spec.from.as_deref().unwrap_or_default();
        return Err(Problem::not_found(format_args!("local {from}")));
    };
    if plan.spec.failed == Some(true) {
        plan.keep_failed_tasks(name, &source.status)?;
    }
    if let Some(packed) = source.packed_tasks {
        plan.inherit_table(&packed);
    }
    Ok(plan.copy_options(&source.options.recipe)?)
}
