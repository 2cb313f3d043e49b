//! A submission with its final objects, and the jobs that it comes to.

use super::launch::{Launch, Work};
use super::statuses::queued_status;
use super::{Files, Host, Source, Upload};
use crate::backend::{Backend, Collision, resolve_collision};
use crate::client::DryRun;
use crate::embedded::{failed_tasks, hide_secrets};
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::store::Origin;
use crate::task::unique_id;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::time::Duration;
use towline_core::cargo::{Sent, Waybill};
use towline_core::manifest::bundle::{self, Bundle, Workload};
use towline_core::manifest::{Document, copy, meta, title};
use towline_core::marks;
use towline_core::render::{self, IfExists};
use towline_core::status::JobStatus;
use towline_core::syntax::names;

/// Until its output is stored, a job is kept for at least this many seconds, whatever its own TTL.
pub(super) const SAFE_TTL: u64 = 3600;

/// What is kept of a submission for as long as its job's record. It holds no variable's value.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Terms {
    /// A digest of its `--key`.
    pub key: Option<String>,
    /// A digest of what it does.
    pub work: Option<String>,
    /// The most that it may wait to start, in the queue and after.
    pub start_timeout: Option<Duration>,
    /// The files that each pod is sent.
    pub upload: Option<(Upload, Sent)>,
    /// Each `--fetch`.
    pub fetch: Vec<String>,
    pub(super) recipe: Value,
    /// Its own TTL, where that is too short to be set from the start.
    pub(super) ttl: Option<u64>,
    pub(super) stops_sidecars: bool,
    pub(super) log_fraction: Option<f64>,
    /// Whether it is meant to stay suspended after its release.
    pub(super) is_suspended: bool,
}

/// A submission that has been rendered.
pub struct Prepared {
    /// The cluster that it must run on, since what it copies is there.
    pub cluster: Option<String>,
    /// What the caller should know.
    pub warnings: Vec<String>,
    plan: Plan,
    pub(super) bundle: Bundle,
    /// What the service creates to run it, beyond the bundle.
    namespaces: Vec<Value>,
    upload: Option<Upload>,
    /// Set for a local job, whose bundle only stands for it.
    local: Option<Work>,
}

/// One job of a submission.
pub struct PreparedJob {
    /// Its status in the queue.
    pub status: JobStatus,
    /// Whether its name was chosen, so that `--if-exists` decides a collision.
    pub has_fixed_name: bool,
    /// What is to be kept.
    pub terms: Terms,
    /// What is to be created.
    pub launch: Launch,
    if_exists: IfExists,
}

impl Prepared {
    pub(super) fn for_cluster(plan: Plan, cluster: Option<String>, upload: Option<Upload>) -> Result<Self> {
        let bundle = plan.bundle().map_err(|error| plan.redact(error))?;
        if bundle.workloads.is_empty() {
            return Err(Error::invalid("the manifests have no Job or Pod, and the service runs only those"));
        }
        let mut namespaces = Vec::new();
        for Workload { document: Document { object, file }, .. } in &bundle.workloads {
            let checked = names::job_name(meta(object, "name")).and(names::short_name(meta(object, "namespace")));
            let namespace = checked.map_err(|error| error.within(file))?;
            let is_brought = |name: &str| bundle.objects().any(|other| title(other) == format!("secret/{name}"));
            // A copy is given what this Secret holds.
            if Waybill::on(object).and_then(|waybill| waybill.secret).is_some_and(|name| !is_brought(&name)) {
                return Err(Error::invalid(format!("{} has an annotation that only Towline may set", title(object))));
            }
            let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
            namespaces.extend((plan.creates_namespace && !namespaces.contains(&namespace)).then_some(namespace));
        }
        Ok(Self { cluster, warnings: bundle.warnings.clone(), plan, bundle, namespaces, upload, local: None })
    }

    /// Everything that it would create in a cluster.
    pub fn objects(&self) -> Vec<&Value> {
        self.namespaces.iter().chain(self.bundle.objects()).filter(|_| self.local.is_none()).collect()
    }

    /// Its jobs. Each brings all of the supporting objects, since any may be the first to start.
    pub fn jobs(&self, submitter: &str) -> Vec<PreparedJob> {
        let Self { plan, bundle, .. } = self;
        let supports = bundle.supports.iter().map(|document| &document.object);
        let supports: Vec<_> = self.namespaces.iter().chain(supports).chain(&bundle.secrets).cloned().collect();
        let (values, first_id) = (plan.values(), &plan.context.submission);
        let job = |(index, Workload { document, has_fixed_name }): (usize, &Workload)| {
            let id = if index == 0 { first_id.clone() } else { names::derived_id(&format!("{first_id} {index}")) };
            let mut object = document.object.clone();
            let mark = |name| object["metadata"]["annotations"][name].as_str().map(str::to_owned);
            let terms = Terms {
                key: mark(marks::KEY),
                work: mark(marks::WORK),
                start_timeout: plan.lifetime.start_timeout,
                upload: self.upload.clone().zip(plan.context.cargo.sent.clone()),
                fetch: Waybill::on(&object).unwrap_or_default().fetch,
                recipe: if self.local.is_some() { local_recipe(plan) } else { copy::recipe(&object, &values) },
                ttl: object["spec"]["ttlSecondsAfterFinished"].as_u64().filter(|ttl| *ttl < SAFE_TTL),
                stops_sidecars: plan.lifetime.stop_sidecars,
                log_fraction: plan.lifetime.log_fraction,
                is_suspended: object["spec"]["suspend"] == true,
            };
            let mut status = queued_status(&mut object, id.clone(), submitter, plan.spec.priority.unwrap_or_default());
            status.images.retain(|_| self.local.is_none());
            let work = self.local.clone().unwrap_or_else(|| Work::Cluster {
                object,
                supports: supports.clone(),
                has_fixed_name: *has_fixed_name,
                if_exists: plan.spec.if_exists.clone(),
            });
            let (name, namespace, submitter) = (status.name.clone(), status.namespace.clone(), submitter.to_owned());
            let launch = Launch { id, name, namespace, submitter, work };
            PreparedJob { status, has_fixed_name: *has_fixed_name, terms, launch, if_exists: plan.lifetime.if_exists }
        };
        bundle.workloads.iter().enumerate().map(job).collect()
    }
}

