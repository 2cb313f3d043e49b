//! The ways in which a user names a job.

use towline_core::status::Kind;
use towline_core::syntax::names;
use towline_core::{InputError, quoted};

/// A job as a user names it.
#[derive(Debug, Clone, PartialEq)]
pub enum JobName {
    Of(Kind, String),
    /// The newest Job of a CronJob.
    NewestOf(String),
}

impl JobName {
    pub fn parse(text: &str) -> Result<Self, InputError> {
        let (kind, name) = text.split_once('/').unwrap_or(("job", text));
        let name = names::object_name(name)?.to_owned();
        match kind.to_lowercase().trim_end_matches(".batch") {
            "job" | "jobs" => Ok(Self::Of(Kind::Job, name)),
            "pod" | "pods" | "po" => Ok(Self::Of(Kind::Pod, name)),
            "cronjob" | "cronjobs" | "cj" => Ok(Self::NewestOf(name)),
            _ => Err(InputError::expected(text, "NAME, job/NAME, pod/NAME or cronjob/NAME")),
        }
    }
}

impl std::fmt::Display for JobName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Of(kind, name) => write!(formatter, "{} {}", kind.to_string().to_lowercase(), quoted(name)),
            Self::NewestOf(name) => write!(formatter, "job of cronjob {}", quoted(name)),
        }
    }
}
