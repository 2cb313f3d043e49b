//! Which of the settings' job options apply to a job.

use super::call::CallOptions;
use super::kept_options::{self, has_tasks};
use crate::container::START_SHELL;
use crate::error::Result;
use crate::project;
use crate::settings::Settings;
use std::path::Path;
use towline_core::syntax::paths::Fetch;
use towline_core::{JobSpec, spec};

/// The caller's own options over those of `defaults` that suit the job.
pub fn apply(defaults: &JobSpec, mut own: JobSpec, call: &CallOptions, settings: &Settings) -> Result<JobSpec> {
    let mut defaults = defaults.clone();
    // Lists add up, so an empty value is the way to go without the settings' own.
    for (own, default) in [(&mut own.send, &mut defaults.send), (&mut own.fetch, &mut defaults.fetch)] {
        if own.iter().any(String::is_empty) {
            own.retain(|text| !text.is_empty());
            default.clear();
        }
    }
    if own.setup.is_some() {
        own.setup.take_if(|script| script.is_empty());
        defaults.setup = None;
    }
    // These are no commands that write outputs.
    if call.is_pool || own.command == START_SHELL {
        defaults.fetch.clear();
    }
    let has_own_limit = own.array.as_ref().is_some_and(|array| array.contains('%'));
    if has_own_limit || !has_tasks(&own) {
        defaults.parallel = None;
    }
    confine_project(&mut defaults, call.local || settings.is_local(), settings)?;
    defaults.send.retain(|text| !own.send.contains(text));
    let is_own = |text: &String| own.fetch.iter().any(|own| is_same_path(own, text));
    defaults.fetch.retain(|text| !is_own(text));
    kept_options::drop_inapplicable(&mut defaults, &own, call);
    let mut merged = spec::overlay(defaults, own);
    spec::fold_parallel(&mut merged)?;
    Ok(merged)
}

fn is_same_path(fetch: &str, other: &str) -> bool {
    let path = |text| Fetch::parse(text).ok().map(|fetch| fetch.path.text);
    path(fetch).is_some() && path(fetch) == path(other)
}

/// Keeps what a project's file says from reaching the rest of this machine.
fn confine_project(defaults: &mut JobSpec, is_local: bool, settings: &Settings) -> Result<()> {
    for (folder, send) in settings.project_values("send") {
        if defaults.send.contains(&send) {
            project::check_send(folder, &send)?;
        }
    }
    for (_, text) in settings.project_values("fetch") {
        let Some(default) = defaults.fetch.iter_mut().find(|default| **default == text) else { continue };
        let fetch = Fetch::parse(&text)?;
        if is_local && !fetch.path.is_relative() {
            return Err(project::refusal(&format!("fetch {} from this machine", fetch.path.text)).into());
        }
        *default = with_relative_destination(fetch).to_string();
    }
    let is_projects = |script: &mut String| settings.project_values("setup").iter().any(|(_, own)| own == script);
    if is_local && defaults.setup.take_if(is_projects).is_some() {
        let message = "the setup of the project's towline.toml is not run on this machine; pass --setup to run one";
        settings.notices.warn_once("project-setup", message);
    }
    Ok(())
}

/// A job notes only relative destinations whole, for `fetch` and `rerun`.
fn with_relative_destination(mut fetch: Fetch) -> Fetch {
    // If the current folder is not known, the absolute path serves.
    let here = std::env::current_dir().unwrap_or_default();
    if let Ok(relative) = Path::new(&fetch.destination).strip_prefix(&here)
        && relative != ""
    {
        let slash = if fetch.destination.ends_with('/') { "/" } else { "" };
        fetch.destination = format!("{}{slash}", relative.display());
    }
    fetch
}
