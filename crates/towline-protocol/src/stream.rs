//! The two ends of a stream of bytes that outlasts connections.

use crate::frame::{Frame, ProtocolError, Stream};
use alloc::collections::VecDeque;
use alloc::vec::Vec;

const LARGEST_DATA: usize = 64 << 10;

/// Appends without leaving smaller buffers behind, which the agent's allocator would not give back.
fn append(buffer: &mut VecDeque<u8>, bytes: &[u8], window: usize) {
    let needed = buffer.len() + bytes.len();
    if needed > buffer.capacity() && needed > LARGEST_DATA {
        buffer.reserve_exact(window - buffer.len());
    }
    buffer.extend(bytes);
}

/// Keeps each byte until the receiver has passed it on.
#[derive(Debug)]
pub struct Sender {
    stream: Stream,
    unacknowledged: VecDeque<u8>,
    acknowledged: u64,
    /// How many of the unacknowledged bytes this connection has had.
    sent: usize,
    is_finished: bool,
    has_sent_end: bool,
}

impl Sender {
    pub fn new(stream: Stream) -> Self {
        let unacknowledged = VecDeque::new();
        Self { stream, unacknowledged, acknowledged: 0, sent: 0, is_finished: false, has_sent_end: false }
    }

    pub fn room(&self) -> usize {
        if self.is_finished { 0 } else { self.stream.window() - self.unacknowledged.len() }
    }

    pub fn write(&mut self, bytes: &[u8]) -> usize {
        let length = bytes.len().min(self.room());
        append(&mut self.unacknowledged, &bytes[..length], self.stream.window());
        length
    }

    pub fn finish(&mut self) {
        self.is_finished = true;
    }

    pub fn acknowledged(&self) -> u64 {
        self.acknowledged
    }

    pub fn rewind(&mut self) {
        self.sent = 0;
        self.has_sent_end = false;
    }

    pub fn acknowledge(&mut self, length: u64) -> Result<(), ProtocolError> {
        let newly = length.checked_sub(self.acknowledged).filter(|newly| *newly <= self.unacknowledged.len() as u64);
        let newly = newly.ok_or(ProtocolError::OutOfOrder)? as usize;
        self.unacknowledged.drain(..newly);
        self.acknowledged = length;
        self.sent = self.sent.saturating_sub(newly);
        Ok(())
    }

    /// Appends its next frame, if it has one.
    pub fn transmit(&mut self, out: &mut Vec<u8>) {
        let stream = self.stream;
        let offset = self.acknowledged + self.sent as u64;
        let (front, back) = self.unacknowledged.as_slices();
        let unsent = if self.sent < front.len() { &front[self.sent..] } else { &back[self.sent - front.len()..] };
        if !unsent.is_empty() {
            let bytes = &unsent[..unsent.len().min(LARGEST_DATA)];
            Frame::Data { stream, offset, bytes }.encode(out);
            self.sent += bytes.len();
        } else if self.is_finished && !self.has_sent_end {
            Frame::End { stream, length: offset }.encode(out);
            self.has_sent_end = true;
        }
    }
}

/// Gives each byte once, however often it arrives.
#[derive(Debug)]
pub struct Receiver {
    stream: Stream,
    unread: VecDeque<u8>,
    consumed: u64,
    /// How much of that this connection has acknowledged.
    acknowledged: u64,
    has_ended: bool,
}

impl Receiver {
    pub fn new(stream: Stream) -> Self {
        Self { stream, unread: VecDeque::new(), consumed: 0, acknowledged: 0, has_ended: false }
    }

    pub fn received(&self) -> u64 {
        self.consumed + self.unread.len() as u64
    }

    pub fn accept(&mut self, offset: u64, bytes: &[u8]) -> Result<(), ProtocolError> {
        let known = self.received().checked_sub(offset).ok_or(ProtocolError::OutOfOrder)?;
        let new = &bytes[known.min(bytes.len() as u64) as usize..];
        let room = if self.has_ended { 0 } else { self.stream.window() - self.unread.len() };
        if new.len() > room {
            return Err(ProtocolError::OutOfOrder);
        }
        append(&mut self.unread, new, self.stream.window());
        Ok(())
    }

    pub fn end(&mut self, length: u64) -> Result<(), ProtocolError> {
        if length != self.received() {
            return Err(ProtocolError::OutOfOrder);
        }
        self.has_ended = true;
        Ok(())
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended
    }

    pub fn peek(&self) -> &[u8] {
        self.unread.as_slices().0
    }

    pub fn consume(&mut self, length: usize) {
        self.unread.drain(..length);
        self.consumed += length as u64;
        if self.unread.is_empty() {
            // This goes back to the buffer's start, so a reader that keeps up touches little memory.
            self.unread.clear();
        }
    }

    pub fn rewind(&mut self) {
        self.acknowledged = 0;
    }

    /// Appends an acknowledgement if there is much to acknowledge, or with `is_due` anything.
    pub fn transmit(&mut self, out: &mut Vec<u8>, is_due: bool) {
        let owed = self.consumed - self.acknowledged;
        if owed >= self.stream.window() as u64 / 8 || (is_due && owed > 0) {
            Frame::Ack { stream: self.stream, length: self.consumed }.encode(out);
            self.acknowledged = self.consumed;
        }
    }
}
