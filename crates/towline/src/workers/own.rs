//! The dealers of the jobs that this process has submitted or holds, which run whether or not anything follows those.

use super::dealer::{Commission, deal};
use super::job::DealtJob;
use crate::backend::InspectJobs;
use crate::error::{Error, ErrorKind, Result};
use crate::follow::Recorder;
use crate::follow::sender::{self, FrameSender, Progress};
use crate::model::FollowScope;
use crate::store::frame::Frame;
use crate::store::journal::Journal;
use crate::task::{Task, lock};
use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use tokio::sync::{mpsc, watch};

pub struct OwnDealer {
    progress: watch::Receiver<Progress>,
    /// The frames that it could not store, until a follower takes them.
    unstored: Mutex<Option<mpsc::Receiver<Frame>>>,
    result: watch::Receiver<Option<Result<()>>>,
    _task: Task,
}

#[derive(Default)]
pub struct OwnDealers(Mutex<HashMap<String, Weak<OwnDealer>>>);

impl OwnDealers {
    /// Deals a job from where its journal ends, for as long as the result is kept.
    pub async fn start(&self, job: DealtJob, commission: Commission) -> Result<Arc<OwnDealer>> {
        let uid = job.reference.uid.clone();
        let take = |mut journal: Journal| (journal.try_lock().ok()? && journal.take_over().ok()?).then_some(journal);
        let unusable =
            || Error::new(ErrorKind::Store, format!("the journal of job {} cannot be written", job.reference.name));
        let mut journal = job.store.journal(&uid).and_then(take).ok_or_else(unusable)?;
        // An earlier dealer has gone on without it from there.
        if journal.length > job.store.retention.bytes {
            job.mark_journal_cut();
        }
        let (sender, receiver) = sender::channel();
        sender.stored(journal.length);
        let saved = std::mem::take(&mut journal.saved);
        let (address, store) = (&job.cluster.info().address, job.store.clone());
        let recorder = Recorder::resume(job.reference.clone(), address, store, saved, Some(journal), sender).await;
        let (publish, result) = watch::channel(None);
        let task = Task::spawn(async move { drop(publish.send_replace(Some(deal(&job, recorder, commission).await))) });
        let unstored = Mutex::new(Some(receiver.unstored));
        let dealer = Arc::new(OwnDealer { progress: receiver.progress, unstored, result, _task: task });
        let mut dealers = lock(&self.0);
        dealers.retain(|_, other| other.strong_count() > 0);
        dealers.insert(uid, Arc::downgrade(&dealer));
        Ok(dealer)
    }

    pub(super) fn running(&self, uid: &str) -> Option<Arc<OwnDealer>> {
        lock(&self.0).get(uid)?.upgrade().filter(|dealer| dealer.result.borrow().is_none())
    }
}

impl OwnDealer {
    /// Tells a consumer of each frame as soon as it is written, which polling the journal would not.
    pub(super) async fn forward(&self, sender: &FrameSender, scope: FollowScope) -> Result<()> {
        let mut progress = self.progress.clone();
        let mut unstored = if scope.to_end { lock(&self.unstored).take() } else { None };
        let stored = progress.borrow_and_update().stored;
        // To the job's first follower, everything in the journal is news.
        if unstored.is_some() {
            sender.stored(stored)
        } else {
            sender.replay(stored)
        }
        if !scope.to_end {
            return Ok(());
        }
        if scope.marks_caught_up {
            sender.caught_up_at(stored);
        }
        loop {
            let frame = tokio::select! {
                Ok(()) = progress.changed() => None,
                Some(Some(frame)) = futures::future::OptionFuture::from(unstored.as_mut().map(mpsc::Receiver::recv)) => Some(frame),
                else => break,
            };
            sender.stored(progress.borrow_and_update().stored);
            if let Some(frame) = frame {
                sender.send_unstored(frame).await;
            }
        }
        self.result.clone().wait_for(Option::is_some).await.ok().and_then(|result| result.clone()).unwrap_or(Ok(()))
    }
}
