//! Renders a submission, holds it to the policy, and chooses its target.

use super::names::newest_named;
use super::prepare::{prepare_for_cluster, prepare_local};
use super::prepared::Prepared;
use super::rerun::Source;
use crate::app::App;
use crate::auth::Permissions;
use crate::db::JobFilter;
use crate::error::{Problem, Result};
use crate::launch::plan_request;
use crate::log_store::upload_path;
use crate::model::{Job, Upload};
use crate::{jobs, policy};
use towline::internal::{JobName, LOCAL, Principal, Role, SubmitRequest};
use towline_core::limits::check_count;
use towline_core::object::is_workload;
use towline_core::quoted;
use towline_core::syntax::names;

/// A submission that has passed the policy.
pub struct Checked {
    pub prepared: Prepared,
    /// The cluster or region that it named; empty for any.
    pub requested_target: String,
    /// The part of that which it may be given to.
    pub target: String,
    /// The size of all that its jobs bring to the queue.
    pub size: usize,
}

/// An upload's name in the log store, which only its own caller can come by.
pub fn upload_name(app: &App, caller: &Principal, id: &str) -> String {
    app.crypto.digest(format!("upload {} {id}", caller.name))
}

async fn find_upload(app: &App, caller: &Principal, request: &SubmitRequest) -> Result<Option<Upload>> {
    let Some(id) = request.files.as_ref().and_then(|files| files.upload.as_deref()) else { return Ok(None) };
    let name = upload_name(app, caller, id);
    let archive = app.log_store.read(&upload_path(&name)).await?;
    let archive = archive.ok_or_else(|| Problem::not_found(format_args!("upload {}", quoted(id))))?;
    Ok(Some(Upload { name, size: archive.meta.size }))
}

/// Puts the manifests of the request's template in its place.
async fn fill_template(app: &App, request: &mut SubmitRequest) -> Result<()> {
    match request.template.take() {
        Some(_) if !request.manifests.is_empty() => Err(Problem::invalid("give a template or manifests, not both")),
        Some(name) => {
            let template = app.database.template(names::object_name(&name)?).await?;
            let template = template.ok_or_else(|| Problem::not_found(format_args!("template {}", quoted(&name))))?;
            request.manifests = template.fill(&request.parameters, app.config.limits.budget())?;
            Ok(())
        }
        None if !request.parameters.is_empty() => Err(Problem::invalid("parameters need a template")),
        None => Ok(()),
    }
}

/// Renders the final objects, and holds them to the policy. `source` is the job to run again.
pub async fn check(
    app: &App,
    caller: &Principal,
    id: &str,
    mut request: SubmitRequest,
    mut source: Option<Job>,
) -> Result<Checked> {
    caller.require_role(Role::Submit, "submit jobs")?;
    let namespace = request.namespace.take().unwrap_or_else(|| app.default_namespace(caller));
    names::short_name(&namespace).map_err(|error| error.within("namespace"))?;
    let named_target = if request.local { Some(LOCAL.to_owned()) } else { request.cluster.take() };
    // A local job's options are adapted to this machine only when it is started.
    request.local = false;
    let mut target = app.resolve_target(named_target.as_deref())?;
    fill_template(app, &mut request).await?;
    if let Some(from) = &request.job.from {
        // The source is read with the service's rights, before the policy has seen anything.
        caller.require_namespace(&namespace)?;
        if !app.config.policy.allows_namespace(&namespace) {
            return Err(Problem::against_policy(vec![format!("the namespace {namespace} is not allowed")]));
        }
        if let JobName::Of(kind, name) = JobName::parse(from)?
            && source.is_none()
        {
            source = newest_named(app, JobFilter::named(&namespace, kind, &name), &target).await?;
        }
    }
    if let Some(job) = &source {
        request.job.priority = request.job.priority.or(job.report.status.priority);
        if named_target.is_none() {
            target = app.resolve_target(Some(job.target_for_copy()))?;
        }
    }
    if target == LOCAL {
        caller.require_role(Role::Admin, "run processes on the service's machine")?;
    }
    let source = match source {
        Some(job) => Some(Source {
            options: app.database.stored_options(&job.id).await?,
            is_own: caller.owns(&job),
            packed_tasks: jobs::packed_tasks(app, &job).await?,
            status: job.report.status,
        }),
        None => None,
    };
    let upload = find_upload(app, caller, &request).await?;
    let limits = &app.config.limits;
    let jobs = request.manifests.iter().filter(|object| is_workload(object)).count();
    check_count(jobs, limits.jobs, "jobs in the submission")?;
    let mut plan = plan_request(request, id, &namespace, upload.as_ref(), app.backends.settings())?;
    plan.context.budget = limits.budget();
    let mut prepared = if target == LOCAL {
        prepare_local(&app.backends, plan, source).await?
    } else {
        let clusters: Vec<_> = app.clusters_for(&target).map(|cluster| cluster.name.as_str()).collect();
        prepare_for_cluster(&app.backends, plan, &clusters, source, upload).await?
    };
    let size = prepared.check_size(limits)?;
    let objects = prepared.objects();
    let mut violations =
        policy::violations(&app.config.policy, &Vec::from_iter(objects.iter().map(AsRef::as_ref)), caller);
    violations.extend(policy::entering_violations(&app.config.policy, &prepared.plan));
    if !violations.is_empty() {
        return Err(Problem::against_policy(violations));
    }
    keep_warm_files(app, caller, &mut prepared).await?;
    let requested_target = prepared.required_cluster.clone().unwrap_or(target);
    let target = narrow_to_fit(app, &requested_target, &mut prepared).await?;
    Ok(Checked { prepared, requested_target, target, size })
}

/// A warm run has no Secret, so even the files that came in its request are kept as an upload.
async fn keep_warm_files(app: &App, caller: &Principal, prepared: &mut Prepared) -> Result<()> {
    let context = &prepared.plan.context;
    let inline = context.files.sent.as_ref().and_then(|sent| sent.inline.as_ref());
    let Some(archive) = inline.filter(|_| prepared.warm.is_some()) else { return Ok(()) };
    let name = upload_name(app, caller, &context.submission);
    app.log_store.put(&upload_path(&name), archive.to_vec()).await?;
    prepared.upload = Some(Upload { name, size: archive.len() as u64 });
    Ok(())
}

/// Leaves the choice among clusters to the dispatch, unless some have no node for the job.
async fn narrow_to_fit(app: &App, target: &str, prepared: &mut Prepared) -> Result<String> {
    let names = app.clusters_for(target).map(|cluster| cluster.name.as_str());
    let (fitting, unfit): (Vec<_>, Vec<_>) = names.partition(|name| app.backends.may_fit(name, &prepared.bundle));
    // If none has one now, any may yet grow.
    if fitting.is_empty() || unfit.is_empty() {
        return Ok(target.to_owned());
    }
    let mut load = app.database.active_counts().await?;
    for (queue, length) in app.database.queue_lengths().await? {
        *load.entry(queue.target).or_default() += length;
    }
    let chosen = fitting.into_iter().min_by_key(|name| (!app.signals.is_up(name), load.get(*name))).unwrap_or(target);
    prepared.warnings.push(format!("picked cluster {chosen}: no node of {} fits the job", unfit.join(" or ")));
    Ok(chosen.to_owned())
}
