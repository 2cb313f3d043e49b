//! `towline logs`.

use super::stream::{self, LineFlags, Show};
use crate::cli::parse_duration;
use crate::session::Session;
use clap::Args;
use std::time::Duration;
use towline::{Error, Follow};

#[derive(Debug, Args)]
pub struct Logs {
    /// NAME, job/NAME, pod/NAME or cronjob/NAME
    name: String,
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
    pub async fn execute(self, session: &Session) -> Result<(), Error> {
        let mut follow = Follow::default().present_only(!self.follow);
        follow = self.tail.into_iter().fold(follow, Follow::tail);
        follow = self.since.into_iter().fold(follow, Follow::since);
        follow = self.container.into_iter().fold(follow, Follow::container);
        follow = self.attempt.into_iter().fold(follow, Follow::attempt);
        follow = self.index.into_iter().fold(follow, Follow::index);
        let followed =
            stream::display(session, vec![session.client().await?.logs(&self.name, follow)], self.lines, Show::Output)
                .await;
        followed.into_iter().find_map(|job| job.error).map_or(Ok(()), Err)
    }
}
