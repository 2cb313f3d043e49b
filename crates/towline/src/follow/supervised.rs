//! Follows a local job, by reading the journal that its supervisor writes.

use super::follower::Follower;
use super::journal_poll::{JournalPoll, Polled};
use super::reader;
use super::recorder::Recorder;
use super::sender::FrameSender;
use super::supervisors::OwnSupervisors;
use crate::connection::Entries;
use crate::error::Result;
use crate::files::plain;
use crate::local::observe_lost_supervisor;
use crate::model::{FollowScope, LOCAL};
use crate::store::Store;
use crate::store::frame::{Frame, Note, Saved};
use crate::store::journal::Journal;
use async_trait::async_trait;
use futures::future::BoxFuture;
use jiff::Timestamp;
use std::io;
use std::sync::Arc;
use tokio::sync::mpsc;
use towline_core::output::Gap;
use towline_core::tracker::JobRef;

/// Follows the jobs of this machine.
pub struct LocalFollower {
    pub store: Arc<Store>,
    pub supervisors: Arc<OwnSupervisors>,
}

#[async_trait]
impl Follower for LocalFollower {
    fn entries(&self, job: &JobRef, scope: FollowScope) -> Entries {
        let unstored = self.supervisors.take_unstored(&job.uid);
        let watch = |sender| SupervisorWatch { store: self.store.clone(), job: job.clone(), scope, sender, unstored };
        // The output is nowhere else, so the journal is opened however many others are.
        reader::open(job, self.store.journal(&job.uid), scope.logs, None, |journal, sender| watch(sender).run(journal))
    }

    /// The supervisor stores the output to its end, whoever stops the job.
    async fn keep_output_through(&self, _: &JobRef, removal: BoxFuture<'_, Result<()>>) -> Result<()> {
        removal.await
    }
}

struct SupervisorWatch {
    store: Arc<Store>,
    job: JobRef,
    scope: FollowScope,
    sender: FrameSender,
    /// The frames that the supervisor could not store, which only the job's submitter gets.
    unstored: Option<mpsc::Receiver<Frame>>,
}

/// How watching a supervisor ended.
enum Ending {
    /// The consumer has all that it asked for.
    Served,
    /// The supervisor is gone, and has left its journal unfinished.
    Abandoned { is_writable: bool },
}

impl SupervisorWatch {
    async fn run(mut self, journal: Option<Journal>) -> Result<()> {
        let Some(mut journal) = journal else {
            if !self.forward_unstored().await {
                self.record_loss(Saved::new(), None).await;
            }
            return Ok(());
        };
        let ending = self.watch(&mut journal).await.unwrap_or_else(|error| {
            self.store.warn(&plain(&error));
            Ending::Abandoned { is_writable: false }
        });
        if let Ending::Abandoned { is_writable } = ending {
            let saved = std::mem::take(&mut journal.saved);
            self.record_loss(saved, is_writable.then_some(journal)).await;
        }
        Ok(())
    }

    async fn watch(&mut self, journal: &mut Journal) -> io::Result<Ending> {
        let sender = self.sender.clone();
        // To the job's submitter, everything in the journal is news.
        let is_replay = self.unstored.is_none();
        let mut polling = JournalPoll::new(journal, &sender, is_replay, self.scope.marks_caught_up);
        loop {
            // Once a frame is unstored, the journal gets no more. So this poll finds all that comes before it.
            let has_unstored = self.unstored.as_ref().is_some_and(|frames| !frames.is_empty());
            let Polled { has_lock, writer } = polling.poll()?;
            if writer.is_some_and(|writer| writer.is_complete) || !(has_lock || self.scope.to_end) {
                return Ok(Ending::Served);
            }
            if (has_lock || has_unstored) && self.forward_unstored().await {
                return Ok(Ending::Served);
            }
            if has_lock {
                return Ok(Ending::Abandoned { is_writable: polling.journal.take_over()? });
            }
            polling.pause().await;
        }
    }

    /// Passes on the unstored frames until the supervisor ends, and says whether there were any.
    async fn forward_unstored(&mut self) -> bool {
        let Some(frames) = &mut self.unstored else { return false };
        let mut has_any = false;
        while let Some(frame) = frames.recv().await {
            has_any = true;
            self.sender.send_unstored(frame).await;
        }
        has_any
    }

    /// Completes the journal in the place of its supervisor, which may have had more output.
    async fn record_loss(self, saved: Saved, journal: Option<Journal>) {
        let mut recorder = Recorder::resume(self.job, LOCAL, self.store, saved, journal, self.sender).await;
        observe_lost_supervisor(&mut recorder.tracker);
        recorder.update_writer(|writer| writer.with_logs = true);
        let now = Timestamp::now();
        let gap = match recorder.tracker.runs().last() {
            Some(run) => {
                Gap::new(&run.source, run.started, now, false, "the job's supervisor could not store all of its output")
            }
            None => Gap::of_job(&recorder.tracker.subject().name, now, now, "the store has none of the job's output"),
        };
        recorder.note_once("unread", Note::Gap(gap));
        recorder.complete().await;
    }
}
