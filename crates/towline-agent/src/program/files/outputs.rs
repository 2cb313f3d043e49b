//! Prepares the paths that are to be fetched, and tells which of them the command has left untouched.

use super::paths::{Result, at, create_folders, parent};
use crate::sys::{self, CHUNK};
use alloc::string::String;
use alloc::vec::Vec;
use rustix::fs::{Access, Dir, FileType, OFlags, Stat};
use rustix::io::Errno;

/// An empty file or folder that is there only because Towline made it.
#[derive(Clone)]
pub struct Untouched(Stat);

pub fn is_empty(path: &[u8], found: &Stat) -> bool {
    if !FileType::from_raw_mode(found.st_mode).is_dir() {
        return found.st_size == 0;
    }
    let entries = sys::open(path, OFlags::RDONLY).and_then(Dir::new);
    entries.is_ok_and(|entries| entries.flatten().all(|entry| matches!(entry.file_name().to_bytes(), b"." | b"..")))
}

impl Untouched {
    pub fn is(&self, path: &[u8], found: &Stat) -> bool {
        let identity = |file: &Stat| (file.st_dev, file.st_ino, file.st_mtime, file.st_mtime_nsec);
        identity(&self.0) == identity(found) && is_empty(path, found)
    }
}

/// Creates the folders, and checks that the command can write its outputs, which are as `Launch` lists them.
pub fn prepare_outputs(outputs: &[String]) -> Result<Vec<Untouched>> {
    let mut untouched = Vec::new();
    for (kind, path) in outputs.iter().filter_map(|output| output.split_once(':')) {
        let path = path.as_bytes();
        let is_there = rustix::fs::stat(path).is_ok();
        let to_write = if kind == "f" && !is_there { parent(path) } else { path };
        if !is_there {
            create_folders(to_write)?;
        }
        match rustix::fs::access(to_write, Access::WRITE_OK) {
            // What a read-only volume has can be fetched all the same.
            Err(Errno::ROFS) if is_there => {}
            allowed => allowed.map_err(at(to_write))?,
        }
        let found = rustix::fs::stat(path).ok().filter(|found| kind != "d" && is_empty(path, found));
        untouched.extend(found.map(Untouched));
    }
    Ok(untouched)
}

/// Kubernetes mounts a file only if it is in its volume already. The arguments are the place where that volume's
/// root is mounted, and the files' paths. Each starts as a copy of what the image has there.
pub fn create_placeholders<'a>(mut arguments: impl Iterator<Item = &'a str>) -> u8 {
    let root = arguments.next().unwrap_or_default();
    let create = |path: &str| {
        let place = [root.as_bytes(), path.as_bytes()].concat();
        create_folders(parent(&place))?;
        let file = sys::open(&place[..], OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC).map_err(at(&place))?;
        let Ok(original) = sys::open(path, OFlags::RDONLY) else { return Ok(()) };
        let chunks = core::iter::repeat_with(|| sys::read_some(&original, CHUNK));
        chunks
            .take_while(|chunk| !chunk.is_empty())
            .try_for_each(|chunk| sys::write_all(&file, &chunk))
            .map_err(at(&place))
    };
    let Err(failure) = arguments.try_for_each(create) else { return 0 };
    sys::complain(&failure.error);
    125
}
