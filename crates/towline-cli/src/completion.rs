//! Shell completion. The shell's script asks this program, so it knows today's flags and jobs.

use crate::console::job::address;
use clap::{Arg, ArgAction, Command, ValueHint};
use clap_complete::engine::{ArgValueCandidates, CompletionCandidate};
use clap_complete::env::{CompleteEnv, Shells};
use std::ffi::OsString;
use std::time::Duration;
use towline::{Client, ListOptions, Settings};

/// Set by the script when it asks.
const VARIABLE: &str = "_TOWLINE_COMPLETE";
/// A shell hangs for as long as this takes.
const PATIENCE: Duration = Duration::from_secs(2);
/// The flags that say where jobs are, each with its setting.
const PLACES: [(&str, &str); 6] = [
    ("-n", "namespace"),
    ("--namespace", "namespace"),
    ("--context", "context"),
    ("--kubeconfig", "kubeconfig"),
    ("--cluster", "cluster"),
    ("--service", "service"),
];

/// The script that a shell loads.
pub fn script(shell: clap_complete::Shell) -> Vec<u8> {
    let mut script = Vec::new();
    if let Some(shell) = Shells::builtins().completer(&shell.to_string()) {
        shell.write_registration(VARIABLE, "towline", "towline", "towline", &mut script).ok();
    }
    script
}

/// Answers the script, and says whether it was the one who called.
pub fn answer(arguments: &[OsString]) -> bool {
    let command = || {
        // Bash splits `--flag=value` in three.
        let words = arguments.iter().filter_map(|word| word.to_str()).flat_map(|word| word.splitn(2, '='));
        with_candidates(words.filter(|word| !word.is_empty()).map(str::to_owned).collect())
    };
    let folder = std::env::current_dir().ok();
    CompleteEnv::with_factory(command).var(VARIABLE).try_complete(arguments, folder.as_deref()).unwrap_or(true)
}

fn with_candidates(words: Vec<String>) -> Command {
    let complete = |argument: Arg| {
        let value = argument.get_value_names().and_then(|names| names.first()).map(ToString::to_string);
        match value.unwrap_or_default().as_str() {
            _ if argument.is_positional() && ["name", "names", "source"].contains(&argument.get_id().as_str()) => {
                let words = words.clone();
                argument.add(ArgValueCandidates::new(move || job_names(&words).unwrap_or_default()))
            }
            "PATH" | "FILE" | "DIR" | "PATH[:DEST]" => argument.value_hint(ValueHint::AnyPath),
            _ => argument,
        }
    };
    // A switch takes a value only after `=`, which the engine does not heed.
    let as_switch = |argument: Arg| match argument.get_value_names().is_some_and(|names| names == ["BOOL"]) {
        true => argument
            .action(ArgAction::SetTrue)
            .num_args(0)
            .require_equals(false)
            .hide_possible_values(false)
            .value_name(None),
        false => argument,
    };
    crate::cli::command().mut_args(as_switch).mut_subcommands(|command| command.mut_args(as_switch).mut_args(complete))
}

fn job_names(words: &[String]) -> Option<Vec<CompletionCandidate>> {
    let mut settings = Settings::builder().on_notice(|_| {});
    for (word, next) in words.iter().zip(words.iter().skip(1).map(Some).chain([None])) {
        settings = match (word.as_str(), next, PLACES.iter().find(|(flag, _)| flag == word)) {
            ("--local", ..) => settings.set("local", "true"),
            ("--profile", Some(name), _) => settings.profile(name),
            (_, Some(value), Some((_, setting))) => settings.set(*setting, value),
            _ => settings,
        };
    }
    let settings = settings.load().ok()?;
    let listing = async { Client::new(settings).await.list(ListOptions::default().history(true)).await };
    let jobs = crate::runtime::run(async { tokio::time::timeout(PATIENCE, listing).await }).ok()?.ok()?.ok()?;
    let latest: std::collections::BTreeMap<_, _> =
        jobs.iter().map(|job| (address(job.kind, &job.name), job.state)).collect();
    Some(
        latest
            .into_iter()
            .map(|(name, state)| CompletionCandidate::new(name).help(Some(state.to_string().into())))
            .collect(),
    )
}
