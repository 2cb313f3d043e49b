//! Reaches an agent through the service. A session outlasts any one connection, and so any one replica.

use super::api::{Retry, ServiceApi};
use super::socket::{self, Incoming, Received};
use crate::agent::{Channel, Connector, SessionError};
use crate::error::ErrorKind;
use crate::wire::{AgentQuery, SOCKET_CHUNK, SocketEnding};
use async_trait::async_trait;
use bytes::Bytes;
use futures::{SinkExt, StreamExt, stream};
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio_tungstenite::tungstenite::Message;
use towline_core::lifecycle::failure::Failure;
use towline_core::lifecycle::transfer::{Step, TransferTries};

const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub struct RelayedAgent {
    pub api: Arc<ServiceApi>,
    pub job: String,
    pub container: String,
}

fn broke() -> Failure {
    Failure::broken("the connection to the service broke")
}

async fn next_bytes(mut incoming: Incoming) -> Result<Option<(Bytes, Incoming)>, Failure> {
    match incoming.next().await {
        Received::Bytes(bytes) => Ok(Some((bytes, incoming))),
        Received::Ending(SocketEnding::Exit { .. }) => Ok(None),
        Received::Ending(SocketEnding::Error { status: 500.., message }) => Err(Failure::broken(message)),
        // As a failure of a cluster's, 401 would lose its words.
        Received::Ending(SocketEnding::Error { status: 401, message }) => Err(Failure::status(403, message)),
        Received::Ending(SocketEnding::Error { status, message }) => Err(Failure::status(status, message)),
        Received::Cut => Err(broke()),
    }
}

async fn send(mut outgoing: socket::Outgoing, frames: Vec<u8>) -> Result<socket::Outgoing, Failure> {
    let mut rest = Bytes::from(frames);
    while !rest.is_empty() {
        let chunk = rest.split_to(rest.len().min(SOCKET_CHUNK));
        outgoing.send(Message::Binary(chunk)).await.map_err(|_| broke())?;
    }
    Ok(outgoing)
}

#[async_trait]
impl Connector for RelayedAgent {
    fn silence(&self) -> Duration {
        self.api.timeouts.request.max(2 * towline_protocol::HEARTBEAT_INTERVAL)
    }

    async fn connect(&self, tries: &mut TransferTries, last: Option<Failure>) -> Result<Channel, SessionError> {
        if let Some(failure) = last {
            match failure.code() {
                Some(410) => return Err(SessionError::Ended),
                Some(403) => return Err(SessionError::Denied(socket::error_of(403, failure.to_string()))),
                _ if tries.failed(&failure, true, Instant::now()) == Step::GiveUp => {
                    return Err(SessionError::Failed(failure));
                }
                _ => tokio::time::sleep(RETRY_PAUSE).await,
            }
        }
        let query = AgentQuery { container: self.container.clone() };
        match socket::open(&self.api, Retry::Forever, (&self.job, "agent"), &query).await {
            Ok((outgoing, incoming)) => Ok(Channel {
                incoming: stream::try_unfold(incoming, next_bytes).fuse().boxed(),
                outgoing: Box::pin(futures::sink::unfold(outgoing, send)),
            }),
            Err(error) if error.kind() == ErrorKind::NotFound => Err(SessionError::Ended),
            Err(error) => Err(SessionError::Denied(error)),
        }
    }
}
