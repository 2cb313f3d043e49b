//! Unpacks an archive without ever writing outside the folder that it is given.

use std::cell::Cell;
use std::fs::{File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

/// From this size on, a file is searched for holes.
const LARGE_FILE: u64 = 1 << 20;
const BLOCK: usize = 64 << 10;
/// The most that an entry's names and attributes may take. The tar crate keeps them in memory.
const LARGEST_HEADERS: u64 = 256 << 10;
const NAMES_KEPT: usize = 16;

/// The entries that were not safe to unpack.
#[derive(Debug, Default)]
pub struct LeftOut {
    pub first_names: Vec<PathBuf>,
    pub count: u64,
}

impl LeftOut {
    /// What to tell the user of them, after the words "leaves out".
    pub fn describe(&self) -> Option<String> {
        let first = self.first_names.first()?;
        let more = if self.count > 1 { format!(" and {} more", self.count - 1) } else { String::new() };
        let cause = if is_of_git(first) { "part of a Git repository" } else { "a link that leads outside" };
        Some(format!("{first:?}{more}: {cause}, or no ordinary file"))
    }
}

/// A source of which only so much more may be read.
struct Limited<'a, Source>(Source, &'a Cell<u64>);

impl<Source: Read> Read for Limited<'_, Source> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.0.read(buffer)?;
        let left = self.1.get().checked_sub(length as u64);
        self.1.set(left.ok_or_else(|| io::Error::other("the archive has a name that is too long"))?);
        Ok(length)
    }
}

/// Whose archive it is.
#[derive(Clone, Copy, PartialEq)]
pub enum Trust {
    /// The user's own, whose links may point anywhere.
    Own,
    /// A job's, whose links must stay within its top folder.
    Foreign,
    /// The same for a job that a stranger may have described. It brings no `.git`, whose files could make Git run programs.
    Stranger,
}

fn is_of_git(path: &Path) -> bool {
    path.components().any(|part| part.as_os_str().eq_ignore_ascii_case(".git"))
}

fn plain_parts(path: &Path) -> Option<PathBuf> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    parts.map(|part| matches!(part, Component::Normal(_)).then_some(part)).collect()
}

/// Only leading `..` are counted, since any later one could follow a link.
fn stays_inside(link: &Path, target: &Path) -> bool {
    let parts: Vec<_> = target.components().filter(|part| *part != Component::CurDir).collect();
    let climbs = parts.iter().take_while(|part| **part == Component::ParentDir).count();
    climbs + 2 <= link.components().count() && parts[climbs..].iter().all(|part| matches!(part, Component::Normal(_)))
}

/// A new file, if its folder is there and lies within `folder`. The tar crate deals with all other cases.
fn create_within(folder: &Path, path: &Path) -> Option<File> {
    let parent = folder.join(path).parent()?.canonicalize().ok()?;
    parent.starts_with(folder.canonicalize().ok()?).then(|| File::create_new(folder.join(path)).ok())?
}

/// Leaves out the blocks of zeros, so that a sparse file, whose holes an archive fills, takes no more room here.
fn copy_with_holes<Source: Read>(entry: &mut tar::Entry<'_, Source>, file: &mut File) -> io::Result<()> {
    static ZEROS: [u8; BLOCK] = [0; BLOCK];
    let mut block = vec![0; BLOCK];
    let size = entry.size();
    for offset in (0..size).step_by(BLOCK) {
        let block = &mut block[..(size - offset).min(BLOCK as u64) as usize];
        entry.read_exact(block)?;
        if *block != ZEROS[..block.len()] {
            file.write_all_at(block, offset)?;
        }
    }
    file.set_len(size)
}

/// Goes on to the next entry's headers.
fn skip_rest(entry: &mut impl Read, allowance: &Cell<u64>) -> io::Result<()> {
    io::copy(entry, &mut io::sink())?;
    allowance.set(LARGEST_HEADERS);
    Ok(())
}

