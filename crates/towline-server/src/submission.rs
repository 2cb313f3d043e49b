//! The one way into the queue, for the API and for SQS alike.

use crate::access::{Principal, Role};
use crate::app::App;
use crate::db::{self, Admission, Entry, Job, JobFilter, NewJob, Phase, Receipt};
use crate::problem::{Problem, Result};
use axum::http::StatusCode;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use towline::hosting::{self, Files, LOCAL, Order, Prepared, Source, Upload};
use towline::{JobSpec, JobStatus, Reason};
use towline_core::quoted;
use towline_core::status::Report;
use towline_core::syntax::items::Items;
use towline_core::syntax::names;
use utoipa::ToSchema;

/// How often a name may be found taken again, by racing submissions, before giving up.
const MOST_RACES: usize = 8;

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

/// What a submission did.
#[derive(Serialize, ToSchema)]
pub struct Accepted {
    #[schema(value_type = Vec<crate::api::JobDocument>)]
    pub jobs: Vec<JobStatus>,
    #[serde(flatten)]
    pub summary: Summary,
    #[serde(skip)]
    pub is_repeat: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Summary {
    /// The ids of its jobs.
    pub ids: Vec<String>,
    /// Those of them that it queued, and did not find by `key` or `if-exists`.
    pub created: Vec<String>,
    /// The objects that it is going to create, as `kind/name`.
    pub resources: Vec<String>,
    pub warnings: Vec<String>,
}

/// A caller's idempotency key, and the digest of what came with it.
pub struct Key {
    name: String,
    digest: String,
}

/// A submission that has passed the policy.
pub struct Checked {
    pub prepared: Prepared,
    pub target: String,
}

impl App {
    pub fn key(&self, scope: &str, key: &[u8], body: &[&[u8]]) -> Key {
        let name = self.vault.digest([scope.as_bytes(), b"\n", key].concat());
        Key { name, digest: self.vault.digest(body.join(&b'\n')) }
    }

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
    async fn namesake(&self, mut filter: JobFilter, target: &str) -> Result<Option<Job>> {
        filter.places = self.places_for(target).flat_map(|place| place.targets()).map(str::to_owned).collect();
        Ok(self.database.jobs(&filter, None, 1).await?.pop())
    }

    /// Renders the final objects, and holds them to the policy. `source` is the job to run again.
    pub async fn check(&self, caller: &Principal, id: &str, request: Request, source: Option<Job>) -> Result<Checked> {
        caller.needs(Role::Submit, "submit jobs")?;
        let Request {
            job: spec,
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
        if target == LOCAL {
            caller.needs(Role::Admin, "run processes on the service's machine")?;
        }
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
        let prepared = self.host.prepare(order).await?;
        target = prepared.cluster.clone().unwrap_or(target);
        let violations = self.config.policy.violations(&prepared.objects(), caller);
        if violations.is_empty() { Ok(Checked { prepared, target }) } else { Err(Problem::against_policy(violations)) }
    }

    /// Queues a submission, and returns once that is durable.
    pub async fn accept(&self, caller: &Principal, checked: Result<Checked>, key: Option<Key>) -> Result<Accepted> {
        let refusal = match checked {
            Ok(checked) => match self.enqueue(caller, checked, key.as_ref()).await {
                Ok(accepted) => return Ok(accepted),
                Err(refusal) => refusal,
            },
            Err(refusal) => refusal,
        };
        // A retry may be refused for what its first try did, such as taking the name.
        let Some(key) = key else { return Err(refusal) };
        match self.database.receipt(&key.name).await? {
            Some(receipt) => self.repeat(&key.digest, receipt).await,
            None => Err(refusal),
        }
    }

    async fn repeat(&self, digest: &str, receipt: Receipt) -> Result<Accepted> {
        if receipt.digest != digest {
            return Err(Problem::invalid("this idempotency key has been used for another submission"));
        }
        let summary: Summary = serde_json::from_str(&receipt.reply).map_err(std::io::Error::from)?;
        let mut jobs = Vec::new();
        for id in &summary.ids {
            jobs.extend(self.database.job(id).await?.map(|job| self.status_of(&job)));
        }
        Ok(Accepted { jobs, summary, is_repeat: true })
    }

    async fn enqueue(&self, caller: &Principal, checked: Checked, key: Option<&Key>) -> Result<Accepted> {
        for _ in 0..MOST_RACES {
            let (jobs, accepted) = self.settle_names(caller, &checked).await?;
            let reply = serde_json::json!(accepted.summary).to_string();
            let receipt = key.map(|key| Receipt { name: key.name.clone(), digest: key.digest.clone(), reply });
            match self.intake.admit(Entry { jobs, receipt }).await? {
                Admission::Taken => {}
                Admission::Repeated(receipt) => return self.repeat(key.map_or("", |key| &key.digest), receipt).await,
                Admission::QueueIsFull => {
                    let detail = format!("the queue is at its limit of {} jobs", self.config.limits.queue_length);
                    return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, detail).reason(Reason::QuotaExceeded));
                }
                Admission::Queued => {
                    self.metrics.accepted.inc_by(accepted.summary.created.len() as u64);
                    self.signals.dispatcher.notify_one();
                    return Ok(accepted);
                }
            }
        }
        Err(Problem::new(StatusCode::CONFLICT, "another job has this one's name or id").reason(Reason::AlreadyExists))
    }

