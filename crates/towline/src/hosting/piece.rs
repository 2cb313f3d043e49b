//! What the service streams of a job, and how that travels to Towline's own clients.
//!
//! A message is the position to resume from (8 bytes, little-endian) and one frame, as a journal has it.

use crate::client::Update;
use crate::store::frame::{self, Frame, Note};
use std::io;
use towline_core::event::Event;
use towline_core::status::Report;

pub(crate) const POSITION: usize = 8;
/// The position of a stream's last message. A stream that stops without it was cut off.
pub(crate) const END: u64 = u64::MAX;
/// The key in a frame's `saved` that marks its status as the service's. Those in the journal are not.
pub(crate) const CURRENT: &str = "current";

/// One step of a job's stream.
pub enum Piece<'a> {
    /// A frame of its journal.
    Frame(&'a [u8]),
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

/// The whole frames at the start of `bytes`.
pub fn frames(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || bytes.split_off(..frame::length(bytes.first_chunk()?)?))
}

impl Piece<'_> {
    /// Its gaps, output and events, in their order.
    pub fn updates(&self, with_output: bool) -> io::Result<Vec<Update>> {
        let Frame { output, notes, .. } = match self {
            Self::Frame(bytes) => Frame::decode(bytes, with_output)?,
            _ => self.own_frame(),
        };
        let (mut updates, mut events) = (Vec::new(), Vec::new());
        for note in notes {
            match note {
                Note::Gap(gap) => updates.push(Update::Gap(gap)),
                Note::Event(event) => events.push(Update::Event(event)),
                _ => {}
            }
        }
        updates.extend(output.into_iter().map(Update::Output).chain(events));
        Ok(updates)
    }

    fn own_frame(&self) -> Frame {
        let note = match *self {
            Self::Event(event) => Some(Note::Event(Box::new(event.clone()))),
            Self::Report(report) => Some(Note::Report(Box::new(report.clone()))),
            Self::CaughtUp => Some(Note::CaughtUp),
            Self::Frame(_) | Self::Heartbeat | Self::End => None,
        };
        Frame { notes: note.into_iter().collect(), saved: [(CURRENT.into(), true.into())].into(), output: Vec::new() }
    }

    /// Its message, given the position after it.
    pub fn encode(&self, position: u64, with_output: bool) -> io::Result<Vec<u8>> {
        let position = if matches!(self, Self::End) { END } else { position }.to_le_bytes();
        Ok(match self {
            Self::Frame(bytes) if with_output => [&position, *bytes].concat(),
            Self::Frame(bytes) => match Frame::decode(bytes, false)?.notes {
                notes if notes.is_empty() => Vec::new(),
                notes => [&position[..], &Frame { notes, ..Frame::default() }.encode()?].concat(),
            },
            _ => [&position[..], &self.own_frame().encode()?].concat(),
        })
    }
}
