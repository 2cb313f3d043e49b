//! The ways in which a request to the API server fails, and how long it is worth repeating.

use std::fmt;
use std::time::Duration;

/// How long a command keeps trying a cluster that it cannot connect to.
const CONNECT_PATIENCE: Duration = Duration::from_secs(3);

/// How long it keeps trying an admission webhook that is down, in case that is only restarting.
const WEBHOOK_PATIENCE: Duration = Duration::from_secs(5);

const OTHER_CLUSTER: &str = "another cluster than the job's own answers at its address";

/// Why a request brought no good reply.
#[derive(Debug, Clone, PartialEq)]
pub enum Failure {
    /// The server answered with an error.
    Status {
        /// The HTTP status.
        code: u16,
        /// What the server said.
        message: String,
        /// How long it asked to be left alone.
        retry_after: Option<Duration>,
    },
    /// No answer came.
    Connection {
        /// What went wrong.
        cause: String,
        /// Whether the request went out, so that it may have been carried out.
        was_sent: bool,
    },
    /// There are no credentials to send.
    Credentials(String),
}

impl Failure {
    /// An answer that asks for no pause.
    pub fn status(code: u16, message: impl Into<String>) -> Self {
        Self::Status { code, message: message.into(), retry_after: None }
    }

    /// A connection that failed after the request went out.
    pub fn broken(cause: impl Into<String>) -> Self {
        Self::Connection { cause: cause.into(), was_sent: true }
    }

    /// The failure of asking the cluster `answering` about a job of the cluster `own`, if they are known to differ.
    pub fn unless_same_cluster(own: Option<&str>, answering: Option<&str>) -> Result<(), Self> {
        match own.zip(answering) {
            Some((own, answering)) if own != answering => {
                Err(Self::Connection { cause: OTHER_CLUSTER.to_owned(), was_sent: false })
            }
            _ => Ok(()),
        }
    }

    /// Whether another cluster than the job's own has answered.
    pub fn is_other_cluster(&self) -> bool {
        matches!(self, Self::Connection { cause, .. } if cause == OTHER_CLUSTER)
    }

    /// The HTTP status, if the server answered.
    pub fn code(&self) -> Option<u16> {
        match self {
            Self::Status { code, .. } => Some(*code),
            _ => None,
        }
    }

    /// Whether the server found fault with the object itself.
    pub fn is_invalid(&self) -> bool {
        matches!(self.code(), Some(400 | 413 | 422))
    }

    /// Whether the API server itself says that an object is not there. A proxy's 404 says nothing.
    pub fn is_absence(&self) -> bool {
        matches!(self, Self::Status { code: 404, message, .. } if message.ends_with("\" not found"))
    }

    /// Whether a create found an object of that name. Any other 409 has created nothing.
    pub fn is_name_taken(&self) -> bool {
        matches!(self, Self::Status { code: 409, message, .. } if message.contains("already exists"))
    }

    /// Whether a quota's bookkeeping was not up to date, which passes within moments.
    pub fn is_quota_unsettled(&self) -> bool {
        match self {
            Self::Status { code: 409, message, .. } => message.contains("cannot be fulfilled on resourcequotas"),
            Self::Status { code: 403, message, .. } => message.contains("status unknown for quota"),
            _ => false,
        }
    }

    /// The name of the admission webhook that the server could not call.
    pub fn broken_webhook(&self) -> Option<&str> {
        let Self::Status { message, .. } = self else { return None };
        let (_, rest) = message.split_once("failed calling webhook \"")?;
        rest.split('"').next()
    }

    /// Whether an admission webhook or policy said no. It may choose any status for that.
    pub fn is_denial(&self) -> bool {
        let Self::Status { message, .. } = self else { return false };
        message.contains("\" denied the request") || message.contains("' denied request")
    }

    /// Whether the same request may succeed later.
    pub fn is_transient(&self) -> bool {
        let is_trouble = matches!(self, Self::Connection { .. } | Self::Status { code: 408 | 429 | 500.., .. });
        (is_trouble && !self.is_denial()) || self.is_quota_unsettled()
    }

    /// Whether a change may have been made all the same. Admission comes before any change.
    pub fn is_ambiguous(&self) -> bool {
        let is_from_admission = self.is_denial() || self.broken_webhook().is_some();
        !is_from_admission
            && matches!(self, Self::Connection { was_sent: true, .. } | Self::Status { code: 408 | 500.., .. })
    }

    /// Whether to try again after `elapsed`. A server that answers is given `patience`, and a silent one less.
    pub fn is_worth_retrying(&self, elapsed: Duration, patience: Duration) -> bool {
        let limit = match self {
            _ if self.broken_webhook().is_some() => WEBHOOK_PATIENCE,
            Self::Status { retry_after, .. } => patience.saturating_add(retry_after.unwrap_or_default()),
            _ => CONNECT_PATIENCE,
        };
        self.is_transient() && elapsed < limit
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Status { code: 401, .. } => formatter.write_str("the cluster does not accept your credentials"),
            Self::Status { code: code @ (429 | 500..), message, .. } => {
                write!(formatter, "the server answers {code}: {message}")
            }
            Self::Status { message: text, .. } | Self::Connection { cause: text, .. } => formatter.write_str(text),
            Self::Credentials(cause) => write!(formatter, "your credentials cannot be loaded: {cause}"),
        }
    }
}
