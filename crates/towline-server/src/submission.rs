//! Renders and judges a submission, from the API and from SQS alike.

use crate::access::{Principal, Role};
use crate::app::App;
use crate::db::{Job, JobFilter, Phase};
use crate::problem::{Problem, Result};
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use towline::JobSpec;
use towline::hosting::{self, Files, LOCAL, Order, Prepared, Source, Upload};
use towline_core::quoted;
use towline_core::syntax::items::Items;
use towline_core::syntax::names;
use utoipa::ToSchema;

/// What to run, and where.
#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    #[schema(schema_with = crate::api::job_options)]
    pub job: JobSpec,
    /// The default is the token's first namespace, or the service's own.
    pub namespace: Option<String>,
    /// A cluster or a region. Without it, the least busy cluster takes the job.
    pub cluster: Option<String>,
    /// Run it as a process of the service's machine.
    pub local: bool,
    /// Variables that travel in a Secret that the job owns.
    pub secrets: BTreeMap<String, String>,
    /// Jobs or Pods, with the ConfigMaps and Secrets that they bring.
    #[schema(value_type = Vec<Object>)]
    pub manifests: Vec<Value>,
    /// Merged into the jobs, as `kubectl patch` does.
    #[schema(value_type = Vec<Object>)]
    pub patches: Vec<Value>,
    /// The tasks of `--each`: the `names` of their variables, and `rows` of values.
    #[schema(value_type = Option<Object>)]
    pub tasks: Option<Items>,
    /// The files of `--send`: their `paths` in the job, a `digest`, and an `archive` in base64 or an `upload`.
    #[schema(value_type = Option<Object>)]
    pub files: Option<Files>,
    /// A stored template, in place of `manifests`.
    pub template: Option<String>,
    /// The values of the template's parameters.
    pub parameters: BTreeMap<String, String>,
}

/// A submission that has passed the policy.
pub struct Checked {
    pub prepared: Prepared,
    /// The cluster or region that it named; empty for any.
    pub asked: String,
    /// The part of that which it may be given to.
    pub target: String,
}

impl App {
    /// An upload's name in the log store, which only its own caller can come by.
    pub fn upload_name(&self, caller: &Principal, id: &str) -> String {
        self.vault.digest(format!("upload {} {id}", caller.name))
    }

    async fn upload(&self, caller: &Principal, id: &str) -> Result<Upload> {
        let name = self.upload_name(caller, id);
        let archive = self.blobs.read(&crate::blobs::upload_path(&name)).await?;
        let archive = archive.ok_or_else(|| Problem::not_found(format_args!("upload {}", quoted(id))))?;
        Ok(Upload { name, size: archive.meta.size })
    }

    /// The newest job of a name, on any of the clusters that `target` stands for.
    pub async fn namesake(&self, mut filter: JobFilter, target: &str) -> Result<Option<Job>> {
        filter.places = self.places_for(target).flat_map(|place| place.targets()).map(str::to_owned).collect();
        Ok(self.database.jobs(&filter, None, 1).await?.pop())
    }

