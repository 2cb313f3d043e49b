//! Writes a file or a folder to stdout, as a tar.

use super::outputs::Untouched;
use super::paths::{Result, at, failure};
use super::writers::OpenForWriting;
use crate::sys::{self, CHUNK};
use alloc::format;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;
use core::time::Duration;
use rustix::fd::OwnedFd;
use rustix::fs::{Dir, FileType, OFlags, Stat};
use rustix::io::Errno;
use towline_protocol::Exit;
use towline_protocol::archive::{END, Entry, Kind, padding};

/// A file that has changed within this time of the search for writers may be between two of its writes.
const SETTLING: Duration = Duration::from_millis(200);
const MOST_FINGERPRINT_BYTES: usize = 8 << 20;

/// What a copy of only the changes goes by.
struct Changes {
    /// Sorted.
    known: Vec<[u8; 8]>,
    /// The fingerprints of the files that the client has after this.
    copied: Vec<[u8; 8]>,
    open_files: OpenForWriting,
    settled_before: Duration,
}

fn changed_at(file: &Stat) -> Duration {
    Duration::new(file.st_ctime as u64, file.st_ctime_nsec as u32)
}

fn fingerprint(name: &[u8], file: &Stat) -> [u8; 8] {
    let facts = [file.st_ino, file.st_size as u64, changed_at(file).as_nanos() as u64].map(u64::to_le_bytes);
    xxhash_rust::xxh3::xxh3_64(&[name, facts.as_flattened()].concat()).to_le_bytes()
}

impl Changes {
    /// Whether the file is whole, and new to the client.
    fn wants(&mut self, name: &[u8], file: &OwnedFd, found: &Stat) -> bool {
        let fingerprint = fingerprint(name, found);
        if self.known.binary_search(&fingerprint).is_ok() {
            self.copied.push(fingerprint);
            return false;
        }
        if changed_at(found) >= self.settled_before {
            sys::sleep((changed_at(found) + SETTLING).saturating_sub(sys::wall_time()).min(SETTLING));
            self.look_for_writers();
        }
        let is_whole = !self.open_files.contains(found) && is_unchanged(file, found);
        if is_whole {
            self.copied.push(fingerprint);
        }
        is_whole
    }

    fn look_for_writers(&mut self) {
        self.settled_before = sys::wall_time().saturating_sub(SETTLING);
        self.open_files = OpenForWriting::now();
    }
}

fn is_unchanged(file: &OwnedFd, before: &Stat) -> bool {
    let state = |file: &Stat| (file.st_size, file.st_mtime, file.st_mtime_nsec);
    rustix::fs::fstat(file).is_ok_and(|now| state(&now) == state(before))
}

struct Packer {
    unwritten: Vec<u8>,
    buffer: Vec<u8>,
    changes: Option<Changes>,
}

impl Packer {
    fn new(changes: Option<Changes>) -> Self {
        Self { unwritten: Vec::new(), buffer: vec![0; CHUNK], changes }
    }

    fn pack(&mut self, path: &str, untouched: &[Untouched]) -> Result<()> {
        let name = path.rsplit('/').find(|part| !matches!(*part, "" | "." | "..")).unwrap_or("files");
        let path = path.as_bytes();
        let missing = Exit { code: Exit::MISSING, ..Exit::default() };
        let found = match rustix::fs::stat(path) {
            Ok(found) if untouched.iter().any(|placeholder| placeholder.is(path, &found)) => return Err(missing),
            Err(Errno::NOENT | Errno::NOTDIR) => return Err(missing),
            found => found.map_err(at(path))?,
        };
        self.add(path, name.as_bytes(), &found)?;
        self.unwritten.extend(END);
        self.flush()
    }

    fn flush(&mut self) -> Result<()> {
        sys::write_all(sys::standard(1), &self.unwritten).map_err(|error| failure(sys::describe(error)))?;
        self.unwritten.clear();
        Ok(())
    }

    fn add_header(&mut self, name: &[u8], kind: Kind, found: &Stat) -> Result<()> {
        if self.unwritten.len() >= CHUNK {
            self.flush()?;
        }
        let entry = Entry { name: name.into(), kind, mode: found.st_mode, modified: found.st_mtime.max(0) as u64 };
        self.unwritten.extend(entry.header());
        Ok(())
    }

