//! `towline delete`.

use crate::args::TargetFlags;
use crate::console::Console;
use crate::console::job::name_of;
use crate::session::Session;
use crate::targets::{self, Candidates};
use clap::Args;
use towline::{Error, JobHandle};

#[derive(Debug, Args)]
pub struct Delete {
    #[command(flatten)]
    targets: TargetFlags,
    /// Also remove the stored record and output
    #[arg(long)]
    purge: bool,
}

impl Delete {
    pub async fn execute(self, session: &Session) -> Result<i32, Error> {
        let console = &session.console;
        let client = session.client().await?;
        let candidates = if self.purge { Candidates::WithHistory } else { Candidates::Existing };
        let jobs = targets::choose(&client, &self.targets, candidates).await?;
        Ok(targets::act_on_each(console, jobs, async |job| self.delete(console, job).await).await)
    }

    async fn delete(&self, console: &Console, job: &JobHandle) -> Result<(), Error> {
        let name = name_of(job);
        // A purged job has no status left to ask for. Its record can be purged even if its cluster is gone.
        let status_before = if self.purge && console.is_structured() { Some(job.status().await) } else { None };
        if self.targets.dry_run {
            console.info(format!("would delete job {name}"));
        } else if self.purge {
            job.purge().await?;
            console.info(format!("deleted job {name} with its record and output"));
        } else {
            job.delete().await?;
            console.info(format!("deleted job {name}"));
        }
        if let Some(status) = status_before {
            console.print_item(&status?);
            return Ok(());
        }
        targets::print(console, job, &self.targets).await
    }
}
