//! A WebSocket to one of the service's routes.

use super::api::{Retry, ServiceApi, cause_of, refusal};
use crate::error::{Error, ErrorKind, Result};
use crate::wire::{ProblemDocument, SocketEnding, SocketOrder, socket_config};
use bytes::Bytes;
use futures::stream::{SplitSink, SplitStream};
use futures::{SinkExt, StreamExt};
use reqwest::{Method, StatusCode, Upgraded};
use serde::Serialize;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::sync::Mutex;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::Role;

const CHUNK: usize = 64 << 10;

pub type Outgoing = SplitSink<WebSocketStream<Upgraded>, Message>;
pub struct Incoming(SplitStream<WebSocketStream<Upgraded>>);

/// What comes from the service.
pub enum Received {
    Bytes(Bytes),
    Ending(SocketEnding),
    Cut,
}

/// Opens the socket of a job's route. The token goes in a header, as in any request.
pub async fn open(
    api: &ServiceApi,
    retry: Retry,
    (job, route): (&str, &str),
    query: &impl Serialize,
) -> Result<(Outgoing, Incoming)> {
    let request = || {
        api.request(Method::GET, &["jobs", job, route], query)
            .header("connection", "upgrade")
            .header("upgrade", "websocket")
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", generate_key())
    };
    let stream = api.send(retry, request).await?.upgrade().await.map_err(|error| {
        let message = format!("the service at {} takes no WebSocket: {}", api.origin(), cause_of(error));
        Error::new(ErrorKind::Unreachable, message)
    })?;
    let (outgoing, incoming) =
        WebSocketStream::from_raw_socket(stream, Role::Client, Some(socket_config())).await.split();
    Ok((outgoing, Incoming(incoming)))
}

impl Incoming {
    /// It may be dropped and called again at any point.
    pub async fn next(&mut self) -> Received {
        loop {
            match self.0.next().await {
                Some(Ok(Message::Binary(bytes))) => return Received::Bytes(bytes),
                Some(Ok(Message::Text(text))) => {
                    return serde_json::from_str(&text).map_or(Received::Cut, Received::Ending);
                }
                Some(Ok(Message::Close(_)) | Err(_)) | None => return Received::Cut,
                Some(Ok(_)) => {}
            }
        }
    }
}

/// The error in a socket's last message.
pub fn error_of(status: u16, message: String) -> Error {
    let status = StatusCode::from_u16(status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    refusal(status, ProblemDocument { detail: message, ..ProblemDocument::default() })
}

pub fn cut() -> Error {
    Error::new(ErrorKind::Unknown, "the connection to the service was cut")
}

/// If it cannot be sent, the receiving side says why.
pub async fn say(outgoing: &Mutex<Outgoing>, order: &SocketOrder) {
    outgoing.lock().await.send(Message::text(serde_json::json!(order).to_string())).await.ok();
}

/// Sends all that `input` has, or as much as the socket takes.
pub async fn send_all(mut input: impl AsyncRead + Unpin, outgoing: &Mutex<Outgoing>) {
    let mut buffer = vec![0; CHUNK];
    while let Ok(length @ 1..) = input.read(&mut buffer).await {
        if outgoing.lock().await.send(Message::binary(buffer[..length].to_vec())).await.is_err() {
            return;
        }
    }
}
