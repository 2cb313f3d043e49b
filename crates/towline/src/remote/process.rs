//! A process that the service runs in a container with no agent. It does not outlast its connection.

use super::socket::{self, Incoming, Outgoing, Received};
use crate::error::Result;
use crate::process::{Ends, Order, Process, hung_up};
use crate::wire::{STDOUT, SocketEnding, SocketOrder};
use std::future::pending;
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::sync::Mutex;
use towline_protocol::TerminalSize;

/// As a shell gives it for a process whose stdout was closed.
const BROKEN_PIPE: i32 = 141;

pub fn start((outgoing, incoming): (Outgoing, Incoming), first: SocketOrder) -> Process {
    Process::spawn(|Ends { stdin, stdout, stderr, mut orders }| async move {
        let outgoing = Mutex::new(outgoing);
        socket::say(&outgoing, &first).await;
        let obeying = async {
            loop {
                let order = match orders.recv().await {
                    Some(Order::Resize(TerminalSize { columns, rows })) => SocketOrder::Resize { columns, rows },
                    Some(Order::Signal(number)) => SocketOrder::Signal { number },
                    Some(Order::HangUp) | None => return Err(hung_up()),
                };
                socket::say(&outgoing, &order).await;
            }
        };
        let feeding = async {
            socket::send_all(stdin, &outgoing).await;
            socket::say(&outgoing, &SocketOrder::End).await;
            pending().await
        };
        // A hangup comes first, since that closes stdin too and is no end of the input.
        tokio::select! {
            biased;
            code = obeying => code,
            code = drain(incoming, stdout, stderr) => code,
            code = feeding => code,
        }
    })
}

async fn drain(mut incoming: Incoming, mut stdout: DuplexStream, mut stderr: DuplexStream) -> Result<i32> {
    loop {
        match incoming.next().await {
            Received::Bytes(bytes) => match bytes.split_first() {
                Some((&STDOUT, output)) => {
                    let Ok(()) = stdout.write_all(output).await else { return Ok(BROKEN_PIPE) };
                }
                // If nothing reads it, the code must do.
                Some((_, output)) => drop(stderr.write_all(output).await),
                None => {}
            },
            Received::Ending(SocketEnding::Exit { code }) => return Ok(code),
            Received::Ending(SocketEnding::Error { status, message }) => return Err(socket::error_of(status, message)),
            Received::Cut => return Err(socket::cut()),
        }
    }
}
