//! Passes bytes between a caller's socket and a container: its agent, a process in it, or one of its ports.

use super::socket::{Received, Socket};
use crate::error::{Problem, Result};
use crate::jobs::Entrance;
use crate::model::Action;
use axum::http::StatusCode;
use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use std::future::pending;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::time::timeout;
use towline::Process;
use towline::internal::{Channel, START_SHELL, STDERR, STDOUT, SessionError, SocketOrder, start_process};
use towline_core::lifecycle::failure::Failure;
use towline_core::lifecycle::transfer::TransferTries;
use towline_protocol::{Decoder, Frame, Message, Request};

/// How long a caller may take to say what it wants.
const GREETING_TIME: Duration = Duration::from_secs(30);
const CHUNK: usize = 64 << 10;

async fn in_time<T>(greeting: impl Future<Output = Result<T>>) -> Result<T> {
    let silent = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the first message did not come");
    timeout(GREETING_TIME, greeting).await.map_err(silent)?
}

/// With the statuses that tell a client's session whether to try again.
fn problem_of(failure: Failure) -> Problem {
    match failure.code() {
        Some(410) => Problem::gone(),
        Some(403) => Problem::forbidden(format!("the cluster does not let the service in: {failure}")),
        Some(400) => Problem::new(StatusCode::BAD_REQUEST, failure.to_string()),
        _ => Problem::unavailable(failure.to_string()),
    }
}

/// Opens a connection to the container's agent, which is asked nothing yet.
pub async fn connect(entrance: &Entrance, patience: Duration) -> Result<Channel> {
    let agent = entrance.container.agent().ok_or_else(|| Problem::invalid("the container has no agent"))?;
    match timeout(patience, agent.connect(&mut TransferTries::new(Duration::ZERO), None)).await {
        Ok(Ok(channel)) => Ok(channel),
        Ok(Err(SessionError::Ended)) => Err(Problem::gone()),
        Ok(Err(SessionError::Failed(failure))) => Err(problem_of(failure)),
        Ok(Err(other)) => Err(towline::Error::from(other).into()),
        Err(_) => Err(Problem::unavailable("the job's pod does not answer")),
    }
}

/// None for a request that shows nothing of the job but what it uses. The service's own are refused.
fn action_of(request: &Request) -> Result<Option<Action>> {
    Ok(Some(match request {
        Request::Status => return Ok(None),
        Request::Attach { .. } => Action::Attach,
        Request::Exec { terminal: Some(_), .. } => Action::Terminal,
        Request::Exec { .. } => Action::Exec,
        Request::Unpack { .. } => Action::CopyTo,
        Request::Pack { .. } => Action::CopyFrom,
        Request::PackChanges { .. } => Action::Sync,
        Request::Serve => Action::Pool,
        Request::SendFiles | Request::Watch { .. } | Request::Work { .. } | Request::UpdateFiles { .. } => {
            return Err(Problem::forbidden("only the service itself may ask the agent for that"));
        }
    }))
}

async fn receive_bytes(socket: &Socket) -> Result<Bytes> {
    match socket.receive().await? {
        Received::Bytes(bytes) => Ok(bytes),
        Received::Order(_) => Err(Problem::invalid("an agent is sent only binary messages")),
    }
}

/// Reads up to the caller's first frame, which says what the whole connection is for. Gives all that was read.
async fn read_greeting(socket: &Socket, entrance: &Entrance) -> Result<Vec<u8>> {
    let mut decoder = Decoder::default();
    let mut received = Vec::new();
    loop {
        let bytes = receive_bytes(socket).await?;
        decoder.feed(&bytes);
        received.extend_from_slice(&bytes);
        let action = match decoder.next_frame() {
            Ok(None) => continue,
            // The agent starts nothing for a session that is resumed, so that is no new entry.
            Ok(Some(Frame::Message(Message::Open { request, is_resumed, .. }))) => {
                action_of(&request)?.filter(|_| !is_resumed)
            }
            Ok(Some(_)) => return Err(Problem::invalid("the first frame does not open a session")),
            Err(error) => return Err(Problem::invalid(format!("the caller cannot be understood: {error}"))),
        };
        if let Some(action) = action {
            entrance.record(action).await?;
        }
        return Ok(received);
    }
}

