//! What to do before and after each connection to the log of one container run.
//!
//! The [`Cursor`] knows which lines are new. This knows when to ask again, and when to give up.

use super::failure::Failure;
use crate::cursor::{Close, Cursor, Next};
use crate::tracker::Run;
use jiff::Timestamp;
use std::time::Duration;

/// How long to wait for news of a run before asking for its log again.
pub const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How often the node may deny having a finished run's log before that is believed.
const MOST_DENIALS: u32 = 3;
/// A kubelet that has just started knows no pods for a while.
const MOST_DENIALS_OF_THE_POD: u32 = 10 * MOST_DENIALS;
/// How long the API server may fail to get a finished run's log from its node. A kubelet restarts in less.
const NODE_PATIENCE: Duration = Duration::from_secs(30);
/// A log of fewer lines is unlikely to have been rotated.
const FEW_LINES: u64 = 1000;

/// How one connection went.
#[derive(Debug, Clone, PartialEq)]
pub enum Outcome {
    /// It ran to its end, or was dropped for another.
    Closed(Close, Next),
    /// The node says that it has no such log, for now or for good.
    Denied(String),
    /// The request or the stream failed.
    Failed(Failure),
}

/// What follows a connection.
#[derive(Debug, Clone, PartialEq)]
pub enum Step {
    /// Open another at once.
    Reconnect,
    /// Open another once the run has changed, or after this long.
    AwaitChange(Duration),
    /// Open another after the wait that the failure calls for.
    BackOff(Failure),
    /// Nothing more is to be read.
    Done,
    /// The log cannot be read.
    Fail(Failure),
    /// The log is gone for this cause. Call [`LogReading::abandon`].
    Abandon(&'static str),
}

/// What the driver knew when a connection ended.
#[derive(Debug, Clone, Copy)]
pub struct Circumstances {
    /// Whether the connection followed the log, and did not just read to its present end.
    pub followed: bool,
    /// The time since reading began.
    pub elapsed: Duration,
    /// 1 with a few streams open in this process, and more with each further few.
    pub crowding: u32,
}

/// The reading of one log.
#[derive(Debug)]
pub struct LogReading {
    to_end: bool,
    patience: Duration,
    can_follow: bool,
    denials: u32,
    /// Whether the last stream ended well and nothing has gone wrong since, so that no line was missed.
    is_drained: bool,
    lines_at_open: u64,
    /// Whether the log of a container that stays has been given time to catch up with its agent.
    has_waited_for_lines: bool,
    /// When the server began to answer that it cannot get the finished run's log.
    unreachable_since: Option<Duration>,
}

/// Why the run's log can no longer be had, if that is so.
pub fn out_of_reach(run: &Run) -> Option<&'static str> {
    if run.is_gone {
        Some("the pod was deleted before its log was read to the end")
    } else if run.superseded_by > 1 {
        Some("the node keeps the log of only one earlier run")
    } else {
        None
    }
}

impl LogReading {
    /// Reads to the run's end through any outage, or else to the present, giving a server `patience`.
    pub fn new(to_end: bool, patience: Duration) -> Self {
        Self {
            to_end,
            patience,
            can_follow: to_end,
            denials: 0,
            is_drained: false,
            lines_at_open: 0,
            has_waited_for_lines: false,
            unreachable_since: None,
        }
    }

    /// Whether the next connection should follow the log.
    pub fn should_follow(&self, run: &Run) -> bool {
        self.can_follow && !run.is_over
    }

    /// Starts a connection, and says how many lines from the end to ask for; none means the whole file.
    pub fn open(&mut self, cursor: &mut Cursor, run: &Run, now: Timestamp) -> Option<u64> {
        let tail = cursor.open(now);
        cursor.expect_lines(run.lines_written);
        self.lines_at_open = cursor.position().lines;
        if run.may_restart && run.is_over && (self.is_drained || self.lines_at_open < FEW_LINES) {
            // The kubelet may be further along than the API shows, and the name then means a later run.
            cursor.expect_same_file();
        }
        tail
    }

