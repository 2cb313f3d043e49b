//! The command line as a whole. The doc comments of commands and flags are their help.

use super::examples;
use crate::args::GlobalFlags;
use crate::commands::{
    attach, cancel, completions, config, cp, delete, doctor, events, exec, fetch, list, logs, man, port_forward, prune,
    rerun, run, serve, shell, show, submit, tasks, token, top, wait, warm,
};
use clap::{CommandFactory, Parser, Subcommand};

const ABOUT: &str = "Run a container on Kubernetes as if it ran in your terminal";

/// The whole command line, for parsing, help, completion and the man pages alike.
pub fn command() -> clap::Command {
    examples::add_to(Cli::command())
}

#[derive(Debug, Parser)]
#[command(name = "towline", version, about = ABOUT, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    pub mode: Mode,
    #[command(flatten)]
    pub global: GlobalFlags,
}

#[derive(Debug, Subcommand)]
pub enum Mode {
    #[command(flatten)]
    Command(Box<Command>),
    // Towline starts itself in this mode, to look after a local job in the background.
    #[command(hide = true)]
    Supervise,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Start a job, stream its output, and exit as it did
    Run(Box<run::Run>),
    /// Start a job, print its name, and return
    Submit(Box<submit::Submit>),
    /// Stream an existing job's output from its first line, and exit as it did
    Attach(attach::Attach),
    /// Print a job's output, live or stored
    Logs(logs::Logs),
    /// Wait for jobs to end, and exit as they did
    Wait(wait::Wait),
    /// Show a job's state and the reason for it
    Show(show::Show),
    /// List jobs
    #[command(visible_aliases = ["ls", "ps"])]
    List(list::List),
    /// Print a row for each task of an array, with its columns and its outcome
    Tasks(tasks::Tasks),
    /// Print lifecycle events, from the first
    Events(events::Events),
    /// End jobs for good, keeping their records and output
    #[command(
        override_usage = "towline cancel [OPTIONS] <NAME>...\n       towline cancel [OPTIONS] <--selector|--state|--older-than> <VALUE>"
    )]
    Cancel(cancel::Cancel),
    /// Remove jobs with their pods
    #[command(
        override_usage = "towline delete [OPTIONS] <NAME>...\n       towline delete [OPTIONS] <--selector|--state|--older-than> <VALUE>"
    )]
    Delete(delete::Delete),
    /// Run a job again as a new one, as `run` would
    Rerun(Box<rerun::Rerun>),
    /// Copy a job's outputs here, once its command has ended
    Fetch(fetch::Fetch),
    /// Start a job with an interactive shell
    Shell(Box<shell::Shell>),
    /// Run a command in a running job, and exit as it did
    Exec(exec::Exec),
    /// Copy files from or to a running job
    Cp(cp::Cp),
    /// Forward ports of a running job to loopback
    PortForward(port_forward::PortForward),
    /// Show what running jobs use now, beside their requests and limits
    Top(top::Top),
    /// List and stop the pods that --warm keeps
    Warm(warm::Warm),
    /// Run the service: a durable queue in front of the clusters, with an API and a page
    Serve(Box<serve::Serve>),
    /// Make, list and revoke a service's tokens
    Token(token::Token),
    /// Check each cluster's connection, credentials and permissions
    Doctor(doctor::Doctor),
    /// Trim the store by age and size
    Prune(prune::Prune),
    /// Print each setting and where it came from
    Config(config::Config),
    /// Print a script that completes commands, flags and job names
    Completions(completions::Completions),
    /// Print the man page, or write one for each command
    Man(man::Man),
    #[command(hide = true)]
    Reference,
}
