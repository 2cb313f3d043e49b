//! What following a job gives.

use towline_core::event::Event;
use towline_core::output::{Gap, Output};
use towline_core::status::{JobStatus, Notice};

/// One thing that happened to a job.
#[derive(Debug, Clone)]
#[non_exhaustive]
pub enum Update {
    /// Lines of output.
    Output(Output),
    /// Output may be missing here.
    Gap(Gap),
    /// The job or one of its pods changed its phase.
    Event(Box<Event>),
    /// The job's status changed, and it has not ended.
    Status(Box<JobStatus>),
    /// Something to tell the user, such as a retry.
    Notice(Notice),
    /// The job has ended, and all its output has come. Nothing follows.
    Finished(Box<JobStatus>),
}
