//! `towline logs`.

use crate::args::{LineFlags, parse_duration};
use crate::follow::{self, View};
use crate::session::Session;
use crate::{exit, lookup};
use clap::Args;
use std::time::Duration;
use towline::{Error, Follow};

#[derive(Debug, Args)]
pub struct Logs {
    /// NAME, job/NAME, pod/NAME or cronjob/NAME. The default is your latest job
    name: Option<String>,
    /// Go on until the job ends
    #[arg(short, long)]
    follow: bool,
    /// Of the lines so far, only the last N
    #[arg(long, value_name = "N")]
    tail: Option<usize>,
    /// Only lines that are at most this old
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    since: Option<Duration>,
    /// Only this container's lines
    #[arg(short, long, value_name = "NAME")]
    container: Option<String>,
    /// Only this attempt's lines, counted from 1
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    attempt: Option<u32>,
    /// Only this task's lines, in an indexed job
    #[arg(long, value_name = "N")]
    index: Option<u32>,
    #[command(flatten)]
    lines: LineFlags,
}

impl Logs {
    pub async fn execute(self, session: &Session) -> Result<i32, Error> {
        let client = session.client().await?;
        let updates = match &self.name {
            Some(name) => client.logs(name, self.follow_options()),
            None => session.find_job(&client, None).await?.updates(self.follow_options()),
        };
        let followed = follow::show_updates(&session.console, vec![updates], &[], self.lines, View::Output).await;
        match followed.into_iter().find_map(|job| job.error) {
            Some(error) => lookup::suggesting(&client, self.name.as_deref(), Err(error)).await,
            None => Ok(exit::SUCCESS),
        }
    }

    fn follow_options(&self) -> Follow {
        let mut options = Follow::default().present_only(!self.follow);
        if let Some(count) = self.tail {
            options = options.tail(count);
        }
        if let Some(age) = self.since {
            options = options.since(age);
        }
        if let Some(container) = &self.container {
            options = options.container(container.clone());
        }
        if let Some(attempt) = self.attempt {
            options = options.attempt(attempt);
        }
        if let Some(index) = self.index {
            options = options.index(index);
        }
        options
    }
}
