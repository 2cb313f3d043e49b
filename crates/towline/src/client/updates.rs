//! The stream of a job's updates: its journal, narrowed to what the caller asked for.

use super::service::Item;
use super::watchdog::Watchdog;
use super::{Follow, JobHandle};
use crate::error::{Error, ErrorKind, Result};
use crate::store::frame::Note;
use crate::task::{Task, until};
use futures::{Stream, StreamExt};
use jiff::Timestamp;
use std::collections::VecDeque;
use std::pin::Pin;
use std::task::{Context, Poll};
use tokio::sync::mpsc;
use towline_core::event::Event;
use towline_core::output::{Gap, Output, Records};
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
    pub(super) fn start(handle: JobHandle, follow: Follow) -> Self {
        let (sender, receiver) = mpsc::channel(2);
        let pump = Task::spawn(async move {
            let timeout = follow.timeout;
            let ending = tokio::select! {
                ending = pump(&handle, &follow, &sender) => ending,
                () = until(timeout.map(|timeout| tokio::time::Instant::now() + timeout)) => {
                    let waited = duration::brief(timeout.unwrap_or_default());
                    let message = format!("job {} has not ended after {waited}, and was left as it is", handle.name());
                    Err(Error::new(ErrorKind::TimedOut, message))
                }
            };
            if let Some(last) = ending.transpose() {
                sender.send(last.map(|status| Update::Finished(Box::new(status)))).await.ok();
            }
        });
        Self { receiver, _pump: pump }
    }
}

/// Sends the updates, and returns the job's final status if it has one.
async fn pump(handle: &JobHandle, follow: &Follow, sender: &mpsc::Sender<Result<Update>>) -> Result<Option<JobStatus>> {
    let mut items = handle.service.items(&handle.job, follow).await?;
    let mut watchdog = Watchdog::new(handle, !follow.present_only);
    let mut filter = Filter::new(follow);
    let mut result = None;
    loop {
        let item = tokio::select! {
            item = items.next() => item,
            verdict = watchdog.gives_up() => {
                let status = verdict?;
                // Init containers may have written before the job came to a stop.
                if !filter.saw_output && status.started_at.is_some() {
                    drop(items);
                    Box::pin(pump(handle, &follow.clone().present_only(true), sender)).await?;
                }
                return Ok(Some(status));
            }
        };
        let is_last = item.is_none();
        let updates = match item.transpose()?.unwrap_or(Item::Note(Note::CaughtUp)) {
            Item::Output(output) => filter.output(output).map(Update::Output).into_iter().collect(),
            Item::Note(Note::CaughtUp) => filter.release_tail(),
            Item::Note(Note::Gap(gap)) if filter.wants_gap(&gap) => vec![Update::Gap(gap)],
            Item::Note(Note::Gap(_)) => Vec::new(),
            Item::Note(Note::Event(event)) => vec![Update::Event(event)],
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
    if let Some(notice) = filter.nothing_matched() {
        sender.send(Ok(Update::Notice(notice))).await.ok();
    }
    match watchdog.settle(result).await {
        None if !follow.present_only => Err(handle.lost_track()),
        result => Ok(result),
    }
}

/// Narrows output by its source, its age and `tail`.
struct Filter<'a> {
    follow: &'a Follow,
    oldest: Option<Timestamp>,
    /// The last batches with their line counts, held until all that there is has come.
    tail: Option<VecDeque<(Output, usize)>>,
    held_lines: usize,
    saw_output: bool,
    saw_wanted: bool,
}

fn keep(output: &Output, wanted: impl Fn(usize, Timestamp) -> bool) -> Option<Output> {
    let mut records = Records::default();
    for (_, line) in output.lines().enumerate().filter(|(position, line)| wanted(*position, line.time())) {
        records.push(line.time(), line.bytes);
    }
    (!records.0.is_empty()).then(|| Output::new(output.source().clone(), records))
}

impl<'a> Filter<'a> {
    fn new(follow: &'a Follow) -> Self {
        let oldest = follow.since.and_then(|age| Timestamp::now().checked_sub(age).ok());
        Self {
            follow,
            oldest,
            tail: follow.tail.map(|_| VecDeque::new()),
            held_lines: 0,
            saw_output: false,
            saw_wanted: false,
        }
    }

    fn wants_gap(&self, gap: &Gap) -> bool {
        (gap.container.is_empty() || self.follow.wants_container(&gap.container))
            && self.oldest.is_none_or(|oldest| gap.to >= oldest)
    }

    fn output(&mut self, output: Output) -> Option<Output> {
        self.saw_output = true;
        if !self.follow.wants(output.source()) {
            return None;
        }
        self.saw_wanted = true;
        let output = match self.oldest {
            Some(oldest) => keep(&output, |_, time| time >= oldest)?,
            None => output,
        };
        let (Some(held), Some(wanted)) = (&mut self.tail, self.follow.tail) else { return Some(output) };
        let lines = output.lines().count();
        self.held_lines += lines;
        held.push_back((output, lines));
        while let Some((_, lines)) = held.pop_front_if(|(_, lines)| self.held_lines - *lines >= wanted) {
            self.held_lines -= lines;
        }
        None
    }

    fn release_tail(&mut self) -> Vec<Update> {
        let mut surplus = self.held_lines.saturating_sub(self.follow.tail.unwrap_or_default());
        let trimmed = self.tail.take().into_iter().flatten().filter_map(|(output, _)| {
            let skipped = std::mem::take(&mut surplus);
            keep(&output, |position, _| position >= skipped)
        });
        trimmed.map(Update::Output).collect()
    }

    fn nothing_matched(&self) -> Option<Notice> {
        let is_suspect = self.follow.is_narrowed() && self.saw_output && !self.saw_wanted;
        is_suspect.then(|| Notice::warning("the job has output, but none from that container, attempt or index"))
    }
}
