//! The command line as a whole, and the flags that every command takes.

use crate::commands::{
    attach, config, doctor, events, fetch, list, logs, man, prune, remove, rerun, run, serve, show, submit, token, wait,
};
use clap::{Args, ColorChoice, CommandFactory, Parser, Subcommand, ValueEnum};
use std::time::Duration;
use towline::State;
use towline_core::syntax::{choice, duration};

const ABOUT: &str = "Run a container on Kubernetes as if it ran in your terminal";

/// The whole command line, for parsing, help, completion and the man pages alike.
pub fn command() -> clap::Command {
    crate::examples::add_to(Cli::command())
}

#[derive(Debug, Parser)]
#[command(name = "towline", version, about = ABOUT, max_term_width = 110)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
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
    List(list::List),
    /// Print lifecycle events, from the first
    Events(events::Events),
    /// End jobs for good, keeping their records and output
    #[command(
        override_usage = "towline cancel [OPTIONS] <NAME>...\n       towline cancel [OPTIONS] <--selector|--state|--older-than> <VALUE>"
    )]
    Cancel(remove::Targets),
    /// Remove jobs with their pods
    #[command(
        override_usage = "towline delete [OPTIONS] <NAME>...\n       towline delete [OPTIONS] <--selector|--state|--older-than> <VALUE>"
    )]
    Delete(remove::Delete),
    /// Run a job again as a new one, as `run` would
    Rerun(Box<rerun::Rerun>),
    /// Copy a job's outputs here, once its command has ended
    Fetch(fetch::Fetch),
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
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the man page, or write one for each command
    Man(man::Man),
    #[command(hide = true)]
    Reference,
    #[command(hide = true)]
    Supervise,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    Name,
    Wide,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Everywhere", next_display_order = 1000)]
pub struct Global {
    /// The namespace
    #[arg(short, long, global = true, value_name = "NAME", overrides_with = "namespace")]
    pub namespace: Option<String>,
    /// The kubeconfig file
    #[arg(long, global = true, value_name = "PATH")]
    pub kubeconfig: Option<String>,
    /// The kubeconfig context
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// A cluster or region from the config file; `auto` picks the least busy that fits the job
    #[arg(long, global = true, value_name = "NAME")]
    pub cluster: Option<String>,
    /// Go through this service, with the token in TOWLINE_TOKEN
    #[arg(long, global = true, value_name = "URL")]
    pub service: Option<String>,
    /// Use this machine, and no cluster; with a service, its machine
    #[arg(long, global = true, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", hide_possible_values = true)]
    pub local: Option<bool>,
    /// Apply a profile from the config file; profiles combine
    #[arg(long, global = true, value_name = "NAME")]
    pub profile: Vec<String>,
    /// The output's format; lists and streams in JSON are JSON Lines
    #[arg(short, long, global = true, value_name = "FORMAT")]
    pub output: Option<Format>,
    /// Say nothing but warnings and errors
    #[arg(short, long, global = true)]
    pub quiet: bool,
    /// Also say each request
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    pub verbose: u8,
    /// When to use colour
    #[arg(long, global = true, value_name = "WHEN", default_value = "auto")]
    pub color: ColorChoice,
}

pub fn parse_duration(text: &str) -> Result<Duration, String> {
    duration::parse(text).map_err(|error| error.message)
}

pub fn parse_state(text: &str) -> Result<State, String> {
    let state = choice(text, &State::NAMES).map_err(|error| error.message)?;
    serde_json::from_value(state.into()).map_err(|error| error.to_string())
}
