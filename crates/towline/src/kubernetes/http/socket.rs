//! The API's WebSocket protocol for exec and port forwarding. The first byte of each message names its channel.

use super::api::Api;
use super::request::Request;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{Sink, SinkExt, StreamExt, future};
use std::pin::Pin;
use std::task::{Context, Poll};
use tokio_tungstenite::tungstenite::Message;
use towline_core::lifecycle::failure::Failure;

/// Takes a channel and bytes for it.
pub type Outgoing = Pin<Box<dyn Sink<(u8, Vec<u8>), Error = Failure> + Send>>;

pub struct Socket {
    /// It ends when the server closes the socket, and gives an error if that is cut.
    pub incoming: BoxStream<'static, Result<(u8, Bytes), Failure>>,
    pub outgoing: Outgoing,
    /// Whether a channel can be closed by itself, as from Kubernetes 1.30 on.
    pub can_close_channels: bool,
}

pub fn broke() -> Failure {
    Failure::broken("the connection broke")
}

/// Unlike `sink_map_err`, it may be used again after an error.
struct Writer<Messages>(Messages);

impl<Messages: Sink<Message> + Unpin> Sink<(u8, Vec<u8>)> for Writer<Messages> {
    type Error = Failure;

    fn poll_ready(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.0.poll_ready_unpin(context).map_err(|_| broke())
    }

    fn start_send(mut self: Pin<&mut Self>, (channel, bytes): (u8, Vec<u8>)) -> Result<(), Failure> {
        self.0.start_send_unpin(Message::binary([&[channel], &bytes[..]].concat())).map_err(|_| broke())
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.0.poll_flush_unpin(context).map_err(|_| broke())
    }

    fn poll_close(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<(), Failure>> {
        self.0.poll_close_unpin(context).map_err(|_| broke())
    }
}

impl Socket {
    pub async fn open(api: &Api, request: &Request) -> Result<Self, Failure> {
        let connection = api.upgrade(request).await?;
        let can_close_channels = connection.supports_stream_close();
        let (outgoing, incoming) = connection.into_stream().split();
        let read = |message| match message {
            Ok(Message::Binary(bytes)) => bytes.first().map(|channel| Ok((*channel, bytes.slice(1..)))),
            Ok(_) => None,
            Err(_) => Some(Err(broke())),
        };
        Ok(Self {
            incoming: incoming.filter_map(move |message| future::ready(read(message))).boxed(),
            outgoing: Box::pin(Writer(outgoing)),
            can_close_channels,
        })
    }
}
