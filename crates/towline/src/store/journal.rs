//! One job's file of frames. One process writes it, holding its lock; any number read it.

use super::frame::{Frame, Note, Saved};
use super::scan::{Piece, is_torn, piece_at};
use super::space;
use jiff::Timestamp;
use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::ops::Range;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;
use towline_core::output::Gap;

/// How many frames after damage are searched for the time at which it ends.
const FRAMES_SEARCHED: usize = 8;

/// An open journal, and how far it is known to be whole.
#[derive(Debug)]
pub struct Journal {
    file: Arc<File>,
    is_writable: bool,
    /// The end of the last whole frame, or of damage after it.
    pub length: u64,
    pub saved: Saved,
}

/// Reads the frames that a [`Journal`] has found whole. It outlasts the file's removal.
#[derive(Debug, Clone)]
pub struct Reader(Arc<File>);

impl Journal {
    /// Opens a journal to write it if that may be, creating it as needed.
    pub fn create(path: &Path) -> io::Result<Self> {
        let file = OpenOptions::new().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)?;
        Ok(Self { file: Arc::new(file), is_writable: true, length: 0, saved: Saved::new() })
    }

    pub fn read_only(path: &Path) -> io::Result<Self> {
        Ok(Self { file: Arc::new(File::open(path)?), is_writable: false, length: 0, saved: Saved::new() })
    }

    pub fn is_writable(&self) -> bool {
        self.is_writable
    }

    pub fn reader(&self) -> Reader {
        Reader(self.file.clone())
    }

    /// Moves past the frames that have become whole, and any damage between them.
    pub fn catch_up(&mut self) -> io::Result<()> {
        let size = self.file.metadata()?.len();
        loop {
            match piece_at(&*self.file, self.length, size)? {
                Piece::Frame(bytes) => {
                    self.length += bytes.len() as u64;
                    // A frame that cannot be decoded saves nothing, and its readers get a gap.
                    self.saved.extend(Frame::decode_saved(&bytes).unwrap_or_default());
                }
                Piece::Damage { end } => self.length = end,
                Piece::Rest => return Ok(()),
            }
        }
    }

    /// The same for the holder of the lock. With no writer at work, an end that is not torn is damaged.
    pub fn catch_up_locked(&mut self) -> io::Result<()> {
        self.catch_up()?;
        let size = self.file.metadata()?.len();
        if size > self.length && !is_torn(&*self.file, self.length, size)? {
            self.length = size;
        }
        Ok(())
    }

    /// Takes the lock unless another holds it, until [`Self::unlock`] or the journal is dropped.
    pub fn try_lock(&self) -> io::Result<bool> {
        // A shared lock is all that a file opened for reading gets on NFS.
        match if self.is_writable { self.file.try_lock() } else { self.file.try_lock_shared() } {
            Ok(()) => Ok(true),
            Err(TryLockError::WouldBlock) => Ok(false),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    pub fn unlock(&self) {
        // Closing the file frees the lock in any case.
        self.file.unlock().ok();
    }

    /// Whether the file has been pruned since it was opened.
    fn is_removed(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.nlink() == 0)
    }

    /// Prepares the holder of the lock to write, and says whether it can. A frame that a killed writer left
    /// unfinished is cut off, and nothing else.
    pub fn take_over(&mut self) -> io::Result<bool> {
        if !self.is_writable || self.is_removed() {
            return Ok(false);
        }
        self.catch_up_locked()?;
        self.file.set_len(self.length)?;
        Ok(true)
    }

    /// Leaves the last room on the disk to the index, which has the outcomes.
    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if !space::has_room(&*self.file, bytes.len() as u64) {
            return Err(rustix::io::Errno::NOSPC.into());
        }
        self.file.write_all_at(bytes, self.length)?;
        self.length += bytes.len() as u64;
        Ok(())
    }

    /// Shows readers that the writer is alive while the job is silent.
    pub fn touch(&self) {
        // Readers that see no sign of life only follow the cluster themselves.
        self.file.set_modified(SystemTime::now()).ok();
    }

    pub fn last_touched(&self) -> Option<SystemTime> {
        self.file.metadata().and_then(|file| file.modified()).ok()
    }
}

impl Drop for Journal {
    /// A reader may keep the file open for long after.
    fn drop(&mut self) {
        self.unlock();
    }
}

impl Reader {
    /// The notes of all whole frames.
    pub fn notes(&self) -> Vec<Note> {
        let size = self.0.metadata().map_or(0, |file| file.len());
        self.frames_from(0, size, false).flatten().flat_map(|frame| frame.notes).collect()
    }

    /// What each whole frame has saved under `key`, in order.
    pub fn saved_values(self, key: &str) -> impl Iterator<Item = serde_json::Value> {
        let size = self.0.metadata().map_or(0, |file| file.len());
        let mut offset = 0;
        let next_saved = move || match piece_at(&*self.0, offset, size).ok()? {
            Piece::Frame(bytes) => {
                offset += bytes.len() as u64;
                Some(Frame::decode_saved(&bytes).unwrap_or_default())
            }
            Piece::Damage { end } => {
                offset = end;
                Some(Saved::new())
            }
            Piece::Rest => None,
        };
        std::iter::from_fn(next_saved).filter_map(move |mut saved| saved.remove(key))
    }

