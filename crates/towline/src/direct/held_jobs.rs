//! Removes a finished job that an injected container keeps running.

use super::backends::Direct;
use crate::connection::HeldJobs;
use crate::error::{Error, ErrorKind, Result};
use async_trait::async_trait;
use jiff::Timestamp;
use std::time::Duration;
use tokio::time::Instant;
use towline_core::status::Verdict;
use towline_core::tracker::{JobRef, Tracker};

/// How long the container that holds a job's outputs may take to end, once it has been told to.
const HOLDER_EXIT: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(300);

#[async_trait]
impl HeldJobs for Direct {
    async fn release(&self, job: &JobRef, verdict: &Verdict, has_fetched: bool) -> Result<()> {
        let backend = self.backend_of(job).await?;
        let start = Instant::now();
        loop {
            // The status that named the container may be a stored one, and long out of date.
            let mut tracker = Tracker::new(job.clone(), &Default::default());
            backend.snapshot(&mut tracker).await?;
            let Some(meta) = tracker.meta().filter(|meta| meta.deleted.is_none()) else { return Ok(()) };
            let is_ours = meta.submission.is_some();
            let holds_outputs = tracker.holds_outputs();
            let status = tracker.into_status(Timestamp::now()).unwrap_or_default();
            if status.state.is_final() && status.held_by.is_empty() {
                return Ok(());
            }
            if !is_ours {
                return Err(Error::new(ErrorKind::Refused, "it is not a job that Towline started"));
            }
            if !holds_outputs {
                return backend.begin_stop(job, verdict).await;
            }
            if !has_fetched || start.elapsed() > HOLDER_EXIT {
                return Err(Error::new(ErrorKind::Refused, "it is kept for --fetch or --keep-failed"));
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}
