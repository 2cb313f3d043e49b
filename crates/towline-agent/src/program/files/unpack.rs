//! Puts the entries of a tar in their places. It is the user's own, so its links may lead anywhere.

use super::gzip::gunzip;
use super::paths::{Result, at, create_folders, failure, is_folder, parent};
use crate::sys::{self, CHUNK};
use alloc::format;
use alloc::string::ToString;
use alloc::vec;
use alloc::vec::Vec;
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::{self, Mode, OFlags, Timespec, Timestamps};
use rustix::io::Errno;
use towline_protocol::Exit;
use towline_protocol::archive::{Entry, Item, Kind, Reader};

/// A file whose contents are still coming.
struct OpenFile {
    descriptor: OwnedFd,
    entry: Entry,
    path: Vec<u8>,
    /// Where it is written, if it gets its name only once it is whole.
    temporary: Option<Vec<u8>>,
}

impl Drop for OpenFile {
    fn drop(&mut self) {
        if let Some(temporary) = &self.temporary {
            // The failure that left it unfinished is the one to report.
            fs::unlink(&temporary[..]).ok();
        }
    }
}

struct Unpacker<'a> {
    /// The path of an entry with this name.
    place: &'a dyn Fn(&[u8]) -> Vec<u8>,
    /// Whether the command is running, so that it must never see half a file, and its folders keep their modes.
    is_live: bool,
    reader: Reader,
    file: Option<OpenFile>,
    /// A folder gets its mode last, since that may not allow filling it.
    folder_modes: Vec<(Vec<u8>, u32)>,
}

impl<'a> Unpacker<'a> {
    fn new(place: &'a dyn Fn(&[u8]) -> Vec<u8>, is_live: bool) -> Self {
        Self { place, is_live, reader: Reader::default(), file: None, folder_modes: Vec::new() }
    }

    fn feed(&mut self, mut bytes: &[u8]) -> Result<()> {
        while let Some(item) = self.reader.next_item(&mut bytes).map_err(|error| failure(error.to_string()))? {
            match (item, &self.file) {
                (Item::Entry(entry), _) => self.add(entry)?,
                (Item::Contents(contents), Some(file)) => {
                    sys::write_all(&file.descriptor, contents).map_err(at(&file.path))?;
                }
                (Item::Contents(_), None) => {}
            }
        }
        Ok(())
    }

    fn add(&mut self, entry: Entry) -> Result<()> {
        self.close_file()?;
        let path = (self.place)(&entry.name);
        if entry.kind == Kind::Folder {
            if !self.is_live || !is_folder(&path) {
                self.folder_modes.push((path.clone(), entry.mode));
            }
            return create_folders(&path);
        }
        create_folders(parent(&path))?;
        let is_whole_at_once = self.is_live && matches!(entry.kind, Kind::File(_));
        if !is_whole_at_once {
            // A file that is mounted cannot be removed, and is written over. Any other failure shows next.
            fs::unlink(&path[..]).ok();
        }
        if let Kind::Link(target) = &entry.kind {
            return fs::symlink(&target[..], &path[..]).map_err(at(&path));
        }
        let suffix = format!("/.towline-part-{}", rustix::process::getpid().as_raw_pid());
        let temporary = is_whole_at_once.then(|| [parent(&path), suffix.as_bytes()].concat());
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC;
        let descriptor = sys::open(&temporary.as_ref().unwrap_or(&path)[..], flags).map_err(at(&path))?;
        self.file = Some(OpenFile { descriptor, entry, path, temporary });
        Ok(())
    }

    fn close_file(&mut self) -> Result<()> {
        let Some(mut file) = self.file.take() else { return Ok(()) };
        let time = Timespec { tv_sec: file.entry.modified as i64, tv_nsec: 0 };
        let times = Timestamps { last_access: time, last_modification: time };
        let described = fs::fchmod(&file.descriptor, Mode::from_raw_mode(file.entry.mode));
        unless_refused(described.and_then(|()| fs::futimens(&file.descriptor, &times))).map_err(at(&file.path))?;
        if let Some(temporary) = &file.temporary {
            fs::rename(&temporary[..], &file.path[..]).map_err(at(&file.path))?;
            file.temporary = None;
        }
        Ok(())
    }

    fn finish(&mut self) -> Result<()> {
        if !self.reader.has_ended() {
            return Err(failure("the archive was cut short"));
        }
        self.close_file()?;
        for (path, mode) in self.folder_modes.iter().rev() {
            unless_refused(fs::chmod(&path[..], Mode::from_raw_mode(*mode))).map_err(at(path))?;
        }
        Ok(())
    }
}

/// A mounted folder is the kubelet's, and some volumes have no modes. The contents are there all the same.
fn unless_refused(result: rustix::io::Result<()>) -> rustix::io::Result<()> {
    result.or_else(|error| if matches!(error, Errno::PERM | Errno::OPNOTSUPP) { Ok(()) } else { Err(error) })
}

/// The path of an entry that `--send` packed, which is named `abs/PATH` or `rel/PATH`.
pub fn place_of_sent(name: &[u8]) -> Vec<u8> {
    match name.strip_prefix(b"abs/") {
        Some(path) => [b"/", path].concat(),
        None => name.strip_prefix(b"rel/").unwrap_or(b".").into(),
    }
}

/// Unpacks what `--send` packed.
pub fn unpack_job_files(source: impl AsFd) -> Exit {
    let mut unpacker = Unpacker::new(&place_of_sent, false);
    gunzip(source, |bytes| unpacker.feed(bytes)).and_then(|()| unpacker.finish()).err().unwrap_or_default()
}

/// Carries out `Request::Unpack`.
pub fn unpack_copy(path: &str) -> Exit {
    let goes_inside = path.ends_with('/') || is_folder(path.as_bytes());
    let place = |name: &[u8]| match goes_inside {
        true => [path.trim_end_matches('/').as_bytes(), b"/", name].concat(),
        false => path.bytes().chain(name.iter().copied().skip_while(|byte| *byte != b'/')).collect(),
    };
    let mut unpacker = Unpacker::new(&place, true);
    let mut buffer = vec![0; CHUNK];
    while let Ok(length @ 1..) = rustix::io::read(sys::standard(0), &mut buffer[..]) {
        if let Err(failure) = unpacker.feed(&buffer[..length]) {
            return failure;
        }
    }
    unpacker.finish().err().unwrap_or_default()
}
