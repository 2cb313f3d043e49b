//! No archive gives a name that leads out of its folder, and chunk ends make no difference.
#![no_main]

use towline_protocol::archive::{ArchiveError, Entry, Item, Kind, Reader};

const BLOCK: usize = 512;

/// Random bytes are never a header, so each 32 of them change a valid one, and the checksum is then put right.
fn blocks(input: &[u8]) -> Vec<u8> {
    let mut archive = Vec::new();
    for part in input.chunks(32) {
        let mut block = Entry { name: b"a".to_vec(), kind: Kind::File(0), mode: 0o644, modified: 0 }.header();
        // The type, the size's last digits, the start of a link's target, and the name.
        let places = [156, 124, 132, 133, 134, 157, 158, 159].into_iter().chain(0..);
        for (place, byte) in places.zip(part).filter(|(_, byte)| **byte != 0xff) {
            block[place] = *byte;
        }
        block[148..156].fill(b' ');
        let sum: u32 = block[..BLOCK].iter().copied().map(u32::from).sum();
        block[148..156].copy_from_slice(format!("{sum:07o}\0").as_bytes());
        archive.extend(block);
    }
    archive
}

fn read(archive: &[u8], chunk: usize) -> Result<(Vec<Entry>, Vec<u8>, bool), ArchiveError> {
    let mut reader = Reader::default();
    let mut entries = Vec::new();
    let mut contents = Vec::new();
    for mut input in archive.chunks(chunk) {
        while let Some(item) = reader.next_item(&mut input)? {
            match item {
                Item::Entry(entry) => {
                    assert!(entry.name.split(|byte| *byte == b'/').all(|part| !matches!(part, b"" | b"." | b"..")));
                    assert!(entry.mode <= 0o777 && !entry.name.contains(&0));
                    entries.push(entry);
                }
                Item::Contents(bytes) => contents.extend(bytes),
            }
        }
    }
    Ok((entries, contents, reader.has_ended()))
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((chunk, rest)) = input.split_first() else { return };
    for archive in [blocks(rest), rest.to_vec()] {
        assert_eq!(read(&archive, usize::from(*chunk) * 3 + 1), read(&archive, archive.len().max(1)));
    }
});
