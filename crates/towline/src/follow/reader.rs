//! Reads a job's journal for one consumer, at the consumer's own pace.

use super::sender::{self, FrameReceiver, FrameSender};
use crate::connection::Entries;
use crate::error::{Error, ErrorKind, Result};
use crate::files::plain;
use crate::model::Logs;
use crate::store::frame::{Entry, Frame, Note};
use crate::store::journal::{Journal, Reader};
use crate::task::Task;
use futures::StreamExt;
use std::collections::VecDeque;
use tokio::sync::{SemaphorePermit, oneshot};
use towline_core::tracker::JobRef;

struct EntryReader {
    job: JobRef,
    journal: Option<Reader>,
    offset: u64,
    /// The offset of the last frame that had a time, which is where a gap after it starts.
    last_timed: u64,
    receiver: FrameReceiver,
    /// An unstored frame that waits for the stored ones before it.
    next_unstored: Option<Frame>,
    /// How the task that keeps the journal growing has ended.
    ending: Option<oneshot::Receiver<Result<()>>>,
    is_closed: bool,
    is_caught_up: bool,
    with_output: bool,
    /// Of the statuses in the replayed part, only the last still holds.
    replayed_report: Option<Entry>,
    ready: VecDeque<Entry>,
    _producer: Task,
    _descriptor: Option<SemaphorePermit<'static>>,
}

/// The entries of `journal`, which `produce` keeps growing for as long as the stream lives.
pub fn open<Producing>(
    job: &JobRef,
    journal: Option<Journal>,
    logs: Logs,
    descriptor: Option<SemaphorePermit<'static>>,
    produce: impl FnOnce(Option<Journal>, FrameSender) -> Producing,
) -> Entries
where
    Producing: Future<Output = Result<()>> + Send + 'static,
{
    let (sender, receiver) = sender::channel();
    let (report_ending, ending) = oneshot::channel();
    let journal_reader = journal.as_ref().map(Journal::reader);
    let producing = Box::pin(produce(journal, sender));
    let reader = EntryReader {
        journal: journal_reader,
        job: job.clone(),
        offset: 0,
        last_timed: 0,
        receiver,
        next_unstored: None,
        ending: Some(ending),
        is_closed: false,
        is_caught_up: false,
        with_output: logs == Logs::Deliver,
        replayed_report: None,
        ready: VecDeque::new(),
        _descriptor: descriptor,
        _producer: Task::spawn(async move {
            // A consumer that has gone needs no result.
            report_ending.send(producing.await).ok();
        }),
    };
    let step = |mut reader: EntryReader| async { Some((reader.next().await.transpose()?, reader)) };
    futures::stream::unfold(reader, step).fuse().boxed()
}

impl EntryReader {
    async fn next(&mut self) -> Result<Option<Entry>> {
        loop {
            if let Some(entry) = self.ready.pop_front() {
                return Ok(Some(entry));
            }
            let progress = *self.receiver.progress.borrow_and_update();
            if self.offset >= progress.replay_ends && self.replayed_report.is_some() {
                return Ok(self.replayed_report.take());
            }
            if !self.is_caught_up && progress.caught_up_at.is_some_and(|end| self.offset >= end) {
                self.is_caught_up = true;
                return Ok(Some(Entry::Note(Note::CaughtUp)));
            }
            if self.offset < progress.stored
                && let Some(frame) = self.read_frame(progress.stored)?
            {
                self.unpack(frame, self.offset <= progress.replay_ends);
                // Replaying a long journal must not starve the follower on the same thread.
                tokio::task::coop::consume_budget().await;
            } else if let Some(frame) = self.next_unstored.take() {
                self.unpack(frame, false);
            } else if self.is_closed {
                let Some(ending) = self.ending.take() else { return Ok(None) };
                return ending.await.unwrap_or(Ok(())).map(|()| None);
            } else {
                tokio::select! {
                    Ok(()) = self.receiver.progress.changed() => {}
                    frame = self.receiver.unstored.recv() => {
                        self.is_closed = frame.is_none();
                        self.next_unstored = frame;
                    }
                }
            }
        }
    }

    /// The next frame before `end`. Damage comes as a frame with a gap.
    fn read_frame(&mut self, end: u64) -> Result<Option<Frame>> {
        let Some(journal) = &self.journal else { return Ok(None) };
        let start = self.offset;
        match journal.read(start, end, self.with_output) {
            Ok((Some(frame), next)) => {
                if frame.times().next().is_some() {
                    self.last_timed = start;
                }
                self.offset = next;
                Ok(Some(frame))
            }
            Ok((None, next)) => {
                let gap = journal.gap(&self.job.name, self.last_timed, start..next, end);
                self.offset = next;
                Ok(Some(Frame { notes: vec![Note::Gap(gap)], ..Frame::default() }))
            }
            Err(error) => {
                self.offset = u64::MAX;
                Err(Error::new(ErrorKind::Store, format!("the job's stored output cannot be read: {}", plain(&error))))
            }
        }
    }

    fn unpack(&mut self, frame: Frame, is_replay: bool) {
        for mut entry in frame.into_entries() {
            // The cluster may have been given another name since.
            if let Entry::Note(Note::Report(report)) = &mut entry {
                report.status.cluster.clone_from(&self.job.cluster);
                report.status.region.clone_from(&self.job.region);
            }
            match entry {
                Entry::Output(_) if !self.with_output => {}
                Entry::Note(Note::Report(_)) if is_replay => self.replayed_report = Some(entry),
                entry => self.ready.push_back(entry),
            }
        }
    }
}
