//! Frames: a version (1 byte), the body's length (3) and its checksum (4), and then the body in postcard.

use crate::message::Message;
use alloc::vec::Vec;
use core::fmt;
use serde::{Deserialize, Serialize};

const VERSION: u8 = 1;
const HEADER: usize = 8;
const LARGEST_BODY: usize = 256 << 10;
/// The most that the words of a request may take, with 4 bytes for each.
pub const LARGEST_REQUEST: usize = LARGEST_BODY - 1024;

/// One of a session's three streams.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Stream {
    /// From the client.
    Stdin,
    /// From the agent.
    Stdout,
    /// From the agent.
    Stderr,
}

impl Stream {
    /// The most that may be on its way, which bounds the memory of both sides.
    pub fn window(self) -> usize {
        match self {
            Self::Stdin | Self::Stdout => 1 << 20,
            Self::Stderr => 128 << 10,
        }
    }
}

/// The unit of the protocol.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Frame<'a> {
    /// Bytes of a stream.
    Data {
        /// The stream.
        stream: Stream,
        /// How many came before them.
        offset: u64,
        /// The bytes.
        #[serde(serialize_with = "as_bytes")]
        bytes: &'a [u8],
    },
    /// A stream has ended. Nothing else means that.
    End {
        /// The stream.
        stream: Stream,
        /// How many bytes it had.
        length: u64,
    },
    /// The receiver has passed on this much of a stream, so the sender may forget it and send more.
    Ack {
        /// The stream.
        stream: Stream,
        /// How many bytes in all.
        length: u64,
    },
    /// The connection is alive.
    Heartbeat,
    /// Anything else.
    Message(Message),
}

pub(crate) fn as_bytes<S: serde::Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

fn checksum(body: &[u8]) -> [u8; 4] {
    (xxhash_rust::xxh3::xxh3_64(body) as u32).to_le_bytes()
}

impl Frame<'_> {
    /// Appends the frame to `out`.
    pub fn encode(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend([0; HEADER]);
        *out = postcard::to_extend(self, core::mem::take(out)).expect("a frame has only lists of a known length");
        let (header, body) = out[start..].split_at_mut(HEADER);
        header[0] = VERSION;
        header[1..4].copy_from_slice(&(body.len() as u32).to_le_bytes()[..3]);
        header[4..].copy_from_slice(&checksum(body));
    }
}

/// What is wrong with the other side's words.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ProtocolError {
    /// They are no frame of this version.
    Version,
    /// A frame is larger than any may be.
    TooLarge,
    /// A frame does not match its checksum, or cannot be read.
    Damaged,
    /// A frame does not fit what came before it.
    OutOfOrder,
}

impl fmt::Display for ProtocolError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Version => "it does not speak this version of the protocol",
            Self::TooLarge => "it sent a frame that is too large",
            Self::Damaged => "it sent a damaged frame",
            Self::OutOfOrder => "it sent a frame out of order",
        })
    }
}

/// Finds the frames in one connection's bytes. It holds one frame at most, beside the bytes that were last fed.
#[derive(Debug, Default)]
pub struct Decoder {
    buffer: Vec<u8>,
    /// How much of the buffer has been decoded.
    position: usize,
}

impl Decoder {
    /// Takes in the next bytes. Take all frames before feeding more.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.buffer.drain(..self.position);
        self.position = 0;
        self.buffer.extend_from_slice(bytes);
    }

    /// The next frame, if all of it has come. After an error, the connection is of no more use.
    pub fn next_frame(&mut self) -> Result<Option<Frame<'_>>, ProtocolError> {
        let rest = &self.buffer[self.position..];
        if rest.first().is_some_and(|version| *version != VERSION) {
            return Err(ProtocolError::Version);
        }
        let Some((header, rest)) = rest.split_first_chunk::<HEADER>() else { return Ok(None) };
        let length = u32::from_le_bytes([header[1], header[2], header[3], 0]) as usize;
        if length > LARGEST_BODY {
            return Err(ProtocolError::TooLarge);
        }
        let Some(body) = rest.get(..length) else { return Ok(None) };
        if header[4..] != checksum(body) {
            return Err(ProtocolError::Damaged);
        }
        self.position += HEADER + length;
        postcard::from_bytes(body).map(Some).map_err(|_| ProtocolError::Damaged)
    }
}
