//! `towline events`.

use super::stream::SinkFlags;
use crate::cli::parse_duration;
use crate::console::printable;
use crate::session::Session;
use clap::Args;
use futures::stream::SelectAll;
use futures::{StreamExt, TryStreamExt};
use std::collections::HashSet;
use std::time::Duration;
use towline::{Client, Error, ErrorKind, Event, Follow, JobHandle, ListOptions, Sink, Update};

/// How often a namespace is searched for new jobs.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug, Args)]
pub struct Events {
    /// NAME, job/NAME, pod/NAME or cronjob/NAME; without one, every job in the namespace
    name: Option<String>,
    /// Go on until the job ends; without a NAME, for ever
    #[arg(short, long)]
    follow: bool,
    /// Start after the event with this id
    #[arg(long, value_name = "ID")]
    after: Option<String>,
    /// Stop following after this long
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    timeout: Option<Duration>,
    #[command(flatten)]
    sinks: SinkFlags,
}

async fn emit(session: &Session, sinks: &[Sink], event: &Event) {
    for sink in sinks {
        sink.send(event).await;
    }
    if session.is_structured() {
        return session.print_item(event);
    }
    let detail = event.data.message.as_ref().map(|message| format!("  {message}")).unwrap_or_default();
    session.console.print(printable(&format!("{:.0}  {:<21}  {}{detail}\n", event.time, event.kind, event.subject)));
}

fn event_of(update: Update) -> Option<Event> {
    match update {
        Update::Event(event) => Some(*event),
        _ => None,
    }
}

impl Events {
    pub async fn execute(self, session: &Session) -> Result<(), Error> {
        let timeout = tokio::time::sleep(self.timeout.unwrap_or(Duration::MAX));
        let client = session.client().await?;
        let sinks = self.sinks.open(&client)?;
        let printed = tokio::select! {
            printed = self.print_all(session, &client, &sinks) => printed,
            () = timeout => Ok(()),
            () = session.console.stdout_failed() => Ok(()),
        };
        futures::future::join_all(sinks.iter().map(Sink::flush)).await;
        printed
    }

    async fn print_all(&self, session: &Session, client: &Client, sinks: &[Sink]) -> Result<(), Error> {
        let jobs = match &self.name {
            Some(name) => vec![session.find(client, name).await?],
            None => all_jobs(client, true).await?,
        };
        let mut past = Vec::new();
        for job in &jobs {
            let updates: Vec<_> =
                job.updates(Follow::default().without_logs().present_only(true)).try_collect().await?;
            // Clocks differ, and a job's own order comes first.
            let mut latest = jiff::Timestamp::MIN;
            past.extend(updates.into_iter().filter_map(event_of).map(|event| {
                (
                    *{
                        latest = latest.max(event.time);
                        &latest
                    },
                    event,
                )
            }));
        }
        past.sort_by_key(|(time, _)| *time);
        let skipped = self.after.as_ref().map_or(Ok(0), |id| {
            let position = past.iter().position(|(_, event)| event.id == *id);
            position
                .map(|position| position + 1)
                .ok_or_else(|| Error::new(ErrorKind::NotFound, format!("there is no event {id:?} to start after")))
        })?;
        for (_, event) in &past[skipped..] {
            emit(session, sinks, event).await;
        }
        if self.follow {
            self.print_new(session, client, sinks, jobs, past.into_iter().map(|(_, event)| event.id).collect()).await
        } else {
            Ok(())
        }
    }

    async fn print_new(
        &self,
        session: &Session,
        client: &Client,
        sinks: &[Sink],
        mut jobs: Vec<JobHandle>,
        mut printed: HashSet<String>,
    ) -> Result<(), Error> {
        let (mut followed, mut updates) = (HashSet::new(), SelectAll::new());
        let mut discovery = tokio::time::interval(DISCOVERY_INTERVAL);
        loop {
            let new = jobs.drain(..).filter(|job| followed.insert(job.uid().to_owned()));
            updates.extend(new.map(|job| job.updates(Follow::default().without_logs())));
            tokio::select! {
                Some(update) = updates.next() => {
                    if let Some(event) = event_of(update?).filter(|event| printed.insert(event.id.clone())) {
                        emit(session, sinks, &event).await;
                    }
                }
                _ = discovery.tick(), if self.name.is_none() => jobs = all_jobs(client, false).await.unwrap_or_default(),
                else => return Ok(()),
            }
        }
    }
}

async fn all_jobs(client: &Client, history: bool) -> Result<Vec<JobHandle>, Error> {
    Ok(client.list(ListOptions::default().history(history)).await?.iter().map(|status| client.handle(status)).collect())
}
