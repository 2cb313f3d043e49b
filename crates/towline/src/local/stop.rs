//! Stops local jobs, from any process: a supervisor looks for a file beside its journal.

use super::agent::LocalAgent;
use super::machine::Local;
use super::orphans;
use crate::backend::StopJobs;
use crate::error::{Error, ErrorKind, Result};
use crate::files::plain;
use crate::model::LOCAL;
use crate::store::Record;
use crate::store::frame::{Frame, Note};
use async_trait::async_trait;
use jiff::Timestamp;
use std::time::Duration;
use towline_core::status::{JobStatus, Report, Transition, Verdict};
use towline_core::tracker::JobRef;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

impl Local {
    /// Notes the end of a job that was lost with its supervisor, in the place of that.
    async fn record_cancellation(&self, job: &JobRef) {
        let Some(Record { mut status, .. }) = self.store.record(&job.uid).await else { return };
        end_cancelled(&mut status, Timestamp::now());
        self.store.save(LOCAL, &status, None).await;
        let Some(mut journal) = self.store.journal(&job.uid) else { return };
        let report = Note::Report(Box::new(Report::from(status)));
        let mut append = |frame: Frame| match journal.try_lock()? && journal.take_over()? {
            true => journal.append(&frame.encode()?),
            false => Ok(()),
        };
        if let Err(error) = append(Frame { notes: vec![report], ..Frame::default() }) {
            self.store.warn(&plain(&error));
        }
    }
}

fn end_cancelled(status: &mut JobStatus, now: Timestamp) {
    Verdict::cancelled().write_to(status);
    status.finished_at = Some(now);
    status.active = 0;
    status.history.push(Transition::new(status.state, now));
    for attempt in status.attempts.iter_mut().filter(|attempt| !attempt.state.is_final()) {
        attempt.state = status.state;
    }
}

#[async_trait]
impl StopJobs for Local {
    async fn begin_stop(&self, job: &JobRef, verdict: &Verdict) -> Result<()> {
        let written = std::fs::write(self.store.journal_path(&job.uid, "stop"), serde_json::json!(verdict).to_string());
        // A supervisor of our own can be told without the store.
        if self.supervisors.stop(&job.uid, verdict) {
            return Ok(());
        }
        written.map_err(|error| {
            Error::new(ErrorKind::Store, format!("cannot tell job {} to stop: {}", job.name, plain(&error)))
        })
    }

    async fn wait_until_stopped(&self, job: &JobRef) -> Result<()> {
        while self.is_supervised(&job.uid) {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        if orphans::end_all(&self.store.journal_path(&job.uid, "pids")).await {
            self.record_cancellation(job).await;
        }
        // A file that stays does no harm, and is pruned with the job.
        std::fs::remove_file(self.store.journal_path(&job.uid, "stop")).ok();
        Ok(())
    }

    async fn delete(&self, job: &JobRef) -> Result<()> {
        self.wait_until_stopped(job).await?;
        if self.options_of(job).await.is_ok_and(|options| options.keep_failed.is_some()) {
            for kept in self.running_attempts(job, None).await {
                LocalAgent::of(&job.uid, kept.index()).dismiss().await;
            }
        }
        self.store.mark_deleted(&job.uid).await
    }
}
