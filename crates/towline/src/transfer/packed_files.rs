//! The files of `--send` as a service has them, in an archive, from which a warm pod is sent those that it lacks.

use super::pack::InputArchive;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use std::collections::HashMap;
use std::io::{self, Read, Write};
use towline_protocol::archive::{END, Item, Kind, Reader, padding};
use xxhash_rust::xxh3::Xxh3;

/// A caller made the archive, so these bound the memory and the time that it can take.
const MOST_LISTED_BYTES: usize = 64 << 20;
const BYTES_FOR_AN_ENTRY: usize = 64;
const LARGEST_UNPACKED: u64 = 16 << 30;

/// One file, folder or link.
pub struct PackedEntry {
    /// Its place among the archive's entries.
    pub position: usize,
    /// It changes whenever the entry does.
    pub fingerprint: u64,
    /// For a folder it ends with a slash.
    pub listed_name: Vec<u8>,
}

/// All its calls block.
pub struct PackedFiles(pub InputArchive);

impl PackedFiles {
    fn visit(&self, mut take: impl FnMut(Item<'_>) -> io::Result<()>) -> io::Result<()> {
        let mut source = GzDecoder::new(self.0.reader()).take(LARGEST_UNPACKED);
        let mut reader = Reader::default();
        let mut buffer = vec![0; 64 << 10];
        while !reader.has_ended() {
            let mut input = match source.read(&mut buffer)? {
                0 if source.limit() == 0 => {
                    return Err(io::Error::other(format!("they take more than {} GiB", LARGEST_UNPACKED >> 30)));
                }
                0 => return Err(io::Error::other("their archive was cut short")),
                length => &buffer[..length],
            };
            while let Some(item) = reader.next_item(&mut input).map_err(|error| io::Error::other(error.to_string()))? {
                take(item)?;
            }
        }
        Ok(())
    }

    /// Its entries in order, without those whose place a later one takes.
    pub fn latest_entries(&self) -> io::Result<Vec<PackedEntry>> {
        let mut entries = Vec::<PackedEntry>::new();
        let mut digest = Xxh3::new();
        let mut listed_bytes = 0;
        self.visit(|item| {
            match item {
                Item::Contents(bytes) => digest.update(bytes),
                Item::Entry(mut entry) => {
                    listed_bytes += entry.name.len() + BYTES_FOR_AN_ENTRY;
                    if listed_bytes > MOST_LISTED_BYTES {
                        return Err(io::Error::other("there are too many of them"));
                    }
                    let mut listed_name = entry.name.clone();
                    if entry.kind == Kind::Folder {
                        listed_name.push(b'/');
                        // A folder's time changes with each file that is added to it.
                        entry.modified = 0;
                    }
                    digest.reset();
                    digest.update(&entry.header());
                    entries.push(PackedEntry { position: entries.len(), fingerprint: 0, listed_name });
                }
            }
            if let Some(last) = entries.last_mut() {
                last.fingerprint = digest.digest();
            }
            Ok(())
        })?;
        let name = |entry: &PackedEntry| entry.listed_name.strip_suffix(b"/").unwrap_or(&entry.listed_name).to_vec();
        let latest: HashMap<_, _> = entries.iter().map(|entry| (name(entry), entry.position)).collect();
        entries.retain(|entry| latest[&name(entry)] == entry.position);
        Ok(entries)
    }

    /// Writes the gzipped tar of the entries at these sorted positions.
    pub fn pack(&self, positions: &[usize], sink: &mut dyn Write) -> io::Result<()> {
        let mut archive = GzEncoder::new(sink, Compression::fast());
        let mut position = 0;
        let mut is_wanted = false;
        let mut owed_padding: &[u8] = &[];
        let mut copy = |item: Item<'_>| match item {
            Item::Contents(bytes) if is_wanted => archive.write_all(bytes),
            Item::Contents(_) => Ok(()),
            Item::Entry(entry) => {
                is_wanted = positions.binary_search(&position).is_ok();
                position += 1;
                if !is_wanted {
                    return Ok(());
                }
                let size = if let Kind::File(size) = entry.kind { size } else { 0 };
                archive.write_all(std::mem::replace(&mut owed_padding, padding(size)))?;
                archive.write_all(&entry.header())
            }
        };
        if !positions.is_empty() {
            self.visit(&mut copy)?;
        }
        archive.write_all(owed_padding)?;
        archive.write_all(&END)?;
        archive.finish().map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeMap;

    fn packed(files: &[(String, Vec<u8>)]) -> PackedFiles {
        let mut archive = tar::Builder::new(GzEncoder::new(tempfile::tempfile().unwrap(), Compression::fast()));
        for (name, contents) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(contents.len() as u64);
            header.set_mode(0o644);
            header.set_mtime(1);
            archive.append_data(&mut header, name, &contents[..]).unwrap();
        }
        PackedFiles(InputArchive::new(archive.into_inner().unwrap().finish().unwrap()).unwrap())
    }

    #[test]
    fn only_the_latest_of_each_changed_file_is_packed_again() {
        for seed in 0..100 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut files = || -> Vec<_> {
                let file =
                    |_| (format!("rel/{}", "n".repeat(random.usize(1..5) * 40)), vec![7; random.usize(..3) * 700]);
                (0..6).map(file).collect()
            };
            let (before, after) = (files(), files());
            let known: Vec<_> =
                packed(&before).latest_entries().unwrap().iter().map(|entry| entry.fingerprint).collect();
            let mut entries = packed(&after).latest_entries().unwrap();
            entries.retain(|entry| !known.contains(&entry.fingerprint));
            let mut sent = Vec::new();
            packed(&after).pack(&Vec::from_iter(entries.iter().map(|entry| entry.position)), &mut sent).unwrap();

            let mut received = BTreeMap::new();
            for entry in tar::Archive::new(GzDecoder::new(&sent[..])).entries().unwrap() {
                let (mut entry, mut contents) = (entry.unwrap(), Vec::new());
                entry.read_to_end(&mut contents).unwrap();
                assert!(received.insert(entry.path().unwrap().display().to_string(), contents).is_none());
            }
            let (before, mut changed) = (BTreeMap::from_iter(before), BTreeMap::from_iter(after));
            changed.retain(|name, contents| before.get(name) != Some(contents));
            assert_eq!(received, changed, "seed {seed}");
        }
    }
}
