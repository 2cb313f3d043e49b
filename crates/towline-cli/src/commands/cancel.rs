//! `towline cancel`.

use crate::args::TargetFlags;
use crate::console::Console;
use crate::console::job::name_of;
use crate::session::Session;
use crate::targets::{self, Candidates};
use clap::Args;
use towline::{Error, JobHandle, State};

#[derive(Debug, Args)]
pub struct Cancel {
    #[command(flatten)]
    targets: TargetFlags,
}

impl Cancel {
    pub async fn execute(self, session: &Session) -> Result<i32, Error> {
        let console = &session.console;
        let client = session.client().await?;
        let jobs = targets::choose(&client, &self.targets, Candidates::Unfinished).await?;
        Ok(targets::act_on_each(console, jobs, async |job| self.cancel(console, job).await).await)
    }

    async fn cancel(&self, console: &Console, job: &JobHandle) -> Result<(), Error> {
        let name = name_of(job);
        let mut state = job.status().await?.state;
        // What is left of a lost job is ended too, as when a local job's supervisor was killed.
        if state == State::Lost && !self.targets.dry_run {
            job.cancel().await?;
            state = job.status().await?.state;
            if state == State::Cancelled {
                console.info(format!("cancelled job {name}"));
                return targets::print(console, job, &self.targets).await;
            }
        }
        if state.is_final() {
            console.info(format!("job {name} has already ended: {state}"));
        } else if self.targets.dry_run {
            console.info(format!("would cancel job {name}"));
        } else {
            job.cancel().await?;
            console.info(format!("cancelled job {name}"));
        }
        targets::print(console, job, &self.targets).await
    }
}
