//! The stream of a job's updates: its journal, narrowed to what the caller asked for.

use super::filter::Filter;
use super::service::Item;
use super::watchdog::Watchdog;
use super::{Follow, JobHandle};
use crate::error::{Error, ErrorKind, Result};
use crate::store::frame::Note;
use crate::task::{Task, until};
use futures::{Stream, StreamExt};
use std::pin::Pin;
use std::task::{Context, Poll};
use tokio::sync::mpsc;
use towline_core::event::Event;
use towline_core::output::{Gap, Output};
use towline_core::status::{JobStatus, Notice};
use towline_core::syntax::duration;

/// One thing that happened to a job.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Update {
    /// Lines of output.
    Output(Output),
    /// Output may be missing here.
    Gap(Gap),
    /// The job or one of its pods changed its phase.
    Event(Box<Event>),
    /// The job's status changed, and it has not ended.
    Status(Box<JobStatus>),
    /// Something to tell the user, such as a retry.
    Notice(Notice),
    /// The job has ended, and all its output has come. Nothing follows.
    Finished(Box<JobStatus>),
}

/// A [`Stream`] of a job's updates. The job is followed and stored while this lives, read or not.
#[derive(Debug)]
pub struct Updates {
    receiver: mpsc::Receiver<Result<Update>>,
    _pump: Task,
}

impl Stream for Updates {
    type Item = Result<Update>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.receiver.poll_recv(context)
    }
}

impl Updates {
    pub(super) fn from_pump<Pump: Future<Output = ()> + Send + 'static>(
        pump: impl FnOnce(mpsc::Sender<Result<Update>>) -> Pump,
    ) -> Self {
        let (sender, receiver) = mpsc::channel(2);
        Self { receiver, _pump: Task::spawn(pump(sender)) }
    }

    pub(super) fn start(handle: JobHandle, follow: Follow) -> Self {
        Self::from_pump(|sender| async move {
            let timeout = follow.timeout;
            let ending = tokio::select! {
                ending = pump(&handle, &follow, &sender) => ending,
                () = until(timeout.map(|timeout| tokio::time::Instant::now() + timeout.saturating_sub(follow.waited))) => {
                    let waited = duration::brief(timeout.unwrap_or_default());
                    let message = format!("job {} has not ended after {waited}, and was left as it is", handle.name());
                    Err(Error::new(ErrorKind::TimedOut, message))
                }
            };
            futures::future::join_all(follow.sinks.iter().map(crate::Sink::flush)).await;
            if let Some(last) = ending.transpose() {
                sender.send(last.map(|status| Update::Finished(Box::new(status)))).await.ok();
            }
        })
    }
}

/// Sends the updates, and returns the job's final status if it has one.
async fn pump(handle: &JobHandle, follow: &Follow, sender: &mpsc::Sender<Result<Update>>) -> Result<Option<JobStatus>> {
    let mut items = handle.service.items(&handle.job, follow).await?;
    let mut watchdog = Watchdog::new(handle, follow);
    let mut filter = Filter::new(follow);
    let (mut result, mut given_up) = (None, None);
    loop {
        let item = tokio::select! {
            item = items.next() => item,
            verdict = watchdog.gives_up(), if given_up.is_none() => {
                given_up = Some(verdict?);
                // The job is not going to end, so a read up to the present takes the follower's place.
                drop(items);
                items = handle.service.items(&handle.job, &follow.clone().present_only(true)).await?;
                filter.start_over();
                continue;
            }
        };
        let is_last = item.is_none();
        let updates = match item.transpose()?.unwrap_or(Item::Note(Note::CaughtUp)) {
            Item::Output(output) => filter.output(output).map(Update::Output).into_iter().collect(),
            Item::Note(Note::CaughtUp) => filter.release_tail(),
            Item::Note(Note::Gap(gap)) if filter.wants_gap(&gap) => vec![Update::Gap(gap)],
            Item::Note(Note::Gap(_)) => Vec::new(),
            Item::Note(_) if given_up.is_some() => Vec::new(),
            Item::Note(Note::Event(event)) => {
                for sink in &follow.sinks {
                    sink.send(&event).await;
                }
                vec![Update::Event(event)]
            }
            Item::Note(Note::Notice(notice)) => vec![Update::Notice(notice)],
            Item::Note(Note::Report(report)) => {
                watchdog.see(&report);
                if report.status.state.is_final() {
                    result = Some(report.status);
                    continue;
                }
                vec![Update::Status(Box::new(report.status))]
            }
        };
        for update in updates {
            sender.send(Ok(update)).await.ok();
        }
        if is_last {
            break;
        }
    }
    for update in filter.close() {
        sender.send(Ok(update)).await.ok();
    }
    let Some(mut status) = given_up.or(watchdog.settle(result).await) else {
        return if follow.present_only { Ok(None) } else { Err(handle.lost_track()) };
    };
    if let Some(courier) = &handle.courier {
        let carried = courier.finish(&status).await;
        carried.amend(&mut status);
        if let Some(first) = carried.places.first() {
            let here = std::env::current_dir().unwrap_or_default();
            let more =
                Some(carried.places.len() - 1).filter(|count| *count > 0).map(|count| format!(" and {count} more"));
            let message = format!(
                "fetched ./{}{}",
                first.strip_prefix(here).unwrap_or(first).display(),
                more.unwrap_or_default()
            );
            sender.send(Ok(Update::Notice(Notice::info(message.replacen(".//", "/", 1))))).await.ok();
        }
    }
    handle.count(&status);
    Ok(Some(status))
}
