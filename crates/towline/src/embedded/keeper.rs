//! Sees to it that a job's journal keeps growing: as its writer, or by watching the one who is.

use crate::backend::{Backend, Reach};
use crate::error::Result;
use crate::files::plain;
use crate::notices::Notices;
use crate::recorder::{Outlet, Recorder, WriterState};
use crate::store::Store;
use crate::store::frame::{Frame, Saved};
use crate::store::journal::Journal;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::Instant;
use towline_core::tracker::JobRef;

const SHORTEST_POLL: Duration = Duration::from_millis(5);
const LONGEST_POLL: Duration = Duration::from_millis(100);

pub struct Keeper {
    pub backend: Arc<dyn Backend>,
    pub store: Arc<Store>,
    pub notices: Notices,
    pub stall_timeout: Duration,
    pub job: JobRef,
    pub reach: Reach,
    /// Whether the consumer wants to know when all that exists now has come.
    pub marks_caught_up: bool,
    pub outlet: Outlet,
}

/// How watching another's journal ended.
enum Turn {
    /// There is nothing more to do.
    Done,
    /// The lock is ours.
    Write,
    /// Its writer does not give what is needed, so follow without storing.
    Bypass,
}

impl Keeper {
    pub async fn run(mut self, journal: Option<Journal>) -> Result<()> {
        let mut unstored = self.backend.take_unstored(&self.job);
        let Some(mut journal) = journal else {
            if self.forward(None, &mut unstored).await {
                return Ok(());
            }
            return self.record(Saved::new(), None).await;
        };
        let turn = self.watch(&mut journal, &mut unstored).await.unwrap_or_else(|error| {
            self.store.warn(&plain(&error));
            Turn::Bypass
        });
        let saved = std::mem::take(&mut journal.saved);
        match turn {
            Turn::Done => Ok(()),
            Turn::Write => self.record(saved, Some(journal)).await,
            Turn::Bypass => {
                drop(journal);
                self.record(saved, None).await
            }
        }
    }

    async fn watch(
        &mut self,
        journal: &mut Journal,
        unstored: &mut Option<mpsc::Receiver<Frame>>,
    ) -> std::io::Result<Turn> {
        let (mut touched, mut last_sign) = (journal.last_touched(), Instant::now());
        let (mut poll, mut outage, mut is_first) = (SHORTEST_POLL, None, true);
        loop {
            let is_free = journal.try_lock()?;
            let before = journal.length;
            journal.catch_up()?;
            let replays = std::mem::take(&mut is_first) && unstored.is_none();
            self.outlet.progress.send_modify(|progress| {
                progress.stored = journal.length;
                progress.replay_ends = if replays { journal.length } else { progress.replay_ends };
            });
            let writer = WriterState::of(&journal.saved);
            let gives_enough = writer.as_ref().is_none_or(|writer| writer.with_logs || !self.reach.with_logs);
            if gives_enough && writer.as_ref().is_some_and(|writer| writer.is_complete) {
                return Ok(Turn::Done);
            }
            if is_free {
                if self.forward(None, unstored).await {
                    return Ok(Turn::Done);
                }
                let can_write = journal.is_writable() && !journal.is_removed();
                return if can_write { journal.cut_back().map(|()| Turn::Write) } else { Ok(Turn::Bypass) };
            }
            if journal.last_touched() != touched {
                (touched, last_sign) = (journal.last_touched(), Instant::now());
            }
            match (self.backend.records_itself(), self.reach.to_end) {
                (true, false) => return Ok(Turn::Done),
                (false, to_end) if !to_end || !gives_enough || last_sign.elapsed() > self.stall_timeout => {
                    return Ok(Turn::Bypass);
                }
                _ => {}
            }
            if std::mem::take(&mut self.marks_caught_up) {
                self.outlet.progress.send_modify(|progress| progress.caught_up_at = Some(journal.length));
            }
            self.relay_outage(&mut outage, writer.and_then(|writer| writer.outage));
            poll = if journal.length > before { SHORTEST_POLL * 4 } else { (poll * 2).min(LONGEST_POLL) };
            if let Some(Ok(first)) = unstored.as_mut().map(mpsc::Receiver::try_recv) {
                journal.catch_up()?;
                self.outlet.progress.send_modify(|progress| progress.stored = journal.length);
                self.forward(Some(first), unstored).await;
                return Ok(Turn::Done);
            }
            tokio::time::sleep(poll).await;
        }
    }

    fn relay_outage(&self, known: &mut Option<String>, current: Option<String>) {
        match (&known, &current) {
            (None, Some(outage)) => self.notices.warn(outage),
            (Some(_), None) => self.notices.info(crate::kubernetes::RECOVERED),
            _ => {}
        }
        *known = current;
    }

    /// Passes on the frames that a local job could not store, and says whether there were any.
    async fn forward(&self, mut first: Option<Frame>, unstored: &mut Option<mpsc::Receiver<Frame>>) -> bool {
        let Some(frames) = unstored else { return false };
        let mut has_any = false;
        while let Some(frame) = if first.is_some() { first.take() } else { frames.recv().await } {
            has_any = true;
            self.outlet.unstored.send(frame).await.ok();
        }
        has_any
    }

    async fn record(self, saved: Saved, journal: Option<Journal>) -> Result<()> {
        let Self { backend, store, job, reach, outlet, .. } = self;
        let record = store.record(&job.uid).await;
        let mut recorder = Recorder::new(job, &backend.home().address, store, saved, journal, outlet);
        if let Some(record) = record {
            recorder.tracker.remember(record.status);
        }
        recorder.update_writer(|writer| {
            writer.with_logs = reach.with_logs && reach.log_fraction.is_none() && reach.index.is_none()
        });
        recorder.flush().await;
        if self.marks_caught_up && reach.to_end {
            // What cannot be read now is asked for again by the follower, which outlasts outages.
            backend.follow(&mut recorder, Reach { to_end: false, ..reach }).await.ok();
            recorder.mark_caught_up().await;
        }
        backend.follow(&mut recorder, reach).await
    }
}
