//! `towline events`.

use crate::args::{SinkFlags, parse_duration};
use crate::console::{Console, printable};
use crate::session::Session;
use crate::{exit, lookup};
use clap::Args;
use futures::stream::SelectAll;
use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use std::collections::HashSet;
use std::time::Duration;
use towline::{Client, Error, ErrorKind, Event, Follow, JobHandle, ListOptions, Sink, Update};

/// How often a namespace is searched for new jobs.
const DISCOVERY_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug, Args)]
pub struct Events {
    /// NAME, job/NAME, pod/NAME or cronjob/NAME. The default is your latest job, but with -f, -o, --after or
    /// --sink it is --all
    name: Option<String>,
    /// Take every job in the namespace
    #[arg(long, conflicts_with = "name")]
    all: bool,
    /// Go on until the job ends; for all jobs, for ever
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

impl Events {
    pub async fn execute(self, session: &Session) -> Result<i32, Error> {
        let timeout = tokio::time::sleep(self.timeout.unwrap_or(Duration::MAX));
        let client = session.client().await?;
        let emitter = Emitter { console: &session.console, sinks: self.sinks.open(&client)? };
        let emitted = tokio::select! {
            emitted = self.emit_all(session, &client, &emitter) => emitted,
            () = timeout => Ok(()),
            () = session.console.stdout_failed() => Ok(()),
        };
        emitter.flush().await;
        emitted?;
        Ok(exit::SUCCESS)
    }

    async fn emit_all(&self, session: &Session, client: &Client, emitter: &Emitter<'_>) -> Result<(), Error> {
        let one_job = match &self.name {
            Some(name) => Some(session.find_job(client, Some(name)).await?),
            None if self.wants_all_jobs(&session.console) => None,
            None => lookup::latest(&session.console, client).await?,
        };
        let jobs = match one_job {
            Some(job) => vec![job],
            None => list_jobs(client, ListOptions::default().history(true)).await?,
        };
        let past = past_events(&jobs).await?;
        for event in self.skip_to_start(&past)? {
            emitter.emit(event).await;
        }
        if self.follow {
            let seen_ids = past.into_iter().map(|event| event.id).collect();
            self.emit_new(client, emitter, jobs, seen_ids).await?;
        }
        Ok(())
    }

    /// Programs read a namespace's events in these ways, and must go on getting all of them.
    fn wants_all_jobs(&self, console: &Console) -> bool {
        self.all || self.follow || self.after.is_some() || !self.sinks.sink.is_empty() || console.is_structured()
    }

    /// Applies `--after`.
    fn skip_to_start<'a>(&self, events: &'a [Event]) -> Result<&'a [Event], Error> {
        let Some(id) = &self.after else { return Ok(events) };
        match events.iter().position(|event| event.id == *id) {
            Some(position) => Ok(&events[position + 1..]),
            None => Err(Error::new(ErrorKind::NotFound, format!("there is no event {id:?} to start after"))),
        }
    }

    /// Follows the jobs, and without a name also those that appear later.
    async fn emit_new(
        &self,
        client: &Client,
        emitter: &Emitter<'_>,
        mut found_jobs: Vec<JobHandle>,
        mut seen_ids: HashSet<String>,
    ) -> Result<(), Error> {
        let mut followed_uids = HashSet::new();
        let mut updates = SelectAll::new();
        let mut discovery = tokio::time::interval(DISCOVERY_INTERVAL);
        loop {
            for job in found_jobs.drain(..) {
                if followed_uids.insert(job.uid().to_owned()) {
                    updates.push(job.updates(Follow::default().without_logs()));
                }
            }
            tokio::select! {
                Some(update) = updates.next() => {
                    if let Update::Event(event) = update?
                        && seen_ids.insert(event.id.clone())
                    {
                        emitter.emit(&event).await;
                    }
                }
                _ = discovery.tick(), if self.name.is_none() => {
                    // A search that fails is made again at the next tick.
                    found_jobs = list_jobs(client, ListOptions::default()).await.unwrap_or_default();
                }
                else => return Ok(()),
            }
        }
    }
}

async fn list_jobs(client: &Client, options: ListOptions) -> Result<Vec<JobHandle>, Error> {
    let statuses = client.list(options).await?;
    Ok(statuses.iter().map(|status| client.handle(status)).collect())
}

/// The events so far of all the jobs, oldest first.
async fn past_events(jobs: &[JobHandle]) -> Result<Vec<Event>, Error> {
    let mut timed_events = Vec::new();
    for job in jobs {
        let mut updates = job.updates(Follow::default().without_logs().present_only(true));
        // Clocks differ, so an event is never sorted before an earlier one of its own job.
        let mut sort_time = Timestamp::MIN;
        while let Some(update) = updates.try_next().await? {
            if let Update::Event(event) = update {
                sort_time = sort_time.max(event.time);
                timed_events.push((sort_time, *event));
            }
        }
    }
    timed_events.sort_by_key(|(time, _)| *time);
    Ok(timed_events.into_iter().map(|(_, event)| event).collect())
}

/// Sends events to the sinks and to stdout.
struct Emitter<'a> {
    console: &'a Console,
    sinks: Vec<Sink>,
}

impl Emitter<'_> {
    async fn emit(&self, event: &Event) {
        for sink in &self.sinks {
            sink.send(event).await;
        }
        if self.console.is_structured() {
            self.console.print_item(event);
            return;
        }
        let mut line = format!("{:.0}  {:<21}  {}", event.time, event.kind, event.subject);
        if let Some(message) = &event.data.message {
            line += &format!("  {message}");
        }
        self.console.print_line(printable(&line));
    }

    async fn flush(&self) {
        futures::future::join_all(self.sinks.iter().map(Sink::flush)).await;
    }
}
