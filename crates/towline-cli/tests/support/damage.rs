//! Harms stored files, and judges what is read from them afterwards.

use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Damage {
    FlipBit,
    CutEnd,
    RemovePart,
    ZeroPart,
    Delete,
}

impl Damage {
    pub const ALL: [Self; 5] = [Self::FlipBit, Self::CutEnd, Self::RemovePart, Self::ZeroPart, Self::Delete];

    pub fn apply(self, path: &Path, random: &mut fastrand::Rng) {
        let mut bytes = std::fs::read(path).unwrap();
        let start = random.usize(..bytes.len());
        let part = start..bytes.len().min(start + random.usize(1..5000));
        match self {
            Self::FlipBit => bytes[start] ^= 1 << random.u8(..8),
            Self::CutEnd => bytes.truncate(start),
            Self::RemovePart => drop(bytes.drain(part)),
            Self::ZeroPart => bytes[part].fill(0),
            Self::Delete => return std::fs::remove_file(path).unwrap(),
        }
        std::fs::write(path, bytes).unwrap();
    }
}

/// A script that prints the numbers from 1 to `count` thousand, with a pause after each thousand.
pub fn bursts(count: u32) -> String {
    format!("for k in $(seq {count}); do seq $((k * 1000 - 999)) $((k * 1000)); sleep 0.3; done")
}

/// The files under a folder whose names match, sorted.
pub fn files_under(folder: &Path, pattern: &str) -> Vec<PathBuf> {
    let found = std::process::Command::new("find").arg(folder).args(["-type", "f", "-name", pattern]).output().unwrap();
    let mut files: Vec<_> = String::from_utf8(found.stdout).unwrap().lines().map(PathBuf::from).collect();
    files.sort();
    files
}

/// Whether `text` is what [`bursts`] prints, with some lines left out and none wrong, repeated or out of order.
pub fn is_part_of_numbers(text: &str, last: u32) -> bool {
    let numbers: Option<Vec<u32>> = text.lines().map(|line| line.parse().ok()).collect();
    numbers.is_some_and(|numbers| numbers.is_sorted_by(|a, b| a < b) && numbers.last().is_none_or(|n| *n <= last))
}
