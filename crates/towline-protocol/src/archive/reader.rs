//! Reads an archive as its bytes come, in bounded memory.

use super::header::{self, BLOCK, Entry, Kind, LONG_NAME, LONG_TARGET, padding, read_number};
use alloc::vec::Vec;
use core::fmt;

/// Linux takes no longer path.
const LONGEST_NAME: u64 = 4096;

/// The next part of an archive.
#[derive(Debug, PartialEq)]
pub enum Item<'a> {
    /// An entry starts. Its name is not empty, and has no empty part, `.` or `..`.
    Entry(Entry),
    /// More of a file's contents.
    Contents(&'a [u8]),
}

/// What is wrong with an archive.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum ArchiveError {
    /// A header cannot be read.
    Damaged,
    /// An entry is neither a file, a folder nor a symbolic link.
    Unsupported,
    /// A name is empty, too long, or leads out of the archive's folder.
    Name,
}

impl fmt::Display for ArchiveError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Damaged => "the archive is damaged",
            Self::Unsupported => "the archive has an entry that is no file, folder or link",
            Self::Name => "the archive has a name that no file may have",
        })
    }
}

#[derive(Debug, Default)]
enum State {
    #[default]
    Header,
    /// This many bytes, with their padding, are the next entry's name or target.
    LongText {
        entry_type: u8,
        length: usize,
    },
    Contents {
        left: u64,
        padding: usize,
    },
    Padding(usize),
    Ended,
}

/// The reader of one archive.
#[derive(Debug, Default)]
pub struct Reader {
    state: State,
    gathered: Vec<u8>,
    long_name: Option<Vec<u8>>,
    long_target: Option<Vec<u8>>,
}

fn until_nul(field: &[u8]) -> Vec<u8> {
    field.iter().copied().take_while(|byte| *byte != 0).collect()
}

fn plain_name(name: &[u8]) -> Result<Vec<u8>, ArchiveError> {
    let parts: Vec<_> = name.split(|byte| *byte == b'/').filter(|part| !matches!(*part, b"" | b".")).collect();
    if name.starts_with(b"/") || parts.is_empty() || parts.contains(&&b".."[..]) {
        return Err(ArchiveError::Name);
    }
    Ok(parts.join(&b'/'))
}

impl Reader {
    /// Whether the mark of the archive's end has come. One without it was cut short.
    pub fn has_ended(&self) -> bool {
        matches!(self.state, State::Ended)
    }

    /// Takes the next item off the front of `input`; none once that is used up.
    pub fn next_item<'a>(&mut self, input: &mut &'a [u8]) -> Result<Option<Item<'a>>, ArchiveError> {
        while !input.is_empty() {
            match self.state {
                State::Ended => *input = &[],
                State::Contents { left, padding } => {
                    let (contents, rest) = input.split_at(left.min(input.len() as u64) as usize);
                    *input = rest;
                    let left = left - contents.len() as u64;
                    self.state = if left > 0 { State::Contents { left, padding } } else { State::Padding(padding) };
                    return Ok(Some(Item::Contents(contents)));
                }
                State::Padding(length) => {
                    if self.gather(input, length).is_some() {
                        self.state = State::Header;
                    }
                }
                State::LongText { entry_type, length } => {
                    if let Some(text) = self.gather(input, length) {
                        let slot = if entry_type == LONG_NAME { &mut self.long_name } else { &mut self.long_target };
                        *slot = Some(until_nul(&text));
                        self.state = State::Header;
                    }
                }
                State::Header => {
                    if let Some(block) = self.gather(input, BLOCK)
                        && let Some(entry) = self.read_header(block.first_chunk().ok_or(ArchiveError::Damaged)?)?
                    {
                        return Ok(Some(Item::Entry(entry)));
                    }
                }
            }
        }
        Ok(None)
    }

    /// The next `length` bytes, once all of them have come.
    fn gather(&mut self, input: &mut &[u8], length: usize) -> Option<Vec<u8>> {
        let (more, rest) = input.split_at((length - self.gathered.len()).min(input.len()));
        *input = rest;
        self.gathered.extend_from_slice(more);
        (self.gathered.len() == length).then(|| core::mem::take(&mut self.gathered))
    }

    fn read_header(&mut self, block: &[u8; BLOCK]) -> Result<Option<Entry>, ArchiveError> {
        if block.iter().all(|byte| *byte == 0) {
            self.state = State::Ended;
            return Ok(None);
        }
        let number = |field| read_number(&block[field]).ok_or(ArchiveError::Damaged);
        if number(header::CHECKSUM)? != header::checksum(block) {
            return Err(ArchiveError::Damaged);
        }
        let size = number(header::SIZE)?;
        let padding = padding(size).len();
        let kind = match block[header::TYPE] {
            LONG_NAME | LONG_TARGET if size > LONGEST_NAME + 1 => return Err(ArchiveError::Name),
            entry_type @ (LONG_NAME | LONG_TARGET) => {
                self.state = State::LongText { entry_type, length: size as usize + padding };
                return Ok(None);
            }
            b'0' | 0 => Kind::File(size),
            b'5' if size == 0 => Kind::Folder,
            b'2' if size == 0 => {
                Kind::Link(self.long_target.take().unwrap_or_else(|| until_nul(&block[header::TARGET])))
            }
            _ => return Err(ArchiveError::Unsupported),
        };
        if size > 0 {
            self.state = State::Contents { left: size, padding };
        }
        let name = self.long_name.take().unwrap_or_else(|| until_nul(&block[header::NAME]));
        let mode = (number(header::MODE)? & 0o777) as u32;
        Ok(Some(Entry { name: plain_name(&name)?, kind, mode, modified: number(header::MODIFIED)? }))
    }
}