    /// Renders the final objects, and holds them to the policy. `source` is the job to run again.
    pub async fn check(&self, caller: &Principal, id: &str, request: Request, source: Option<Job>) -> Result<Checked> {
        caller.needs(Role::Submit, "submit jobs")?;
        let Request {
            job: mut spec,
            namespace,
            cluster,
            local,
            secrets,
            mut manifests,
            patches,
            tasks,
            files,
            template,
            parameters,
        } = request;
        let namespace = namespace.unwrap_or_else(|| self.default_namespace(caller));
        names::short_name(&namespace).map_err(|error| error.within("namespace"))?;
        let mut target = self.target(if local { Some(LOCAL) } else { cluster.as_deref() })?;
        match template {
            Some(_) if !manifests.is_empty() => return Err(Problem::invalid("give a template or manifests, not both")),
            Some(name) => {
                let template = self.database.template(names::object_name(&name)?).await?;
                let missing = || Problem::not_found(format_args!("template {}", quoted(&name)));
                manifests = template.ok_or_else(missing)?.fill(&parameters)?;
            }
            None if !parameters.is_empty() => return Err(Problem::invalid("parameters need a template")),
            None => {}
        }
        let mut source = source;
        if let Some(from) = &spec.from {
            // The source is read with the service's rights, before the policy has seen anything.
            caller.needs_namespace(&namespace)?;
            if !self.config.policy.allows_namespace(&namespace) {
                return Err(Problem::against_policy(vec![format!("the namespace {namespace} is not allowed")]));
            }
            if let (None, Some((kind, name))) = (&source, hosting::parse_name(from)?) {
                source = self.namesake(JobFilter::named(&namespace, kind, &name), &target).await?;
            }
        }
        if let Some(job) = &source {
            spec.priority = spec.priority.or(job.report.status.priority);
            if cluster.is_none() && !local {
                target = self.target(Some(place_of(job)))?;
            }
        }
        if target == LOCAL {
            caller.needs(Role::Admin, "run processes on the service's machine")?;
        }
        let source = match source {
            Some(job) => Some(Source {
                terms: self.database.terms(&job.id).await?,
                is_own: job.submitter == caller.name || caller.role == Role::Admin,
                status: job.report.status,
            }),
            None => None,
        };
        let clusters = self.places_for(&target).map(|place| place.name.clone()).collect();
        let secrets = secrets.into_iter().collect();
        let upload = match files.as_ref().and_then(|files| files.upload.as_deref()) {
            Some(id) => Some(self.upload(caller, id).await?),
            None => None,
        };
        let order = Order {
            id: id.to_owned(),
            namespace,
            clusters,
            spec,
            secrets,
            manifests,
            patches,
            tasks,
            files,
            upload,
            source,
        };
        let mut prepared = self.host.prepare(order).await?;
        let violations = self.config.policy.violations(&prepared.objects(), caller);
        if !violations.is_empty() {
            return Err(Problem::against_policy(violations));
        }
        let asked = prepared.cluster.clone().unwrap_or(target);
        Ok(Checked { target: self.narrow_to_fit(&asked, &mut prepared).await?, asked, prepared })
    }

    /// Leaves the choice among clusters to the dispatch, unless some have no node for the job.
    async fn narrow_to_fit(&self, asked: &str, prepared: &mut Prepared) -> Result<String> {
        let names = self.places_for(asked).map(|place| place.name.as_str());
        let (fitting, unfit): (Vec<_>, Vec<_>) = names.partition(|name| self.host.may_fit(name, prepared));
        // If none has one now, any may yet grow.
        if fitting.is_empty() || unfit.is_empty() {
            return Ok(asked.to_owned());
        }
        let jobs = [self.database.active().await?, self.database.lanes().await?].concat();
        let load = |name: &str| jobs.iter().filter(|(place, ..)| place == name).map(|(.., count)| count).sum::<i64>();
        let chosen = fitting.into_iter().min_by_key(|name| (!self.signals.is_up(name), load(name))).unwrap_or(asked);
        prepared.warnings.push(format!("picked cluster {chosen}: no node of {} fits the job", unfit.join(" or ")));
        Ok(chosen.to_owned())
    }
}

/// Where a copy of `job` runs, unless it says otherwise.
fn place_of(job: &Job) -> &str {
    if job.phase == Phase::Queued || job.cluster.is_empty() { &job.target } else { &job.cluster }
}

impl Request {
    /// Makes this a copy of `job`, in its namespace and on its cluster.
    pub fn copying(mut self, job: &Job) -> Result<Self> {
        if self.job.from.is_some() || self.template.is_some() || !self.manifests.is_empty() {
            return Err(Problem::invalid("a rerun takes neither from, a template nor manifests"));
        }
        let status = &job.report.status;
        self.job.from = Some(format!("{}/{}", status.kind, status.name));
        self.job.sidecars.get_or_insert_with(|| "wait".to_owned());
        self.namespace = Some(job.namespace.clone());
        self.cluster.get_or_insert_with(|| place_of(job).to_owned());
        Ok(self)
    }
}