/// Unpacks into `folder`, which must be new.
pub fn unpack(source: impl Read, folder: &Path, trust: Trust) -> io::Result<LeftOut> {
    let mut has_links = false;
    let mut left_out = LeftOut::default();
    let mut last_file = None;
    let allowance = Cell::new(LARGEST_HEADERS);
    let mut archive = tar::Archive::new(Limited(source, &allowance));
    // In a pod folders are open to all, which must not carry over to a machine that others use.
    let mask = if trust == Trust::Own { 0 } else { 0o022 };
    archive.set_mask(mask);
    for entry in archive.entries()? {
        let mut entry = entry?;
        allowance.set(entry.size().saturating_add(LARGEST_HEADERS));
        let name = entry.path()?.into_owned();
        let kind = entry.header().entry_type();
        if kind.is_gnu_sparse() {
            // Its holes may add up to any size, and would have to be read to get past them.
            return Err(io::Error::other("the archive has a file in GNU's sparse format"));
        }
        let target = entry.link_name()?;
        let is_link = |part: &Path| part != "" && folder.join(part).is_symlink();
        let avoids_links = |path: &PathBuf| !has_links || !path.ancestors().any(is_link);
        let is_welcome = |path: &PathBuf| avoids_links(path) && !(trust == Trust::Stranger && is_of_git(path));
        let path = plain_parts(&name).filter(is_welcome).filter(|path| match &target {
            Some(target) if kind.is_symlink() => trust == Trust::Own || stays_inside(path, target),
            Some(target) if kind.is_hard_link() => plain_parts(target).as_ref().is_some_and(is_welcome),
            _ => kind.is_file() || kind.is_dir(),
        });
        let last_file = std::mem::replace(&mut last_file, path.clone().filter(|_| kind.is_file()));
        let Some(path) = path else {
            // This is how an agent takes back a file that changed while it was being read.
            if let Some(file) = last_file.filter(|file| *file == name) {
                std::fs::remove_file(folder.join(file))?;
            }
            left_out.count += 1;
            left_out.first_names.extend((left_out.first_names.len() < NAMES_KEPT).then_some(name));
            skip_rest(&mut entry, &allowance)?;
            continue;
        };
        let large_file = if kind.is_file() && entry.size() >= LARGE_FILE { create_within(folder, &path) } else { None };
        match large_file {
            Some(mut file) => {
                copy_with_holes(&mut entry, &mut file)?;
                file.set_permissions(Permissions::from_mode(entry.header().mode()? & 0o777 & !mask))?;
                file.set_modified(UNIX_EPOCH + Duration::from_secs(entry.header().mtime()?.min(u32::MAX.into())))?;
            }
            None => drop(entry.unpack_in(folder)?),
        }
        if kind.is_dir() {
            // A folder that its owner cannot write could be neither filled nor cleared away.
            std::fs::set_permissions(
                folder.join(path),
                Permissions::from_mode(entry.header().mode()? & 0o777 & !mask | 0o700),
            )?;
        }
        has_links |= kind.is_symlink();
        skip_rest(&mut entry, &allowance)?;
    }
    Ok(left_out)
}

#[cfg(test)]
mod tests {
    use super::*;
    use tar::EntryType::{Fifo, Link, Regular, Symlink};

    #[test]
    fn a_name_with_no_end_is_refused_before_it_fills_memory() {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(tar::EntryType::GNULongName);
        header.set_size(1 << 40);
        header.set_cksum();
        let folder = tempfile::tempdir().unwrap();
        let error = unpack(header.as_bytes().chain(io::repeat(b'a')), folder.path(), Trust::Foreign).unwrap_err();
        assert!(error.to_string().contains("too long"), "{error}");
    }

    #[test]
    fn a_file_that_is_taken_back_is_not_kept_and_the_others_are() {
        let mut archive = tar::Builder::new(Vec::new());
        for (kind, name) in [(Regular, "first"), (Regular, "changed"), (Fifo, "changed"), (Regular, "last")] {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(kind);
            header.set_size(0);
            archive.append_data(&mut header, name, io::empty()).unwrap();
        }
        let folder = tempfile::tempdir().unwrap();
        unpack(&archive.into_inner().unwrap()[..], folder.path(), Trust::Foreign).unwrap();
        assert_eq!(["first", "changed", "last"].map(|name| folder.path().join(name).exists()), [true, false, true]);
    }

    #[test]
    fn no_entry_writes_or_points_outside_the_folder() {
        let home = tempfile::tempdir().unwrap();
        let folder = home.path().join("stage");
        let outside = home.path().join("outside");
        std::fs::create_dir(&folder).unwrap();
        std::fs::write(&outside, "kept").unwrap();
        let absolute = outside.to_str().unwrap();
        let refused = [
            (Regular, "../outside", ""),
            (Regular, absolute, ""),
            (Regular, "out/../../outside", ""),
            (Symlink, "out/up", "../../outside"),
            (Symlink, "out/absolute", absolute),
            (Symlink, "out/sub/here/deeper", "../.."),
            (Symlink, "out/later", "sub/here/../.."),
            (Regular, "out/sub/here/through", ""),
            (Link, "out/hard", "../outside"),
            (Link, "out/moved", "out/sub/here"),
            (Fifo, "out/pipe", ""),
        ];
        let mut archive = tar::Builder::new(Vec::new());
        for (kind, name, target) in
            [(Regular, "out/sub/file", ""), (Symlink, "out/sub/here", "..")].iter().chain(&refused)
        {
            let mut header = tar::Header::new_old();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.as_old_mut().linkname[..target.len()].copy_from_slice(target.as_bytes());
            header.set_entry_type(*kind);
            header.set_mode(0o4777);
            header.set_size(0);
            header.set_cksum();
            archive.append(&header, io::empty()).unwrap();
        }
        let left_out = unpack(&archive.into_inner().unwrap()[..], &folder, Trust::Foreign).unwrap();
        assert_eq!(left_out.first_names, refused.map(|(_, name, _)| PathBuf::from(name)));
        assert_eq!(std::fs::read_to_string(outside).unwrap(), "kept");
        assert_eq!(folder.join("out/sub/here/sub/file").metadata().unwrap().permissions().mode() & 0o7777, 0o755);
    }
}
