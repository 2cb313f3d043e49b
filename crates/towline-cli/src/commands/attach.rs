//! `towline attach`.

use crate::args::{LineFlags, SinkFlags, WaitFlags};
use crate::exit;
use crate::follow::{self, FinalReport, View};
use crate::session::Session;
use clap::Args;
use towline::{Error, ErrorKind, Follow, JobHandle};

#[derive(Debug, Args)]
pub struct Attach {
    /// NAME, job/NAME, pod/NAME or cronjob/NAME. The default is your latest job
    name: Option<String>,
    /// With `stop`, exit as the main container did without waiting for the others, which are left running
    #[arg(long, value_name = "ACTION", value_parser = ["wait", "stop"])]
    sidecars: Option<String>,
    /// Let the job's --sync overwrite files that are there
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    lines: LineFlags,
    #[command(flatten)]
    wait: WaitFlags,
    #[command(flatten)]
    sinks: SinkFlags,
}

impl Attach {
    pub async fn execute(self, session: &Session) -> Result<i32, Error> {
        let report = FinalReport::prepare(&session.console, &self.wait, View::Everything)?;
        let (job, options) = match follow::limit_search(self.wait.timeout, self.find_job(session)).await {
            Ok(found) => found,
            Err(error) => return Ok(report.fail(self.name.as_deref(), &error, exit::of_follow_error(&error))),
        };
        let jobs = [job];
        let followed = follow::show_jobs(&session.console, &jobs, &options, self.lines, View::Everything).await;
        Ok(report.finish(&jobs, followed))
    }

    /// Gives the job, and the options to follow it with.
    async fn find_job(&self, session: &Session) -> Result<(JobHandle, Follow), Error> {
        let client = session.client().await?;
        let ends_with_main = self.sidecars.as_deref() == Some("stop");
        let options = self.sinks.follow_options(&client)?.until_main_ends(ends_with_main);
        let mut job = session.find_job(&client, self.name.as_deref()).await?;
        match job.resume_sync(self.force).await {
            Err(error) if error.kind() == ErrorKind::Invalid => {
                session.console.warn(&format!("{error}; {}", error.hint().unwrap_or("fetch the outputs elsewhere")));
            }
            // Following comes next, and reports a cluster that does not answer.
            Ok(()) | Err(_) => {}
        }
        Ok((job, self.wait.apply_to(options)))
    }
}
