//! Finds the files that some process of the container is writing.

use crate::sys;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use rustix::fs::{Dir, OFlags, Stat};

/// A link in `/proc/ID/fd` has this bit of its mode if its file is open for writing.
const OWNER_WRITES: u32 = 0o200;

/// The devices and inodes of those files.
pub struct OpenForWriting(Vec<(u64, u64)>);

/// A folder that cannot be read, such as another user's, has none.
fn numbered_entries(folder: String) -> impl Iterator<Item = String> {
    let entries = sys::open(&folder, OFlags::RDONLY).and_then(Dir::new).into_iter().flatten().flatten();
    entries.filter_map(move |entry| Some(format!("{folder}/{}", entry.file_name().to_str().ok()?.parse::<u32>().ok()?)))
}

impl OpenForWriting {
    pub fn now() -> Self {
        let descriptors = numbered_entries("/proc".into()).flat_map(|process| numbered_entries(process + "/fd"));
        let is_writing = |link: &String| rustix::fs::lstat(link).is_ok_and(|link| link.st_mode & OWNER_WRITES != 0);
        let files = descriptors.filter(is_writing).filter_map(|link| rustix::fs::stat(link).ok());
        Self(files.map(|file| (file.st_dev, file.st_ino)).collect())
    }

    pub fn contains(&self, file: &Stat) -> bool {
        self.0.contains(&(file.st_dev, file.st_ino))
    }
}
