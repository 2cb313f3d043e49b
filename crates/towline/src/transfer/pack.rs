//! Packs the files of `--send`.

use super::listing::{Entry, FileList};
use crate::files::{plain, unreadable};
use crate::model::Stage;
use crate::notices::Notices;
use flate2::{Compression, write::GzEncoder};
use sha2::{Digest, Sha256};
use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::PathBuf;
use std::sync::Arc;
use towline_core::InputError;
use towline_core::job_files::{ArchiveInfo, LARGEST_INLINE};

/// Beyond this, speed matters more than size.
const COMPRESSED_WELL: u64 = 32 << 20;
const SAMPLE: usize = 64 << 10;

/// A gzipped tar in a file that has no name, and so goes with the process.
#[derive(Clone)]
pub struct InputArchive {
    file: Arc<File>,
    pub size: u64,
    /// The size of its files, where it was packed here.
    pub unpacked_size: u64,
}

impl InputArchive {
    pub fn new(file: File) -> io::Result<Self> {
        Ok(Self { size: file.metadata()?.len(), unpacked_size: 0, file: Arc::new(file) })
    }

    pub fn read(&self, offset: u64, length: u64) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; length.min(self.size.saturating_sub(offset)) as usize];
        self.file.read_exact_at(&mut bytes, offset).map(|()| bytes)
    }

    /// Reads from the start, whoever else reads it.
    pub fn reader(&self) -> impl Read + use<> {
        struct Reader(Arc<File>, u64);
        impl Read for Reader {
            fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
                self.0.read_at(buffer, self.1).inspect(|length| self.1 += *length as u64)
            }
        }
        Reader(self.file.clone(), 0)
    }
}

/// Reads exactly as much as the header says, and counts it.
struct Contents<'a> {
    file: io::Take<File>,
    seen: &'a mut dyn FnMut(&[u8]),
}

impl Read for Contents<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.file.read(buffer)? {
            0 if self.file.limit() > 0 => Err(io::Error::other("it shrank while it was being read")),
            length => {
                (self.seen)(&buffer[..length]);
                Ok(length)
            }
        }
    }
}

fn append(archive: &mut tar::Builder<impl io::Write>, entry: &Entry, seen: &mut dyn FnMut(&[u8])) -> io::Result<()> {
    let Entry { source, name, metadata } = entry;
    let mut header = tar::Header::new_gnu();
    header.set_metadata_in_mode(metadata, tar::HeaderMode::Deterministic);
    header.set_mode(metadata.mode() & 0o777);
    header.set_mtime(metadata.mtime().max(1) as u64);
    if metadata.is_symlink() {
        archive.append_link(&mut header, name, source.read_link()?)
    } else if metadata.is_dir() {
        archive.append_data(&mut header, name, io::empty())
    } else {
        archive.append_data(&mut header, name, Contents { file: File::open(source)?.take(metadata.len()), seen })
    }
}

/// Models and datasets are often compressed already, and trying again would take most of the time.
fn level_for_speed<'a>(entries: impl Iterator<Item = &'a Entry>, total: u64) -> Compression {
    let is_dense = |entry: &&Entry| {
        let mut sample = vec![0; SAMPLE];
        let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
        let read = File::open(&entry.source).and_then(|file| file.read_exact_at(&mut sample, entry.metadata.len() / 2));
        let packed = read.and_then(|()| packer.write_all(&sample)).and_then(|()| packer.finish());
        packed.is_ok_and(|packed| packed.len() > SAMPLE * 9 / 10)
    };
    let large = entries.filter(|entry| entry.metadata.is_file() && entry.metadata.len() >= 16 * SAMPLE as u64);
    let dense: u64 = large.filter(is_dense).map(|entry| entry.metadata.len()).sum();
    if dense > total / 10 * 9 { Compression::none() } else { Compression::fast() }
}

fn size_of_files<'a>(entries: impl Iterator<Item = &'a Entry>) -> u64 {
    entries.filter(|entry| entry.metadata.is_file()).map(|entry| entry.metadata.len()).sum()
}

