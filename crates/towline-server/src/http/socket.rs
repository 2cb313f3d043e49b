//! A caller's WebSocket, which lasts only as long as their token does. It queues nothing, so whoever reads slowly
//! holds back only their own sender.

use super::extract::Caller;
use crate::app::App;
use crate::error::{Problem, Result};
use axum::body::Body;
use axum::extract::Request;
use axum::http::header::SEC_WEBSOCKET_PROTOCOL;
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::response::Response;
use bytes::Bytes;
use futures::stream::{SplitSink, SplitStream};
use futures::{SinkExt, StreamExt};
use hyper::upgrade::{OnUpgrade, Upgraded};
use hyper_util::rt::TokioIo;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Mutex, OwnedSemaphorePermit};
use tokio::time::timeout;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::Role;
use towline::internal::{SOCKET_CHUNK, SocketEnding, SocketOrder, socket_config};

/// What a browser names beside its token, so that the reply need not repeat that.
const PROTOCOL: &str = "towline";
const TOKEN_CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// Pings keep proxies from closing a quiet socket, and show that a caller has gone.
const PING_INTERVAL: Duration = Duration::from_secs(20);
/// How long a caller may take to close its side. Closing ours first could make it lose the last message.
const LAST_WAIT: Duration = Duration::from_secs(5);

type Stream = WebSocketStream<TokioIo<Upgraded>>;

pub fn subprotocols(headers: &HeaderMap) -> impl Iterator<Item = &str> {
    let lists = headers.get_all(SEC_WEBSOCKET_PROTOCOL).iter().filter_map(|value| value.to_str().ok());
    lists.flat_map(|list| list.split(',')).map(str::trim)
}

/// A request for a WebSocket that can be granted.
pub struct Upgrade {
    app: Arc<App>,
    token_hash: String,
    connection: OnUpgrade,
    response: Response,
    room: OwnedSemaphorePermit,
}

/// What a caller has sent.
pub enum Received {
    Bytes(Bytes),
    Order(SocketOrder),
}

pub struct Socket {
    incoming: Mutex<SplitStream<Stream>>,
    outgoing: Mutex<SplitSink<Stream, Message>>,
}

impl Upgrade {
    pub fn of(app: Arc<App>, caller: &Caller, mut request: Request) -> Result<Self> {
        let mut response = create_response_with_body(&request, Body::empty).map_err(|error| {
            Problem::new(StatusCode::UPGRADE_REQUIRED, format!("this route takes only a WebSocket: {error}"))
        })?;
        if subprotocols(request.headers()).any(|protocol| protocol == PROTOCOL) {
            response.headers_mut().insert(SEC_WEBSOCKET_PROTOCOL, HeaderValue::from_static(PROTOCOL));
        }
        let room = app.shares.room_for_socket(&caller.name)?;
        let connection = hyper::upgrade::on(&mut request);
        Ok(Self { app, token_hash: caller.token_hash.clone(), connection, response, room })
    }

    /// Runs `work` on the socket, and then tells the caller its code or its problem.
    pub fn accept<Work>(self, work: impl FnOnce(Arc<Socket>) -> Work + Send + 'static) -> Response
    where
        Work: Future<Output = Result<i32>> + Send,
    {
        let Self { app, token_hash, connection, response, room } = self;
        tokio::spawn(async move {
            let _room = room;
            let Ok(connection) = connection.await else { return };
            let stream = Stream::from_raw_socket(TokioIo::new(connection), Role::Server, Some(socket_config())).await;
            let (outgoing, incoming) = stream.split();
            let socket = Arc::new(Socket { incoming: Mutex::new(incoming), outgoing: Mutex::new(outgoing) });
            let working = async { socket.end(work(socket.clone()).await).await };
            let revocation = tokio::select! {
                () = working => None,
                problem = await_revocation(&app, &token_hash) => Some(problem),
                () = socket.ping() => return,
                // To the caller that is a cut, and it goes on with another replica.
                () = app.signals.shutdown.cancelled() => return,
            };
            let closing = async {
                if let Some(problem) = revocation {
                    socket.end(Err(problem)).await;
                }
                while socket.receive().await.is_ok() {}
            };
            timeout(LAST_WAIT, closing).await.ok();
        });
        response
    }
}

async fn await_revocation(app: &App, token_hash: &str) -> Problem {
    loop {
        tokio::time::sleep(TOKEN_CHECK_INTERVAL).await;
        match app.auth.identify(token_hash).await {
            Err(problem) if !problem.is_transient() => return problem,
            _ => {}
        }
    }
}

fn closed() -> Problem {
    Problem::new(StatusCode::BAD_REQUEST, "the socket was closed")
}

impl Socket {
    /// It may be dropped and called again at any point.
    pub async fn receive(&self) -> Result<Received> {
        let mut incoming = self.incoming.lock().await;
        loop {
            match incoming.next().await.ok_or_else(closed)? {
                Ok(Message::Binary(bytes)) => return Ok(Received::Bytes(bytes)),
                Ok(Message::Text(text)) => {
                    let unreadable = |error| Problem::invalid(format!("a message cannot be understood: {error}"));
                    return serde_json::from_str(&text).map(Received::Order).map_err(unreadable);
                }
                Ok(Message::Close(_)) => return Err(closed()),
                Ok(_) => {}
                Err(error) => return Err(Problem::invalid(format!("the socket cannot be read: {error}"))),
            }
        }
    }

    async fn send_message(&self, message: Message) -> Result<()> {
        self.outgoing.lock().await.send(message).await.map_err(|_| closed())
    }

    /// Returns once the caller's connection has taken the bytes.
    pub async fn send(&self, mut bytes: Bytes) -> Result<()> {
        while !bytes.is_empty() {
            self.send_message(Message::Binary(bytes.split_to(bytes.len().min(SOCKET_CHUNK)))).await?;
        }
        Ok(())
    }

    /// Returns once the caller has gone.
    async fn ping(&self) {
        loop {
            tokio::time::sleep(PING_INTERVAL).await;
            if self.send_message(Message::Ping(Bytes::new())).await.is_err() {
                return;
            }
        }
    }

    async fn end(&self, result: Result<i32>) {
        let ending = match result {
            Ok(code) => SocketEnding::Exit { code },
            Err(problem) => SocketEnding::Error { status: problem.status(), message: problem.to_string() },
        };
        // A caller that has gone needs neither.
        self.send_message(Message::text(serde_json::json!(ending).to_string())).await.ok();
        self.send_message(Message::Close(None)).await.ok();
    }
}
