//! Turns a plan into one that repeats an earlier job, for `--from` and `rerun`.

use super::{Plan, variables};
use crate::error::{Error, Result};
use crate::model::JobName;
use serde_json::{Value, json};
use std::collections::{BTreeSet, HashSet};
use towline_core::job_files::FilesAnnotation;
use towline_core::manifest::{Document, copy};
use towline_core::object::title;

use towline_core::status::{JobStatus, Reason};
use towline_core::syntax::indexes;
use towline_core::{JobOptions, JobSpec, spec};

/// The options in a local job's recipe.
pub fn stored_options(recipe: &Value) -> JobSpec {
    serde_json::from_value(recipe["options"].clone()).unwrap_or_default()
}

/// Whether a recipe is that of a warm run, which has options as a local job's does.
fn is_warm_recipe(recipe: &Value) -> bool {
    recipe["options"]["warm"] == true
}

impl Plan {
    /// The job that `--from` names, if any.
    pub fn source_name(&self) -> Result<Option<JobName>> {
        let name = self.spec.from.as_deref().map(JobName::parse).transpose();
        Ok(name.map_err(|error| error.within("--from"))?)
    }

    /// Makes this a plan for a copy of an object, or of what was stored of a job on a cluster.
    pub fn copy(&mut self, source: &Value) -> Result<()> {
        if is_warm_recipe(source) { self.copy_options(source) } else { self.copy_object(source) }
    }

    /// Makes this a plan for a copy of a CronJob, a Job or a Pod.
    fn copy_object(&mut self, source: &Value) -> Result<()> {
        let forbids_overlap = source["spec"]["concurrencyPolicy"] == "Forbid" && self.spec.force != Some(true);
        if forbids_overlap && let Some(run) = source["status"]["active"][0]["name"].as_str() {
            let message =
                format!("{} forbids concurrent runs, and its job {run} is active (AlreadyRunning)", title(source));
            return Err(Error::refused(Reason::AlreadyRunning, message).with_hint("wait for it, or pass --force"));
        }
        if let Some(files) = FilesAnnotation::on(source) {
            self.inherit_files(files)?;
        }
        self.inherit_agent(source)?;
        self.documents = Some(vec![Document { object: copy::copy_of(source), file: title(source) }]);
        Ok(())
    }

    /// Puts a stored local job or warm run under the plan's own options, or asks for what was not stored.
    pub fn copy_options(&mut self, recipe: &Value) -> Result<()> {
        let mut stored = stored_options(recipe);
        // Files that are named anew replace the old ones, as in a copy on a cluster.
        if !self.spec.send.is_empty() {
            stored.send.clear();
        }
        if !self.spec.fetch.is_empty() {
            stored.fetch.clear();
        }
        if !self.may_inherit_extras() {
            stored.sync = None;
            stored.keep_failed = None;
        }
        if let (Some(own), Some(source)) = (&mut self.spec.array, &stored.array) {
            *own = indexes::inherit(own, source);
        }
        self.edit_spec(|own| *own = spec::overlay(stored, own.clone()))?;
        self.documents = None;

        let needed: Vec<_> = recipe["variables"].as_array().into_iter().flatten().filter_map(Value::as_str).collect();
        self.restore_default_variables(&needed);
        let mut flags: Vec<_> = self.missing_variables(&needed).iter().map(|name| format!("-e {name}=VALUE")).collect();
        if self.spec.command.is_empty() {
            flags.push("-- COMMAND".to_owned());
        }
        if recipe["hadPatch"] == true && self.patches.is_empty() {
            return Err(Error::invalid("the job's patches were not stored").with_hint("pass --patch PATH again"));
        }
        copy::ask_for(&flags)?;
        self.ask_for_inputs(recipe["hadStdin"] == true, recipe["hadSetup"] == true)
    }

    /// The recipe of a local job or a warm run, with `options` completed so that they repeat it from any folder.
    pub fn portable_recipe(&self, name: &str, mut options: JobSpec) -> Result<Value> {
        options.command = self.options.argv()?;
        options.prefix = Some(name.to_owned());
        options.send = self.portable_sends();
        options.each = self.portable_each();
        Ok(self.recipe_of_options(json!(options)))
    }

