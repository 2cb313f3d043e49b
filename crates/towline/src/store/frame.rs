//! The unit that a journal grows by: output, what was said about it, and the state that covers it.
//!
//! A frame is `[meta length][body length][CRC-32 of both][meta][body]`, with 32-bit little-endian
//! numbers. The meta is JSON, and the body is the lines' records under zstd. A frame counts once it is
//! whole, so output and cursor are committed together, with no lock for a stopped writer to hold.

use jiff::Timestamp;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::borrow::Cow;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::io;
use towline_core::event::Event;
use towline_core::output::{Gap, Output, Records, Source};
use towline_core::status::{Notice, Report};

pub const HEADER: usize = 12;
/// How the meta of every frame starts.
pub const META_START: &[u8] = b"{\"output\":";
/// Far above any real frame, so that a damaged length is not taken for one.
const LARGEST: usize = 256 << 20;
const FAST_COMPRESSION: i32 = -1;

// Setting these up costs as much as a small frame does.
thread_local! {
    static COMPRESSOR: RefCell<zstd::bulk::Compressor<'static>> = RefCell::default();
    static DECOMPRESSOR: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

/// The latest value for each key of the frames so far.
pub type Saved = BTreeMap<String, Value>;

/// An update other than output.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Note {
    Report(Box<Report>),
    Event(Box<Event>),
    Notice(Notice),
    Gap(Gap),
    /// All that existed when following began has come. It is never stored.
    CaughtUp,
}

/// One thing that a journal tells its consumer.
#[derive(Debug)]
pub enum Entry {
    Output(Output),
    Note(Note),
}

/// What is written to a journal at one time.
#[derive(Debug, Default)]
pub struct Frame {
    pub output: Vec<Output>,
    pub notes: Vec<Note>,
    pub saved: Saved,
}

#[derive(Serialize, Deserialize)]
struct Meta<S, N, V> {
    /// Each source with the length of its records.
    output: S,
    notes: N,
    saved: V,
}

/// The length of the frame that starts with `header`, if that can be one.
pub fn length(header: &[u8; HEADER]) -> Option<usize> {
    let meta = number(header, 0);
    let body = number(header, 1);
    Some(HEADER + meta + body).filter(|length| meta > 0 && *length <= LARGEST)
}

fn number(header: &[u8; HEADER], position: usize) -> usize {
    u32::from_le_bytes(header.as_chunks().0[position]) as usize
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "a frame of the journal is damaged")
}

/// Whether `bytes` are a header and exactly what its checksum covers.
pub fn is_intact(bytes: &[u8]) -> bool {
    bytes.split_first_chunk().is_some_and(|(header, rest)| crc32fast::hash(rest) as usize == number(header, 2))
}

fn parts(bytes: &[u8]) -> io::Result<(&[u8], &[u8])> {
    let (header, rest) = bytes.split_first_chunk().filter(|_| is_intact(bytes)).ok_or_else(damaged)?;
    rest.split_at_checked(number(header, 0)).ok_or_else(damaged)
}

impl Frame {
    pub fn is_empty(&self) -> bool {
        self.output.is_empty() && self.notes.is_empty() && self.saved.is_empty()
    }

    /// The times of its lines and events.
    pub fn times(&self) -> impl Iterator<Item = Timestamp> {
        let of_events = self.notes.iter().filter_map(|note| match note {
            Note::Event(event) => Some(event.time),
            _ => None,
        });
        self.output.iter().flat_map(Output::lines).map(|line| line.time()).chain(of_events)
    }

    /// Its entries in their order. A gap is found at the line that ends it, so gaps come before the output.
    pub fn into_entries(self) -> impl Iterator<Item = Entry> {
        let (gaps, notes): (Vec<_>, Vec<_>) = self.notes.into_iter().partition(|note| matches!(note, Note::Gap(_)));
        let output = self.output.into_iter().map(Entry::Output);
        gaps.into_iter().map(Entry::Note).chain(output).chain(notes.into_iter().map(Entry::Note))
    }

    pub fn encode(&self) -> io::Result<Vec<u8>> {
        let output: Vec<_> = self.output.iter().map(|output| (output.source(), output.records().0.len())).collect();
        let mut bytes = vec![0; HEADER];
        serde_json::to_writer(&mut bytes, &Meta { output, notes: &self.notes, saved: &self.saved })?;
        let meta = bytes.len() - HEADER;
        if !self.output.is_empty() {
            let parts: Vec<_> = self.output.iter().map(|output| output.records().0.as_slice()).collect();
            let records = if let [only] = parts[..] { Cow::Borrowed(only) } else { Cow::Owned(parts.concat()) };
            bytes.extend(COMPRESSOR.with_borrow_mut(|compressor| {
                compressor.set_compression_level(FAST_COMPRESSION)?;
                compressor.compress(&records)
            })?);
        }
        let numbers = [meta as u32, (bytes.len() - HEADER - meta) as u32, crc32fast::hash(&bytes[HEADER..])];
        bytes[..HEADER].copy_from_slice(numbers.map(u32::to_le_bytes).as_flattened());
        Ok(bytes)
    }

    /// Reads what a frame has for a consumer, leaving its output packed away unless it is wanted.
    pub fn decode(bytes: &[u8], with_output: bool) -> io::Result<Self> {
        let (meta, body) = parts(bytes)?;
        // Cursors and the tracker's state are most of the meta, and only taking over needs them.
        let Meta::<Vec<(Source, usize)>, _, IgnoredAny> { output: sources, notes, .. } = serde_json::from_slice(meta)?;
        let mut frame = Self { notes, ..Self::default() };
        if with_output && !sources.is_empty() {
            let total = sources.iter().fold(0usize, |total, (_, length)| total.saturating_add(*length));
            let mut records =
                DECOMPRESSOR.with_borrow_mut(|decompressor| decompressor.decompress(body, total.min(LARGEST)))?;
            for (source, length) in sources.into_iter().rev() {
                let own = match records.len().checked_sub(length).ok_or_else(damaged)? {
                    0 => std::mem::take(&mut records),
                    start => records.split_off(start),
                };
                frame.output.push(Output::new(source, Records(own)));
            }
            frame.output.reverse();
        }
        Ok(frame)
    }

    /// Reads only what a frame saves, which is all that taking over needs.
    pub fn decode_saved(bytes: &[u8]) -> io::Result<Saved> {
        let meta: Meta<IgnoredAny, IgnoredAny, Saved> = serde_json::from_slice(parts(bytes)?.0)?;
        Ok(meta.saved)
    }
}