    /// What vanishes meanwhile is left out.
    fn add(&mut self, path: &[u8], name: &[u8], found: &Stat) -> Result<()> {
        let added = match FileType::from_raw_mode(found.st_mode) {
            FileType::Directory => {
                sys::open(path, OFlags::RDONLY).map(|folder| self.add_folder(path, name, folder, found))
            }
            FileType::RegularFile => sys::open(path, OFlags::RDONLY).map(|file| self.add_file(path, name, &file)),
            FileType::Symlink => {
                rustix::fs::readlink(path, []).map(|target| self.add_header(name, Kind::Link(target.into()), found))
            }
            _ => return self.add_header(name, Kind::Special, found),
        };
        match added {
            Err(Errno::NOENT) => Ok(()),
            added => added.map_err(at(path))?,
        }
    }

    fn add_folder(&mut self, path: &[u8], name: &[u8], folder: OwnedFd, found: &Stat) -> Result<()> {
        self.add_header(name, Kind::Folder, found)?;
        for entry in Dir::new(folder).map_err(at(path))? {
            let entry = entry.map_err(at(path))?;
            let part = entry.file_name().to_bytes();
            if matches!(part, b"." | b"..") {
                continue;
            }
            let [path, name] = [path, name].map(|folder| [folder, b"/", part].concat());
            match rustix::fs::lstat(&path[..]) {
                Err(Errno::NOENT) => {}
                found => self.add(&path, &name, &found.map_err(at(&path))?)?,
            }
        }
        Ok(())
    }

    fn add_file(&mut self, path: &[u8], name: &[u8], file: &OwnedFd) -> Result<()> {
        let found = rustix::fs::fstat(file).map_err(at(path))?;
        if self.changes.as_mut().is_some_and(|changes| !changes.wants(name, file, &found)) {
            return Ok(());
        }
        let size = found.st_size as u64;
        self.add_header(name, Kind::File(size), &found)?;
        let mut left = size;
        while left > 0 {
            let wanted = left.min(CHUNK as u64) as usize;
            let length = match rustix::io::read(file, &mut self.buffer[..wanted]).map_err(at(path))? {
                // The entry is taken back below, and only needs its length.
                0 if self.changes.is_some() => wanted,
                0 => return Err(failure(format!("{} changed while it was being read", String::from_utf8_lossy(path)))),
                length => length,
            };
            left -= length as u64;
            self.unwritten.extend_from_slice(&self.buffer[..length]);
            if self.unwritten.len() >= CHUNK {
                self.flush()?;
            }
        }
        self.unwritten.extend(padding(size));
        if let Some(changes) = self.changes.as_mut().filter(|_| !is_unchanged(file, &found)) {
            changes.copied.pop();
            // A later entry takes the place of an earlier one of its name, and the client leaves this kind out.
            self.add_header(name, Kind::Special, &found)?;
        }
        Ok(())
    }
}

/// Carries out `Request::Pack`.
pub fn pack(path: &str, untouched: &[Untouched]) -> Exit {
    Packer::new(None).pack(path, untouched).err().unwrap_or_default()
}

/// Carries out `Request::PackChanges`.
pub fn pack_changes(path: &str, untouched: &[Untouched]) -> Exit {
    let mut known = sys::read_some(sys::standard(0), MOST_FINGERPRINT_BYTES).as_chunks().0.to_vec();
    known.sort_unstable();
    let settled_before = sys::wall_time().saturating_sub(SETTLING);
    let changes = Changes { known, copied: Vec::new(), open_files: OpenForWriting::now(), settled_before };
    let mut packer = Packer::new(Some(changes));
    let packed = packer.pack(path, untouched).and_then(|()| {
        let copied = packer.changes.as_ref().map_or(&[][..], |changes| changes.copied.as_flattened());
        sys::write_all(sys::standard(2), copied).map_err(|error| failure(sys::describe(error)))
    });
    packed.err().unwrap_or_default()
}