    /// Ends a stream, which the server ended (true) or the driver dropped (false). `run` is as it was at `open`.
    pub fn close(
        &mut self,
        cursor: &mut Cursor,
        run: &Run,
        streamed: Result<bool, Failure>,
        now: Timestamp,
    ) -> Outcome {
        if cursor.position().lines > self.lines_at_open {
            self.is_drained = false;
        }
        let may_lag = self.to_end && run.is_staying && cursor.missing_lines() > 0;
        let how = match streamed {
            Ok(true) if may_lag && !std::mem::replace(&mut self.has_waited_for_lines, true) => Close::Ended,
            Ok(true) if run.is_over => Close::Complete,
            Ok(true) => Close::Ended,
            _ => Close::Cut,
        };
        let next = cursor.close(how, now);
        match streamed {
            Ok(_) => Outcome::Closed(how, next),
            Err(failure) => Outcome::Failed(failure),
        }
    }

    /// Whether this failure is a lack of permission that the user should hear of while reading goes on.
    pub fn tolerates_refusal(&self, failure: &Failure) -> bool {
        failure.code() == Some(403) && (self.to_end || self.denials == 0)
    }

    /// Decides what follows a connection.
    pub fn step(&mut self, outcome: Outcome, run: &Run, circumstances: Circumstances) -> Step {
        let Circumstances { followed, elapsed, crowding } = circumstances;
        let is_node_silent = run.is_over && matches!(&outcome, Outcome::Failed(failure) if failure.code() >= Some(500));
        self.unreachable_since = is_node_silent.then(|| self.unreachable_since.unwrap_or(elapsed));
        if self.unreachable_since.is_some_and(|since| elapsed >= since + NODE_PATIENCE) {
            return Step::Abandon("the cluster cannot get the log from its node");
        }
        match outcome {
            // The node has run out of inotify watches, which only following needs.
            Outcome::Closed(_, Next::NodeError(error)) if error.contains("fsnotify") => {
                self.can_follow = false;
                Step::Reconnect
            }
            Outcome::Closed(_, Next::NodeError(denial)) | Outcome::Denied(denial) => self.denied(denial, run),
            Outcome::Closed(Close::Complete, Next::Continue) => Step::Done,
            Outcome::Closed(Close::Ended, Next::Continue) if !self.to_end => Step::Done,
            Outcome::Closed(Close::Ended, Next::Continue) => {
                // The container has probably ended, and the watch is about to say so.
                // Hundreds that end together must not all ask again while that news is on its way.
                self.is_drained = followed;
                Step::AwaitChange(if followed { POLL_INTERVAL * crowding.min(15) } else { POLL_INTERVAL })
            }
            Outcome::Closed(..) => Step::Reconnect,
            Outcome::Failed(failure) if self.tolerates_refusal(&failure) => {
                self.is_drained = false;
                self.denied(failure.to_string(), run)
            }
            Outcome::Failed(failure) if !self.to_end && !failure.is_worth_retrying(elapsed, self.patience) => {
                Step::Fail(failure)
            }
            Outcome::Failed(failure) => {
                self.is_drained = false;
                Step::BackOff(failure)
            }
        }
    }

    /// A run that is followed and still goes on may yet get a log, so no denial counts against it.
    fn denied(&mut self, denial: String, run: &Run) -> Step {
        if run.is_over || !self.to_end {
            self.denials += 1;
        }
        let is_pod_unknown = denial.contains("could not find the requested resource");
        if is_pod_unknown && self.denials < MOST_DENIALS_OF_THE_POD {
            Step::AwaitChange(POLL_INTERVAL)
        } else if self.denials < MOST_DENIALS {
            Step::AwaitChange(if run.is_over { POLL_INTERVAL / 5 } else { POLL_INTERVAL })
        } else if !run.is_over {
            Step::Fail(Failure::status(400, denial))
        } else if denial.contains("forbidden") {
            Step::Fail(Failure::status(403, denial))
        } else {
            Step::Abandon("the node removed the log before it was read to the end")
        }
    }

    /// Ends a log that is gone, with a gap unless its last stream ran to its end.
    pub fn abandon(&self, cursor: &mut Cursor, run: &Run, cause: &str, now: Timestamp) {
        let cause = if self.is_drained { None } else { Some(cause) };
        cursor.expect_lines(run.lines_written);
        cursor.abandon(cause, run.finished.unwrap_or(now));
    }
}
