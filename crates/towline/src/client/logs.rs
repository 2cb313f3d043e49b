//! A job's output from whichever source has it: the cluster, the store, or the cluster's archive.

use super::filter::Filter;
use super::follow::Follow;
use super::job::Job;
use super::updates::{UpdateSender, Updates};
use crate::connection::{Archived, Connection, Found};
use crate::error::{Error, ErrorKind, Result};
use crate::model::Update;
use futures::TryStreamExt;
use std::sync::Arc;
use towline_core::output::Output;
use towline_core::status::Notice;

pub fn from_any_source(connection: Arc<Connection>, name: String, follow: Follow) -> Updates {
    Updates::from_task(|sender| async move {
        let mut search = Search { connection, follow, sender, held: Vec::new() };
        if let Err(error) = search.run(&name).await {
            search.sender.fail(error).await;
        }
    })
}

struct Search {
    connection: Arc<Connection>,
    follow: Follow,
    sender: UpdateSender,
    /// The updates of a job that has so far had only gaps. An archive may have what they stand for.
    held: Vec<Update>,
}

impl Search {
    async fn run(&mut self, name: &str) -> Result<()> {
        let (job, relayed) = match self.connection.query.find(name).await {
            Err(error) if error.kind() == ErrorKind::Invalid => return Err(error),
            Err(error) => (None, Err(error)),
            Ok(found) => (Some(found.job.clone()), self.relay(found).await),
        };
        if relayed.is_ok() && self.held.is_empty() {
            return Ok(());
        }
        let archived = match &self.connection.log_sources {
            Some(sources) => sources.search_archives(name, job.as_ref(), self.follow.since).await,
            None => None,
        };
        let Some(Archived { source, output }) = archived else {
            self.sender.send_all(self.held.drain(..)).await;
            return relayed;
        };
        let archive_cause = match output {
            Ok(output) if output.is_empty() => "it has no lines of the job in the time searched".to_owned(),
            Ok(output) => {
                self.send_archived(&source, output).await;
                return Ok(());
            }
            Err(cause) => cause,
        };
        let cluster_cause = match relayed {
            Ok(()) => "the job's pods are gone".to_owned(),
            Err(error) => error.to_string().replace(", and none in the store", ""),
        };
        let message = format!(
            "no source has the output of {name}\n  the cluster: {cluster_cause}\n  the store: nothing here has read it\n  {source}: {archive_cause}"
        );
        Err(Error::new(ErrorKind::NotFound, message)
            .with_hint("CloudWatch can lag by minutes, and is searched 24 hours back unless --since says otherwise"))
    }

    async fn send_archived(&self, source: &str, output: Vec<Output>) {
        self.sender.send(notice(format!("the job's pods are gone, so this is from {source}"))).await;
        let mut filter = Filter::new(&self.follow);
        for batch in output {
            self.sender.send_all(filter.output(batch).map(Update::Output)).await;
        }
        self.sender.send_all(filter.release_tail()).await;
    }

    /// The notice of where the job's output comes from, if that is worth one.
    fn source_notice(&self, found: &Found) -> Option<Update> {
        if found.is_history {
            return Some(notice(format!("job {} has been deleted, so this is from the store", found.job.name)));
        }
        let source = self.connection.log_sources.as_ref()?.source_of_output(&found.job)?;
        Some(notice(format!("this is from {source}")))
    }

    /// Passes the job's updates on. If gaps are all that it has, they stay in `held`.
    async fn relay(&mut self, found: Found) -> Result<()> {
        let mut source_notice = self.source_notice(&found);
        let job = Job::new(self.connection.clone(), found.job);
        let mut updates = Updates::start(job, self.follow.clone());
        // With a `tail` of 0 no line is expected, so none is missed.
        let mut has_output = self.follow.tail == Some(0);
        while let Some(update) = updates.try_next().await? {
            has_output |= matches!(update, Update::Output(_));
            let is_held = match update {
                Update::Gap(_) => !has_output,
                Update::Finished(_) => !has_output && !self.held.is_empty(),
                _ => false,
            };
            if is_held {
                self.held.extend(source_notice.take());
                self.held.push(update);
                continue;
            }
            if has_output {
                self.sender.send_all(source_notice.take()).await;
                self.sender.send_all(self.held.drain(..)).await;
            }
            self.sender.send(update).await;
        }
        self.sender.send_all(source_notice).await;
        Ok(())
    }
}

fn notice(message: String) -> Update {
    Update::Notice(Notice::info(message))
}
