//! The library's one error type.

use towline_core::InputError;
use towline_core::lifecycle::collision::Refusal;
use towline_core::status::Reason;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// What kind of thing went wrong. A job that fails is a result, not an error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The input was rejected before anything was created.
    Invalid,
    /// There is no such job.
    NotFound,
    /// The cluster, or a rule such as `if-exists`, refused.
    Refused,
    /// No cluster could be reached, and nothing was changed.
    Unreachable,
    /// The job may exist and may be running, but cannot be seen.
    Unknown,
    /// A timeout ran out.
    TimedOut,
    /// The store cannot be used.
    Store,
}

/// Says which step failed, on what, and why. It never holds the value of a variable.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    reason: Option<Reason>,
    message: String,
    hint: Option<String>,
    asks_for_restart: bool,
}

impl Error {
    #[doc(hidden)]
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        let reason = (kind == ErrorKind::Unreachable).then_some(Reason::Unreachable);
        Self { kind, reason, message: message.into(), hint: None, asks_for_restart: false }
    }

    #[doc(hidden)]
    pub fn with_hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }

    pub(crate) fn refused(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason: Some(reason), ..Self::new(ErrorKind::Refused, message) }
    }

    pub(crate) fn name_taken(refusal: Refusal) -> Self {
        Self::refused(refusal.reason, refusal.message).with_hint(refusal.hint)
    }

    pub(crate) fn with_kind(mut self, kind: ErrorKind) -> Self {
        self.kind = kind;
        self
    }

    pub(crate) fn asking_for_restart(self) -> Self {
        Self { asks_for_restart: true, ..self }
    }

    /// Whether the job was removed before its command ran, and is to be submitted again.
    #[doc(hidden)]
    pub fn asks_for_restart(&self) -> bool {
        self.asks_for_restart
    }

    pub(crate) fn map_message(mut self, change: impl FnOnce(String) -> String) -> Self {
        self.message = change(self.message);
        self
    }

    /// What kind of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The reason, in the terms of a job's status, where one fits.
    pub fn reason(&self) -> Option<Reason> {
        self.reason
    }

    /// What to try.
    pub fn hint(&self) -> Option<&str> {
        self.hint.as_deref()
    }
}

impl From<InputError> for Error {
    fn from(error: InputError) -> Self {
        Self { hint: error.hint, ..Self::invalid(error.message) }
    }
}

/// An error with all its causes, each said once.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(|cause| cause.to_string()) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// The error of a caller's own callback.
pub type CallbackError = Box<dyn std::error::Error + Send + Sync>;
