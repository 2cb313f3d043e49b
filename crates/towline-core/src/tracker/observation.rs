//! What a backend tells the tracker, and what the tracker asks of it.

use crate::view::{Ending, EventView, JobView, PodView};

/// Something that the backend has seen. "Could not ask" is never one.
#[derive(Debug, Clone)]
pub enum Observation {
    /// The Job as it is.
    Job(JobView),
    /// The Job as it was when it was deleted.
    JobDeleted(JobView),
    /// The cluster answered that the Job is not there.
    JobMissing,
    /// A pod as it is.
    Pod(PodView),
    /// A pod as it was when it was deleted.
    PodDeleted(PodView),
    /// All the pods that there are, as of a resource version.
    Pods(Vec<PodView>, Option<u64>),
    /// The agent in the pod with this UID says that its command has ended.
    CommandEnded(String, Ending),
    /// A warning about the Job or one of its pods.
    Warning(EventView),
    /// The Events of evictions have been read since these pods ended.
    EvictionsChecked(Vec<String>),
    /// Events may not be read.
    EventsForbidden,
}

/// Something that the tracker needs to know before it can decide.
#[derive(Debug, Clone, PartialEq)]
pub enum Question {
    /// Answer with [`Observation::Pods`], freshly listed.
    Pods,
    /// Answer with the Events of evictions, then [`Observation::EvictionsChecked`].
    Evictions(Vec<String>),
    /// Try to create the Job's pod as a dry run, and answer a refusal with a `FailedCreate` warning.
    Refusal,
}
