//! Where outputs go. They are unpacked beside their place first, so that it never has half of them.

use super::{Trust, unpack};
use crate::files::plain;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use tempfile::TempDir;
use towline_core::InputError;
use towline_core::syntax::route::Fetch;

/// The `--fetch` options of one job.
#[derive(Clone)]
pub struct Landing {
    pub fetches: Vec<Fetch>,
    /// The folder that relative destinations start at.
    base: PathBuf,
    overwrites: bool,
}

/// One fetched path, unpacked and waiting to be moved into place.
pub struct Staged {
    folder: TempDir,
    item: PathBuf,
    place: PathBuf,
    overwrites: bool,
    /// The entries that were not safe to unpack.
    pub left_out: Vec<PathBuf>,
}

fn is_real_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

fn is_taken(path: &Path) -> bool {
    path.read_dir().map_or(path.symlink_metadata().is_ok(), |mut entries| entries.next().is_some())
}

impl Landing {
    pub fn new(fetches: Vec<Fetch>, base: &Path, overwrites: bool) -> Option<Self> {
        let base = std::path::absolute(base).unwrap_or_else(|_| base.to_owned());
        (!fetches.is_empty()).then_some(Self { fetches, base, overwrites })
    }

    /// Where a fetched folder's contents go, or a fetched file.
    fn place(&self, fetch: &Fetch, index: Option<u32>, is_folder: bool) -> PathBuf {
        let mut place: PathBuf = self.base.join(&fetch.destination).components().collect();
        let is_container = index.is_some() || place.is_dir() || fetch.destination.ends_with('/');
        place.extend(index.map(|index| index.to_string()));
        place.extend((is_container && !is_folder).then(|| fetch.path.name()));
        place
    }

    fn stage_beside(&self, fetch: &Fetch) -> io::Result<TempDir> {
        let place = self.base.join(&fetch.destination);
        let nearest = place.ancestors().find(|folder| folder.is_dir()).unwrap_or(&self.base);
        tempfile::Builder::new().prefix(".towline-fetch-").tempdir_in(nearest)
    }

    /// Refuses, before the job runs, a destination that is in use or cannot be written.
    pub fn check(&self, indexes: Option<&[u32]>) -> Result<(), InputError> {
        let indexes = indexes.map_or(vec![None], |indexes| indexes.iter().copied().map(Some).collect());
        for fetch in &self.fetches {
            let unwritable =
                |error| InputError::new(format!("{} cannot be written: {}", fetch.destination, plain(&error)));
            self.stage_beside(fetch).map_err(unwritable)?;
            let places = indexes.iter().map(|index| self.place(fetch, *index, !fetch.path.looks_like_a_file()));
            // The current folder is never empty, so there only the files that come can tell.
            if let Some(taken) =
                places.filter(|place| !self.overwrites && *place != self.base).find(|place| is_taken(place))
            {
                let shown = taken.strip_prefix(&self.base).unwrap_or(&taken).display();
                return Err(InputError::new(format!("{shown} is already there"))
                    .hint("pass --force to overwrite it, or fetch to another place"));
            }
        }
        Ok(())
    }

    /// Unpacks an archive that has the fetched path as its one top entry. It blocks.
    pub fn stage(&self, fetch: &Fetch, index: Option<u32>, archive: impl Read) -> io::Result<Staged> {
        let folder = self.stage_beside(fetch)?;
        let left_out = unpack(archive, folder.path(), Trust::Foreign)?;
        let top = folder.path().read_dir()?.next().transpose()?;
        let item = top.ok_or_else(|| io::Error::other("it is neither a file nor a folder"))?.path();
        let place = self.place(fetch, index, is_real_folder(&item));
        Ok(Staged { folder, item, place, overwrites: self.overwrites, left_out })
    }
}

/// The renames that merge `from` into `to`. A link that is already there is replaced, never followed.
fn moves(from: &Path, to: &Path, is_top: bool, found: &mut Vec<(PathBuf, PathBuf)>) -> io::Result<()> {
    if !is_real_folder(from) || !(is_real_folder(to) || (is_top && to.is_dir())) {
        found.push((from.to_owned(), to.to_owned()));
        return Ok(());
    }
    from.read_dir()?
        .try_for_each(|entry| entry.and_then(|entry| moves(&entry.path(), &to.join(entry.file_name()), false, found)))
}

impl Staged {
    /// Moves it into place, and gives that. If it cannot be, the files are kept, and the error says where.
    pub fn commit(self) -> Result<PathBuf, String> {
        let Err(error) = self.move_into_place() else { return Ok(self.place) };
        drop(self.folder.keep());
        Err(format!("{}, so they were left in {}", plain(&error), self.item.display()))
    }

    fn move_into_place(&self) -> io::Result<()> {
        let mut renames = Vec::new();
        moves(&self.item, &self.place, true, &mut renames)?;
        let taken: Vec<_> = renames.iter().map(|(_, to)| to).filter(|to| to.symlink_metadata().is_ok()).collect();
        if let Some(to) = taken.iter().find(|to| !self.overwrites || is_real_folder(to)) {
            let obstacle = if self.overwrites { "is a folder" } else { "is already there, and --force was not given" };
            return Err(io::Error::other(format!("{} {obstacle}", to.display())));
        }
        self.place.parent().into_iter().try_for_each(std::fs::create_dir_all)?;
        renames.iter().try_for_each(|(from, to)| {
            if is_real_folder(from) && to.symlink_metadata().is_ok() {
                std::fs::remove_file(to)?;
            }
            std::fs::rename(from, to)
        })
    }
}
