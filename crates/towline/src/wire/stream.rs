//! What the service streams of a job, and how that travels to Towline's own clients.
//!
//! A message is the position to resume from (8 bytes, little-endian) and one frame, as a journal has it.

use crate::model::Update;
use crate::store::frame::{self, Entry, Frame, Note};
use std::io;
use towline_core::event::Event;
use towline_core::output::Gap;
use towline_core::status::Report;

const POSITION_BYTES: usize = 8;
/// The position of a stream's last message. A stream that stops without it was cut off.
const END: u64 = u64::MAX;
/// The key in a frame's `saved` that marks its status as the service's. Those in the journal are not.
const CURRENT: &str = "current";

/// One step of a job's stream, as the service sends it.
pub enum StreamMessage<'a> {
    /// A frame of its journal.
    Frame(&'a [u8]),
    /// A part of its journal that is damaged or missing.
    Gap(&'a Gap),
    /// An event of the service's own.
    Event(&'a Event),
    /// Its status now.
    Report(&'a Report),
    /// All that existed when the stream began has come.
    CaughtUp,
    /// Nothing has happened.
    Heartbeat,
    /// Nothing follows.
    End,
}

impl StreamMessage<'_> {
    /// Its gaps, the job's own output and its events, in their order.
    pub fn updates(&self, with_output: bool) -> io::Result<Vec<Update>> {
        let frame = match self {
            Self::Frame(bytes) => Frame::decode(bytes, with_output)?,
            _ => self.own_frame(),
        };
        let updates = frame.into_entries().filter_map(|entry| match entry {
            Entry::Output(output) => (!output.source().is_injected).then_some(Update::Output(output)),
            Entry::Note(Note::Gap(gap)) => Some(Update::Gap(gap)),
            Entry::Note(Note::Event(event)) => Some(Update::Event(event)),
            Entry::Note(_) => None,
        });
        Ok(updates.collect())
    }

    fn own_frame(&self) -> Frame {
        let notes = match *self {
            Self::Gap(gap) => vec![Note::Gap(gap.clone())],
            Self::Event(event) => vec![Note::Event(Box::new(event.clone()))],
            Self::Report(report) => vec![Note::Report(Box::new(report.clone()))],
            Self::CaughtUp => vec![Note::CaughtUp],
            Self::Frame(_) | Self::Heartbeat | Self::End => Vec::new(),
        };
        Frame { notes, saved: [(CURRENT.into(), true.into())].into(), output: Vec::new() }
    }

    /// Its bytes, given the position after it. There are none for a frame that has only unwanted output.
    pub fn encode(&self, position: u64, with_output: bool) -> io::Result<Vec<u8>> {
        let position = if matches!(self, Self::End) { END } else { position };
        let position = position.to_le_bytes();
        let frame = match self {
            Self::Frame(bytes) if with_output => return Ok([&position, *bytes].concat()),
            Self::Frame(bytes) => Frame { notes: Frame::decode(bytes, false)?.notes, ..Frame::default() },
            _ => self.own_frame(),
        };
        if frame.is_empty() {
            return Ok(Vec::new());
        }
        Ok([&position[..], &frame.encode()?].concat())
    }
}

/// A [`StreamMessage`] as a client reads it.
pub struct ReceivedMessage {
    /// The number of its bytes.
    pub length: usize,
    /// Where to resume after it; none if it is the last.
    pub position: Option<u64>,
    /// It has only the service's statuses. Those of the journal are out of date.
    pub frame: Frame,
}

impl ReceivedMessage {
    /// The message at the start of `bytes`, if all of it has come.
    pub fn decode(bytes: &[u8]) -> io::Result<Option<Self>> {
        let Some((position, rest)) = bytes.split_first_chunk::<POSITION_BYTES>() else { return Ok(None) };
        let Some(encoded) = rest.first_chunk().and_then(|header| rest.get(..frame::length(header)?)) else {
            return Ok(None);
        };
        let mut frame = Frame::decode(encoded, true)?;
        let is_report = |note: &Note| matches!(note, Note::Report(_));
        if frame.notes.iter().any(is_report) && !Frame::decode_saved(encoded)?.contains_key(CURRENT) {
            frame.notes.retain(|note| !is_report(note));
        }
        let position = Some(u64::from_le_bytes(*position)).filter(|position| *position != END);
        Ok(Some(Self { length: POSITION_BYTES + encoded.len(), position, frame }))
    }
}
