//! Turns a plan into a supervisor's orders, and a stored recipe back into a plan.

use super::supervisor::Orders;
use super::{Local, UID_PREFIX};
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::store::Origin;
use crate::task::unique_id;
use serde_json::{Value, json};
use towline_core::manifest::copy;
use towline_core::render::{self, Lifetime};
use towline_core::status::Kind;
use towline_core::syntax::names;
use towline_core::{JobSpec, spec};

const DEFAULT_GRACE_SECONDS: u64 = 30;
/// The options that mean the same for a process.
const HONOURED: [&str; 17] = [
    "related",
    "shell",
    "workdir",
    "container",
    "name",
    "prefix",
    "key",
    "if-exists",
    "label",
    "env",
    "env-file",
    "secret",
    "retries",
    "deadline",
    "start-timeout",
    "grace",
    "on-interrupt",
];

/// The flags of `spec` that a process cannot honour.
pub fn ignored_options(spec: &JobSpec) -> Vec<String> {
    let is_moot =
        |option: &str| ["from", "registry"].contains(&option) || (option == "sidecars" && spec.from.is_some());
    let ignored =
        spec::options_set(spec).into_iter().filter(|option| !HONOURED.contains(&option.as_str()) && !is_moot(option));
    ignored.map(|option| format!("--{option}")).collect()
}

/// What the store may keep: the options, and the names of the variables.
fn recipe(plan: &Plan, name: &str, command: &[String], folder: &std::path::Path) -> Value {
    let is_telling = command.iter().any(|word| copy::gives_away(word, &plan.values()));
    let JobSpec { label, retries, deadline, grace, container, .. } = &plan.spec;
    let options = json!({
        "command": if is_telling { &[] } else { command }, "prefix": name, "workdir": folder.to_string_lossy(), "label": label,
        "retries": retries, "deadline": deadline, "grace": grace, "container": container,
    });
    let variables: Vec<_> = plan.context.variables.iter().chain(&plan.context.secrets).map(|(name, _)| name).collect();
    json!({"options": options, "variables": variables})
}

/// Puts a stored local job under the plan's own options, or asks for what was not stored.
pub fn plan_again(recipe: &Value, plan: &mut Plan) -> Result<()> {
    plan.spec = spec::overlay(serde_json::from_value(recipe["options"].clone()).unwrap_or_default(), plan.spec.clone());
    plan.documents = None;
    let Lifetime { deadline, grace, .. } = Lifetime::of(&plan.spec)?;
    (plan.lifetime.deadline, plan.lifetime.grace) = (deadline, grace);
    let is_given =
        |name: &&str| plan.context.variables.iter().chain(&plan.context.secrets).any(|(given, _)| given == name);
    let missing =
        recipe["variables"].as_array().into_iter().flatten().filter_map(Value::as_str).filter(|name| !is_given(name));
    let flags = missing
        .map(|name| format!("-e {name}=VALUE"))
        .chain(plan.spec.command.is_empty().then(|| "-- COMMAND".to_owned()));
    Ok(copy::ask_for(&flags.collect::<Vec<_>>())?)
}

impl Local {
    pub(super) fn orders(&self, plan: &Plan, name: &str) -> Result<Orders> {
        if plan.documents.is_some() || !plan.spec.patch.is_empty() {
            return Err(Error::invalid("manifests and patches need a cluster, and cannot be run with --local"));
        }
        // Options that are not honoured are checked all the same, so that a cluster takes the same line.
        let spec = &plan.spec;
        let mut checked = spec.clone().image(spec.image.as_deref().unwrap_or("local"));
        checked.workdir = None;
        render::build(&checked, name, &plan.context)?;
        let command = render::command(spec)?;
        if command.is_empty() {
            return Err(Error::invalid("a local job needs a command").with_hint("give one after --"));
        }
        let folder = std::path::absolute(spec.workdir.as_deref().unwrap_or(".")).ok().filter(|folder| folder.is_dir());
        let folder = folder.ok_or_else(|| {
            Error::invalid(format!("--workdir: there is no folder {:?} here", spec.workdir.as_deref().unwrap_or(".")))
        })?;
        let labels =
            spec.label.iter().filter_map(|text| text.split_once('=')).map(|(key, value)| (key.into(), value.into()));
        let mut variables = render::own_variables(name, spec.image.as_deref(), &plan.context);
        variables.extend(plan.context.variables.iter().chain(&plan.context.secrets).cloned());
        // A digest of values could be guessed back from the store, so only names count as the work.
        let work = serde_json::json!([
            command,
            folder.to_string_lossy(),
            plan.context.variables.iter().map(|(name, _)| name).collect::<Vec<_>>()
        ]);
        Ok(Orders {
            job: self.home.job(Kind::Job, &self.home.namespace, name, &format!("{UID_PREFIX}{}", unique_id())),
            origin: Origin {
                key: spec.key.as_deref().map(names::derived_id),
                work: Some(names::derived_id(&work.to_string())),
                recipe: Some(recipe(plan, name, &command, &folder)),
            },
            labels: labels.collect(),
            related: render::related(spec)?,
            container: spec.container.clone().unwrap_or_else(|| "main".to_owned()),
            command,
            folder: folder.into_os_string(),
            variables,
            retries: spec.retries.unwrap_or(0),
            deadline: plan.lifetime.deadline,
            grace: plan.lifetime.grace.unwrap_or(DEFAULT_GRACE_SECONDS),
        })
    }
}
