//! Makes a [`Process`] of a session.

use super::connector::Agent;
use super::session::Session;
use crate::error::Result;
use crate::process::{Ends, Order, Process, hung_up};
use std::pin::Pin;
use std::task::{Context, Poll};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use towline_protocol::{Endpoint, Message, Request, Stream};

const CHUNK: usize = 64 << 10;
const OUTPUTS: [Stream; 2] = [Stream::Stdout, Stream::Stderr];

/// Asks the agent for work that has streams and an exit code.
pub fn start(agent: Agent, request: Request) -> Process {
    Process::spawn(|ends| run(Session::new(agent, request), Pump { ends, buffer: vec![0; CHUNK], signals: 0 }))
}

async fn run(mut session: Session, mut pump: Pump) -> Result<i32> {
    let pumped = session.until(|session, context| pump.poll(session, context)).await;
    if let Err(error) = pumped {
        pump.flush(&mut session.endpoint).await;
        // With all that it had to say already here, the agent is not missed.
        if !is_complete(&session) {
            return Err(error.into());
        }
    }
    let exit = session.heard.exit.clone().filter(|_| is_complete(&session));
    session.close().await;
    let exit = exit.ok_or_else(hung_up)?;
    if !exit.error.is_empty() {
        // If nothing reads it, the code must do.
        pump.ends.stderr.write_all(format!("{}\n", exit.error).as_bytes()).await.ok();
    }
    Ok(exit.code.into())
}

fn is_complete(session: &Session) -> bool {
    session.heard.exit.is_some() && OUTPUTS.iter().all(|stream| session.endpoint.is_drained(*stream))
}

struct Pump {
    ends: Ends,
    buffer: Vec<u8>,
    signals: u32,
}

impl Pump {
    /// Ready once the process has ended, or its caller has hung up.
    fn poll(&mut self, session: &mut Session, context: &mut Context<'_>) -> Poll<()> {
        let endpoint = &mut session.endpoint;
        while let Poll::Ready(order) = self.ends.orders.poll_recv(context) {
            match order {
                Some(Order::Resize(size)) => endpoint.say(Message::Resize(size)),
                Some(Order::Signal(number)) => {
                    self.signals += 1;
                    endpoint.say(Message::Signal { count: self.signals, number });
                }
                Some(Order::HangUp) | None => return Poll::Ready(()),
            }
        }
        self.poll_input(endpoint, context);
        for stream in OUTPUTS {
            self.poll_output(stream, endpoint, context);
        }
        if is_complete(session) { Poll::Ready(()) } else { Poll::Pending }
    }

    fn poll_input(&mut self, endpoint: &mut Endpoint, context: &mut Context<'_>) {
        while let room @ 1.. = endpoint.room(Stream::Stdin).min(CHUNK) {
            let mut buffer = ReadBuf::new(&mut self.buffer[..room]);
            if Pin::new(&mut self.ends.stdin).poll_read(context, &mut buffer).is_pending() {
                return;
            }
            match buffer.filled() {
                // Dropping the whole process closes stdin too, which is no end of the input.
                [] if self.ends.orders.is_closed() || !self.ends.orders.is_empty() => return,
                [] => endpoint.finish(Stream::Stdin),
                bytes => drop(endpoint.write(Stream::Stdin, bytes)),
            }
        }
    }

    fn pipe(&mut self, stream: Stream) -> Pin<&mut impl AsyncWrite> {
        Pin::new(if stream == Stream::Stdout { &mut self.ends.stdout } else { &mut self.ends.stderr })
    }

    fn poll_output(&mut self, stream: Stream, endpoint: &mut Endpoint, context: &mut Context<'_>) {
        while let bytes @ [_, ..] = endpoint.peek(stream) {
            match self.pipe(stream).poll_write(context, bytes) {
                Poll::Pending => return,
                Poll::Ready(Ok(length)) => endpoint.consume(stream, length),
                Poll::Ready(Err(_)) => {
                    endpoint.consume(stream, bytes.len());
                    if stream == Stream::Stdout {
                        endpoint.say(Message::StdoutClosed);
                    }
                }
            }
        }
        if stream == Stream::Stdout && endpoint.is_drained(stream) {
            let _closed = self.pipe(stream).poll_shutdown(context);
        }
    }

    /// Passes on what has arrived.
    async fn flush(&mut self, endpoint: &mut Endpoint) {
        std::future::poll_fn(|context| {
            for stream in OUTPUTS {
                self.poll_output(stream, endpoint, context);
            }
            if OUTPUTS.iter().all(|stream| endpoint.peek(*stream).is_empty()) { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }
}
