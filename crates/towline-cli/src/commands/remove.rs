//! `towline cancel` and `towline delete`.

use super::list::Filter;
use crate::cli::{Format, parse_duration};
use crate::console::job::address;
use crate::console::table::elapsed_since;
use crate::exit;
use crate::session::Session;
use clap::{ArgGroup, Args};
use futures::StreamExt;
use std::time::Duration;
use towline::{Client, Error, JobHandle, JobStatus};

const AT_ONCE: usize = 20;

#[derive(Debug, Args)]
#[command(group = ArgGroup::new("which").args(["names", "selector", "state", "older_than"]).required(true).multiple(true))]
pub struct Targets {
    /// NAME, job/NAME, pod/NAME or cronjob/NAME
    #[arg(value_name = "NAME", conflicts_with_all = ["selector", "state", "older_than"])]
    names: Vec<String>,
    #[command(flatten)]
    filter: Filter,
    /// Only jobs that were created at least this long ago
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    older_than: Option<Duration>,
    /// Print the jobs' names, and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Debug, Args)]
pub struct Delete {
    #[command(flatten)]
    targets: Targets,
    /// Also remove the stored record and output
    #[arg(long)]
    purge: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Cancel,
    Delete,
    Purge,
}

impl Delete {
    pub async fn execute(self, session: &Session) -> Result<i32, Error> {
        self.targets.execute(session, if self.purge { Action::Purge } else { Action::Delete }).await
    }
}

impl Targets {
    pub async fn cancel(self, session: &Session) -> Result<i32, Error> {
        self.execute(session, Action::Cancel).await
    }

    async fn jobs(&self, client: &Client, action: Action) -> Result<Vec<Result<JobHandle, Error>>, Error> {
        if !self.names.is_empty() {
            return Ok(futures::stream::iter(&self.names).then(|name| client.job(name)).collect().await);
        }
        // An unset shell variable must not come to mean every job.
        if self.filter.selector.as_ref().is_some_and(|selector| selector.trim().is_empty()) {
            return Err(Error::new(towline::ErrorKind::Invalid, "--selector is empty"));
        }
        let is_old = |job: &JobStatus| {
            self.older_than.is_none_or(|age| job.created_at.is_some_and(|created| elapsed_since(created) >= age))
        };
        let listed = client.list(self.filter.options().history(action == Action::Purge)).await?;
        let chosen = listed.iter().filter(|job| is_old(job) && (action != Action::Cancel || !job.state.is_final()));
        Ok(chosen.map(|job| Ok(client.handle(job))).collect())
    }

    /// Goes on past a job that fails, so that one bad name does not spare the rest.
    async fn execute(self, session: &Session, action: Action) -> Result<i32, Error> {
        let jobs = self.jobs(&session.client().await?, action).await?;
        if jobs.is_empty() {
            session.console.info("no jobs match");
        }
        session.console.progress(Some("waiting for pods to stop".into()));
        let acting = futures::stream::iter(jobs).map(|job| async { self.act(session, &job?, action).await });
        let report = |code: i32, done: Result<(), Error>| async move {
            done.map_or_else(|error| (session.console.error(&error), exit::plain(&error).max(code)).1, |()| code)
        };
        Ok(acting.buffer_unordered(AT_ONCE).fold(0, report).await)
    }

    async fn act(&self, session: &Session, job: &JobHandle, action: Action) -> Result<(), Error> {
        let (name, before) = (address(job.kind(), job.name()), job.status().await?);
        let words = match action {
            Action::Cancel if before.state.is_final() => format!("job {name} has already ended: {}", before.state),
            _ if self.dry_run => {
                format!("would {} job {name}", if action == Action::Cancel { "cancel" } else { "delete" })
            }
            Action::Cancel => job.cancel().await.map(|()| format!("cancelled job {name}"))?,
            Action::Delete => job.delete().await.map(|()| format!("deleted job {name}"))?,
            Action::Purge => job.purge().await.map(|()| format!("deleted job {name} with its record and output"))?,
        };
        session.console.info(words);
        if session.is_structured() {
            session.print_item(&if action == Action::Purge { before } else { job.status().await? });
        } else if self.dry_run || session.global.output == Some(Format::Name) {
            session.console.print(name + "\n");
        }
        Ok(())
    }
}
