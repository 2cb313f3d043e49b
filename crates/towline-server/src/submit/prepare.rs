//! Renders a plan's final objects.

use super::agent::{WithAgent, prepare_warm_run, preview_jobs};
use super::prepared::Prepared;
use super::rerun::{Source, copy_local, copy_recorded, copy_unrecorded};
use crate::error::{Problem, Result};
use crate::launch::Backends;
use crate::model::{JobDefinition, Upload};
use serde_json::{Value, json};
use std::collections::BTreeSet;
use towline::DryRun;
use towline::internal::{LOCAL, Plan, StartJobs};
use towline_core::job_files::FilesAnnotation;
use towline_core::manifest::Document;
use towline_core::manifest::bundle::Bundle;
use towline_core::object::{kind, meta, title};
use towline_core::render;
use towline_core::render::agent::{NO_RETRIES, awaits_client};
use towline_core::syntax::names;

/// `clusters` may run it, and `source` is what `from` names, if the service ran that.
pub async fn prepare_for_cluster(
    backends: &Backends,
    mut plan: Plan,
    clusters: &[&str],
    source: Option<Source>,
    mut upload: Option<Upload>,
) -> Result<Prepared> {
    let mut required_cluster = None;
    if let Some(name) = plan.source_name()? {
        match source {
            Some(source) => copy_recorded(backends, &name, source, &mut plan, &mut upload).await?,
            None => required_cluster = Some(copy_unrecorded(backends, &name, clusters, &mut plan).await?),
        }
    }
    let mut warnings = plan.check_kept_pods()?;
    let bundle = plan.bundle().map_err(|error| plan.redact(error))?;
    if bundle.workloads.is_empty() {
        return Err(Problem::invalid("the manifests have no Job or Pod, and the service runs only those"));
    }
    let secrets = bundle.objects().filter(|object| kind(object).eq_ignore_ascii_case("secret"));
    let secrets = secrets.map(|secret| meta(secret, "name")).collect();
    let mut namespaces = BTreeSet::new();
    for workload in &bundle.workloads {
        check_workload(&workload.document, &secrets)?;
        namespaces.insert(meta(&workload.document.object, "namespace"));
    }
    let namespaces = namespaces.into_iter().filter(|_| plan.creates_namespace).map(namespace_object).collect();
    let (with_agent, warm) = if plan.is_warm() {
        let (job, run) = prepare_warm_run(&plan, meta(&bundle.workloads[0].document.object, "name")).await?;
        (vec![job], Some(run))
    } else {
        (preview_jobs(&plan, &bundle)?, None)
    };
    warnings.extend(bundle.warnings.clone());
    warnings
        .extend((plan.options.stdin == Some(true) && plan.options.retries > Some(0)).then(|| NO_RETRIES.to_owned()));
    Ok(Prepared { required_cluster, warnings, plan, bundle, with_agent, warm, namespaces, upload, local: None })
}

fn namespace_object(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// `secrets` are the names of those that the submission brings.
fn check_workload(Document { object, file }: &Document, secrets: &BTreeSet<&str>) -> Result<()> {
    names::job_name(meta(object, "name")).map_err(|error| error.within(file))?;
    names::short_name(meta(object, "namespace")).map_err(|error| error.within(file))?;
    // A copy is given what this Secret holds, so it must not be another's.
    if let Some(secret) = FilesAnnotation::on(object).and_then(|files| files.secret)
        && !secrets.contains(secret.as_str())
    {
        return Err(Problem::invalid(format!("{} has an annotation that only Towline may set", title(object))));
    }
    Ok(())
}

/// The same for a process of the service's machine.
pub async fn prepare_local(backends: &Backends, mut plan: Plan, source: Option<Source>) -> Result<Prepared> {
    if let Some(name) = plan.source_name()? {
        copy_local(&name, source, &mut plan)?;
    }
    if plan.spec.each.is_some() && plan.items.is_none() {
        return Err(Problem::invalid("the job's tasks were not stored, so they are needed again").hint("pass --each"));
    }
    if plan.context.files.sent.is_some() || !plan.spec.fetch.is_empty() || !plan.patches.is_empty() {
        return Err(Problem::invalid("a process on the service's machine takes neither --send, --fetch nor --patch"));
    }
    // This refuses the options that a process cannot have.
    backends.local().render(&plan, DryRun::Client).await?;
    let mut spec = plan.spec.clone();
    spec.from = None;
    spec.failed = None;
    spec.each = None;

    let mut stand_in = plan.options.clone();
    stand_in.name = Some(render::job_name(&plan.options, &plan.context.submission));
    stand_in.image.get_or_insert_with(|| LOCAL.to_owned());
    stand_in.workdir = None;
    let mut bundle = Bundle::built(&stand_in, &plan.context, &[])?;
    bundle.workloads[0].has_fixed_name = plan.options.has_fixed_name();

    let tasks = plan.items.as_deref().cloned();
    let shows_terminal = plan.call.shows_terminal;
    let secrets = plan.context.secrets.clone();
    let local = Some(JobDefinition::Local { spec: Box::new(spec), secrets, tasks, shows_terminal });
    let awaits_client = awaits_client(&bundle.workloads[0].document.object, &plan.options, shows_terminal);
    Ok(Prepared {
        required_cluster: None,
        warnings: Vec::new(),
        plan,
        bundle,
        with_agent: vec![WithAgent { awaits_client, ..WithAgent::default() }],
        warm: None,
        namespaces: Vec::new(),
        upload: None,
        local,
    })
}
