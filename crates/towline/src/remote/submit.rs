//! Reads all that a job takes from this machine, and sends it.

use super::api::{Retry, json_body};
use super::files;
use super::service::Remote;
use crate::backend::{Started, Submitted};
use crate::connection::SubmitJobs;
use crate::error::{Error, ErrorKind, Result};
use crate::model::DryRun;
use crate::plan::{CallOptions, Inherited, Plan};
use crate::transfer::TransferPlan;
use crate::wire::{DryRunMode, DryRunReply, SentFiles, SubmitQuery, SubmitReply, SubmitRequest};
use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::collections::BTreeMap;
use towline_core::manifest::Document;
use towline_core::option::{Definition, Property};
use towline_core::render::Lifetime;
use towline_core::syntax::names;
use towline_core::{JobSpec, marks, spec};

fn objects(documents: &[Document]) -> Vec<Value> {
    documents.iter().map(|document| document.object.clone()).collect()
}

/// The name in `--from template/NAME`, and the values of `--set`, which then stay only for `--patch`.
fn take_template(spec: &mut JobSpec) -> Result<Option<(String, BTreeMap<String, String>)>> {
    let Some(name) = spec.from.as_deref().and_then(|from| from.strip_prefix("template/")) else { return Ok(None) };
    let mut parameters = BTreeMap::new();
    for text in &spec.set {
        let (key, value) = names::pair(text).map_err(|error| error.within("--set"))?;
        parameters.insert(key.to_owned(), value.to_owned());
    }
    if spec.patch.is_empty() {
        spec.set.clear();
    }
    Ok(Some((name.to_owned(), parameters)))
}

#[async_trait]
impl SubmitJobs for Remote {
    async fn submit(&self, spec: JobSpec, call: CallOptions) -> Result<(Submitted, Lifetime)> {
        let (plan, request) = call.unless_interrupted(self.build_request(spec, call.clone())).await?;
        plan.check_job_count()?;
        let mut fetch_target = plan.transfers()?.and_then(|transfers| transfers.fetch_target);
        let ports = plan.listen().await?;
        let posted = self.post_request(&request, None, &plan.context.submission).await;
        let SubmitReply { jobs, summary } = posted.map_err(|error| match error.kind() {
            ErrorKind::Unknown => error
                .map_message(|message| format!("the job may or may not have been queued: {message}"))
                .with_hint("look with `towline list` before you submit it again"),
            _ => error,
        })?;
        let Some(first) = jobs.first() else {
            return Err(Error::new(ErrorKind::NotFound, "the job was queued, and has been purged since"));
        };
        if !call.is_detached && fetch_target.is_none() && plan.spec.from.is_some() {
            // A copy fetches what its source did. It is queued by now, so a failure to ask must not fail it.
            if let Ok(list) = files::list_outputs(self.api()?, &first.into()).await {
                fetch_target = plan.fetch_target(files::confined_fetches(&list), list.sync);
            }
        }
        self.originals.note(&plan);
        let inherited =
            Inherited { files: summary.files_digest, rows: summary.tasks_digest, has_outputs: fetch_target.is_some() };
        self.originals.warn_of_changes(&plan, &inherited).await;
        let jobs = jobs
            .into_iter()
            .map(|status| Started { is_new: summary.created.contains(&status.id), status, origin: Default::default() })
            .collect();
        let transfers =
            fetch_target.map(|target| TransferPlan { fetch_target: Some(target), ..TransferPlan::default() });
        let submitted = Submitted {
            jobs,
            resources: summary.resources,
            warnings: summary.warnings,
            transfers,
            ports,
            awaits_client: summary.awaits_client,
            keep_failed: summary.keep_failed,
            slots: summary.slots,
            ..Submitted::default()
        };
        Ok((submitted, Lifetime { start_timeout: None, stop_sidecars: false, ..plan.lifetime }))
    }

    async fn render(&self, spec: JobSpec, call: CallOptions, dry_run: DryRun) -> Result<Vec<Value>> {
        let (_, request) = self.build_request(spec, call).await?;
        let mode = if dry_run == DryRun::Server { DryRunMode::Server } else { DryRunMode::Client };
        let DryRunReply { objects, warnings } = self.post_request(&request, Some(mode), "").await?;
        for warning in warnings {
            self.settings.notices.warn(warning);
        }
        Ok(objects)
    }
}

