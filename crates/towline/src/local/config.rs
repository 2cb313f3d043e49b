//! Turns a plan into what a supervisor needs to run it.

use super::workspace::Workspace;
use crate::error::{Error, Result};
use crate::model::{ClusterInfo, LOCAL_UID_PREFIX};
use crate::plan::Plan;
use crate::store::{Origin, Store};
use crate::task::unique_id;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use towline_core::job_files::Tasks;
use towline_core::option::Property;
use towline_core::render;
use towline_core::status::Kind;
use towline_core::syntax::items::Items;
use towline_core::syntax::names;
use towline_core::syntax::paths::Fetch;
use towline_core::tracker::JobRef;
use towline_core::{InputError, JobOptions, spec};
use towline_protocol::launch::Launch;

const DEFAULT_GRACE_SECONDS: u64 = 30;

pub fn is_local(job: &JobRef) -> bool {
    job.uid.starts_with(LOCAL_UID_PREFIX)
}

/// All that a supervisor needs. It holds the values of variables, so it is never stored.
#[derive(Serialize, Deserialize)]
pub struct LocalJobConfig {
    pub job: JobRef,
    pub origin: Origin,
    pub labels: BTreeMap<String, String>,
    pub related: Vec<(String, String)>,
    pub container: String,
    pub command: Vec<String>,
    /// What messages call the command's first word, which may be a secret that was typed by mistake.
    pub shown_program: String,
    /// What its status says of the command.
    pub shown_command: Vec<String>,
    /// Where its processes are noted.
    pub pid_file: Option<OsString>,
    pub folder: OsString,
    pub variables: Vec<(String, String)>,
    pub retries: u32,
    pub deadline: Option<u64>,
    pub grace: u64,
    pub tasks: Option<Tasks>,
    pub items: Option<Arc<Items>>,
    pub task_deadline: Option<u64>,
    pub fails_fast: bool,
    pub workspace: Option<Workspace>,
    pub fetches: Vec<Fetch>,
    /// What the agent is to do, if the job has one.
    pub launch: Option<Launch>,
    pub needs_agent: bool,
}

/// Options that are not honoured are checked all the same, so that a cluster takes the same command line.
fn check_as_for_a_cluster(plan: &Plan, name: &str, has_workspace: bool) -> Result<()> {
    let mut options = plan.options.clone();
    options.image.get_or_insert_with(|| "local".to_owned());
    if !has_workspace {
        // It is then a folder of this machine, which may be relative.
        options.workdir = None;
    }
    let mut object = render::build(&options, name, &plan.context)?;
    render::complete(&mut object, &options, &plan.context, None)?;
    Ok(())
}

/// The folder of this machine that the command starts in, unless it has a workspace.
fn start_folder(options: &JobOptions, has_workspace: bool) -> Result<PathBuf> {
    let named = options.workdir.as_deref().filter(|_| !has_workspace).unwrap_or(".");
    let folder = std::path::absolute(named).ok().filter(|folder| folder.is_dir());
    folder.ok_or_else(|| Error::invalid(format!("--workdir: there is no folder {named:?} here")))
}

fn launch(plan: &Plan) -> Result<Option<Launch>> {
    let options = &plan.options;
    if super::agent::program().is_none() && plan.needs_agent() {
        return Err(plan.without_agent(InputError::new("a local job has it only on Linux")));
    }
    let is_array = plan.tasks()?.is_some();
    let stdin = options.stdin == Some(true);
    let tty = options.tty == Some(true);
    if stdin && is_array {
        return Err(Error::invalid("only one task can read stdin").with_hint("use --send or --each"));
    }
    let runs_once = !is_array && options.retries.unwrap_or(0) == 0;
    let launch = Launch {
        stdin,
        tty,
        attached: stdin || (tty && plan.call.shows_terminal && runs_once),
        patience: Some(plan.context.files.send_timeout),
        setup: options.setup.clone(),
        keep_failed: options.keep_failed,
        ..Launch::default()
    };
    Ok((plan.wants_agent() && super::agent::program().is_some()).then_some(launch))
}

impl LocalJobConfig {
    pub(super) fn new(plan: &Plan, name: &str, machine: &ClusterInfo, store: &Store) -> Result<Self> {
        if plan.documents.is_some() || !plan.spec.patch.is_empty() {
            return Err(Error::invalid("manifests and patches need a cluster, and cannot be run with --local"));
        }
        let options = &plan.options;
        let uid = format!("{LOCAL_UID_PREFIX}{}", unique_id());
        let size = plan.input_archive.as_ref().map_or(0, |archive| archive.size + archive.unpacked_size);
        let workspace = Workspace::of(options, &uid, store, Some(size));
        let command = options.argv()?;
        if command.is_empty() {
            return Err(Error::invalid("a local job needs a command").with_hint("give one after --"));
        }
        check_as_for_a_cluster(plan, name, workspace.is_some())?;
        let sent = plan.context.files.sent.as_ref();
        if let (Some(workspace), Some(sent)) = (&workspace, sent) {
            workspace.check(&sent.paths)?;
        }
        let folder = start_folder(options, workspace.is_some())?;
        let mut variables = render::own_variables(name, plan.spec.image.as_deref(), &plan.context);
        variables.extend(plan.context.variables.iter().chain(&plan.context.secrets).cloned());
        // A digest of values could be guessed back from the store, so only names count as the work.
        let work = serde_json::json!([
            command,
            folder.to_string_lossy(),
            plan.context.variables.iter().map(|(name, _)| name).collect::<Vec<_>>(),
            plan.spec.array,
            sent.map(|sent| &sent.digest),
            plan.context.files.table.as_ref().map(|table| &table.digest),
        ]);
        let workdir = if workspace.is_some() { options.workdir.as_deref() } else { folder.to_str() };
        let mut repeated = spec::select(&plan.spec, |option| option.has(Property::Repeated));
        repeated.workdir = workdir.map(str::to_owned);
        let limit = |tasks: Tasks| Tasks { at_once: tasks.at_once.into_iter().chain(plan.local_slots).min(), ..tasks };
        Ok(LocalJobConfig {
            job: machine.job(Kind::Job, &machine.namespace, name, &uid),
            origin: Origin {
                key: options.key.as_deref().map(names::derived_id),
                work: Some(names::derived_id(&work.to_string())),
                recipe: Some(plan.portable_recipe(name, repeated)?),
                cluster_id: None,
            },
            labels: options.label.iter().cloned().collect(),
            related: options.related.clone(),
            container: options.container.clone().unwrap_or_else(|| "main".to_owned()),
            shown_command: plan.shown_command(),
            shown_program: if plan.values().occur_in(&command[0]) { "…".to_owned() } else { command[0].clone() },
            pid_file: store.folder().map(|_| store.journal_path(&uid, "pids").into()),
            command,
            folder: folder.into_os_string(),
            variables,
            // Stdin can be read only once.
            retries: options.retries.filter(|_| options.stdin != Some(true)).unwrap_or(0),
            deadline: options.deadline,
            grace: options.grace.unwrap_or(DEFAULT_GRACE_SECONDS),
            tasks: plan.tasks()?.map(limit),
            items: plan.items.clone(),
            task_deadline: options.task_deadline,
            fails_fast: options.fail_fast == Some(true),
            fetches: options.fetch.clone(),
            workspace,
            launch: launch(plan)?,
            needs_agent: plan.needs_agent(),
        })
    }
}
