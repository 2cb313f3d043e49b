//! Reads a job's journal for one consumer, at the consumer's own pace.

use super::keeper::Keeper;
use crate::backend::{Backend, Reach};
use crate::client::{Follow, Item, Items, Logs};
use crate::error::{Error, ErrorKind, Result};
use crate::files::plain;
use crate::recorder::{Outlet, Progress};
use crate::settings::Settings;
use crate::store::Store;
use crate::store::frame::{Frame, Note};
use crate::store::journal::{Journal, Reader};
use crate::task::Task;
use futures::StreamExt;
use std::collections::VecDeque;
use std::sync::Arc;
use tokio::sync::{mpsc, oneshot, watch};
use towline_core::tracker::JobRef;

struct Feed {
    reader: Option<Reader>,
    offset: u64,
    progress: watch::Receiver<Progress>,
    unstored: mpsc::Receiver<Frame>,
    /// An unstored frame that waits for the stored ones before it.
    next_unstored: Option<Frame>,
    ending: Option<oneshot::Receiver<Result<()>>>,
    is_closed: bool,
    is_caught_up: bool,
    with_output: bool,
    /// Of the statuses in the replayed part, only the last still holds.
    replayed_report: Option<Note>,
    ready: VecDeque<Item>,
    _keeper: Task,
    _descriptor: Option<tokio::sync::SemaphorePermit<'static>>,
}

pub fn open(backend: Arc<dyn Backend>, store: Arc<Store>, settings: &Settings, job: JobRef, follow: &Follow) -> Items {
    // A local job's output is nowhere else.
    let descriptor = (!backend.records_itself()).then(|| crate::descriptors::DESCRIPTORS.journal());
    let journal = if matches!(descriptor, Some(None)) {
        let message =
            "too many jobs are followed for the limit on open files, so some output is not stored; raise `ulimit -n`";
        settings.notices.warn_once("journals", message);
        None
    } else {
        store.journal(&job.uid)
    };
    let can_store = journal.as_ref().is_some_and(Journal::is_writable);
    let with_output = follow.logs == Logs::Deliver;
    let with_logs = with_output || (follow.logs == Logs::StoreOnly && can_store);
    let reach = Reach {
        to_end: !follow.present_only,
        with_logs,
        log_fraction: follow.log_fraction.filter(|share| *share < 1.0),
        index: follow.index,
    };
    let (outlet, progress, unstored) = Outlet::new();
    let (notices, stall_timeout, marks_caught_up) =
        (settings.notices.clone(), settings.timeouts.stall, follow.tail.is_some());
    let keeper = Keeper { backend, store, notices, stall_timeout, job, reach, marks_caught_up, outlet };
    let (report, ending) = oneshot::channel();
    let feed = Feed {
        reader: journal.as_ref().map(Journal::reader),
        offset: 0,
        progress,
        unstored,
        next_unstored: None,
        ending: Some(ending),
        is_closed: false,
        is_caught_up: false,
        with_output,
        replayed_report: None,
        ready: VecDeque::new(),
        _descriptor: descriptor.flatten(),
        _keeper: Task::spawn(async move { drop(report.send(keeper.run(journal).await)) }),
    };
    futures::stream::unfold(feed, |mut feed| async { Some((feed.next().await.transpose()?, feed)) }).fuse().boxed()
}

impl Feed {
    async fn next(&mut self) -> Result<Option<Item>> {
        loop {
            if let Some(item) = self.ready.pop_front() {
                return Ok(Some(item));
            }
            let progress = *self.progress.borrow_and_update();
            if self.offset >= progress.replay_ends && self.replayed_report.is_some() {
                return Ok(self.replayed_report.take().map(Item::Note));
            }
            if !self.is_caught_up && progress.caught_up_at.is_some_and(|end| self.offset >= end) {
                self.is_caught_up = true;
                return Ok(Some(Item::Note(Note::CaughtUp)));
            }
            if let Some(reader) = self.reader.as_ref().filter(|_| self.offset < progress.stored) {
                let unreadable = |error| {
                    Error::new(ErrorKind::Store, format!("the job's stored output cannot be read: {}", plain(&error)))
                };
                let (frame, next) = reader
                    .frame(self.offset, self.with_output)
                    .map_err(unreadable)
                    .inspect_err(|_| self.offset = u64::MAX)?;
                self.offset = next;
                self.unpack(frame, next <= progress.replay_ends);
                // Replaying a long journal must not starve the follower on the same thread.
                tokio::task::coop::consume_budget().await;
            } else if let Some(frame) = self.next_unstored.take() {
                self.unpack(frame, false);
            } else if self.is_closed {
                let Some(ending) = self.ending.take() else { return Ok(None) };
                return ending.await.unwrap_or(Ok(())).map(|()| None);
            } else {
                tokio::select! {
                    Ok(()) = self.progress.changed() => {}
                    frame = self.unstored.recv() => (self.is_closed, self.next_unstored) = (frame.is_none(), frame),
                }
            }
        }
    }

    fn unpack(&mut self, frame: Frame, is_replay: bool) {
        // A gap is found at the line that ends it, so it is told before the frame's lines.
        let (gaps, notes): (Vec<_>, Vec<_>) = frame.notes.into_iter().partition(|note| matches!(note, Note::Gap(_)));
        self.ready.extend(gaps.into_iter().map(Item::Note));
        self.ready.extend(frame.output.into_iter().filter(|_| self.with_output).map(Item::Output));
        for note in notes {
            match note {
                Note::Report(_) if is_replay => self.replayed_report = Some(note),
                note => self.ready.push_back(Item::Note(note)),
            }
        }
    }
}
