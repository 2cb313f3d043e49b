//! Keeps some room on the store's disk for the index, so that outcomes are noted and pruning works when it is full.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

/// The size of the file that is given up when the disk is full, and of the room that journals leave.
const RESERVE: u64 = 512 << 10;
const RESERVE_FILE: &str = "reserve";

/// Whether the file system of `file` has room for this many bytes, beyond what the index may need.
/// One that does not tell is taken to have.
pub fn has_room(file: impl AsFd, bytes: u64) -> bool {
    let Some(system) = rustix::fs::fstatvfs(file).ok().filter(|system| system.f_blocks > 0) else { return true };
    let blocks = if rustix::process::geteuid().is_root() { system.f_bfree } else { system.f_bavail };
    blocks.saturating_mul(system.f_frsize) >= bytes + RESERVE
}

/// The same for the file system of a folder.
pub fn folder_has_room(folder: &Path, bytes: u64) -> bool {
    File::open(folder).map_or(true, |folder| has_room(folder, bytes))
}

/// Sets the room aside, unless that has been done or the disk is short of it.
pub fn reserve(folder: &Path) {
    let path = folder.join(RESERVE_FILE);
    if path.exists() || !folder_has_room(folder, 2 * RESERVE) {
        return;
    }
    // A file system that compresses would need no room for zeros.
    let mut noise = vec![0; RESERVE as usize];
    fastrand::fill(&mut noise);
    let file = File::options().write(true).create_new(true).mode(0o600).open(path);
    if let Err(error) = file.and_then(|mut file| file.write_all(&noise)) {
        tracing::debug!("no room was set aside in the store: {error}");
    }
}

/// Gives that room up, and says whether there was any.
pub fn release(folder: &Path) -> bool {
    std::fs::remove_file(folder.join(RESERVE_FILE)).is_ok()
}
