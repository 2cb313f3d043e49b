//! How much of a job is followed.

/// What to do with a job's output.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub enum Logs {
    #[default]
    Deliver,
    StoreOnly,
    Skip,
}

/// How far to follow a job, and which of its logs to read.
#[derive(Debug, Clone, Copy)]
pub struct FollowScope {
    /// To the job's end, and not only to the present.
    pub to_end: bool,
    pub logs: Logs,
    /// The share of its pods whose logs are read in full, if not all.
    pub log_fraction: Option<f64>,
    /// The one task whose logs are read, if not all.
    pub index: Option<u32>,
    /// Whether the consumer wants to know when all that exists now has come.
    pub marks_caught_up: bool,
}

impl FollowScope {
    /// Whether any log is read.
    pub fn reads_logs(&self) -> bool {
        self.logs != Logs::Skip
    }

    /// Whether every log is read in full.
    pub fn reads_all_logs(&self) -> bool {
        self.reads_logs() && self.log_fraction.is_none() && self.index.is_none()
    }
}
