//! The flags that say how a job is followed.

use super::values::parse_duration;
use clap::Args;
use std::path::PathBuf;
use std::time::Duration;
use towline::{Client, Error, Follow, Sink};

#[derive(Debug, Clone, Copy, Default, Args)]
#[command(next_help_heading = "Output")]
pub struct LineFlags {
    /// Start each line with its time, pod and container
    #[arg(long)]
    pub timestamps: bool,
    /// Never start a line with its pod and container
    #[arg(long)]
    pub raw: bool,
}

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Output")]
pub struct WaitFlags {
    /// Do not read the job's output
    #[arg(long)]
    pub no_logs: bool,
    /// Write the job's final status there, as JSON
    #[arg(long, value_name = "PATH")]
    pub result_file: Option<PathBuf>,
    /// Stop waiting after this long, and leave the job as it is
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
}

impl WaitFlags {
    pub fn apply_to(&self, mut options: Follow) -> Follow {
        if self.no_logs {
            options = options.without_logs();
        }
        if let Some(timeout) = self.timeout {
            options = options.timeout(timeout);
        }
        options
    }
}

#[derive(Debug, Default, Args)]
#[command(next_help_heading = "Events")]
pub struct SinkFlags {
    /// Send events to a JSON Lines file, an HTTP URL, or `prefect+` and a Prefect API's URL
    #[arg(long, value_name = "URL")]
    pub sink: Vec<String>,
}

impl SinkFlags {
    pub fn open(&self, client: &Client) -> Result<Vec<Sink>, Error> {
        self.sink.iter().map(|url| client.sink(url)).collect()
    }

    /// Opens the sinks, and gives options that send a job's events to them.
    pub fn follow_options(&self, client: &Client) -> Result<Follow, Error> {
        let mut options = Follow::default();
        for sink in self.open(client)? {
            options = options.sink(sink);
        }
        Ok(options)
    }
}