    /// What a store may keep of a job that options describe: these options, and the names of its variables.
    pub fn recipe_of_options(&self, mut options: Value) -> Value {
        let values = self.values();
        let mut words = options["command"].as_array().into_iter().flatten().filter_map(Value::as_str);
        if words.any(|word| values.occur_in(word)) {
            options["command"] = json!([]);
        }
        if self.options.setup.as_ref().is_some_and(|script| values.occur_in(script)) {
            towline_core::json::remove(&mut options, "setup");
        }
        let mut recipe = json!({"options": options, "variables": self.variable_names()});
        let JobOptions { stdin, setup, .. } = &self.options;
        let had_patch = !self.patches.is_empty();
        for (key, had) in [("hadStdin", *stdin == Some(true)), ("hadSetup", setup.is_some()), ("hadPatch", had_patch)] {
            if had {
                recipe[key] = true.into();
            }
        }
        recipe
    }

    /// Narrows the copy of an array to the tasks that failed, and those that a failure kept from finishing.
    pub fn keep_failed_tasks(&mut self, name: &JobName, status: &JobStatus) -> Result<()> {
        let mut tasks = indexes::parse(&status.unfinished_indexes).unwrap_or_default();
        tasks.extend(&status.failed_indexes);
        tasks.sort_unstable();
        let refuse = |problem: String| Err(Error::invalid(format!("--failed {problem}")));
        let Some(limit) = self.array_limit() else {
            return refuse("takes only a limit from --array, such as %10".to_owned());
        };
        if status.tasks.is_none() {
            return refuse(format!("is for an array, and {name} is none"));
        }
        if !status.state.is_final() {
            return refuse(format!("must wait until {name} has ended"));
        }
        if tasks.is_empty() {
            return refuse(format!("has nothing to run: no task of {name} failed"));
        }
        let array = format!("{}{limit}", indexes::write(&tasks));
        self.edit_spec(|spec| spec.array = Some(array))
    }

    fn missing_variables<'a>(&self, needed: &[&'a str]) -> BTreeSet<&'a str> {
        let given: HashSet<_> = self.variable_names().into_iter().collect();
        needed.iter().copied().filter(|name| !given.contains(name)).collect()
    }

    /// Takes from the settings those of the needed variables that the caller has not given.
    fn restore_default_variables(&mut self, needed: &[&str]) {
        let missing = self.missing_variables(needed);
        let Some(defaults) = self.default_variables.as_deref().filter(|_| !missing.is_empty()) else { return };
        let is_missing = |(name, _): &(String, String)| missing.contains(name.as_str());
        // Whatever cannot be read now stays missing, and the caller is asked for it.
        let variables = variables::read_variables(defaults).unwrap_or_default();
        let secrets = variables::read_secrets(defaults).unwrap_or_default();
        self.context.variables.extend(variables.into_iter().filter(is_missing));
        self.context.secrets.extend(secrets.into_iter().filter(is_missing));
    }

    fn variable_names(&self) -> Vec<&str> {
        self.context.variables.iter().chain(&self.context.secrets).map(|(name, _)| name.as_str()).collect()
    }

    /// The `%N` of `--array`, which may be empty; none if the option names indexes of its own.
    fn array_limit(&self) -> Option<&str> {
        let array = self.spec.array.as_deref().unwrap_or_default();
        (array.is_empty() || array.starts_with('%')).then_some(array)
    }

    /// Gives a copy the tasks and files of its source, or asks for those that are no longer there.
    fn inherit_files(&mut self, source: FilesAnnotation) -> Result<()> {
        let mut missing = Vec::new();
        if source.table.is_some() && self.context.files.table.is_none() {
            missing.push("--each FILE");
        }
        if source.sent.is_some() && self.context.files.sent.is_none() {
            missing.push("--send PATH");
        }
        if !missing.is_empty() {
            return Err(Error::invalid("the job's files are not in the cluster to be read, so they are needed again")
                .with_hint(format!("pass {}", missing.join(" "))));
        }
        let array = match (&source.array, &self.spec.each) {
            (Some(source), None) => Some(indexes::inherit(self.spec.array.as_deref().unwrap_or_default(), source)),
            _ => self.spec.array.clone(),
        };
        let sync = source.sync.filter(|_| self.may_inherit_extras()).map(|seconds| format!("{seconds}s"));
        self.edit_spec(|spec| {
            spec.sync = spec.sync.take().or(sync);
            spec.array = array;
            if spec.fetch.is_empty() {
                spec.fetch = source.fetches().iter().map(ToString::to_string).collect();
            }
            spec.hold = spec.hold.take().or(source.hold);
        })
    }
}
