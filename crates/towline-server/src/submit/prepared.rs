//! A submission with its final objects, and the jobs that it comes to.

use crate::config::Limits;
use crate::launch::deferred_ttl;
use crate::model::{JobDefinition, Launch, StoredOptions, Upload};
use jiff::Timestamp;
use serde_json::{Value, json};
use towline::JobStatus;
use towline::internal::Plan;
use towline_core::InputError;
use towline_core::job_files::FilesAnnotation;
use towline_core::lifecycle::service::queued_status;
use towline_core::limits::{check_count, size_of};
use towline_core::manifest::bundle::{self, Bundle, Workload};
use towline_core::manifest::copy;
use towline_core::marks;
use towline_core::object::{containers_in, template_of, title};
use towline_core::redaction::Values;
use towline_core::syntax::names;
use towline_core::syntax::values::IfExists;

/// A job's labels and images are in its status, of which a list has a thousand.
const LARGEST_LISTED: usize = 64 << 10;

pub struct Prepared {
    /// The cluster that it must run on, since what it copies is there.
    pub required_cluster: Option<String>,
    pub warnings: Vec<String>,
    pub plan: Plan,
    pub bundle: Bundle,
    /// What the service creates to run it, beyond the bundle.
    pub namespaces: Vec<Value>,
    pub upload: Option<Upload>,
    /// Set for a local job, whose bundle only stands for it.
    pub local: Option<JobDefinition>,
}

/// One job of a submission.
pub struct PreparedJob {
    /// Its status in the queue.
    pub status: JobStatus,
    /// Whether its name was chosen, so that `if_exists` decides a collision.
    pub has_fixed_name: bool,
    pub if_exists: IfExists,
    pub options: StoredOptions,
    pub launch: Launch,
}

impl Prepared {
    /// Everything that it would create in a cluster.
    pub fn objects(&self) -> Vec<&Value> {
        if self.local.is_some() {
            return Vec::new();
        }
        self.namespaces.iter().chain(self.bundle.objects()).collect()
    }

    /// What each of its jobs brings, since any may be the first to start.
    fn supports(&self) -> impl Iterator<Item = &Value> {
        let own = self.bundle.supports.iter().map(|document| &document.object);
        self.namespaces.iter().chain(own).chain(&self.bundle.secrets)
    }

    /// The size that [`Self::jobs`] is going to have, if that is within the limits.
    pub fn check_size(&self, limits: &Limits) -> Result<usize, InputError> {
        let jobs = self.bundle.workloads.len();
        check_count(jobs, limits.jobs, "jobs in the submission")?;
        let mut budget = limits.budget();
        budget.spend(jobs, self.supports().map(size_of).sum())?;
        for Workload { document, .. } in &self.bundle.workloads {
            let object = &document.object;
            budget.spend(1, size_of(object))?;
            let images = containers_in(&template_of(object)["spec"]).map(|container| size_of(&container["image"]));
            let listed = size_of(&object["metadata"]["labels"]) + images.sum::<usize>();
            if listed > LARGEST_LISTED {
                let limit = LARGEST_LISTED >> 10;
                return Err(InputError::new(format!(
                    "the labels and images of {} take more than the limit of {limit} KiB",
                    title(object)
                )));
            }
        }
        Ok(budget.used())
    }

    pub fn jobs(&self, submitter: &str) -> Vec<PreparedJob> {
        let Self { plan, bundle, .. } = self;
        let supports: Vec<_> = self.supports().cloned().collect();
        let values = plan.values();
        let first_id = &plan.context.submission;
        let priority = plan.spec.priority.unwrap_or_default();
        let mut jobs = Vec::new();
        for (index, Workload { document, has_fixed_name }) in bundle.workloads.iter().enumerate() {
            let id = if index == 0 { first_id.clone() } else { names::derived_id(&format!("{first_id} {index}")) };
            let mut object = document.object.clone();
            let options = self.stored_options(&object, &values);
            let mut status = queued_status(&mut object, id.clone(), submitter, priority, Timestamp::now());
            let definition = match &self.local {
                Some(local) => {
                    status.images.clear();
                    local.clone()
                }
                None => JobDefinition::Cluster {
                    object,
                    supports: supports.clone(),
                    has_fixed_name: *has_fixed_name,
                    if_exists: plan.spec.if_exists.clone(),
                },
            };
            let launch = Launch {
                id,
                name: status.name.clone(),
                namespace: status.namespace.clone(),
                submitter: submitter.to_owned(),
                definition,
            };
            jobs.push(PreparedJob {
                status,
                has_fixed_name: *has_fixed_name,
                if_exists: plan.lifetime.if_exists,
                options,
                launch,
            });
        }
        jobs
    }

    /// `values` are those of the submission's variables, which must not be stored.
    fn stored_options(&self, object: &Value, values: &Values) -> StoredOptions {
        let plan = &self.plan;
        let annotation = |name| object["metadata"]["annotations"][name].as_str().map(str::to_owned);
        StoredOptions {
            key: annotation(marks::KEY),
            work: annotation(marks::WORK),
            start_timeout: plan.lifetime.start_timeout,
            upload: self.upload.clone().zip(plan.context.files.sent.clone()),
            fetch: FilesAnnotation::on(object).unwrap_or_default().fetch,
            recipe: if self.local.is_some() { local_recipe(plan) } else { copy::recipe(object, values) },
            ttl: deferred_ttl(object),
            stops_sidecars: plan.lifetime.stop_sidecars,
            log_fraction: plan.lifetime.log_fraction,
            is_suspended: object["spec"]["suspend"] == true,
            cluster_id: None,
        }
    }
}

/// A process of the service's machine keeps all its options, since they name none of that machine's files.
fn local_recipe(plan: &Plan) -> Value {
    let mut options = plan.spec.clone();
    options.prefix = options.name.take().or(options.prefix);
    options.from = None;
    options.key = None;
    options.failed = None;
    options.env.clear();
    plan.recipe_of_options(json!(options))
}

impl PreparedJob {
    /// Gives it a name that nobody chose.
    pub fn rename(&mut self, name: String) {
        if let JobDefinition::Cluster { object, has_fixed_name, .. } = &mut self.launch.definition {
            bundle::rename(object, &name);
            *has_fixed_name = false;
        }
        self.has_fixed_name = false;
        self.status.name = name.clone();
        self.launch.name = name;
    }

    /// The objects that it is going to create, as `kind/name`.
    pub fn resources(&self) -> Vec<String> {
        match &self.launch.definition {
            JobDefinition::Cluster { object, supports, .. } => supports.iter().chain([object]).map(title).collect(),
            JobDefinition::Local { .. } => vec![format!("job/{}", self.status.name)],
        }
    }
}
