//! Paths as bytes, and errors that name them.

use crate::sys;
use alloc::format;
use alloc::string::String;
use rustix::fs::{FileType, Mode};
use rustix::io::Errno;
use towline_protocol::Exit;

/// The exit code for a path that the container's user may not use.
pub const NO_ACCESS: u8 = 4;

pub type Result<T> = core::result::Result<T, Exit>;

pub fn failure(cause: impl Into<String>) -> Exit {
    Exit { code: 1, error: cause.into() }
}

/// Turns an error into one about this path.
pub fn at(path: &[u8]) -> impl Fn(Errno) -> Exit {
    move |error| Exit {
        code: if matches!(error, Errno::ACCESS | Errno::PERM | Errno::ROFS) { NO_ACCESS } else { 1 },
        error: format!("{}: {}", String::from_utf8_lossy(path), sys::describe(error)),
    }
}

pub fn parent(path: &[u8]) -> &[u8] {
    match path.iter().rposition(|byte| *byte == b'/') {
        Some(0) => b"/",
        Some(slash) => &path[..slash],
        None => b".",
    }
}

pub fn is_folder(path: &[u8]) -> bool {
    rustix::fs::stat(path).is_ok_and(|found| FileType::from_raw_mode(found.st_mode).is_dir())
}

pub fn create_folders(path: &[u8]) -> Result<()> {
    if is_folder(path) {
        return Ok(());
    }
    if parent(path) != path {
        create_folders(parent(path))?;
    }
    rustix::fs::mkdir(path, Mode::from_raw_mode(0o755)).map_err(at(path))
}
