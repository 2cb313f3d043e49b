//! Reads all that a job takes from this machine, and sends it.

use super::link::Patience;
use super::{Remote, files};
use crate::backend::{Started, Submitted};
use crate::client::DryRun;
use crate::error::{Error, ErrorKind, Result};
use crate::hosting::Files;
use crate::plan::{Extras, Plan};
use crate::transfer::Errands;
use base64::Engine;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use towline_core::manifest::{Document, is_workload};
use towline_core::render::Lifetime;
use towline_core::status::JobStatus;
use towline_core::syntax::names;
use towline_core::{JobSpec, marks, spec};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Reply {
    jobs: Vec<JobStatus>,
    created: Vec<String>,
    resources: Vec<String>,
    warnings: Vec<String>,
    objects: Vec<Value>,
}

/// What the service does about a job, whatever describes it. Defaults give these to manifests too.
fn conduct(of: &JobSpec) -> JobSpec {
    let mut conduct = JobSpec::default();
    (conduct.if_exists, conduct.start_timeout) = (of.if_exists.clone(), of.start_timeout.clone());
    (conduct.sidecars, conduct.log_fraction) = (of.sidecars.clone(), of.log_fraction.clone());
    (conduct.priority, conduct.create_namespace) = (of.priority, of.create_namespace);
    conduct
}

fn objects(documents: &[Document]) -> Vec<&Value> {
    documents.iter().map(|document| &document.object).collect()
}

/// Takes `--from template/NAME` out of a description, with the values of `--set`.
fn template_of(spec: &mut JobSpec) -> Result<Option<(String, Map<String, Value>)>> {
    let Some(name) = spec.from.as_deref().and_then(|from| from.strip_prefix("template/")).map(str::to_owned) else {
        return Ok(None);
    };
    let pairs = spec.set.iter().map(|text| names::pair(text).map(|(key, value)| (key.to_owned(), value.into())));
    let parameters = pairs.collect::<Result<_, _>>().map_err(|error| error.within("--set"))?;
    spec.set.retain(|_| !spec.patch.is_empty());
    Ok(Some((name, parameters)))
}

impl Remote {
    /// The plan, and the body of its submission.
    async fn request(&self, mut spec: JobSpec, extras: Extras) -> Result<(Plan, Value)> {
        let template = template_of(&mut spec)?;
        let conduct = conduct(&spec::overlay(self.settings.job_defaults.clone(), spec.clone()));
        let mut plan = Plan::new(spec, extras, &self.settings)?;
        plan.load_cargo(self.store.folder(), &self.settings.notices).await?;
        let is_local = self.settings.is_local() || plan.extras.local;
        let mut body = json!({"namespace": self.settings.namespace, "local": is_local});
        body["cluster"] = json!(Some(self.cluster()).filter(|cluster| !cluster.is_empty()));
        if plan.extras.transform.is_some() && !is_local {
            (body["job"], body["manifests"]) = (json!(conduct), self.transformed(&mut plan).await?);
            return Ok((plan, body));
        }
        let mut job = spec::overlay(plan.spec.clone(), conduct);
        job.env = plan.context.variables.iter().map(|(name, value)| format!("{name}={value}")).collect();
        job.fetch = towline_core::cargo::fetches(&job)?.iter().map(|fetch| fetch.confined().to_string()).collect();
        if let Some((name, parameters)) = template {
            (job.from, body["template"], body["parameters"]) = (None, name.into(), parameters.into());
        }
        let is_sent = |(key, value): &(String, Value)| {
            !value.is_null() && *value != json!([]) && !crate::hosting::READ_BY_THE_CALLER.contains(&key.as_str())
        };
        body["job"] =
            json!(job).as_object().cloned().into_iter().flatten().filter(is_sent).collect::<Map<_, _>>().into();
        body["secrets"] =
            plan.context.secrets.iter().map(|(name, value)| (name.clone(), json!(value))).collect::<Map<_, _>>().into();
        body["manifests"] = json!(objects(plan.documents.as_deref().unwrap_or_default()));
        (body["patches"], body["tasks"]) = (json!(objects(&plan.patches)), json!(plan.items));
        if let Some((sent, parcel)) = plan.context.cargo.sent.clone().zip(plan.parcel.as_ref()) {
            let archive = sent.inline.map(|bytes| base64::engine::general_purpose::STANDARD.encode(bytes));
            let upload = if archive.is_none() { Some(files::upload(self.link()?, parcel).await?) } else { None };
            body["files"] = json!(Files { paths: sent.paths, digest: sent.digest, archive, upload });
        }
        Ok((plan, body))
    }

