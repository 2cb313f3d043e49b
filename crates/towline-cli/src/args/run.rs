//! The flags of `run`, which `submit` and `rerun` take too.

use super::follow::{LineFlags, SinkFlags, WaitFlags};
use super::job::JobFlags;
use clap::{Args, ValueEnum};

#[derive(Debug, Args)]
pub struct RunFlags {
    #[command(flatten)]
    pub job: JobFlags,
    /// Print the objects and create nothing; with `=server` the cluster checks them too
    #[arg(long, value_name = "WHERE", help_heading = "Output")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    pub dry_run: Option<DryRunMode>,
    #[command(flatten)]
    pub lines: LineFlags,
    #[command(flatten)]
    pub wait: WaitFlags,
    #[command(flatten)]
    pub sinks: SinkFlags,
}

#[derive(Debug, Clone, Copy, ValueEnum)]
pub enum DryRunMode {
    Client,
    Server,
}
