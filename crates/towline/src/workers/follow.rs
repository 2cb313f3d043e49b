//! Follows a dealt job: by reading what its dealer writes, or as its dealer if it has none.

use super::dealer::{Commission, deal};
use super::job::DealtJob;
use super::own::OwnDealers;
use crate::backend::InspectJobs;
use crate::connection::Entries;
use crate::error::{Error, ErrorKind, Result};
use crate::files::plain;
use crate::follow::sender::FrameSender;
use crate::follow::{JournalPoll, Polled, Recorder, reader};
use crate::model::{FollowScope, Logs};
use crate::store::frame::{Entry, Note};
use crate::store::journal::Journal;
use futures::TryStreamExt;
use std::io;
use towline_core::dealing::note_unattended;
use towline_core::status::Report;

/// All of a job's output is stored whatever its follower asks for, since its workers keep none.
pub fn status_scope(to_end: bool) -> FollowScope {
    FollowScope { to_end, logs: Logs::StoreOnly, log_fraction: None, index: None, marks_caught_up: false }
}

impl DealtJob {
    /// The job's journal from its first entry. For a scope that goes to its end, the job is dealt while that lives.
    pub fn entries(&self, own: &OwnDealers, scope: FollowScope) -> Entries {
        let (job, dealer) = (self.clone(), own.running(&self.reference.uid));
        let produce = |journal, sender| async move {
            match dealer {
                Some(dealer) => dealer.forward(&sender, scope).await,
                None => job.follow(journal, sender, scope).await,
            }
        };
        reader::open(&self.reference, self.store.journal(&self.reference.uid), scope.logs, None, produce)
    }

    fn store_error(&self, cause: &str) -> Error {
        let message = format!("job {} is dealt from the store, which cannot be used: {cause}", self.reference.name);
        Error::new(ErrorKind::Store, message)
    }

    async fn follow(self, journal: Option<Journal>, sender: FrameSender, scope: FollowScope) -> Result<()> {
        let mut journal = journal.ok_or_else(|| self.store_error("it has no journal of the job"))?;
        let is_writer = self.await_turn(&mut journal, &sender, scope).await;
        if !is_writer.map_err(|error| self.store_error(&plain(&error)))? {
            return Ok(());
        }
        let saved = std::mem::take(&mut journal.saved);
        let (address, store) = (&self.cluster.info().address, self.store.clone());
        let recorder = Recorder::resume(self.reference.clone(), address, store, saved, Some(journal), sender).await;
        let commission = Commission {
            is_present_only: !scope.to_end,
            marks_caught_up: scope.marks_caught_up,
            ..Commission::default()
        };
        Box::pin(deal(&self, recorder, commission)).await
    }

    /// Reads the journal while another process writes it, and says whether this one is to go on with that.
    async fn await_turn(&self, journal: &mut Journal, sender: &FrameSender, scope: FollowScope) -> io::Result<bool> {
        let mut polling = JournalPoll::new(journal, sender, true, scope.marks_caught_up);
        loop {
            let Polled { has_lock, writer } = polling.poll()?;
            if writer.is_some_and(|writer| writer.is_complete) || !(has_lock || scope.to_end) {
                return Ok(false);
            }
            if has_lock {
                let is_writer = polling.journal.take_over()?;
                return if is_writer || !scope.to_end {
                    Ok(is_writer)
                } else {
                    Err(io::ErrorKind::PermissionDenied.into())
                };
            }
            let silence = polling.journal.last_touched().and_then(|touched| touched.elapsed().ok());
            if silence.is_some_and(|silence| silence > self.settings.timeouts.stall) {
                let warning = format!(
                    "the process that deals job {} seems to be stopped, and is waited for",
                    self.reference.name
                );
                self.settings.notices.warn_once("stalled dealer", warning);
            }
            polling.pause().await;
        }
    }

    /// Its status now. If it has no dealer, its workers are asked what has happened.
    pub async fn report(&self, own: &OwnDealers) -> Result<Report> {
        let uid = &self.reference.uid;
        let keep_report = |last, entry| async move {
            Ok(if let Entry::Note(Note::Report(report)) = entry { Some(*report) } else { last })
        };
        let mut report = match self.entries(own, status_scope(false)).try_fold(None, keep_report).await? {
            Some(report) => report,
            None => {
                let record =
                    self.store.record(uid).await.ok_or_else(|| self.store_error("it has no record of the job"))?;
                record.status.into()
            }
        };
        if self.store.existing_journal(uid).is_some_and(|journal| journal.try_lock().unwrap_or(false)) {
            note_unattended(&mut report.status);
        }
        Ok(report)
    }
}
