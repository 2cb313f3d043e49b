//! One job's file of frames. One process writes it, holding its lock; any number read it.

use super::frame::{self, Frame, Saved};
use std::fs::{File, OpenOptions, TryLockError};
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

/// An open journal, and how far it is known to be whole.
#[derive(Debug)]
pub struct Journal {
    file: Arc<File>,
    is_writable: bool,
    /// The end of the last whole frame.
    pub length: u64,
    pub saved: Saved,
}

/// Reads the frames that a [`Journal`] has found whole. It outlasts the file's removal.
#[derive(Debug, Clone)]
pub struct Reader(Arc<File>);

fn frame_at(file: &File, offset: u64) -> io::Result<Vec<u8>> {
    let mut header = [0; frame::HEADER];
    file.read_exact_at(&mut header, offset)?;
    let mut bytes = vec![0; frame::length(&header).ok_or(io::ErrorKind::InvalidData)?];
    file.read_exact_at(&mut bytes, offset)?;
    Ok(bytes)
}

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

    /// Moves past the frames that have become whole.
    pub fn catch_up(&mut self) -> io::Result<()> {
        loop {
            match frame_at(&self.file, self.length).and_then(|bytes| Ok((bytes.len(), Frame::decode_saved(&bytes)?))) {
                Ok((length, saved)) => {
                    self.length += length as u64;
                    self.saved.extend(saved);
                }
                Err(error) if matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidData) => {
                    return Ok(());
                }
                Err(error) => return Err(error),
            }
        }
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
        self.file.unlock().ok();
    }

    /// Whether the file has been pruned since it was opened.
    pub fn is_removed(&self) -> bool {
        self.file.metadata().is_ok_and(|file| file.nlink() == 0)
    }

    /// Cuts off the frame that a killed writer left unfinished. It takes the lock.
    pub fn cut_back(&mut self) -> io::Result<()> {
        self.catch_up()?;
        self.file.set_len(self.length)
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, self.length)?;
        self.length += bytes.len() as u64;
        Ok(())
    }

    /// Shows readers that the writer is alive while the job is silent.
    pub fn touch(&self) {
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
    pub fn notes(&self) -> Vec<frame::Note> {
        let frames = std::iter::successors(self.frame(0, false).ok(), |(_, next)| self.frame(*next, false).ok());
        frames.flat_map(|(frame, _)| frame.notes).collect()
    }

    /// The frame at `offset`, and the offset of the next.
    pub fn frame(&self, offset: u64, with_output: bool) -> io::Result<(Frame, u64)> {
        let bytes = frame_at(&self.0, offset)?;
        Ok((Frame::decode(&bytes, with_output)?, offset + bytes.len() as u64))
    }
}
