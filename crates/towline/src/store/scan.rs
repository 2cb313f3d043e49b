//! Finds the whole frames among a journal's bytes, and tells damage from an end that is still being written.
//!
//! The meta of every frame starts alike. After damage, that and the checksum show where the next frame starts.

use super::frame::{self, HEADER, META_START};
use memchr::memmem;
use std::borrow::Cow;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

/// How much is searched at a time for the next frame.
const WINDOW: u64 = 256 << 10;
/// The bytes by which the start of a frame is known.
const START: u64 = (HEADER + META_START.len()) as u64;

/// A journal, or a part of one.
pub trait JournalBytes {
    /// That many bytes from `offset`; none if there are fewer.
    fn bytes_at(&self, offset: u64, length: usize) -> io::Result<Option<Cow<'_, [u8]>>>;
}

impl JournalBytes for [u8] {
    fn bytes_at(&self, offset: u64, length: usize) -> io::Result<Option<Cow<'_, [u8]>>> {
        Ok(self.get(offset as usize..).and_then(|rest| rest.get(..length)).map(Cow::Borrowed))
    }
}

impl JournalBytes for File {
    fn bytes_at(&self, offset: u64, length: usize) -> io::Result<Option<Cow<'_, [u8]>>> {
        let mut bytes = vec![0; length];
        match self.read_exact_at(&mut bytes, offset) {
            Ok(()) => Ok(Some(Cow::Owned(bytes))),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Ok(None),
            Err(error) => Err(error),
        }
    }
}

/// What a journal has at some offset.
#[derive(Debug, PartialEq)]
pub enum Piece<'a> {
    /// A frame whose checksum is right.
    Frame(Cow<'a, [u8]>),
    /// Bytes that are no frame.
    Damage {
        /// Where the next frame starts.
        end: u64,
    },
    /// No whole frame follows.
    Rest,
}

fn frame_at(source: &(impl JournalBytes + ?Sized), offset: u64, end: u64) -> io::Result<Option<Cow<'_, [u8]>>> {
    let header = if offset + HEADER as u64 <= end { source.bytes_at(offset, HEADER)? } else { None };
    match header.and_then(|header| frame::length(header.first_chunk()?)) {
        Some(length) if offset + length as u64 <= end => {
            Ok(source.bytes_at(offset, length)?.filter(|bytes| frame::is_intact(bytes)))
        }
        _ => Ok(None),
    }
}

fn next_frame_from(source: &(impl JournalBytes + ?Sized), from: u64, end: u64) -> io::Result<Option<u64>> {
    for start in (from..end.saturating_sub(START)).step_by(WINDOW as usize) {
        let Some(window) = source.bytes_at(start, (WINDOW + START).min(end - start) as usize)? else { break };
        for found in memmem::find_iter(&window[HEADER..], META_START) {
            let offset = start + found as u64;
            if frame_at(source, offset, end)?.is_some() {
                return Ok(Some(offset));
            }
        }
    }
    Ok(None)
}

/// What is at `offset`, among the bytes before `end`.
pub fn piece_at(source: &(impl JournalBytes + ?Sized), offset: u64, end: u64) -> io::Result<Piece<'_>> {
    if let Some(bytes) = frame_at(source, offset, end)? {
        return Ok(Piece::Frame(bytes));
    }
    let Some(next) = next_frame_from(source, offset + 1, end)? else { return Ok(Piece::Rest) };
    // A new writer may have replaced a torn frame meanwhile.
    Ok(frame_at(source, offset, end)?.map_or(Piece::Damage { end: next }, Piece::Frame))
}

/// Whether the bytes from `offset` to `end` are only the start of a frame, as a killed writer leaves it.
pub fn is_torn(source: &(impl JournalBytes + ?Sized), offset: u64, end: u64) -> io::Result<bool> {
    let size = end - offset;
    let Some(start) = source.bytes_at(offset, size.min(START) as usize)? else { return Ok(false) };
    let Some((header, meta)) = start.split_first_chunk::<HEADER>() else {
        // Zeros are what a file system leaves for data that it has lost.
        return Ok(start.iter().any(|byte| *byte != 0));
    };
    if !META_START.starts_with(meta) || frame::length(header).is_none_or(|length| length as u64 <= size) {
        return Ok(false);
    }
    // A whole frame whose length is damaged looks the same, but for its checksum.
    Ok(source.bytes_at(offset, size as usize)?.is_some_and(|bytes| !frame::is_intact(&bytes)))
}

/// Splits what is left of `length` stored bytes into whole frames, and none for damage. Each comes with its end.
pub fn split(stored: &[u8], length: u64) -> impl Iterator<Item = (Option<&[u8]>, u64)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        if offset >= length {
            return None;
        }
        let (frame, end) = match piece_at(stored, offset, length.min(stored.len() as u64)) {
            Ok(Piece::Frame(Cow::Borrowed(frame))) => (Some(frame), offset + frame.len() as u64),
            Ok(Piece::Damage { end }) => (None, end),
            _ => (None, length),
        };
        offset = end;
        Some((frame, end))
    })
}
