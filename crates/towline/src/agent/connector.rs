//! What a backend provides for reaching an agent.

use crate::error::{Error, ErrorKind};
use async_trait::async_trait;
use bytes::Bytes;
use futures::Sink;
use futures::stream::BoxStream;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;
use towline_core::lifecycle::failure::Failure;
use towline_core::lifecycle::transfer::TransferTries;
use towline_core::status::Reason;
use towline_protocol::Refusal;

/// The way to one agent.
pub type Agent = Arc<dyn Connector>;

#[async_trait]
pub trait Connector: Send + Sync {
    /// How long a connection may be silent before it counts as dead.
    fn silence(&self) -> Duration;

    /// Opens a connection, riding out what may pass. `last` is why the one before it ended.
    async fn connect(&self, tries: &mut TransferTries, last: Option<Failure>) -> Result<Channel, SessionError>;
}

/// One connection. It may be cut at any byte.
pub struct Channel {
    pub incoming: BoxStream<'static, Result<Bytes, Failure>>,
    pub outgoing: Pin<Box<dyn Sink<Vec<u8>, Error = Failure> + Send>>,
}

/// Why a session cannot go on.
#[derive(Debug, Clone)]
pub enum SessionError {
    /// The agent is no longer there.
    Ended,
    Refused(Refusal),
    Failed(Failure),
    /// The service that relays it does not let the caller in.
    Denied(Error),
}

impl From<SessionError> for Error {
    fn from(error: SessionError) -> Self {
        match error {
            SessionError::Denied(error) => error,
            SessionError::Ended => Self::new(ErrorKind::NotFound, "its container has ended"),
            SessionError::Refused(Refusal::Expired) => {
                Self::new(ErrorKind::TimedOut, "the connection was down for so long that its agent gave up waiting")
            }
            SessionError::Refused(_) => Self::new(ErrorKind::Refused, "it is not waiting for that"),
            SessionError::Failed(failure) if failure.code() == Some(403) => {
                Self::refused(Reason::Forbidden, failure.to_string())
                    .with_hint("ask for the verbs create and get on pods/exec")
            }
            SessionError::Failed(failure) => Self::new(ErrorKind::Unknown, failure.to_string()),
        }
    }
}