impl Remote {
    async fn build_request(&self, mut spec: JobSpec, call: CallOptions) -> Result<(Plan, SubmitRequest)> {
        let template = take_template(&mut spec)?;
        let with_defaults = spec::overlay(self.settings.job_defaults.clone(), spec.clone());
        let lifecycle = spec::select(&with_defaults, |option| option.has(Property::AlwaysDefaulted));
        let mut plan = Plan::read(spec, CallOptions { is_for_service: true, ..call }, &self.settings).await?;
        plan.load_job_files(Some(&self.store), &self.settings.notices).await?;
        let mut request = SubmitRequest {
            namespace: self.settings.namespace.clone(),
            cluster: self.cluster(),
            local: self.settings.is_local() || plan.call.local,
            attach: plan.call.shows_terminal && plan.options.tty == Some(true),
            pool: plan.call.is_pool,
            ..SubmitRequest::default()
        };
        if plan.call.transform.is_some() && !request.local {
            let for_agent = |option: &Definition| option.has(Property::ShapesAgent) && plan.needs_agent();
            request.job = spec::overlay(lifecycle, spec::select(&plan.spec, for_agent));
            request.manifests = self.transformed_objects(&mut plan).await?;
            return Ok((plan, request));
        }
        let mut job = spec::overlay(plan.spec.clone(), lifecycle);
        job.env = plan.context.variables.iter().map(|(name, value)| format!("{name}={value}")).collect();
        job.fetch = plan.options.fetch.iter().map(|fetch| fetch.confined().to_string()).collect();
        if let Some((name, parameters)) = template {
            job.from = None;
            request.template = Some(name);
            request.parameters = parameters;
        }
        request.job = job;
        request.secrets = plan.context.secrets.iter().cloned().collect();
        request.manifests = objects(plan.documents.as_deref().unwrap_or_default());
        request.patches = objects(&plan.patches);
        request.tasks = plan.items.as_deref().cloned();
        request.files = self.sent_files(&plan).await?;
        Ok((plan, request))
    }

    /// The files of `--send`. Those that are too large for the request are uploaded first.
    async fn sent_files(&self, plan: &Plan) -> Result<Option<SentFiles>> {
        let (Some(sent), Some(archive)) = (&plan.context.files.sent, &plan.input_archive) else { return Ok(None) };
        let mut files = SentFiles { paths: sent.paths.clone(), digest: sent.digest.clone(), ..SentFiles::default() };
        match &sent.inline {
            Some(bytes) => files.archive = Some(STANDARD.encode(bytes)),
            None => files.upload = Some(files::upload(self.api()?, archive).await?),
        }
        Ok(Some(files))
    }

    /// A transform hook runs here, so the objects are made here too, and go as manifests.
    async fn transformed_objects(&self, plan: &mut Plan) -> Result<Vec<Value>> {
        if plan.spec.from.is_some() || plan.context.files.is_streamed() {
            return Err(Error::invalid(
                "through a service, a transform hook cannot be used with --from or a large --send",
            ));
        }
        let has_files = !plan.options.fetch.is_empty() || plan.context.files.inline().next().is_some();
        if plan.keeps_pods() || (plan.needs_agent() && has_files) {
            let flags = plan.options.flags_that_need_agent().join(", ");
            let others = if plan.keeps_pods() { "" } else { " beside --send, --fetch or --each" };
            let message = format!("through a service, a transform hook cannot be used with {flags}{others}");
            return Err(Error::invalid(message).with_hint("use a patch"));
        }
        plan.place(&self.namespace().await?, &self.settings);
        let bundle = plan.transformed(plan.bundle()?).await?;
        let text = Value::from_iter(bundle.objects().cloned()).to_string();
        // A manifest may not name a Secret of the kind that `--secret` makes.
        let own = names::with_suffix(marks::SECRET_PREFIX, &plan.context.submission, 12);
        let renamed = text.replace(&own, &own.replace("towline-", ""));
        serde_json::from_str(&renamed).map_err(|error| Error::invalid(error.to_string()))
    }

    async fn post_request<T: DeserializeOwned>(
        &self,
        request: &SubmitRequest,
        dry_run: Option<DryRunMode>,
        idempotency_key: &str,
    ) -> Result<T> {
        let api = self.api()?;
        let query = SubmitQuery { dry_run };
        let body = json_body(request)?;
        let post = || {
            api.request(Method::POST, &["jobs"], &query).header("idempotency-key", idempotency_key).body(body.clone())
        };
        api.read(Retry::Briefly, post).await
    }
}
