//! `towline wait`.

use super::stream::{self, LineFlags, Show, WaitFlags};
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
        let (jobs, result_file) = match self.wait.begin(session, name, Show::Outcomes, self.jobs(session)).await {
            Ok(begun) => begun,
            Err(code) => return code,
        };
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
