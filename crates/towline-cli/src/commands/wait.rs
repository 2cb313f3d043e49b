//! `towline wait`.

use crate::args::{LineFlags, WaitFlags};
use crate::exit;
use crate::follow::{self, FinalReport, View};
use crate::session::Session;
use clap::Args;
use std::collections::HashSet;
use towline::{Error, ErrorKind, Follow, JobHandle, ListOptions};

#[derive(Debug, Args)]
pub struct Wait {
    /// NAME, job/NAME, pod/NAME or cronjob/NAME
    #[arg(required_unless_present = "selector", value_name = "NAME")]
    names: Vec<String>,
    /// Wait for the jobs whose labels match
    #[arg(short = 'l', long)]
    selector: Option<String>,
    #[command(flatten)]
    wait: WaitFlags,
}

impl Wait {
    pub async fn execute(self, session: &Session) -> Result<i32, Error> {
        let report = FinalReport::prepare(&session.console, &self.wait, View::Outcomes)?;
        let jobs = match follow::limit_search(self.wait.timeout, self.find_jobs(session)).await {
            Ok(jobs) => jobs,
            Err(error) => return Ok(report.fail(self.only_name(), &error, exit::of_follow_error(&error))),
        };
        let options = self.wait.apply_to(Follow::default().quietly());
        let followed = follow::show_jobs(&session.console, &jobs, &options, LineFlags::default(), View::Outcomes).await;
        Ok(report.finish(&jobs, followed))
    }

    fn only_name(&self) -> Option<&str> {
        match self.names.as_slice() {
            [name] => Some(name),
            _ => None,
        }
    }

    /// The jobs that are named or that match the selector, each once.
    async fn find_jobs(&self, session: &Session) -> Result<Vec<JobHandle>, Error> {
        let client = session.client().await?;
        let mut jobs = Vec::new();
        for name in &self.names {
            jobs.push(session.find_job(&client, Some(name)).await?);
        }
        if let Some(selector) = &self.selector {
            let matches = client.list(ListOptions::default().selector(selector)).await?;
            if matches.is_empty() {
                return Err(Error::new(ErrorKind::NotFound, format!("no job matches {selector:?}")));
            }
            jobs.extend(matches.iter().map(|status| client.handle(status)));
        }
        let mut seen = HashSet::new();
        jobs.retain(|job| seen.insert(job.uid().to_owned()));
        Ok(jobs)
    }
}