    /// The frame at `offset`, or none for damage, and the offset after that, which is at most `end`.
    pub fn read(&self, offset: u64, end: u64, with_output: bool) -> io::Result<(Option<Frame>, u64)> {
        Ok(match piece_at(&*self.0, offset, end)? {
            Piece::Frame(bytes) => (Frame::decode(&bytes, with_output).ok(), offset + bytes.len() as u64),
            Piece::Damage { end } => (None, end),
            Piece::Rest => (None, end),
        })
    }

    /// Stops at the first error, for callers that make do with what can be read.
    fn frames_from(&self, mut offset: u64, end: u64, with_output: bool) -> impl Iterator<Item = Option<Frame>> {
        std::iter::from_fn(move || {
            let (frame, next) = (offset < end).then(|| self.read(offset, end, with_output).ok())??;
            offset = next;
            Some(frame)
        })
    }

    /// The gap for the `damage` in the journal of `job`. `earlier` is the offset of a frame before it.
    pub fn gap(&self, job: &str, earlier: u64, damage: Range<u64>, end: u64) -> Gap {
        let before = self.frames_from(earlier, damage.start, true).flatten().filter_map(|frame| frame.times().max());
        let after = self.frames_from(damage.end, end, true).take(FRAMES_SEARCHED).flatten();
        let written = self.0.metadata().and_then(|file| file.modified()).ok();
        let last_written = written.and_then(|time| Timestamp::try_from(time).ok()).unwrap_or_default();
        let to = after.filter_map(|frame| frame.times().min()).next().unwrap_or(last_written);
        let cause = format!("the stored output is damaged, at bytes {} to {} of its journal", damage.start, damage.end);
        Gap::of_job(job, before.max().unwrap_or(to), to, &cause)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use towline_core::output::{Output, Records, Source};

    /// A frame with one line: its number, and some noise that does not compress.
    fn numbered_frame(number: u8, random: &mut fastrand::Rng) -> Vec<u8> {
        let line: Vec<_> = [number].into_iter().chain((0..random.usize(..600)).map(|_| random.u8(..))).collect();
        let mut records = Records::default();
        records.push(Timestamp::UNIX_EPOCH, &line);
        Frame { output: vec![Output::new(Source::default(), records)], ..Frame::default() }.encode().unwrap()
    }

    /// Each frame's number, and none for each stretch of damage.
    fn contents(journal: &Journal) -> Vec<Option<u8>> {
        let reader = journal.reader();
        let number = |frame: Frame| frame.output[0].lines().next().unwrap().bytes[0];
        reader.frames_from(0, journal.length, true).map(|frame| frame.map(number)).collect()
    }

    fn taken_over(path: &Path, bytes: &[u8]) -> Journal {
        std::fs::write(path, bytes).unwrap();
        let mut journal = Journal::create(path).unwrap();
        assert!(journal.take_over().unwrap());
        journal
    }

    #[test]
    fn damage_costs_only_the_frames_that_it_touches_and_erases_none() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        for seed in 0..3000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let frames: Vec<_> = (0..random.u8(1..8)).map(|number| numbered_frame(number, &mut random)).collect();
            let mut bytes = frames.concat();
            for _ in 0..random.usize(1..4) {
                let start = random.usize(..bytes.len());
                let end = (start + random.usize(1..900)).min(bytes.len());
                match random.u8(..4) {
                    0 => bytes[start] ^= 1 << random.u8(..8),
                    1 => bytes[start..end].fill(0),
                    2 => random.fill(&mut bytes[start..end]),
                    _ => drop(bytes.drain(start.max(1)..end)),
                }
            }
            let ends_of = |frame: &Vec<u8>| memchr::memmem::find(&bytes, frame).map(|start| start + frame.len());
            let intact: Vec<_> =
                (0..).zip(&frames).filter_map(|(number, frame)| Some((number, ends_of(frame)?))).collect();

            let mut journal = taken_over(&path, &bytes);
            let kept = std::fs::read(&path).unwrap();
            assert!(bytes.starts_with(&kept) && kept.len() >= intact.last().map_or(0, |(_, end)| *end), "seed {seed}");
            journal.append(&numbered_frame(99, &mut random)).unwrap();

            let mut later = Journal::read_only(&path).unwrap();
            later.catch_up().unwrap();
            let read = contents(&later);
            let expected: Vec<_> = intact.iter().map(|(number, _)| *number).chain([99]).collect();
            assert_eq!(read.iter().flatten().copied().collect::<Vec<_>>(), expected, "seed {seed}");
            let in_frames: usize = intact.iter().map(|(number, _)| frames[usize::from(*number)].len()).sum();
            assert_eq!(read.contains(&None), kept.len() > in_frames, "seed {seed}");
        }
    }

    #[test]
    fn any_flipped_bit_is_damage_and_any_cut_is_a_torn_end() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let mut random = fastrand::Rng::with_seed(1);
        let frames = [0, 1].map(|number| numbered_frame(number, &mut random));
        let whole = frames.concat();
        for position in frames[0].len()..whole.len() {
            assert_eq!(contents(&taken_over(&path, &whole[..position])), [Some(0)], "cut at {position}");
            for bit in 0..8 {
                let mut flipped = whole.clone();
                flipped[position] ^= 1 << bit;
                assert_eq!(contents(&taken_over(&path, &flipped)), [Some(0), None], "bit {bit} of {position}");
                assert_eq!(std::fs::read(&path).unwrap(), flipped);
            }
        }
    }
}
