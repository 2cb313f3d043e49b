//! A local job's supervisor: it runs the job, and is its journal's only writer.

use super::recorder::Recorder;
use super::{recording, sender};
use crate::backend::Observer;
use crate::error::Result;
use crate::local::{Execution, LocalJobConfig};
use crate::model::LOCAL;
use crate::store::Store;
use crate::store::frame::{Frame, Saved};
use jiff::Timestamp;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc;
use towline_core::status::{JobStatus, Verdict};

/// A job's supervisor, as its submitter holds it.
pub struct Supervisor {
    /// Closed once the job has ended.
    pub stop: mpsc::Sender<Verdict>,
    /// The frames that it could not store, until a follower takes them.
    pub unstored: Option<mpsc::Receiver<Frame>>,
}

/// Records the job as pending, and leaves a task to run it.
pub async fn start(config: LocalJobConfig, store: Arc<Store>) -> Result<(JobStatus, Supervisor)> {
    let job = config.job.clone();
    let journal = store.journal(&job.uid);
    let journal = journal.filter(|journal| journal.is_writable() && journal.try_lock().unwrap_or(false));
    let stop_file = store.journal_path(&job.uid, "stop");
    let (sender, receiver) = sender::channel();
    let mut recorder = Recorder::new(job, LOCAL, store, Saved::new(), journal, sender);
    recorder.set_origin(config.origin.clone());
    recorder.update_writer(|writer| writer.with_logs = true);

    let (stop, stop_requests) = mpsc::channel(1);
    let mut execution = Box::new(Execution::new(config, stop_file, stop_requests));
    recording::take(execution.next(&recorder.tracker).await?, &mut recorder);
    let status = recorder.tracker.clone().into_status(Timestamp::now()).unwrap_or_default();
    recorder.commit().await;
    tokio::spawn(async move {
        // Its readers wait for as long as it holds the lock, and never take it for stalled.
        if let Err(error) = recording::to_end(execution, &mut recorder, true, Duration::MAX).await {
            tracing::error!("the supervisor of job {} stopped: {error}", recorder.tracker.subject().name);
        }
    });
    Ok((status, Supervisor { stop, unstored: Some(receiver.unstored) }))
}
