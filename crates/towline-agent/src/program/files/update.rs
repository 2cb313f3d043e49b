//! Brings the files that a warm pod was sent up to date.
//!
//! A list of what was sent is kept beside them. It has each entry's fingerprint from the client, and a stamp of what
//! was put here, so that a file which a run has changed or removed is sent again.

use super::paths::{Result, at, failure};
use super::tree::remove_tree;
use super::unpack::{place_of_sent, unpack_job_files};
use crate::sys::{self, CHUNK};
use alloc::collections::BTreeSet;
use alloc::format;
use alloc::string::ToString;
use alloc::vec::Vec;
use rustix::fs::{self, FileType, OFlags};
use towline_protocol::work::{FileChange, SCRATCH};
use towline_protocol::{Exit, records};

const NO_STAMP: u64 = 0;

/// A fingerprint, a stamp and a name.
type Sent = (u64, u64, Vec<u8>);

fn stamp(name: &[u8]) -> u64 {
    let Ok(found) = fs::lstat(&place_of_sent(name)[..]) else { return NO_STAMP };
    // A folder's times change with whatever a run writes in it.
    if FileType::from_raw_mode(found.st_mode).is_dir() {
        return found.st_mode.into();
    }
    let facts = [found.st_ino, found.st_size as u64, found.st_ctime as u64, found.st_ctime_nsec, found.st_mtime_nsec];
    xxhash_rust::xxh3::xxh3_64(facts.map(u64::to_le_bytes).as_flattened())
}

fn read_list(path: &str) -> Vec<Sent> {
    let mut list = Vec::new();
    let Ok(file) = sys::open(path, OFlags::RDONLY) else { return list };
    let mut reader = records::Reader::default();
    loop {
        let chunk = sys::read_some(&file, CHUNK);
        if chunk.is_empty() {
            return list;
        }
        reader.feed(&chunk);
        while let Ok(Some(sent)) = reader.next_record() {
            list.push(sent);
        }
    }
}

fn write_list(path: &str, list: &[Sent], flags: OFlags) -> Result<()> {
    let mut bytes = Vec::new();
    for sent in list {
        records::encode(sent, &mut bytes);
    }
    let file = sys::open(path, OFlags::WRONLY | OFlags::CREATE | flags);
    file.and_then(|file| sys::write_all(file, &bytes)).map_err(at(path.as_bytes()))
}

/// Reads no further than the record, since the archive follows.
fn next_change() -> Result<FileChange> {
    let mut reader = records::Reader::default();
    let header = read_exactly(4)?;
    reader.feed(&header);
    let length = header.first_chunk().map_or(0, |length| u32::from_le_bytes(*length));
    reader.feed(&read_exactly((length as usize).min(records::LARGEST_RECORD))?);
    let change = reader.next_record().map_err(|error| failure(error.to_string()))?;
    change.ok_or_else(|| failure("the list of changes was cut short"))
}

fn read_exactly(length: usize) -> Result<Vec<u8>> {
    let mut bytes = alloc::vec![0; length];
    let mut filled = 0;
    while filled < length {
        match rustix::io::read(sys::standard(0), &mut bytes[filled..]) {
            Ok(more @ 1..) => filled += more,
            Ok(_) | Err(_) => return Err(failure("the list of changes was cut short")),
        }
    }
    Ok(bytes)
}

fn update(folder: Option<&str>) -> Result<()> {
    if let Some(folder) = folder {
        rustix::process::chdir(folder).map_err(at(folder.as_bytes()))?;
    }
    let path = format!("{SCRATCH}/sent");
    let is_intact = |(_, stamped, name): &Sent| *stamped != NO_STAMP && *stamped == stamp(name);
    let (mut kept, mut dropped): (Vec<_>, Vec<_>) = read_list(&path).into_iter().partition(is_intact);
    let mut fingerprints = Vec::new();
    records::encode(&kept.iter().map(|(fingerprint, ..)| *fingerprint).collect::<Vec<_>>(), &mut fingerprints);
    sys::write_all(sys::standard(1), &fingerprints).map_err(|error| failure(sys::describe(error)))?;

    let mut outdated = BTreeSet::new();
    let mut added: Vec<Sent> = Vec::new();
    loop {
        match next_change()? {
            FileChange::Outdated(fingerprint) => drop(outdated.insert(fingerprint)),
            FileChange::Added(fingerprint, name) => added.push((fingerprint, NO_STAMP, name)),
            FileChange::Archive => break,
        }
    }
    dropped.extend(kept.extract_if(.., |(fingerprint, ..)| outdated.contains(fingerprint)));
    let has_changes = !dropped.is_empty() || !added.is_empty();
    remove_unless_needed(&dropped, &added, &kept);
    // If the rest is cut short, the next run must know of what may have come.
    write_list(&path, &added, OFlags::APPEND)?;
    let unpacked = unpack_job_files(sys::standard(0));
    if unpacked.code != 0 {
        return Err(unpacked);
    }
    kept.extend(added.into_iter().map(|(fingerprint, _, name)| (fingerprint, stamp(&name), name)));
    if has_changes { write_list(&path, &kept, OFlags::TRUNC) } else { Ok(()) }
}

/// The name of a folder ends with a slash, so one that has become a file, or the reverse, is removed too.
fn remove_unless_needed(dropped: &[Sent], added: &[Sent], kept: &[Sent]) {
    let added: BTreeSet<_> = added.iter().map(|(.., name)| name).collect();
    let holds_kept = |name: &[u8]| name.ends_with(b"/") && kept.iter().any(|(.., other)| other.starts_with(name));
    for (.., name) in dropped.iter().filter(|(.., name)| !holds_kept(name)) {
        let place = place_of_sent(name.strip_suffix(b"/").unwrap_or(name));
        let is_folder = fs::lstat(&place[..]).is_ok_and(|found| FileType::from_raw_mode(found.st_mode).is_dir());
        if !added.contains(name) || is_folder != name.ends_with(b"/") {
            remove_tree(&place);
        }
    }
}

/// Carries out `Request::UpdateFiles`.
pub fn update_files(folder: Option<&str>) -> Exit {
    update(folder).err().unwrap_or_default()
}