/// The session is between the caller and the agent, so the service keeps nothing of it.
pub async fn to_agent(socket: &Socket, entrance: &Entrance, channel: Channel) -> Result<i32> {
    let Channel { mut incoming, mut outgoing } = channel;
    let mut next = in_time(read_greeting(socket, entrance)).await?;
    let sending = async {
        while outgoing.send(next).await.is_ok() {
            next = receive_bytes(socket).await?.into();
        }
        // The other direction finds that too, and may first have the agent's last words.
        pending().await
    };
    let receiving = async {
        while let Some(bytes) = incoming.next().await {
            socket.send(bytes.map_err(problem_of)?).await?;
        }
        Ok(0)
    };
    tokio::select! {
        ended = sending => ended,
        ended = receiving => ended,
    }
}

/// Sends all of `source`, with `prefix` at the start of each message.
async fn send_all(socket: &Socket, prefix: &[u8], mut source: impl AsyncRead + Unpin) -> Result<()> {
    let mut buffer = vec![0; CHUNK];
    while let Ok(length @ 1..) = source.read(&mut buffer).await {
        socket.send([prefix, &buffer[..length]].concat().into()).await?;
    }
    Ok(())
}

/// Runs the command that the caller's first message names, and gives its exit code.
pub async fn to_process(socket: &Socket, entrance: &Entrance) -> Result<i32> {
    let Received::Order(SocketOrder::Start { mut command, terminal }) = in_time(socket.receive()).await? else {
        return Err(Problem::invalid("the first message must be of the type start"));
    };
    if command.is_empty() {
        command = START_SHELL.map(str::to_owned).into();
    }
    entrance.record(if terminal.is_some() { Action::Terminal } else { Action::Exec }).await?;
    let Process { control, stdin, stdout, stderr, .. } = start_process(&*entrance.container, command, terminal).await?;
    let mut stdin = Some(stdin);
    let obeying = async {
        loop {
            match socket.receive().await? {
                Received::Bytes(bytes) => {
                    if let Some(stdin) = &mut stdin {
                        // A process need not read its input.
                        stdin.write_all(&bytes).await.ok();
                    }
                }
                Received::Order(SocketOrder::Resize { columns, rows }) => control.resize(columns, rows),
                Received::Order(SocketOrder::Signal { number }) => control.signal(number),
                Received::Order(SocketOrder::End) => stdin = None,
                Received::Order(SocketOrder::Start { .. }) => return Err(Problem::invalid("a socket has one process")),
            }
        }
    };
    let draining = async {
        tokio::try_join!(send_all(socket, &[STDOUT], stdout), send_all(socket, &[STDERR], stderr))?;
        Ok(control.wait().await?)
    };
    let ended = tokio::select! {
        ended = obeying => ended,
        ended = draining => ended,
    };
    // This comes before its input is closed, so that it does not take a part for the whole.
    control.hang_up();
    ended
}

/// Carries one TCP connection to a port of the container.
pub async fn to_port(socket: &Socket, entrance: &Entrance, port: u16) -> Result<i32> {
    entrance.record(Action::Port).await?;
    let (own_end, other_end) = tokio::io::duplex(CHUNK);
    let (from_port, mut to_port) = tokio::io::split(own_end);
    let feeding = async {
        loop {
            // Once the port has closed, the forwarding says how.
            match socket.receive().await? {
                Received::Bytes(bytes) => to_port.write_all(&bytes).await.ok(),
                Received::Order(_) => to_port.shutdown().await.ok(),
            };
        }
    };
    let forwarding = async {
        let (forwarded, sent) =
            tokio::join!(entrance.container.forward(Box::new(other_end), port), send_all(socket, &[], from_port));
        forwarded?;
        sent.map(|()| 0)
    };
    tokio::select! {
        ended = feeding => ended,
        ended = forwarding => ended,
    }
}
