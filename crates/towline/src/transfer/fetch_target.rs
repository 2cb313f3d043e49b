//! Where outputs go. They are unpacked beside their place first, so that it never has half of them.

use super::staging::{StagingFolder, remove_abandoned};
use super::{LeftOut, ProjectOutputs, Trust, unpack};
use crate::files::plain;
use crate::notices::Notices;
use crate::task::lock;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use tempfile::TempDir;
use towline_core::InputError;
use towline_core::syntax::paths::Fetch;

type SharedPaths = Arc<Mutex<HashSet<PathBuf>>>;

/// The `--fetch` options of one job.
#[derive(Clone)]
pub struct FetchTarget {
    pub fetches: Vec<Fetch>,
    /// How often changes are copied while the command runs.
    pub sync: Option<Duration>,
    /// What those copies have put in place, and later ones may replace.
    synced: SharedPaths,
    /// The folder that relative destinations start at.
    base: PathBuf,
    overwrites: bool,
    pub project: ProjectOutputs,
    /// By the folder that each is in. The tasks of an array share one, since each takes an open file.
    staging: Arc<Mutex<HashMap<PathBuf, Weak<StagingFolder>>>>,
}

/// One fetched path, unpacked and waiting to be moved into place.
pub struct Staged {
    folder: TempDir,
    staging: Arc<StagingFolder>,
    item: PathBuf,
    place: PathBuf,
    overwrites: bool,
    synced: SharedPaths,
    pub left_out: LeftOut,
}

fn is_real_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_dir())
}

fn is_taken(path: &Path) -> bool {
    path.read_dir().map_or(path.symlink_metadata().is_ok(), |mut entries| entries.next().is_some())
}

impl FetchTarget {
    pub fn new(fetches: Vec<Fetch>, base: &Path, overwrites: bool) -> Option<Self> {
        let base = std::path::absolute(base).unwrap_or_else(|_| base.to_owned());
        let (synced, project, staging) = Default::default();
        let target = Self { fetches, sync: None, synced, base, overwrites, project, staging };
        (!target.fetches.is_empty()).then_some(target)
    }

    pub fn synced_every(self, seconds: Option<u64>) -> Self {
        Self { sync: seconds.map(Duration::from_secs), ..self }
    }

    pub fn in_project(self, project: ProjectOutputs) -> Self {
        Self { project, ..self }
    }

    fn may_overwrite(&self, place: &Path) -> bool {
        self.overwrites || self.project.may_overwrite(place)
    }

    /// Where a fetched folder's contents go, or a fetched file.
    fn place(&self, fetch: &Fetch, index: Option<u32>, is_folder: bool) -> PathBuf {
        let mut place: PathBuf = self.base.join(&fetch.destination).components().collect();
        let is_container = index.is_some() || place.is_dir() || fetch.destination.ends_with('/');
        if let Some(index) = index {
            place.push(index.to_string());
        }
        if is_container && !is_folder {
            place.push(fetch.path.name());
        }
        place
    }

    fn staging_for(&self, fetch: &Fetch) -> io::Result<Arc<StagingFolder>> {
        let place = self.base.join(&fetch.destination);
        self.project.check(&place).map_err(io::Error::other)?;
        let nearest = place.ancestors().find(|folder| folder.is_dir()).unwrap_or(&self.base);
        let mut in_use = lock(&self.staging);
        if let Some(staging) = in_use.get(nearest).and_then(Weak::upgrade) {
            return Ok(staging);
        }
        let staging = Arc::new(StagingFolder::new(nearest)?);
        in_use.insert(nearest.to_owned(), Arc::downgrade(&staging));
        Ok(staging)
    }

    /// Clears away what killed fetches to the same destinations have left.
    fn clear_abandoned(&self) {
        let places: Vec<_> = self.fetches.iter().map(|fetch| self.base.join(&fetch.destination)).collect();
        // Any folder on the way may have been the nearest that was there at the time.
        let on_the_way = places.iter().flat_map(|place| place.ancestors());
        let folders: BTreeSet<_> =
            on_the_way.filter(|folder| *folder == self.base || !self.base.starts_with(folder)).collect();
        for folder in folders {
            remove_abandoned(folder);
        }
    }

