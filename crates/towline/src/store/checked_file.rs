//! Small files of a job that show their own damage: 4 bytes with the CRC-32 of the rest, and then that rest.

use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

pub fn write(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut file = std::fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(path)?;
    file.write_all(&[&crc32fast::hash(contents).to_le_bytes()[..], contents].concat())
}

/// None if it is missing or damaged.
pub fn read(path: &Path) -> Option<Vec<u8>> {
    let bytes = std::fs::read(path).ok()?;
    let (checksum, contents) = bytes.split_first_chunk()?;
    (crc32fast::hash(contents).to_le_bytes() == *checksum).then(|| contents.to_vec())
}
