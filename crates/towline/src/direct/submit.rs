//! Takes a job from its description to the backend that starts it.

use super::backends::Direct;
use super::choice;
use super::history::History;
use crate::backend::{Backend, InspectJobs, Started, Submitted};
use crate::connection::SubmitJobs;
use crate::error::Result;
use crate::kubernetes::Kubernetes;
use crate::model::{DryRun, JobName};
use crate::plan::{CallOptions, Plan, hide_secrets};
use crate::settings::Target;
use crate::store::{Origin, Record};
use crate::workers::is_warm_run;
use async_trait::async_trait;
use serde_json::Value;
use std::sync::Arc;
use towline_core::render::Lifetime;
use towline_core::status::Kind;
use towline_core::syntax::names;
use towline_core::{JobSpec, render};

#[async_trait]
impl SubmitJobs for Direct {
    async fn submit(&self, spec: JobSpec, call: CallOptions) -> Result<(Submitted, Lifetime)> {
        let (plan, backend) = call.unless_interrupted(self.plan(spec, call.clone())).await?;
        let transfers = plan.transfers()?;
        let backend = backend?;
        plan.check_job_count()?;
        if plan.spec.priority.is_some() {
            self.settings.notices.warn_once("priority", "--priority orders a service's queue, and this job is in none");
        }
        let ports = plan.listen().await?;
        if plan.keeps_pods() {
            let explain = |cause| format!("--warm and --workers keep their jobs in the store, and {cause}");
            self.store.require().map_err(|error| error.map_message(explain))?;
        }
        let mut submitted = match call.unless_interrupted(self.deleted_job_with_key(&*backend, &plan)).await? {
            Some(earlier) => earlier,
            None if plan.is_warm() => Box::pin(self.start_warm_run(&*backend, &plan)).await?,
            None => self.start(&*backend, &plan).await?,
        };
        if plan.options.workers.is_some() {
            Box::pin(self.starter(&*backend).await?.deal_to_workers(&plan, &mut submitted)).await?;
        }
        Ok((Submitted { transfers, ports, keep_failed: plan.options.keep_failed, ..submitted }, plan.lifetime))
    }

    async fn render(&self, spec: JobSpec, call: CallOptions, dry_run: DryRun) -> Result<Vec<Value>> {
        let (mut plan, backend) = self.plan(spec, call).await?;
        if plan.is_warm() {
            plan = plan.warm_host("").await?.plan;
        }
        let mut objects = match backend {
            Err(error) if dry_run == DryRun::Client => {
                self.settings.notices.info(format!("this dry run uses no kubeconfig: {error}"));
                plan.objects_for_dry_run().await?
            }
            backend => backend?.render(&plan, dry_run).await.map_err(|error| plan.redact(error))?,
        };
        // A local job has no bundle, and so none of its warnings.
        for warning in plan.bundle().map(|bundle| bundle.warnings).unwrap_or_default() {
            self.settings.notices.warn(warning);
        }
        hide_secrets(&mut objects);
        Ok(objects)
    }
}

impl Direct {
    /// Checks the description even if there is no cluster, so that bad input is always told as such.
    async fn plan(&self, spec: JobSpec, mut call: CallOptions) -> Result<(Plan, Result<Arc<dyn Backend>>)> {
        call.local |= self.settings.is_local();
        let mut plan = Plan::read(spec, call, &self.settings).await?;
        plan.guesses = Some(self.guesses.clone());
        plan.load_job_files(Some(&self.store), &self.settings.notices).await?;
        let backend = self.choose_backend(&plan).await;
        match &backend {
            Ok(backend) => self.place(&**backend, &mut plan).await?,
            Err(error) if plan.spec.from.is_some() => return Err(error.clone()),
            Err(_) => {
                plan.place(&self.local.info().namespace, &self.settings);
                plan.bundle()?;
            }
        }
        for warning in plan.check_kept_pods()? {
            self.settings.notices.warn(warning);
        }
        // A copy may name files of its own.
        plan.load_job_files(Some(&self.store), &self.settings.notices).await?;
        Ok((plan, backend))
    }

    async fn choose_backend(&self, plan: &Plan) -> Result<Arc<dyn Backend>> {
        let clusters = match self.settings.target()? {
            _ if plan.call.local => return Ok(self.local.clone()),
            Target::One(cluster) => return Ok(self.connect(&cluster).await?),
            Target::Among(clusters) => clusters,
        };
        let survey = |backend: Arc<Kubernetes>| async move {
            let mut plan = plan.clone();
            self.place(&*backend, &mut plan).await?;
            Ok((backend.load(&plan.bundle()?).await?, backend))
        };
        let (backend, grounds) = choice::least_loaded(&self.ask_each(&clusters, survey).await)?;
        self.settings.notices.info(format!("picked cluster {}: {grounds}", backend.info().cluster));
        Ok(backend)
    }

    /// Gives the plan the backend's namespace, and what `--from` names there.
    async fn place(&self, backend: &dyn Backend, plan: &mut Plan) -> Result<()> {
        plan.place(&backend.info().namespace, &self.settings);
        match plan.source_name()? {
            Some(name) => Box::pin(self.plan_copy(backend, &name, plan)).await,
            None => Ok(()),
        }
    }

    async fn start(&self, backend: &dyn Backend, plan: &Plan) -> Result<Submitted> {
        let submitted = backend.submit(plan).await.map_err(|error| plan.redact(error))?;
        for job in &submitted.jobs {
            // The digest of the work covers variables' values, which could be guessed back from it.
            let origin = Origin { work: None, ..job.origin.clone() };
            self.store.add(&backend.info().address, &job.status, &origin).await;
            if let Some(packed) = plan.context.files.table.as_ref().and_then(|table| table.packed.as_ref())
                && job.is_new
            {
                self.store.save_table(&job.status.uid, packed);
            }
        }
        self.originals.note(plan);
        Ok(submitted)
    }

    /// The job that the plan's key gave before, if the backend has since deleted it.
    async fn deleted_job_with_key(&self, backend: &dyn Backend, plan: &Plan) -> Result<Option<Submitted>> {
        let Some(key) = plan.spec.key.as_deref().map(names::derived_id) else { return Ok(None) };
        let Some(name) = keyed_name(plan)? else { return Ok(None) };
        let Some(Record { status, origin, is_deleted, .. }) = History::of(backend, self).newest_record(&name).await
        else {
            return Ok(None);
        };
        let is_present = is_warm_run(&status.uid) && !is_deleted && plan.is_warm();
        if origin.key != Some(key) || is_present || backend.find(&name).await?.is_some() {
            return Ok(None);
        }
        let warning = format!(
            "this key already gave {name}, which is now only in the store; `towline delete {} --purge` frees the key",
            status.kind.qualify(&status.name)
        );
        let jobs = vec![Started { status, origin, is_new: false }];
        Ok(Some(Submitted { jobs, warnings: vec![warning], ..Submitted::default() }))
    }
}

/// The name that a plan with a key gives its job; none unless it has exactly one.
fn keyed_name(plan: &Plan) -> Result<Option<JobName>> {
    if plan.documents.is_none() {
        let kind = if plan.spec.pod == Some(true) { Kind::Pod } else { Kind::Job };
        return Ok(Some(JobName::Of(kind, render::job_name(&plan.options, ""))));
    }
    match &plan.bundle()?.workloads[..] {
        [only] => Ok(Some(JobName::parse(&towline_core::object::title(&only.document.object))?)),
        _ => Ok(None),
    }
}