/// A process of the service's machine keeps all its options, since they name none of that machine's files.
fn local_recipe(plan: &Plan) -> Value {
    let mut options = plan.spec.clone();
    (options.prefix, options.from) = (options.name.take().or(options.prefix), None);
    (options.env, options.key, options.failed) = (Vec::new(), None, None);
    crate::local::recipe(plan, json!(options))
}

impl PreparedJob {
    /// Applies `--key` and `--if-exists` to a job of the same name, and says whether that stands for this one.
    pub fn meet(&mut self, terms: &Terms, status: &JobStatus, warnings: &mut Vec<String>) -> Result<bool> {
        let origin = |terms: &Terms| Origin { key: terms.key.clone(), work: terms.work.clone(), recipe: None };
        let collision = resolve_collision(self.if_exists, &origin(&self.terms), &origin(terms), status)?;
        if collision == Collision::Adopt && terms.work != self.terms.work {
            let name = &status.name;
            warnings.push(format!(
                "this key already gave job {name:?}, which does other work than this submission asks for"
            ));
        } else if collision == Collision::Rename {
            let name = render::renamed(&status.name, &unique_id());
            warnings.push(format!("job {:?} is still active, so this one is named {name}", status.name));
            if let Work::Cluster { object, has_fixed_name, .. } = &mut self.launch.work {
                bundle::rename(object, &name);
                *has_fixed_name = false;
            }
            (self.status.name, self.launch.name, self.has_fixed_name) = (name.clone(), name, false);
        }
        Ok(collision == Collision::Adopt)
    }

    /// The objects that it is going to create, as `kind/name`.
    pub fn resources(&self) -> Vec<String> {
        match &self.launch.work {
            Work::Cluster { object, supports, .. } => supports.iter().chain([object]).map(title).collect(),
            Work::Local { .. } => vec![format!("job/{}", self.status.name)],
        }
    }
}

impl Host {
    pub(super) async fn prepare_local(
        &self,
        mut plan: Plan,
        source: Option<Source>,
        files: Option<Files>,
    ) -> Result<Prepared> {
        if let Some(from) = &plan.spec.from {
            let source = source.filter(|source| source.status.cluster == super::LOCAL);
            let source =
                source.ok_or_else(|| Error::new(crate::ErrorKind::NotFound, format!("there is no local {from}")))?;
            if plan.spec.failed == Some(true) {
                plan.spec.array = Some(failed_tasks(&source.status, &crate::backend::JobName::parse(from)?, &plan)?);
            }
            crate::local::plan_again(&source.terms.recipe, &mut plan)?;
        }
        if plan.spec.each.is_some() && plan.items.is_none() {
            return Err(
                Error::invalid("the job's tasks were not stored, so they are needed again").with_hint("pass --each")
            );
        }
        if files.is_some() || !plan.spec.fetch.is_empty() || !plan.patches.is_empty() {
            return Err(Error::invalid("a process on the service's machine takes neither --send, --fetch nor --patch"));
        }
        self.embedded.local().render(&plan, DryRun::Client).await?;
        let mut spec = plan.spec.clone();
        (spec.from, spec.failed, spec.each) = (None, None, None);
        let mut stand_in = spec.clone().image(spec.image.as_deref().unwrap_or(super::LOCAL));
        (stand_in.name, stand_in.workdir) = (Some(render::job_name(&spec, &plan.context.submission)?), None);
        let mut bundle = Bundle::built(&stand_in, &plan.context, &[])?;
        bundle.workloads[0].has_fixed_name = spec.name.is_some() || spec.key.is_some();
        let tasks = plan.items.as_deref().cloned();
        let local = Some(Work::Local { spec: Box::new(spec), secrets: plan.context.secrets.clone(), tasks });
        Ok(Prepared { cluster: None, warnings: Vec::new(), plan, bundle, namespaces: Vec::new(), upload: None, local })
    }

    /// The objects of a dry run, with the values of Secrets left out. With a `judge`, that cluster checks them.
    pub async fn render(&self, prepared: &Prepared, judge: Option<&str>) -> Result<Vec<Value>> {
        let plan = &prepared.plan;
        let mut objects = match judge {
            _ if prepared.local.is_some() => self.embedded.local().render(plan, DryRun::Client).await?,
            Some(cluster) => {
                let checked = self.backend(cluster).await?.try_creations(prepared.bundle.objects()).await;
                checked.map_err(|error| plan.redact(error))?
            }
            None => prepared.bundle.objects().cloned().collect(),
        };
        hide_secrets(&mut objects);
        Ok(objects)
    }
}
