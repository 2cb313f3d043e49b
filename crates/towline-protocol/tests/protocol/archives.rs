use super::seeds;
use fastrand::Rng;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use towline_protocol::archive::{ArchiveError, END, Entry, Item, Kind, Reader, padding};

type Files = Vec<(Entry, Vec<u8>)>;

fn name(random: &mut Rng) -> Vec<u8> {
    let length = random.choice([1, 20, 99, 100, 101, 511, 512, 900]).unwrap();
    let byte = |place| match place % 40 {
        0 => b'a',
        7 => b'/',
        _ => random.choice(*b"ab \n\xff").unwrap(),
    };
    (0..length).map(byte).collect()
}

fn some_files(random: &mut Rng) -> Files {
    let file = |random: &mut Rng| {
        let size = random.choice([0, 1, 511, 512, 513, 3000]).unwrap();
        let (kind, contents) = match random.u8(..3) {
            0 => (Kind::Folder, Vec::new()),
            1 => (Kind::Link(name(random)), Vec::new()),
            _ => (Kind::File(size), (0..size).map(|_| random.u8(..)).collect()),
        };
        (Entry { name: name(random), kind, mode: random.u32(..0o1000), modified: random.u64(..1 << 34) }, contents)
    };
    (0..random.usize(..6)).map(|_| file(random)).collect()
}

fn written(files: &Files) -> Vec<u8> {
    let whole =
        |(entry, contents): &(Entry, Vec<u8>)| [&entry.header(), contents, padding(contents.len() as u64)].concat();
    files.iter().flat_map(whole).chain(END).collect()
}

fn read(archive: &[u8], chunk: usize) -> Result<(Files, bool), ArchiveError> {
    let mut reader = Reader::default();
    let mut files = Files::new();
    for mut input in archive.chunks(chunk) {
        while let Some(item) = reader.next_item(&mut input)? {
            match item {
                Item::Entry(entry) => files.push((entry, Vec::new())),
                Item::Contents(bytes) => files.last_mut().unwrap().1.extend(bytes),
            }
        }
    }
    Ok((files, reader.has_ended()))
}

#[test]
fn what_the_tar_crate_writes_is_read_in_chunks_of_any_size() {
    for seed in seeds(200) {
        let mut random = Rng::with_seed(seed);
        let files = some_files(&mut random);
        let mut builder = tar::Builder::new(Vec::new());
        for (entry, contents) in &files {
            let path = std::ffi::OsStr::from_bytes;
            let mut header = tar::Header::new_gnu();
            header.set_mode(entry.mode);
            header.set_mtime(entry.modified);
            header.set_size(contents.len() as u64);
            match &entry.kind {
                Kind::Link(target) => {
                    header.set_entry_type(tar::EntryType::Symlink);
                    builder.append_link(&mut header, path(&entry.name), path(target)).unwrap();
                    continue;
                }
                Kind::Folder => header.set_entry_type(tar::EntryType::Directory),
                _ => header.set_entry_type(tar::EntryType::Regular),
            }
            builder.append_data(&mut header, path(&entry.name), &contents[..]).unwrap();
        }
        let archive = builder.into_inner().unwrap();
        assert_eq!(read(&archive, random.usize(1..2000)), Ok((files, true)), "seed {seed}");
        assert!(!read(&archive[..archive.len() - 513], 700).unwrap().1, "seed {seed}");
    }
}

#[test]
fn the_tar_crate_reads_what_is_written() {
    for seed in seeds(200) {
        let files = some_files(&mut Rng::with_seed(seed));
        let bytes = written(&files);
        let mut archive = tar::Archive::new(&bytes[..]);
        let found = archive.entries().unwrap().map(|entry| {
            let mut entry = entry.unwrap();
            let kind = match entry.link_name_bytes() {
                Some(target) => Kind::Link(target.into()),
                None if entry.header().entry_type().is_dir() => Kind::Folder,
                None => Kind::File(entry.size()),
            };
            let (mode, modified) = (entry.header().mode().unwrap(), entry.header().mtime().unwrap());
            let mut contents = Vec::new();
            entry.read_to_end(&mut contents).unwrap();
            (Entry { name: entry.path_bytes().into(), kind, mode, modified }, contents)
        });
        assert_eq!(found.collect::<Files>(), files, "seed {seed}");
    }
}

#[test]
fn a_file_of_over_8_gib_keeps_its_size() {
    let entry = Entry { name: b"model".into(), kind: Kind::File(70 << 30), mode: 0o644, modified: 1 };
    assert_eq!(tar::Header::from_byte_slice(&entry.header()).size().unwrap(), 70 << 30);
    assert_eq!(read(&entry.header(), 100), Ok((vec![(entry, Vec::new())], false)));
}

#[test]
fn a_name_that_leads_outside_and_a_damaged_header_are_refused() {
    let of = |name: &str| Entry { name: name.into(), kind: Kind::Folder, mode: 0, modified: 0 }.header();
    for name in ["/etc", "../a", "a/../../b", ".", "", &"a".repeat(5000)] {
        assert_eq!(read(&of(name), 512), Err(ArchiveError::Name), "{name:.20}");
    }
    let mut damaged = of("a");
    damaged[3] ^= 1;
    assert_eq!(read(&damaged, 512), Err(ArchiveError::Damaged));
}
