//! A running job's journal in the scratch folder, which is copied to the log store in segments.

use super::backends::Backends;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use towline::internal::{Frame, LOCAL, Note, Piece, WriterState, describe_io_error, piece_at, split_segment};
use towline::{Error, ErrorKind, Event, JobStatus};
use towline_core::status::Report;

/// A segment ends with the frame that takes it past this.
const FULL_SEGMENT: usize = 4 << 20;

pub struct ScratchJournal {
    file: File,
    /// How much of it was there when it was opened, or has been appended since.
    length: u64,
    /// Where the next segment starts.
    offset: u64,
    /// What the frames that were read say about that.
    is_complete: Option<bool>,
}

/// The next whole frames of a journal.
#[derive(Default)]
pub struct Segment {
    pub bytes: Vec<u8>,
    /// Whether they have more than output and statuses.
    pub has_notes: bool,
    pub events: Vec<Event>,
    /// The last status in them.
    pub report: Option<Report>,
    /// Whether it was cut at the largest size, so that more can be read at once.
    pub is_full: bool,
}

pub fn scratch_error(error: io::Error) -> Error {
    Error::new(ErrorKind::Store, format!("the service's scratch folder cannot be used: {}", describe_io_error(&error)))
}

impl ScratchJournal {
    /// Starts the journal afresh, since only the `stored` bytes in the log store count. A local job's
    /// supervisor writes on in its own.
    pub async fn open(backends: &Backends, job: &JobStatus, stored: u64) -> Result<Self, Error> {
        let store = backends.direct.store();
        if job.cluster != LOCAL {
            store.purge(&job.uid).await?;
        }
        let path = store.journal_path(&job.uid, "log");
        let file =
            File::options().read(true).append(true).create(true).mode(0o600).open(path).map_err(scratch_error)?;
        let length = file.metadata().map_err(scratch_error)?.len();
        Ok(Self { file, length, offset: stored, is_complete: None })
    }

    /// Clears a job's journal from the scratch folder, once its end is on record.
    pub async fn remove(backends: &Backends, job: &JobStatus) {
        if let Err(error) = backends.direct.store().purge(&job.uid).await {
            tracing::warn!("the journal of job {} is left in the scratch folder: {error}", job.name);
        }
    }

    /// How much of it is there before following starts.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// Stands in for lost bytes with zeros, so that all later frames keep their places.
    pub fn fill_to(&mut self, length: u64) -> io::Result<()> {
        if length > self.length {
            self.file.set_len(length)?;
            self.length = length;
        }
        Ok(())
    }

    /// Puts back what is left of the stored segment that had `length` bytes from `start`.
    pub fn restore(&mut self, start: u64, length: u64, stored: &[u8]) -> io::Result<()> {
        let mut place = start;
        for (frame, end) in split_segment(stored, length) {
            self.fill_to(place)?;
            if let Some(frame) = frame.filter(|_| place == self.length) {
                self.file.write_all(frame)?;
                self.length = start + end;
            }
            place = start + end;
        }
        self.fill_to(start + length)
    }

    /// Whether the writer has said that it stored all output. With no frame since the last holder's, it has.
    pub(super) fn is_complete(&self) -> bool {
        self.is_complete.unwrap_or(self.length > 0)
    }

    pub(super) fn read_segment(&mut self) -> io::Result<Option<Segment>> {
        let size = self.file.metadata()?.len();
        let mut segment = Segment::default();
        while !segment.is_full {
            match piece_at(&self.file, self.offset + segment.bytes.len() as u64, size)? {
                Piece::Frame(frame) => {
                    // One that cannot be decoded is stored all the same, and its readers get a gap.
                    if let Some(writer) = WriterState::of(&Frame::decode_saved(&frame).unwrap_or_default()) {
                        self.is_complete = Some(writer.is_complete);
                    }
                    for note in Frame::decode(&frame, false).unwrap_or_default().notes {
                        segment.add(note);
                    }
                    segment.bytes.extend_from_slice(&frame);
                }
                Piece::Damage { end } => segment.bytes.resize((end - self.offset) as usize, 0),
                Piece::Rest => break,
            }
            segment.is_full = segment.bytes.len() >= FULL_SEGMENT;
        }
        self.offset += segment.bytes.len() as u64;
        Ok(Some(segment).filter(|segment| !segment.bytes.is_empty()))
    }
}

impl Segment {
    fn add(&mut self, note: Note) {
        self.has_notes |= !matches!(note, Note::Report(_));
        match note {
            Note::Event(event) => self.events.push(*event),
            Note::Report(report) => self.report = Some(*report),
            _ => {}
        }
    }
}