    /// A transform hook runs here, so the objects are made here too, and go as manifests.
    async fn transformed(&self, plan: &mut Plan) -> Result<Value> {
        if plan.spec.from.is_some() || plan.context.cargo.is_streamed() {
            return Err(Error::invalid(
                "through a service, a transform hook cannot be used with --from or a large --send",
            ));
        }
        plan.place(&self.namespace().await?, &self.settings);
        let text = json!(plan.transformed(plan.bundle()?).await?.objects().collect::<Vec<_>>()).to_string();
        // A manifest may not name a Secret of the kind that `--secret` makes.
        let own = names::with_suffix(marks::SECRET_PREFIX, &plan.context.submission, 12);
        serde_json::from_str(&text.replace(&own, &own.replace("towline-", "")))
            .map_err(|error| Error::invalid(error.to_string()))
    }

    async fn post(&self, body: &Value, query: &[(&str, String)], key: &str) -> Result<Reply> {
        let (link, body) = (self.link()?, bytes::Bytes::from(body.to_string()));
        let request = || link.request(Method::POST, &["jobs"], query).header("idempotency-key", key).body(body.clone());
        link.read(Patience::Brief, request).await
    }

    pub(super) async fn submit_now(
        &self,
        spec: JobSpec,
        mut extras: Extras,
        wants_one: bool,
    ) -> Result<(Submitted, Lifetime)> {
        // The service stays with the job, so nothing is refused for the caller's leaving.
        let is_detached = std::mem::take(&mut extras.is_detached);
        let (plan, body) = self.request(spec, extras).await?;
        let workloads = plan.documents.iter().flatten().filter(|document| is_workload(&document.object));
        if wants_one && !plan.spec.filename.is_empty() && workloads.count() != 1 {
            return Err(Error::invalid("the manifests must have exactly one Job or Pod")
                .with_hint("use `apply` for any other number"));
        }
        let mut landing = if is_detached { None } else { plan.errands(false)?.and_then(|errands| errands.landing) };
        let reply = self.post(&body, &[], &plan.context.submission).await.map_err(|error| match error.kind() {
            ErrorKind::Unknown => error
                .map_message(|message| format!("the job may or may not have been queued: {message}"))
                .with_hint("look with `towline list` before you submit it again"),
            _ => error,
        })?;
        let Reply { jobs, created, resources, warnings, .. } = reply;
        let Some(first) = jobs.first() else {
            return Err(Error::new(ErrorKind::NotFound, "the job was queued, and has been purged since"));
        };
        if !is_detached && landing.is_none() && plan.spec.from.is_some() {
            // A copy fetches what its source did.
            let fetches = files::outputs(self.link()?, &first.into()).await.map(|outputs| outputs.fetches());
            landing =
                crate::transfer::Landing::new(fetches.unwrap_or_default(), ".".as_ref(), plan.spec.force == Some(true));
        }
        let started =
            |status: JobStatus| Started { is_new: created.contains(&status.id), status, origin: Default::default() };
        let errands = landing.map(|landing| Errands { landing: Some(landing), ..Errands::default() });
        let lifetime = Lifetime { start_timeout: None, stop_sidecars: false, ..plan.lifetime };
        Ok((Submitted { jobs: jobs.into_iter().map(started).collect(), resources, warnings, errands }, lifetime))
    }

    pub(super) async fn render_now(&self, spec: JobSpec, extras: Extras, dry_run: DryRun) -> Result<Vec<Value>> {
        let (_, body) = self.request(spec, extras).await?;
        let checker = if dry_run == DryRun::Server { "server" } else { "client" };
        let reply = self.post(&body, &[("dryRun", checker.into())], "").await?;
        reply.warnings.into_iter().for_each(|warning| self.settings.notices.warn(warning));
        Ok(reply.objects)
    }
}
