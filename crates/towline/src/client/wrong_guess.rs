//! Notices a job that never got to its command, since a guess about its agent was wrong.

use super::job::Job;
use crate::error::{Error, Result};
use crate::model::{FollowScope, Logs};
use crate::store::frame::Entry;
use futures::TryStreamExt;
use towline_core::lifecycle::agent::{has_failed_to_start, is_format_error};
use towline_core::output::Output;
use towline_core::status::{JobStatus, Reason};

/// Whether this is all that a runtime writes for an agent of another architecture.
pub fn is_runtime_complaint(output: &Output) -> bool {
    output.lines().all(|line| is_format_error(&line.text()))
}

async fn starts_with_complaint(job: &Job) -> Result<bool> {
    let scope =
        FollowScope { to_end: false, logs: Logs::default(), log_fraction: None, index: None, marks_caught_up: false };
    let mut entries = job.connection.follow.entries(&job.reference, scope).await?;
    while let Some(entry) = entries.try_next().await? {
        if let Entry::Output(output) = entry {
            return Ok(is_runtime_complaint(&output));
        }
    }
    Ok(false)
}

/// Remembers how the guess for a job that has ended turned out. If it was wrong, the job is removed, and the error
/// tells its submitter to start it again.
pub async fn check(job: &Job, status: &JobStatus) -> Result<()> {
    let Some(guess) = &job.guess else { return Ok(()) };
    let has_complaint = has_failed_to_start(status, true) && starts_with_complaint(job).await.unwrap_or(false);
    if !has_failed_to_start(status, has_complaint) {
        if status.usage.is_some() {
            guess.note(true, false);
        }
        return Ok(());
    }
    guess.note(status.usage.is_some(), true);
    // A job that cannot be removed keeps its name, and its failure stands.
    if job.connection.control.delete(&job.reference, true).await.is_err() {
        return Ok(());
    }
    let cause = match status.usage {
        Some(_) => "the image's user cannot write where its files go",
        None => "the agent did not run on its node",
    };
    job.notices().info(format!("{cause}, so job {} is started again; its command had not run", job.name()));
    Err(Error::refused(Reason::AgentFailed, cause).asking_for_restart())
}
