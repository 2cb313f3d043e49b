//! Follows a job on a cluster: as its journal's writer, or by watching the process that is.

use super::follower::Follower;
use super::journal_poll::{JournalPoll, Polled};
use super::recorder::Recorder;
use super::sender::FrameSender;
use super::{reader, recording};
use crate::backend::ObserveJobs;
use crate::connection::Entries;
use crate::descriptors::DESCRIPTORS;
use crate::error::Result;
use crate::files::plain;
use crate::model::{FollowScope, Logs};
use crate::notices::{Notices, RECOVERED};
use crate::settings::Timeouts;
use crate::store::Store;
use crate::store::frame::{Entry, Note, Saved};
use crate::store::journal::Journal;
use async_trait::async_trait;
use futures::StreamExt;
use futures::future::BoxFuture;
use std::io;
use std::sync::Arc;
use tokio::time::{Instant, timeout};
use towline_core::tracker::JobRef;

/// Follows the jobs of one cluster.
#[derive(Clone)]
pub struct ClusterFollower {
    pub backend: Arc<dyn ObserveJobs>,
    pub store: Arc<Store>,
    pub notices: Notices,
    pub timeouts: Timeouts,
}

#[async_trait]
impl Follower for ClusterFollower {
    fn entries(&self, job: &JobRef, mut scope: FollowScope) -> Entries {
        let descriptor = DESCRIPTORS.journal();
        let journal = if descriptor.is_some() {
            self.store.journal(&job.uid)
        } else {
            let message = "too many jobs are followed for the limit on open files, so some output is not stored; raise `ulimit -n`";
            self.notices.warn_once("journals", message);
            None
        };
        if scope.logs == Logs::StoreOnly && !journal.as_ref().is_some_and(Journal::is_writable) {
            scope.logs = Logs::Skip;
        }
        let election = |sender| WriterElection { follower: self.clone(), job: job.clone(), scope, sender };
        reader::open(job, journal, scope.logs, descriptor, |journal, sender| election(sender).run(journal))
    }

    /// Removing a job takes its logs with it. So they are read to the present first, and on while its pods stop.
    async fn keep_output_through(&self, job: &JobRef, mut removal: BoxFuture<'_, Result<()>>) -> Result<()> {
        if self.store.folder().is_none() {
            return removal.await;
        }
        let scope =
            FollowScope { to_end: true, logs: Logs::StoreOnly, log_fraction: None, index: None, marks_caught_up: true };
        let mut entries = self.entries(job, scope);
        let catching_up = async {
            while let Some(Ok(entry)) = entries.next().await {
                if matches!(entry, Entry::Note(Note::CaughtUp)) {
                    break;
                }
            }
        };
        // A node that does not answer must not keep a job from being removed.
        timeout(self.timeouts.request, catching_up).await.ok();
        let mut draining = Box::pin(entries.for_each(|_| async {}));
        tokio::select! {
            removed = &mut removal => removed?,
            () = &mut draining => return removal.await,
        }
        // The job is gone, so output that has not come by then is not worth an error.
        timeout(self.timeouts.request, draining).await.ok();
        Ok(())
    }
}

/// Sees to it that one consumer gets the rest of a job's journal.
struct WriterElection {
    follower: ClusterFollower,
    job: JobRef,
    scope: FollowScope,
    sender: FrameSender,
}

/// What this process is to do, once it has watched the journal for as long as that served.
enum Role {
    /// The journal is complete.
    Reader,
    /// The lock is ours.
    Writer,
    /// The writer does not give what is needed, so follow the cluster without storing.
    Observer,
}

impl WriterElection {
    async fn run(self, journal: Option<Journal>) -> Result<()> {
        let Some(mut journal) = journal else { return self.record(Saved::new(), None).await };
        let role = self.watch(&mut journal).await.unwrap_or_else(|error| {
            self.follower.store.warn(&plain(&error));
            Role::Observer
        });
        let saved = std::mem::take(&mut journal.saved);
        match role {
            Role::Reader => Ok(()),
            Role::Writer => self.record(saved, Some(journal)).await,
            Role::Observer => {
                drop(journal);
                self.record(saved, None).await
            }
        }
    }

    async fn watch(&self, journal: &mut Journal) -> io::Result<Role> {
        let mut last_touched = journal.last_touched();
        let mut last_sign_of_life = Instant::now();
        let mut known_outage = None;
        let mut polling = JournalPoll::new(journal, &self.sender, true, self.scope.marks_caught_up);
        loop {
            let Polled { has_lock, writer } = polling.poll()?;
            let gives_enough = writer.as_ref().is_none_or(|writer| writer.with_logs || !self.scope.reads_logs());
            if gives_enough && writer.as_ref().is_some_and(|writer| writer.is_complete) {
                return Ok(Role::Reader);
            }
            if has_lock {
                return Ok(if polling.journal.take_over()? { Role::Writer } else { Role::Observer });
            }
            if polling.journal.last_touched() != last_touched {
                last_touched = polling.journal.last_touched();
                last_sign_of_life = Instant::now();
            }
            let has_stalled = last_sign_of_life.elapsed() > self.follower.timeouts.stall;
            if !self.scope.to_end || !gives_enough || has_stalled {
                return Ok(Role::Observer);
            }
            let outage = writer.and_then(|writer| writer.outage);
            match (&known_outage, &outage) {
                (None, Some(outage)) => self.follower.notices.warn(outage),
                (Some(_), None) => self.follower.notices.info(RECOVERED),
                _ => {}
            }
            known_outage = outage;
            polling.pause().await;
        }
    }

    async fn record(self, saved: Saved, journal: Option<Journal>) -> Result<()> {
        let Self { follower, job, scope, sender } = self;
        let ClusterFollower { backend, store, timeouts, .. } = follower;
        let mut recorder = Recorder::resume(job, &backend.info().address, store, saved, journal, sender).await;
        if recorder.tracker.cluster_id().is_none() {
            recorder.set_cluster_id(backend.cluster_id().await);
        }
        recorder.update_writer(|writer| writer.with_logs = scope.reads_all_logs());
        recorder.flush().await;
        if !scope.to_end {
            return recording::to_present(&*backend, &mut recorder, scope).await;
        }
        if scope.marks_caught_up {
            // What cannot be read now is asked for again below, where outages are outlasted.
            recording::to_present(&*backend, &mut recorder, FollowScope { to_end: false, ..scope }).await.ok();
            recorder.mark_caught_up().await;
        }
        let observer = backend.observe(&recorder.tracker, scope);
        recording::to_end(observer, &mut recorder, scope.reads_logs(), timeouts.stall).await
    }
}
