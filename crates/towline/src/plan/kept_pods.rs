//! What `--warm` and `--workers` make of a plan, and what they cannot go with.

use super::Plan;
use super::agent::config_map_of;
use super::call::USE_RUN;
use super::kept_options::{has_tasks, obstacle_to_warm};
use crate::error::{Error, Result};
use serde_json::Value;
use towline_agent::PROGRAMS;
use towline_core::JobOptions;
use towline_core::option::{Definition, Property};
use towline_core::render::agent::{self, WarmRun, Workers};
use towline_core::spec::select;
use towline_protocol::work::Assignment;

/// How long the Job of a warm pod outlasts it, so that a run can still learn why the pod ended.
const HOST_TTL: &str = "60s";

/// The pod that a warm run needs.
pub struct WarmHost {
    /// The plan that starts one.
    pub plan: Plan,
    /// What the run tells it.
    pub assignment: Assignment,
}

impl Plan {
    pub fn is_warm(&self) -> bool {
        self.options.warm == Some(true)
    }

    /// Whether its pods outlast their commands, to be given more.
    pub fn keeps_pods(&self) -> bool {
        self.is_warm() || self.options.workers.is_some()
    }

    /// Refuses what cannot go with kept pods. A copy must have its source by now. Gives any warnings.
    pub fn check_kept_pods(&mut self) -> Result<Vec<String>> {
        let JobOptions { workers, slots, idle, fetch, .. } = &self.options;
        let refuse = |message: &str, hint: &str| Err(Error::invalid(message).with_hint(hint));
        if let Some(obstacle) = obstacle_to_warm(&self.spec, self.documents.is_some()).filter(|_| self.is_warm()) {
            return refuse(
                &format!("--warm cannot go with {obstacle}"),
                "leave out --warm; tasks share pods by --workers",
            );
        }
        if slots.is_some() && workers.is_none() {
            return refuse("--slots is the number of tasks at once in each worker", "add --workers N");
        }
        if idle.is_some() && !self.keeps_pods() {
            return refuse("--idle is for a pod that waits for work", "add --warm or --workers N");
        }
        if workers.is_some() && self.documents.is_none() && !has_tasks(&self.spec) {
            return refuse(
                "--workers shares pods among tasks, and the job has none",
                "add --array or --each, or use --warm",
            );
        }
        if self.call.leaves_job_unattended() && (workers.is_some() || (self.is_warm() && !fetch.is_empty())) {
            return refuse("--workers, and --fetch from a warm pod, need a client that stays", USE_RUN);
        }
        if self.keeps_pods() && self.options.keep_failed.is_some() {
            self.edit_spec(|spec| spec.keep_failed = None)?;
            return Ok(vec!["--keep-failed does nothing in a pod that goes on to other work".to_owned()]);
        }
        Ok(Vec::new())
    }

    /// Gives a copy the workers of its source, if it can have them.
    pub(super) fn inherit_workers(&mut self, source: &Value) -> Result<()> {
        let workers = Workers::on(source).filter(|_| self.may_inherit_extras() && !self.call.leaves_job_unattended());
        let Some(Workers { count, slots, has_chosen_slots, idle, .. }) = workers else { return Ok(()) };
        self.edit_spec(|spec| {
            spec.workers.get_or_insert(count);
            spec.slots = spec.slots.or(has_chosen_slots.then_some(slots));
            spec.idle.get_or_insert(format!("{idle}s"));
        })
    }

    /// The pod for this warm run, which is called `name`. It has none of the run's variables, secrets or files.
    pub async fn warm_host(&self, name: &str) -> Result<WarmHost> {
        let mut plan = self.clone();
        plan.edit_spec(|spec| {
            *spec = select(spec, |option| !option.has(Property::PerRun)).prefix("warm").ttl(HOST_TTL);
            // The agent takes a command, though each run brings its own.
            spec.command = vec!["true".to_owned()];
        })?;
        plan.context.variables.clear();
        plan.context.secrets.clear();
        plan.context.files.sent = None;
        plan.call.can_restart = false;
        let bundle = plan.transformed(plan.bundle()?).await?;
        let run =
            WarmRun { host: &bundle.workloads[0].document.object, options: &self.options, sent: self.sent_paths() };
        let agents: Vec<_> = PROGRAMS.iter().map(|program| config_map_of(program).to_owned()).collect();
        plan.context.warm = Some(agent::warm_layout(run, &agents)?);
        let mut assignment = agent::warm_assignment(run, name, &self.context)?;
        let runs_once = self.options.retries.unwrap_or(0) == 0;
        assignment.attached = assignment.stdin || (assignment.tty && self.call.shows_terminal && runs_once);
        Ok(WarmHost { plan, assignment })
    }

    /// What `rerun` starts from, for the warm run with this name.
    pub fn warm_recipe(&self, name: &str) -> Result<Value> {
        let is_kept = |option: &Definition| {
            let is_of_the_pod = !option.has(Property::PerRun) && !option.has(Property::ReadByCaller);
            is_of_the_pod || option.has(Property::Repeated)
        };
        self.portable_recipe(name, select(&self.spec, is_kept))
    }
}