    /// Applies `key` and `if-exists` to the jobs that the service has, and gives the rows to add.
    async fn settle_names(&self, caller: &Principal, checked: &Checked) -> Result<(Vec<NewJob>, Accepted)> {
        let Checked { prepared, target } = checked;
        let (ids, created, resources) = Default::default();
        let mut summary = Summary { ids, created, resources, warnings: prepared.warnings.clone() };
        let (mut rows, mut jobs) = (Vec::new(), Vec::new());
        for mut job in prepared.jobs(&caller.name) {
            // The digest of the work covers variables' values, which could be guessed back from it.
            job.terms.work = job.terms.work.map(|work| self.vault.digest(work));
            let filter = JobFilter::named(&job.status.namespace, job.status.kind, &job.status.name);
            let existing = if job.has_fixed_name { self.namesake(filter, target).await? } else { None };
            if let Some(existing) = existing {
                let terms = self.database.terms(&existing.id).await?;
                let counts = !existing.is_deleted || (terms.key.is_some() && terms.key == job.terms.key);
                let status = self.status_of(&existing);
                if counts && job.meet(&terms, &status, &mut summary.warnings)? {
                    jobs.push(status);
                    continue;
                }
            }
            if let Some(place) = self.places_for(target).find(|place| place.name == *target) {
                (job.status.cluster, job.status.region) = (place.name.clone(), place.region.clone());
            } else if !target.is_empty() {
                job.status.region = Some(target.clone());
            }
            summary.created.push(job.status.id.clone());
            for resource in job.resources() {
                summary.resources.extend((!summary.resources.contains(&resource)).then_some(resource));
            }
            jobs.push(job.status.clone());
            rows.push(NewJob {
                payload: self.vault.seal(&job.status.id, &job.launch)?,
                start_by: job.terms.start_timeout.map(|timeout| db::now() + timeout.as_millis() as i64),
                report: Report { status: job.status, ..Report::default() },
                target: target.clone(),
                has_fixed_name: job.has_fixed_name,
                terms: job.terms,
            });
        }
        summary.ids = jobs.iter().map(|job| job.id.clone()).collect();
        Ok((rows, Accepted { jobs, summary, is_repeat: false }))
    }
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
        let place = if job.phase == Phase::Queued || job.cluster.is_empty() { &job.target } else { &job.cluster };
        self.cluster.get_or_insert_with(|| place.clone());
        Ok(self)
    }
}
