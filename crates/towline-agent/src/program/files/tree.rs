//! Lists, copies and removes folders with all that is in them. No link is followed.

use super::paths::{Result, at};
use crate::sys::{self, CHUNK};
use alloc::vec::Vec;
use rustix::fs::{self, Dir, FileType, Mode, OFlags};

/// None for a folder that cannot be read.
pub fn names_in(folder: &[u8]) -> Vec<Vec<u8>> {
    let entries = sys::open(folder, OFlags::RDONLY).and_then(Dir::new).into_iter().flatten().flatten();
    let names = entries.map(|entry| entry.file_name().to_bytes().to_vec());
    names.filter(|name| !matches!(&name[..], b"." | b"..")).collect()
}

fn kind_of(path: &[u8]) -> Option<FileType> {
    fs::lstat(path).ok().map(|found| FileType::from_raw_mode(found.st_mode))
}

/// Empties a file or a folder. What the container's user may not remove stays.
pub fn make_empty(path: &[u8]) {
    match kind_of(path) {
        Some(FileType::Directory) => {
            for name in names_in(path) {
                remove_tree(&[path, b"/", &name].concat());
            }
        }
        Some(FileType::RegularFile) => drop(sys::open(path, OFlags::WRONLY | OFlags::TRUNC)),
        _ => {}
    }
}

/// What is mounted, or what the container's user may not remove, stays.
pub fn remove_tree(path: &[u8]) {
    if kind_of(path) == Some(FileType::Directory) {
        // A read-only folder keeps even its owner from removing what is in it.
        fs::chmod(path, Mode::from_raw_mode(0o755)).ok();
        make_empty(path);
        fs::rmdir(path).ok();
    } else {
        fs::unlink(path).ok();
    }
}

pub fn copy_tree(from: &[u8], to: &[u8]) -> Result<()> {
    let mode = Mode::from_raw_mode(fs::lstat(from).map_err(at(from))?.st_mode);
    match kind_of(from) {
        Some(FileType::Directory) => {
            fs::mkdir(to, mode | Mode::RWXU).map_err(at(to))?;
            let copy = |name: &Vec<u8>| copy_tree(&[from, b"/", name].concat(), &[to, b"/", name].concat());
            names_in(from).iter().try_for_each(copy)
        }
        Some(FileType::Symlink) => fs::readlink(from, []).and_then(|target| fs::symlink(target, to)).map_err(at(to)),
        Some(FileType::RegularFile) => {
            let source = sys::open(from, OFlags::RDONLY).map_err(at(from))?;
            let copy = fs::open(to, OFlags::WRONLY | OFlags::CREATE | OFlags::CLOEXEC, mode).map_err(at(to))?;
            while fs::sendfile(&copy, &source, None, 16 * CHUNK).map_err(at(to))? > 0 {}
            Ok(())
        }
        _ => Ok(()),
    }
}
