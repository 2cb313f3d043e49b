//! Answers a shell's completion script. The script asks this program, so it knows today's flags and jobs.

use super::parser;
use crate::commands::completions::REQUEST_VARIABLE;
use crate::runtime;
use clap::{Arg, ArgAction, Command, ValueHint};
use clap_complete::engine::{ArgValueCandidates, CompletionCandidate};
use clap_complete::env::CompleteEnv;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::time::Duration;
use towline::{Client, JobStatus, ListOptions, Settings, SettingsBuilder, State};
use towline_core::syntax::values::choices_of;

/// The shell hangs for as long as jobs are being listed.
const LIST_TIMEOUT: Duration = Duration::from_secs(2);
/// The flags that say where jobs are, each with its setting.
const LOCATION_FLAGS: [(&str, &str); 6] = [
    ("-n", "namespace"),
    ("--namespace", "namespace"),
    ("--context", "context"),
    ("--kubeconfig", "kubeconfig"),
    ("--cluster", "cluster"),
    ("--service", "service"),
];
/// The ids of the positional arguments that name a job.
const JOB_ARGUMENTS: [&str; 3] = ["name", "names", "source"];
/// The value names of the arguments that take a path.
const PATH_VALUES: [&str; 4] = ["PATH", "FILE", "DIR", "PATH[:DEST]"];

/// Prints the candidates if the script started this program, and says whether it did.
pub fn answer_shell(arguments: &[OsString]) -> bool {
    // Without a current folder, only relative paths go uncompleted.
    let folder = std::env::current_dir().ok();
    let completer = CompleteEnv::with_factory(|| command_with_candidates(&split_words(arguments)));
    // Only the script's request can fail, and a message would land in the line that is being typed.
    completer.var(REQUEST_VARIABLE).try_complete(arguments, folder.as_deref()).unwrap_or(true)
}

/// The words typed so far. Bash splits `--flag=value` in three and other shells do not; here it is always two.
fn split_words(arguments: &[OsString]) -> Vec<String> {
    let words = arguments.iter().filter_map(|word| word.to_str());
    let parts = words.flat_map(|word| word.splitn(2, '='));
    parts.filter(|part| !part.is_empty()).map(str::to_owned).collect()
}

fn command_with_candidates(words: &[String]) -> Command {
    let program = parser::command().mut_args(simplify_switch);
    program.mut_subcommands(|command| {
        command.mut_args(simplify_switch).mut_args(|argument| add_candidates(argument, words))
    })
}

/// A switch takes a value only after `=`, which the engine does not heed. So it is told that there is none.
fn simplify_switch(argument: Arg) -> Arg {
    let is_switch = argument.get_value_names().is_some_and(|names| names == ["BOOL"]);
    if !is_switch {
        return argument;
    }
    argument.action(ArgAction::SetTrue).num_args(0).require_equals(false).hide_possible_values(false).value_name(None)
}

fn add_candidates(argument: Arg, words: &[String]) -> Arg {
    if argument.is_positional() && JOB_ARGUMENTS.contains(&argument.get_id().as_str()) {
        let words = words.to_vec();
        return argument.add(ArgValueCandidates::new(move || job_candidates(&words)));
    }
    let choices = match argument.get_id().as_str() {
        "state" => &State::NAMES,
        field => choices_of(field),
    };
    if !choices.is_empty() {
        return argument.add(ArgValueCandidates::new(|| choices.iter().map(CompletionCandidate::new).collect()));
    }
    let value_name = argument.get_value_names().and_then(|names| names.first());
    if value_name.is_some_and(|name| PATH_VALUES.contains(&name.as_str())) {
        return argument.value_hint(ValueHint::AnyPath);
    }
    argument
}

/// Each job's name, with the state of the latest job of that name.
fn job_candidates(words: &[String]) -> Vec<CompletionCandidate> {
    let mut states = BTreeMap::new();
    for job in list_jobs(words).unwrap_or_default() {
        states.insert(job.kind.qualify(&job.name), job.state.to_string());
    }
    states.into_iter().map(|(name, state)| CompletionCandidate::new(name).help(Some(state.into()))).collect()
}

/// Completion has no way to show an error, so any failure only means that no job is offered.
fn list_jobs(words: &[String]) -> Option<Vec<JobStatus>> {
    let settings = settings_from(words).on_notice(|_| {}).load().ok()?;
    let listing = async {
        let client = Client::new(settings).await;
        client.list(ListOptions::default().history(true)).await.ok()
    };
    let listing_in_time = async { tokio::time::timeout(LIST_TIMEOUT, listing).await.ok()? };
    runtime::block_on(listing_in_time).ok()?
}

/// The line is unfinished and may not parse, so the flags that matter are picked out of it.
fn settings_from(words: &[String]) -> SettingsBuilder {
    let mut settings = Settings::builder();
    for (position, word) in words.iter().enumerate() {
        if word == "--local" {
            settings = settings.set("local", "true");
        }
        let Some(value) = words.get(position + 1) else { break };
        if word == "--profile" {
            settings = settings.profile(value);
        }
        if let Some((_, setting)) = LOCATION_FLAGS.iter().find(|(flag, _)| flag == word) {
            settings = settings.set(*setting, value);
        }
    }
    settings
}
