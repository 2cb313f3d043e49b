//! `towline wait`.

use super::result_file::ResultFile;
use super::stream::{self, LineFlags, Show, WaitFlags};
use crate::exit;
use crate::session::Session;
use clap::Args;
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
    pub async fn execute(self, session: &Session) -> i32 {
        let name = self.names.first().filter(|_| self.names.len() == 1).map(String::as_str);
        let refuse =
            |error, file| stream::refuse(session, &error, exit::of_lost_sight(&error), name, Show::Outcomes, file);
        let result_file = match ResultFile::prepare(self.wait.result_file.as_deref()) {
            Ok(file) => file,
            Err(error) => return refuse(error, ResultFile::default()),
        };
        let jobs = match self.wait.find(self.jobs(session)).await {
            Ok(jobs) => jobs,
            Err(error) => return refuse(error, result_file),
        };
        result_file.clear();
        let follow = self.wait.follow(Follow::default().quietly());
        let followed = stream::follow(session, &jobs, &follow, LineFlags::default(), Show::Outcomes).await;
        stream::conclude(session, &jobs, followed, Show::Outcomes, result_file)
    }

    async fn jobs(&self, session: &Session) -> Result<Vec<JobHandle>, Error> {
        let client = session.client().await?;
        let mut jobs = Vec::new();
        for name in &self.names {
            jobs.push(session.find(&client, name).await?);
        }
        if let Some(selector) = &self.selector {
            let matches = client.list(ListOptions::default().selector(selector)).await?;
            if matches.is_empty() {
                return Err(Error::new(ErrorKind::NotFound, format!("no job matches {selector:?}")));
            }
            jobs.extend(matches.iter().map(|status| client.handle(status)));
        }
        let mut seen = std::collections::HashSet::new();
        jobs.retain(|job| seen.insert(job.uid().to_owned()));
        Ok(jobs)
    }
}
