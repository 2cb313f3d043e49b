//! One side of a session, over any number of connections.
//!
//! Its driver passes in the bytes that arrive and the time, and sends what [`Endpoint::transmit`] gives.

use crate::frame::{Decoder, Frame, ProtocolError, Stream};
use crate::message::Message;
use crate::stream::{Receiver, Sender};
use alloc::vec::Vec;
use core::mem::discriminant;
use core::time::Duration;

/// A side that has been silent for this long sends a heartbeat.
pub const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);

const STREAMS: [Stream; 3] = [Stream::Stdin, Stream::Stdout, Stream::Stderr];

/// Who an endpoint speaks for.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Side {
    /// It sends stdin.
    Client,
    /// It sends stdout and stderr.
    Agent,
}

impl Side {
    fn sends(self, stream: Stream) -> bool {
        (self == Self::Client) == (stream == Stream::Stdin)
    }
}

#[derive(Debug, Default)]
struct Connection {
    decoder: Decoder,
    /// Until the other side has said how far it got, data might be sent again for nothing.
    has_heard: bool,
    last_heard: Duration,
    last_sent: Option<Duration>,
}

/// A session's streams and messages. Times are since any fixed moment.
#[derive(Debug)]
pub struct Endpoint {
    side: Side,
    senders: [Sender; 3],
    receivers: [Receiver; 3],
    /// The latest message of each kind, and whether this connection has had it.
    messages: Vec<(Message, bool)>,
    connection: Connection,
}

impl Endpoint {
    /// One that has sent nothing. Call [`Self::connect`] before it is to.
    pub fn new(side: Side) -> Self {
        Self {
            side,
            senders: STREAMS.map(Sender::new),
            receivers: STREAMS.map(Receiver::new),
            messages: Vec::new(),
            connection: Connection::default(),
        }
    }

    /// Starts a connection in place of any other. `decoder` may hold its first bytes.
    pub fn connect(&mut self, decoder: Decoder, now: Duration) {
        self.connection = Connection { decoder, last_heard: now, ..Connection::default() };
        self.senders.iter_mut().for_each(Sender::rewind);
        self.receivers.iter_mut().for_each(Receiver::rewind);
        for (_, was_sent) in &mut self.messages {
            *was_sent = false;
        }
    }

    /// Says this, in place of any earlier message of its kind.
    pub fn say(&mut self, message: Message) {
        match self.messages.iter_mut().find(|(earlier, _)| discriminant(earlier) == discriminant(&message)) {
            Some(earlier) if earlier.0 == message => {}
            Some(earlier) => *earlier = (message, false),
            None => self.messages.push((message, false)),
        }
    }

    /// Takes in the connection's next bytes, and hands each message in them to `take`.
    pub fn receive(&mut self, bytes: &[u8], now: Duration, mut take: impl FnMut(Message)) -> Result<(), ProtocolError> {
        let connection = &mut self.connection;
        connection.decoder.feed(bytes);
        while let Some(frame) = connection.decoder.next_frame()? {
            connection.has_heard = true;
            connection.last_heard = now;
            match frame {
                Frame::Data { stream, offset, bytes } if !self.side.sends(stream) => {
                    self.receivers[stream as usize].accept(offset, bytes)?;
                }
                Frame::End { stream, length } if !self.side.sends(stream) => {
                    self.receivers[stream as usize].end(length)?;
                }
                Frame::Data { .. } | Frame::End { .. } => return Err(ProtocolError::OutOfOrder),
                Frame::Ack { stream, length } => self.senders[stream as usize].acknowledge(length)?,
                Frame::Heartbeat => {}
                Frame::Message(message) => take(message),
            }
        }
        Ok(())
    }

    /// Appends the next frames to send, with at most one of data for each stream. Ask again until there are none.
    pub fn transmit(&mut self, out: &mut Vec<u8>, now: Duration) {
        let start = out.len();
        for (message, was_sent) in self.messages.iter_mut().filter(|(_, was_sent)| !was_sent) {
            Frame::Message(message.clone()).encode(out);
            *was_sent = true;
        }
        let is_due = self.next_heartbeat() <= now;
        for receiver in &mut self.receivers {
            receiver.transmit(out, is_due);
        }
        if is_due {
            Frame::Heartbeat.encode(out);
        }
        if self.connection.has_heard {
            for sender in &mut self.senders {
                sender.transmit(out);
            }
        }
        if out.len() > start {
            self.connection.last_sent = Some(now);
        }
    }

    /// When [`Self::transmit`] has something to send even if nothing happens.
    pub fn next_heartbeat(&self) -> Duration {
        self.connection.last_sent.map_or(Duration::ZERO, |last| last + HEARTBEAT_INTERVAL)
    }

    /// When the connection last brought a whole frame, or else when it started.
    pub fn last_heard(&self) -> Duration {
        self.connection.last_heard
    }

    /// How much [`Self::write`] would take.
    pub fn room(&self, stream: Stream) -> usize {
        self.senders[stream as usize].room()
    }

    /// Takes as much as there is room for, and says how much that was.
    pub fn write(&mut self, stream: Stream, bytes: &[u8]) -> usize {
        self.senders[stream as usize].write(bytes)
    }

    /// Ends a stream that this side sends.
    pub fn finish(&mut self, stream: Stream) {
        self.senders[stream as usize].finish();
    }

    /// The next bytes of a stream that this side receives; none if it has to wait, or the stream is over.
    pub fn peek(&self, stream: Stream) -> &[u8] {
        self.receivers[stream as usize].peek()
    }

    /// Says that this many of those have been passed on.
    pub fn consume(&mut self, stream: Stream, length: usize) {
        self.receivers[stream as usize].consume(length);
    }

    /// Whether all of a stream has arrived, read or not.
    pub fn has_arrived(&self, stream: Stream) -> bool {
        self.receivers[stream as usize].has_ended()
    }

    /// Whether all of a stream has arrived and been passed on.
    pub fn is_drained(&self, stream: Stream) -> bool {
        self.has_arrived(stream) && self.peek(stream).is_empty()
    }

    /// How many bytes are known to have crossed, either way.
    pub fn progress(&self) -> u64 {
        self.senders.iter().map(Sender::acknowledged).chain(self.receivers.iter().map(Receiver::received)).sum()
    }
}
