//! Turns a plan into a supervisor's orders, and a stored recipe back into a plan.

use super::supervisor::Orders;
use super::workspace::Workspace;
use super::{Local, UID_PREFIX};
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::store::Origin;
use crate::task::unique_id;
use serde_json::{Value, json};
use towline_core::manifest::copy;
use towline_core::render::helpers::WORKDIR;
use towline_core::render::{self, Lifetime};
use towline_core::status::Kind;
use towline_core::syntax::route::{self, JobPath};
use towline_core::syntax::{duration, names};
use towline_core::{JobSpec, cargo, spec};

const DEFAULT_GRACE_SECONDS: u64 = 30;
/// The options that mean the same for a process.
const HONOURED: [&str; 26] = [
    "array",
    "each",
    "task-deadline",
    "fail-fast",
    "failed",
    "send",
    "fetch",
    "hold",
    "force",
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

/// What a store may keep of a local job: these options, and the names of its variables.
pub fn recipe(plan: &Plan, mut options: Value) -> Value {
    let mut words = options["command"].as_array().into_iter().flatten().filter_map(Value::as_str);
    if words.any(|word| copy::gives_away(word, &plan.values())) {
        options["command"] = json!([]);
    }
    let variables: Vec<_> = plan.context.variables.iter().chain(&plan.context.secrets).map(|(name, _)| name).collect();
    json!({"options": options, "variables": variables})
}

/// The options that repeat a job from any folder.
fn portable_options(plan: &Plan, name: &str, command: &[String], folder: Option<&str>) -> Value {
    let JobSpec { label, retries, deadline, grace, container, array, task_deadline, fail_fast, fetch, .. } = &plan.spec;
    let absolute = |path: &str| std::path::absolute(path).unwrap_or_default().to_string_lossy().into_owned();
    let places = plan.context.cargo.sent.iter().flat_map(|sent| &sent.paths);
    let route = |(text, place): (&String, &JobPath)| {
        let source = route::split(text).map_or(text.as_str(), |(source, _)| source);
        format!("{}:{}", absolute(source), if place.text.is_empty() { "." } else { &place.text })
    };
    let send: Vec<_> = plan.spec.send.iter().zip(places).map(route).collect();
    let each = plan.spec.each.as_deref().map(absolute);
    json!({
        "command": command, "prefix": name, "workdir": folder, "label": label,
        "retries": retries, "deadline": deadline, "grace": grace, "container": container, "array": array, "each": each,
        "task-deadline": task_deadline, "fail-fast": fail_fast, "send": send, "fetch": fetch,
    })
}

pub fn stored_options(recipe: &Value) -> JobSpec {
    serde_json::from_value(recipe["options"].clone()).unwrap_or_default()
}

/// Puts a stored local job under the plan's own options, or asks for what was not stored.
pub fn plan_again(recipe: &Value, plan: &mut Plan) -> Result<()> {
    let mut stored = stored_options(recipe);
    // Files that are named anew replace the old ones, as in a copy on a cluster.
    stored.send.retain(|_| plan.spec.send.is_empty());
    stored.fetch.retain(|_| plan.spec.fetch.is_empty());
    plan.spec = spec::overlay(stored, plan.spec.clone());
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
    /// A job that sends or fetches files works in a folder of its own, as it would in a pod.
    pub(super) fn workspace(&self, spec: &JobSpec, uid: &str) -> Option<Workspace> {
        (!spec.send.is_empty() || !spec.fetch.is_empty()).then(|| Workspace {
            folder: match self.store.folder() {
                Some(_) => self.store.journal_path(uid, "files").into(),
                None => std::env::temp_dir().join(format!("towline-{uid}")).into(),
            },
            workdir: spec.workdir.clone().unwrap_or(WORKDIR.to_owned()),
            keeps_outputs: !spec.fetch.is_empty(),
        })
    }

    pub(super) fn orders(&self, plan: &Plan, name: &str) -> Result<Orders> {
        if plan.documents.is_some() || !plan.spec.patch.is_empty() {
            return Err(Error::invalid("manifests and patches need a cluster, and cannot be run with --local"));
        }
        // Options that are not honoured are checked all the same, so that a cluster takes the same line.
        let spec = &plan.spec;
        let mut checked = spec.clone().image(spec.image.as_deref().unwrap_or("local"));
        let uid = format!("{UID_PREFIX}{}", unique_id());
        let workspace = self.workspace(spec, &uid);
        checked.workdir.take_if(|_| workspace.is_none());
        let command = render::command(spec)?;
        if command.is_empty() {
            return Err(Error::invalid("a local job needs a command").with_hint("give one after --"));
        }
        render::build(&checked, name, &plan.context)?;
        let sent = plan.context.cargo.sent.as_ref();
        workspace.iter().zip(sent).try_for_each(|(workspace, sent)| workspace.check(&sent.paths))?;
        let named = spec.workdir.as_deref().filter(|_| workspace.is_none());
        let folder = std::path::absolute(named.unwrap_or(".")).ok().filter(|folder| folder.is_dir());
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
            plan.context.variables.iter().map(|(name, _)| name).collect::<Vec<_>>(),
            spec.array,
            sent.map(|sent| &sent.digest),
            plan.context.cargo.table.as_ref().map(|table| &table.digest),
        ]);
        let workdir = if workspace.is_some() { spec.workdir.as_deref() } else { folder.to_str() };
        Ok(Orders {
            job: self.home.job(Kind::Job, &self.home.namespace, name, &uid),
            origin: Origin {
                key: spec.key.as_deref().map(names::derived_id),
                work: Some(names::derived_id(&work.to_string())),
                recipe: Some(recipe(plan, portable_options(plan, name, &command, workdir))),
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
            tasks: plan.tasks()?,
            items: plan.items.clone(),
            task_deadline: spec.task_deadline.as_deref().map(duration::seconds).transpose()?,
            fails_fast: spec.fail_fast == Some(true),
            fetches: cargo::fetches(spec)?,
            workspace,
        })
    }
}
