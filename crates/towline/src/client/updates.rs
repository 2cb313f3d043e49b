//! The stream of a job's updates: its journal, narrowed to what the caller asked for.

use super::filter::Filter;
use super::follow::Follow;
use super::job::Job;
use super::watchdog::Watchdog;
use super::wrong_guess;
use crate::error::{Error, ErrorKind, Result};
use crate::model::{FollowScope, Update};
use crate::sinks::Sink;
use crate::store::frame::{Entry, Note};
use crate::task::{Task, until};
use crate::transfer::fetched_notice;
use futures::future::join_all;
use futures::{Stream, TryStreamExt};
use std::pin::Pin;
use std::task::{Context, Poll};
use tokio::sync::mpsc;
use tokio::time::Instant;
use towline_core::status::JobStatus;
use towline_core::syntax::duration;

/// A [`Stream`] of a job's updates. The job is followed and stored while this lives, read or not.
#[derive(Debug)]
pub struct Updates {
    receiver: mpsc::Receiver<Result<Update>>,
    _task: Task,
}

impl Stream for Updates {
    type Item = Result<Update>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.receiver.poll_recv(context)
    }
}

/// The end that the task behind an [`Updates`] has.
pub(super) struct UpdateSender(mpsc::Sender<Result<Update>>);

impl UpdateSender {
    async fn deliver(&self, item: Result<Update>) {
        // It fails only once the stream has been dropped, which ends the sending task too.
        self.0.send(item).await.ok();
    }

    pub async fn send(&self, update: Update) {
        self.deliver(Ok(update)).await;
    }

    pub async fn send_all(&self, updates: impl IntoIterator<Item = Update>) {
        for update in updates {
            self.send(update).await;
        }
    }

    pub async fn fail(&self, error: Error) {
        self.deliver(Err(error)).await;
    }
}

impl Updates {
    pub(super) fn from_task<Sending>(send: impl FnOnce(UpdateSender) -> Sending) -> Self
    where
        Sending: Future<Output = ()> + Send + 'static,
    {
        let (sender, receiver) = mpsc::channel(2);
        Self { receiver, _task: Task::spawn(send(UpdateSender(sender))) }
    }

    pub(super) fn start(job: Job, follow: Follow) -> Self {
        Self::from_task(|sender| async move {
            let deadline = follow.timeout.map(|timeout| Instant::now() + timeout.saturating_sub(follow.waited));
            let ending = tokio::select! {
                ending = send_updates(&job, &follow, &sender) => ending,
                () = until(deadline) => {
                    let waited = duration::brief(follow.timeout.unwrap_or_default());
                    let message = format!("job {} has not ended after {waited}, and was left as it is", job.name());
                    Err(Error::new(ErrorKind::TimedOut, message))
                }
            };
            join_all(follow.sinks.iter().map(Sink::flush)).await;
            match ending {
                Ok(Some(status)) => sender.send(Update::Finished(Box::new(status))).await,
                Ok(None) => {}
                Err(error) => sender.fail(error).await,
            }
        })
    }
}

/// Sends all updates but the last, and returns the job's final status if it has one.
async fn send_updates(job: &Job, follow: &Follow, sender: &UpdateSender) -> Result<Option<JobStatus>> {
    let journal = &job.connection.follow;
    let mut entries = journal.entries(&job.reference, follow.scope()).await?;
    let mut watchdog = Watchdog::new(job, follow);
    let mut filter = Filter::new(follow);
    let mut result = None;
    let mut given_up = None;
    let mut complaint = None;
    let mut may_complain = job.guess.is_some();
    loop {
        let entry = tokio::select! {
            entry = entries.try_next() => entry?,
            status = watchdog.gives_up(), if given_up.is_none() => {
                given_up = Some(status?);
                // The job is not going to end, so a read up to the present takes the follower's place.
                drop(entries);
                entries = journal.entries(&job.reference, FollowScope { to_end: false, ..follow.scope() }).await?;
                filter.start_over();
                continue;
            }
        };
        match entry {
            None => break,
            // It is held back, since it is not the job's own if that is started again.
            Some(Entry::Output(output))
                if std::mem::take(&mut may_complain) && wrong_guess::is_runtime_complaint(&output) =>
            {
                complaint = Some(output);
            }
            Some(Entry::Output(output)) => {
                for output in complaint.take().into_iter().chain([output]) {
                    sender.send_all(filter.output(output).map(Update::Output)).await;
                }
            }
            Some(Entry::Note(Note::CaughtUp)) => sender.send_all(filter.release_tail()).await,
            Some(Entry::Note(Note::Gap(gap))) => {
                if filter.wants_gap(&gap) {
                    sender.send(Update::Gap(gap)).await;
                }
            }
            Some(Entry::Note(_)) if given_up.is_some() => {}
            Some(Entry::Note(Note::Event(event))) => {
                for sink in &follow.sinks {
                    sink.send(&event).await;
                }
                sender.send(Update::Event(event)).await;
            }
            Some(Entry::Note(Note::Notice(notice))) => sender.send(Update::Notice(notice)).await,
            Some(Entry::Note(Note::Report(report))) => {
                watchdog.see(&report);
                match report.status.state.is_final() {
                    true => result = Some(report.status),
                    false => sender.send(Update::Status(Box::new(report.status))).await,
                }
            }
        }
    }
    drop(entries);
    if let Some(status) = &result {
        Box::pin(wrong_guess::check(job, status)).await?;
    }
    sender.send_all(complaint.and_then(|output| filter.output(output)).map(Update::Output)).await;
    sender.send_all(filter.release_tail()).await;
    sender.send_all(filter.close()).await;

    let mut ending = given_up.or(watchdog.settle(result).await);
    if ending.is_none() && !follow.present_only {
        // The frame with the outcome is damaged, and the index has it too.
        let report = Box::pin(job.connection.query.report(&job.reference)).await;
        ending = report.ok().map(|report| report.status).filter(|status| status.state.is_final());
    }
    let Some(mut status) = ending else {
        return if follow.present_only { Ok(None) } else { Err(job.lost_track()) };
    };
    let report = match &job.transfers {
        Some(transfers) => Some(transfers.finish(&status).await),
        None => None,
    };
    // Removing the job takes its logs, so someone who has not read them may do it only to their own job.
    if !follow.present_only && (job.ownership.is_some() || follow.scope().reads_all_logs()) {
        let warning = job.release(&status, report.is_some()).await;
        status.warnings.extend(warning);
    }
    if let Some(report) = report {
        report.amend(&mut status);
        sender.send_all(fetched_notice(&report.places).map(Update::Notice)).await;
    }
    job.count(&status);
    Ok(Some(status))
}
