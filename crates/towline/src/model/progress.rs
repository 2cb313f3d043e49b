//! The progress of files on their way.

/// How far a transfer of files has got.
#[derive(Debug, Clone, Copy, PartialEq)]
#[non_exhaustive]
pub struct Transfer {
    /// What is being done.
    pub stage: Stage,
    /// The bytes so far.
    pub done: u64,
    /// The bytes in all, where that is known. The last report has it, equal to `done`.
    pub total: Option<u64>,
}

/// The stages of a [`Transfer`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Stage {
    /// Reading and compressing the files of `send`.
    Packing,
    /// Sending them to a pod.
    Sending,
    /// Bringing outputs back.
    Fetching,
}