    /// Refuses, before the job runs, a destination that is in use or cannot be written.
    pub fn check(&self, indexes: Option<&[u32]>) -> Result<(), InputError> {
        let indexes = indexes.map_or(vec![None], |indexes| indexes.iter().copied().map(Some).collect());
        for fetch in &self.fetches {
            self.project.check(&self.base.join(&fetch.destination))?;
        }
        self.clear_abandoned();
        for fetch in &self.fetches {
            let unwritable =
                |error| InputError::new(format!("{} cannot be written: {}", fetch.destination, plain(&error)));
            self.staging_for(fetch).map_err(unwritable)?;
            let places = indexes.iter().map(|index| self.place(fetch, *index, !fetch.path.looks_like_a_file()));
            // The current folder is never empty, so there only the files that come can tell.
            if let Some(taken) =
                places.filter(|place| !self.may_overwrite(place) && *place != self.base).find(|place| is_taken(place))
            {
                let shown = taken.strip_prefix(&self.base).unwrap_or(&taken).display();
                return Err(InputError::new(format!("{shown} is already there"))
                    .hint("pass --force to overwrite it, or fetch to another place"));
            }
        }
        Ok(())
    }

    /// Lets later runs overwrite the project's destinations that are free now, or all of them if `is_forced`.
    pub fn claim_project_places(&self, is_forced: bool) {
        for fetch in &self.fetches {
            let destination = self.base.join(&fetch.destination);
            if is_forced || !is_taken(&destination) {
                self.project.claim(&destination);
            }
        }
    }

    /// Unpacks an archive that has the fetched path as its one top entry. It blocks.
    pub fn stage(&self, fetch: &Fetch, index: Option<u32>, archive: impl Read) -> io::Result<Staged> {
        self.stage_if_any(fetch, index, archive)?.ok_or_else(|| io::Error::other("it is neither a file nor a folder"))
    }

    /// The same for an archive that may be empty.
    pub fn stage_if_any(&self, fetch: &Fetch, index: Option<u32>, archive: impl Read) -> io::Result<Option<Staged>> {
        let staging = self.staging_for(fetch)?;
        let folder = tempfile::Builder::new().prefix(".towline-fetch-").tempdir_in(staging.path())?;
        let trust = if self.project.names(fetch) { Trust::Stranger } else { Trust::Foreign };
        let left_out = unpack(archive, folder.path(), trust)?;
        let Some(top) = folder.path().read_dir()?.next().transpose()? else { return Ok(None) };
        let item = top.path();
        let place = self.place(fetch, index, is_real_folder(&item));
        self.project.check(&place).map_err(io::Error::other)?;
        let overwrites = self.may_overwrite(&place);
        Ok(Some(Staged { folder, staging, item, place, overwrites, synced: self.synced.clone(), left_out }))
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
        // Out of the staging folder, no later fetch removes them.
        let kept = self.staging.path().with_file_name(self.folder.path().file_name().unwrap_or_default());
        if std::fs::rename(self.folder.path(), &kept).is_err() {
            return Err(plain(&error));
        }
        let item = kept.join(self.item.file_name().unwrap_or_default());
        Err(format!("{}, so they were left in {}", plain(&error), item.display()))
    }

    /// [`Self::commit`] for a job's last outputs, which tells of what was left out.
    pub fn put_in_place(self, notices: &Notices) -> Result<PathBuf, String> {
        if let Some(entries) = self.left_out.describe() {
            notices.warn(format!("--fetch leaves out {entries}"));
        }
        self.commit().map_err(|cause| format!("the outputs cannot be put in place: {cause}"))
    }

    /// Moves it into place, where a later copy of the same job's may replace it.
    pub fn commit_for_now(self) -> Result<(), String> {
        let places = self.move_into_place().map_err(|error| plain(&error))?;
        lock(&self.synced).extend(places);
        Ok(())
    }

    fn may_replace(&self, path: &Path) -> bool {
        self.overwrites || path.ancestors().any(|part| lock(&self.synced).contains(part))
    }

    /// Gives the files and folders that it has put there.
    fn move_into_place(&self) -> io::Result<Vec<PathBuf>> {
        let mut renames = Vec::new();
        moves(&self.item, &self.place, true, &mut renames)?;
        let taken: Vec<_> = renames.iter().map(|(_, to)| to).filter(|to| to.symlink_metadata().is_ok()).collect();
        if let Some(to) = taken.iter().find(|to| !self.may_replace(to) || is_real_folder(to)) {
            let obstacle =
                if self.may_replace(to) { "is a folder" } else { "is already there, and --force was not given" };
            return Err(io::Error::other(format!("{} {obstacle}", to.display())));
        }
        if let Some(parent) = self.place.parent() {
            std::fs::create_dir_all(parent)?;
        }
        for (from, to) in &renames {
            if is_real_folder(from) && to.symlink_metadata().is_ok() {
                std::fs::remove_file(to)?;
            }
            std::fs::rename(from, to)?;
        }
        Ok(renames.into_iter().map(|(_, to)| to).collect())
    }
}
