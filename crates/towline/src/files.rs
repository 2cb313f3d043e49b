//! Reads the text files that users hand in.

use std::io::Read;
use std::path::Path;
use towline_core::InputError;
use towline_core::syntax::text;

/// The most that a config file or an env file may hold.
pub const SMALL_FILE: u64 = 1 << 20;

/// Reads at most `limit` bytes, so that a huge file or an endless device is refused at once.
pub fn read_text(path: &Path, limit: u64) -> Result<String, InputError> {
    let file = std::fs::File::open(path).map_err(unreadable);
    file.and_then(|file| read_from(file, limit)).map_err(|error| error.within(path.display()))
}

pub fn read_from(source: impl Read, limit: u64) -> Result<String, InputError> {
    let mut bytes = Vec::new();
    source.take(limit + 1).read_to_end(&mut bytes).map_err(unreadable)?;
    if bytes.len() as u64 > limit {
        return Err(InputError::new(format!("it is larger than the limit of {} MiB", limit >> 20)));
    }
    text::decode(&bytes)
}

pub fn unreadable(error: std::io::Error) -> InputError {
    InputError::new(format!("it cannot be read: {}", plain(&error)))
}

/// An OS error without its number.
pub fn plain(error: &std::io::Error) -> String {
    let text = error.to_string();
    text.split_once(" (os error").map_or(text.clone(), |(words, _)| words.to_lowercase())
}

/// The same for an error that a library has wrapped in words of its own.
pub fn root_cause(error: &std::io::Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
    causes.filter_map(|cause| cause.downcast_ref()).last().map(plain).unwrap_or_default()
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
