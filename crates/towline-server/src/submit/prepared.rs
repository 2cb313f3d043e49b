//! A submission with its final objects, and the jobs that it comes to.

use super::agent::{WarmRun, WithAgent};
use crate::config::Limits;
use crate::launch::deferred_ttl;
use crate::model::{JobDefinition, Launch, StoredOptions, Upload};
use jiff::Timestamp;
use serde_json::{Value, json};
use std::borrow::Cow;
use towline::internal::{Plan, SubmitSummary};
use towline::{JobStatus, ResourceUse};
use towline_core::InputError;
use towline_core::job_files::FilesAnnotation;
use towline_core::lifecycle::service::queued_status;
use towline_core::limits::{check_count, size_of};
use towline_core::manifest::bundle::{self, Bundle, Workload};
use towline_core::manifest::copy;
use towline_core::marks;
use towline_core::object::{containers_in, is_workload, template_of, title};
use towline_core::redaction::Values;
use towline_core::render::agent::main_container;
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
    /// One for each of the bundle's jobs.
    pub with_agent: Vec<WithAgent>,
    /// Set for a warm run, whose bundle only stands for it.
    pub warm: Option<WarmRun>,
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
    /// Everything that it would create in a cluster, with no agent. An array has only as many pods as it has workers.
    pub fn objects(&self) -> Vec<Cow<'_, Value>> {
        if self.local.is_some() {
            return Vec::new();
        }
        if let Some(warm) = &self.warm {
            return self.namespaces.iter().chain([&warm.host]).map(Cow::Borrowed).collect();
        }
        let mut objects: Vec<_> = self.namespaces.iter().chain(self.bundle.objects()).map(Cow::Borrowed).collect();
        if let Some(workers) = self.plan.options.workers {
            let is_wider = |object: &&mut Cow<'_, Value>| {
                is_workload(object) && object["spec"]["parallelism"].as_u64() > Some(workers.into())
            };
            for job in objects.iter_mut().filter(is_wider) {
                job.to_mut()["spec"]["parallelism"] = workers.into();
            }
        }
        objects
    }

    /// Adds what its caller needs to know of its one job, if that is new.
    pub fn describe_in(&self, summary: &mut SubmitSummary) {
        let ([job], [_]) = (&self.with_agent[..], &summary.created[..]) else { return };
        summary.awaits_client = job.awaits_client;
        summary.keep_failed = self.plan.options.keep_failed;
        let files = &self.plan.context.files;
        let is_copy = self.plan.spec.from.is_some();
        summary.files_digest = files.sent.as_ref().filter(|_| is_copy).map(|sent| sent.digest.clone());
        summary.tasks_digest = files.table.as_ref().filter(|_| is_copy).map(|table| table.digest.clone());
        summary.slots = job.dealt.as_ref().filter(|_| self.plan.call.is_pool).map(|dealt| dealt.rules.slots);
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
            let with_agent = &self.with_agent[index];
            let options = self.stored_options(&object, with_agent, &values, submitter);
            let mut status = queued_status(&mut object, id.clone(), submitter, priority, Timestamp::now());
            status.command = copy::shown_command(&object, &values);
            let definition = match (&self.local, &self.warm) {
                (Some(local), _) => {
                    status.images.clear();
                    local.clone()
                }
                (None, Some(warm)) => JobDefinition::Warm {
                    host: warm.host.clone(),
                    supports: self.namespaces.clone(),
                    agent: Box::new(warm.agent.clone()),
                    assignment: Box::new(warm.assignment.clone()),
                },
                (None, None) => JobDefinition::Cluster {
                    object,
                    supports: supports.clone(),
                    has_fixed_name: *has_fixed_name,
                    if_exists: plan.spec.if_exists.clone(),
                    agent: with_agent.preview.is_some().then(|| Box::new(plan.agent_request())),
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
    fn stored_options(
        &self,
        object: &Value,
        with_agent: &WithAgent,
        values: &Values,
        submitter: &str,
    ) -> StoredOptions {
        let plan = &self.plan;
        let files = FilesAnnotation::on(object).unwrap_or_default();
        let recipe = match (&self.local, &self.warm) {
            (Some(_), _) => local_recipe(plan),
            (None, Some(warm)) => warm.recipe.clone(),
            (None, None) => copy::recipe(with_agent.preview.as_ref().unwrap_or(object), values),
        };
        let main = main_container(object, &plan.options).unwrap_or_default();
        let layout = self.warm.as_ref().and_then(|warm| warm.agent.warm.as_ref());
        // A pool's tasks are its workers, which nobody counts.
        let is_array = object["spec"]["completionMode"] == "Indexed" && !plan.call.is_pool;
        let counted = || format!("0-{}", object["spec"]["completions"].as_u64().unwrap_or(1).saturating_sub(1));
        let annotation = |name| object["metadata"]["annotations"][name].as_str().map(str::to_owned);
        StoredOptions {
            key: annotation(marks::KEY),
            work: annotation(marks::WORK),
            start_timeout: plan.lifetime.start_timeout,
            upload: self.upload.clone().zip(plan.context.files.sent.clone()),
            fetch: files.fetch,
            recipe,
            ttl: deferred_ttl(object).filter(|_| self.warm.is_none()),
            stops_sidecars: plan.lifetime.stop_sidecars,
            log_fraction: plan.lifetime.log_fraction,
            is_suspended: object["spec"]["suspend"] == true,
            cluster_id: None,
            resources: ResourceUse::asked_by(&template_of(object)["spec"]["containers"][main]).into(),
            indexes: is_array.then(|| files.array.unwrap_or_else(counted)),
            sync: plan.options.sync,
            keeps_failed: plan.options.keep_failed.is_some(),
            is_pool: plan.call.is_pool,
            dealt: with_agent.dealt.clone().filter(|_| !plan.call.is_pool).map(Box::new),
            warm_digest: layout
                .map(|pod| names::derived_id(&format!("{submitter} {}", pod.digest)))
                .unwrap_or_default(),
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
            JobDefinition::Warm { .. } | JobDefinition::Local { .. } => vec![format!("job/{}", self.status.name)],
        }
    }
}
