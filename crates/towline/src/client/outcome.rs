//! How a job ended, for a program.

use jiff::Timestamp;
use towline_core::output::{Line, Source};
use towline_core::status::{JobStatus, Reason, State, exit};

/// A job's end. [`Self::check`] turns anything but success into an error.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
#[must_use = "the job may have failed"]
#[non_exhaustive]
pub struct Outcome {
    /// Its final status.
    pub status: JobStatus,
    /// The last 20 lines of its output.
    pub last_lines: Vec<String>,
}

impl Outcome {
    /// Whether it did all its work.
    pub fn is_success(&self) -> bool {
        self.status.state == State::Succeeded
    }

    /// What `towline run` would exit with.
    pub fn exit_code(&self) -> i32 {
        self.status.exit_code.unwrap_or(exit::NO_CODE)
    }

    /// The status of a job that succeeded.
    pub fn check(self) -> Result<JobStatus, JobFailed> {
        if self.is_success() {
            return Ok(self.status);
        }
        Err(JobFailed {
            exit_code: self.exit_code(),
            reason: self.status.reason,
            last_lines: self.last_lines,
            status: Box::new(self.status),
        })
    }
}

/// A job that failed, was cancelled or was lost.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("job {} {}: {}", status.name, status.state, status.message.as_deref().unwrap_or_default())]
#[non_exhaustive]
pub struct JobFailed {
    /// What `towline run` would exit with.
    pub exit_code: i32,
    /// Why it did not succeed.
    pub reason: Option<Reason>,
    /// The last 20 lines of its output.
    pub last_lines: Vec<String>,
    /// Its final status.
    pub status: Box<JobStatus>,
}

/// A [`Line`] that owns its parts.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct OwnedLine {
    /// Where it comes from.
    pub source: Source,
    /// When it was written.
    pub time: Timestamp,
    /// Its bytes, without the newline.
    pub bytes: Vec<u8>,
}

impl OwnedLine {
    /// Its text. Bytes that are not UTF-8 are replaced.
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        String::from_utf8_lossy(&self.bytes)
    }
}

impl From<Line<'_>> for OwnedLine {
    fn from(line: Line<'_>) -> Self {
        Self { source: line.source.clone(), time: line.time(), bytes: line.content().to_vec() }
    }
}
