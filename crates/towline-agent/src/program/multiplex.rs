//! A relay that carries any number of connections to the agent, so that one exec serves all of a client's sessions.

use crate::relay;
use crate::sys::{self, CHUNK};
use alloc::vec;
use alloc::vec::Vec;
use rustix::event::{PollFd, PollFlags};
use rustix::fd::{AsFd, OwnedFd};
use rustix::io::{Errno, Result};
use towline_protocol::records::{self, Reader};
use towline_protocol::work::Packet;

#[derive(Default)]
struct Relay {
    sockets: Vec<(u32, OwnedFd)>,
    highest: u32,
    from_client: Reader,
}

fn send(connection: u32, bytes: &[u8]) -> Result<()> {
    let mut record = Vec::with_capacity(bytes.len() + 16);
    records::encode(&Packet { connection, bytes }, &mut record);
    sys::write_all(sys::standard(1), &record)
}

impl Relay {
    fn take_from_client(&mut self, bytes: &[u8]) -> Result<()> {
        self.from_client.feed(bytes);
        while let Some(Packet { connection, bytes }) = self.from_client.next_record().map_err(|_| Errno::PROTO)? {
            if connection > self.highest {
                self.highest = connection;
                self.sockets.push((connection, relay::connect(None)?));
            } else if bytes.is_empty() {
                self.sockets.retain(|(number, _)| *number != connection);
            }
            if let Some((_, socket)) = self.sockets.iter().find(|(number, _)| *number == connection) {
                // An agent that takes no more may have said something last, and reading finds the socket's end.
                sys::write_all(socket, bytes).ok();
            }
        }
        Ok(())
    }

    /// Returns once the client has gone.
    fn run(&mut self) -> Result<()> {
        let mut buffer = vec![0; CHUNK];
        loop {
            let sources = self.sockets.iter().map(|(_, socket)| socket.as_fd()).chain([sys::standard(0)]);
            let mut ready: Vec<_> = sources.map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN)).collect();
            rustix::io::retry_on_intr(|| rustix::event::poll(&mut ready, None))?;
            let mut ready: Vec<_> = ready.iter().map(|source| !source.revents().is_empty()).collect();
            let is_client_ready = ready.pop() == Some(true);
            for position in (0..ready.len()).rev().filter(|position| ready[*position]) {
                let (connection, socket) = &self.sockets[position];
                let length = rustix::io::read(socket, &mut buffer[..]).unwrap_or(0);
                send(*connection, &buffer[..length])?;
                if length == 0 {
                    self.sockets.remove(position);
                }
            }
            if is_client_ready {
                match rustix::io::read(sys::standard(0), &mut buffer[..])? {
                    0 => return Ok(()),
                    length => self.take_from_client(&buffer[..length])?,
                }
            }
        }
    }
}

pub fn run() -> u8 {
    sys::block_signals(true);
    Relay::default().run().map_or_else(relay::complain, |()| 0)
}
