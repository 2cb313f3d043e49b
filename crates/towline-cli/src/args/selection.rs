//! The flags that choose among existing jobs.

use super::values::{parse_duration, parse_state};
use clap::{ArgGroup, Args};
use std::time::Duration;
use towline::{ListOptions, State};

#[derive(Debug, Args)]
pub struct FilterFlags {
    /// Only jobs whose labels match
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
    /// Only jobs in these states: queued, pending, running, succeeded, failed, cancelled or lost
    #[arg(long, value_delimiter = ',', value_parser = parse_state)]
    pub state: Vec<State>,
}

impl FilterFlags {
    pub fn list_options(&self) -> ListOptions {
        let selector = self.selector.clone().unwrap_or_default();
        let mut options = ListOptions::default().selector(selector);
        for state in &self.state {
            options = options.state(*state);
        }
        options
    }
}

#[derive(Debug, Args)]
#[command(group = names_or_filter())]
pub struct TargetFlags {
    /// NAME, job/NAME, pod/NAME or cronjob/NAME
    #[arg(value_name = "NAME", conflicts_with_all = ["selector", "state", "older_than"])]
    pub names: Vec<String>,
    #[command(flatten)]
    pub filter: FilterFlags,
    /// Only jobs that were created at least this long ago
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub older_than: Option<Duration>,
    /// Print the jobs' names, and change nothing
    #[arg(long)]
    pub dry_run: bool,
}

/// One of these is required, so that a bare command never means every job.
fn names_or_filter() -> ArgGroup {
    ArgGroup::new("which").args(["names", "selector", "state", "older_than"]).required(true).multiple(true)
}
