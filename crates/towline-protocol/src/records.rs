//! Values in a stream of bytes that is already checked: each is its length (4 bytes) and then its postcard.

use crate::frame::ProtocolError;
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

const HEADER: usize = 4;
/// Room for the variables of a job, or for the longest piece of a line.
pub const LARGEST_RECORD: usize = 8 << 20;

/// Appends a record to `out`.
pub fn encode(value: &impl Serialize, out: &mut Vec<u8>) {
    let start = out.len();
    out.extend([0; HEADER]);
    *out = postcard::to_extend(value, core::mem::take(out)).expect("a record has only lists of a known length");
    let length = (out.len() - start - HEADER) as u32;
    out[start..start + HEADER].copy_from_slice(&length.to_le_bytes());
}

/// Finds the records in a stream.
#[derive(Debug, Default)]
pub struct Reader {
    buffer: Vec<u8>,
    /// How much of the buffer has been read.
    start: usize,
    position: u64,
}

impl Reader {
    /// Takes in the next bytes. Take all records before feeding more.
    pub fn feed(&mut self, bytes: &[u8]) {
        self.buffer.drain(..self.start);
        self.start = 0;
        self.buffer.extend_from_slice(bytes);
    }

    /// The next record, if all of it has come. After an error, the stream is of no more use.
    pub fn next_record<'a, T: Deserialize<'a>>(&'a mut self) -> Result<Option<T>, ProtocolError> {
        let Some((header, rest)) = self.buffer[self.start..].split_first_chunk() else { return Ok(None) };
        let length = u32::from_le_bytes(*header) as usize;
        if length > LARGEST_RECORD {
            return Err(ProtocolError::TooLarge);
        }
        let Some(body) = rest.get(..length) else { return Ok(None) };
        self.start += HEADER + length;
        self.position += (HEADER + length) as u64;
        postcard::from_bytes(body).map(Some).map_err(|_| ProtocolError::Damaged)
    }

    /// How many bytes the records so far have taken.
    pub fn position(&self) -> u64 {
        self.position
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use alloc::string::String;

    #[test]
    fn records_are_found_however_the_stream_is_cut() {
        let mut random = fastrand::Rng::with_seed(1);
        let sent: Vec<String> = (0..200).map(|_| "x".repeat(random.usize(..300))).collect();
        let mut stream = Vec::new();
        for text in &sent {
            encode(text, &mut stream);
        }
        let mut reader = Reader::default();
        let mut received: Vec<String> = Vec::new();
        let mut rest = &stream[..];
        while !rest.is_empty() {
            let (chunk, after) = rest.split_at(random.usize(1..=rest.len().min(500)));
            reader.feed(chunk);
            rest = after;
            while let Some(text) = reader.next_record().unwrap() {
                received.push(text);
            }
        }
        assert_eq!((received, reader.position()), (sent, stream.len() as u64));
    }

    #[test]
    fn a_record_that_is_too_large_is_refused_by_its_length() {
        let mut reader = Reader::default();
        reader.feed(&u32::MAX.to_le_bytes());
        assert_eq!(reader.next_record::<String>(), Err(ProtocolError::TooLarge));
    }
}
