//! The options for following a job.

use crate::model::{FollowScope, Logs};
use crate::sinks::Sink;
use std::time::Duration;
use towline_core::output::Source;

/// What [`crate::JobHandle::updates`] gives. The default is everything, from the first line to the end.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct Follow {
    pub(crate) present_only: bool,
    pub(crate) logs: Logs,
    pub(crate) sinks: Vec<Sink>,
    pub(crate) until_main_ends: bool,
    pub(crate) timeout: Option<Duration>,
    pub(crate) tail: Option<usize>,
    pub(crate) since: Option<Duration>,
    pub(crate) log_fraction: Option<f64>,
    /// How much of the timeout had passed before following began.
    pub(crate) waited: Duration,
    container: Option<String>,
    attempt: Option<u32>,
    pub(crate) index: Option<u32>,
}

impl Follow {
    /// Gives what there is now, without waiting for the job to end.
    pub fn present_only(mut self, present_only: bool) -> Self {
        self.present_only = present_only;
        self
    }

    /// Also sends each event to `sink`, which is flushed when the job ends. Each call adds one.
    pub fn sink(mut self, sink: Sink) -> Self {
        self.sinks.push(sink);
        self
    }

    /// Stores the output, but does not give it.
    pub fn quietly(mut self) -> Self {
        self.logs = Logs::StoreOnly;
        self
    }

    /// Does not read the output at all.
    pub fn without_logs(mut self) -> Self {
        self.logs = Logs::Skip;
        self
    }

    /// Reads only this share of the pods, from 0 to 1, and the last lines of the others that fail.
    /// The default is the job's own `log_fraction` for its submitter, and else all.
    pub fn log_fraction(mut self, share: f64) -> Self {
        self.log_fraction = Some(share);
        self
    }

    /// Ends with the main container's result, even if other containers hold the job. They are left running.
    pub fn until_main_ends(mut self, until_main_ends: bool) -> Self {
        self.until_main_ends = until_main_ends;
        self
    }

    /// Ends with [`crate::ErrorKind::TimedOut`] after this long. The job goes on.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.timeout = Some(timeout);
        self
    }

    /// Of the lines that there are now, only the last.
    pub fn tail(mut self, lines: usize) -> Self {
        self.tail = Some(lines);
        self
    }

    /// Only lines that are at most this old.
    pub fn since(mut self, age: Duration) -> Self {
        self.since = Some(age);
        self
    }

    /// Only this container's lines.
    pub fn container(mut self, name: impl Into<String>) -> Self {
        self.container = Some(name.into());
        self
    }

    /// Only this attempt's lines, counted from 1.
    pub fn attempt(mut self, attempt: u32) -> Self {
        self.attempt = Some(attempt);
        self
    }

    /// Only the lines of this task of an indexed job.
    pub fn index(mut self, index: u32) -> Self {
        self.index = Some(index);
        self
    }

    /// What has to be read to give this.
    pub(crate) fn scope(&self) -> FollowScope {
        FollowScope {
            to_end: !self.present_only,
            logs: self.logs,
            log_fraction: self.log_fraction.filter(|share| *share < 1.0),
            index: self.index,
            marks_caught_up: self.tail.is_some(),
        }
    }

    pub(crate) fn is_narrowed(&self) -> bool {
        self.container.is_some() || self.attempt.is_some() || self.index.is_some()
    }

    pub(crate) fn wants_container(&self, name: &str) -> bool {
        self.container.as_ref().is_none_or(|wanted| wanted == name)
    }

    pub(crate) fn wants(&self, source: &Source) -> bool {
        self.wants_container(&source.container)
            && (self.container.is_some() || !source.is_injected)
            && self.attempt.is_none_or(|wanted| wanted == source.attempt)
            && self.index.is_none_or(|wanted| Some(wanted) == source.index)
    }
}