/// Writes the gzipped tar of some of the files. It blocks.
pub fn pack_entries(entries: &[&Entry], sink: &mut dyn Write) -> io::Result<()> {
    // These need not fit in a Secret, and somebody is waiting for them.
    let level = level_for_speed(entries.iter().copied(), size_of_files(entries.iter().copied()));
    let mut archive = tar::Builder::new(GzEncoder::new(sink, level));
    for entry in entries {
        let named = |error| io::Error::other(format!("{}: {}", entry.source.display(), plain(&error)));
        append(&mut archive, entry, &mut |_| {}).map_err(named)?;
    }
    archive.into_inner()?.finish().map(drop)
}

/// A file that takes only so many more bytes.
struct Bounded(File, u64);

impl Write for Bounded {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let room = self.1.checked_sub(bytes.len() as u64).ok_or(io::ErrorKind::WriteZero)?;
        self.0.write_all(bytes)?;
        self.1 = room;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

/// The refusal of files that only a client who stays could send.
pub fn too_large_for_a_secret() -> InputError {
    let limit = format!("{} KiB, compressed", LARGEST_INLINE >> 10);
    InputError::new(format!(
        "the files take more than the {limit}, that fit in a Secret, so they need a client that stays"
    ))
    .hint("use towline run in place of submit, go through a service, or send less")
}

/// Packs what `sends` name into a file, in the folder that `scratch_for` gives for its greatest size. It blocks,
/// and with `for_a_secret` gives up as soon as they cannot fit in one.
pub fn pack(
    sends: &[String],
    scratch_for: impl FnOnce(u64) -> PathBuf,
    for_a_secret: bool,
    notices: &Notices,
) -> Result<(ArchiveInfo, InputArchive), InputError> {
    let FileList { paths, entries } = FileList::read(sends, notices)?;
    let total = size_of_files(entries.iter());
    let room = if for_a_secret { LARGEST_INLINE } else { u64::MAX };
    let scratch = &scratch_for(room.min(total));
    let no_room = |error: io::Error| match error.kind() {
        io::ErrorKind::WriteZero if for_a_secret => too_large_for_a_secret(),
        _ => InputError::new(format!("cannot pack in {}: {}", scratch.display(), plain(&error))),
    };
    let level = if total > COMPRESSED_WELL { level_for_speed(entries.iter(), total) } else { Compression::default() };
    let file = BufWriter::with_capacity(64 << 10, Bounded(tempfile::tempfile_in(scratch).map_err(no_room)?, room));
    let mut archive = tar::Builder::new(GzEncoder::new(file, level));
    let mut digest = Sha256::new();
    let mut meter = notices.meter(Stage::Packing, Some(total));
    for entry in &entries {
        digest.update(describe(entry));
        let mut seen = |bytes: &[u8]| {
            digest.update(bytes);
            meter.add(bytes.len());
        };
        append(&mut archive, entry, &mut seen).map_err(|error| match error.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded | io::ErrorKind::WriteZero => no_room(error),
            _ => unreadable(error).within(entry.source.display()),
        })?;
    }
    let file = archive.into_inner().and_then(GzEncoder::finish).and_then(|file| Ok(file.into_inner()?.0));
    let input_archive = InputArchive { unpacked_size: total, ..file.and_then(InputArchive::new).map_err(no_room)? };
    Ok((ArchiveInfo { paths, size: input_archive.size, digest: digest_text(digest), inline: None }, input_archive))
}

/// What the digest has of an entry, beside its contents.
fn describe(entry: &Entry) -> String {
    let link = entry.source.read_link().ok();
    format!("{:?} {:o} {link:?}\n", entry.name, entry.metadata.mode())
}

fn digest_text(digest: Sha256) -> String {
    crate::files::hex(&digest.finalize()[..16])
}

/// The digest that [`pack`] would give now; none if the files cannot be read. It blocks.
pub fn digest_of(sends: &[String], notices: &Notices) -> Option<String> {
    let mut digest = Sha256::new();
    let mut nowhere = tar::Builder::new(io::sink());
    for entry in &FileList::read(sends, notices).ok()?.entries {
        digest.update(describe(entry));
        append(&mut nowhere, entry, &mut |bytes| digest.update(bytes)).ok()?;
    }
    Some(digest_text(digest))
}
