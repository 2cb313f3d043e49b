//! Finds the files that `--send` names, and where each goes.

use crate::files::unreadable;
use crate::notices::Notices;
use std::collections::HashSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use towline_core::InputError;
use towline_core::syntax::paths::{self, JobPath};

/// Left out wherever they are met, unless they are what is named.
const PRIVATE: [&str; 2] = [".git", ".env"];
/// The longest that a file system's coarse clock stands still.
const CLOCK_STEP: Duration = Duration::from_secs(2);

pub struct FileList {
    /// Where each `--send` goes.
    pub paths: Vec<JobPath>,
    pub(super) entries: Vec<Entry>,
}

impl FileList {
    /// It blocks.
    pub fn read(sends: &[String], notices: &Notices) -> Result<Self, InputError> {
        let mut entries = Vec::new();
        let paths = sends.iter().map(|text| list(text, &mut entries, notices)).collect::<Result<_, _>>()?;
        Ok(Self { paths, entries })
    }

    /// Its entries in order, without those whose place a later one takes.
    pub fn latest_entries(&self) -> Vec<&Entry> {
        let mut names = HashSet::new();
        let mut latest: Vec<_> =
            self.entries.iter().rev().filter(|entry| names.insert(entry.name.as_os_str())).collect();
        latest.reverse();
        latest
    }
}

pub struct Entry {
    pub(super) source: PathBuf,
    pub(super) name: PathBuf,
    pub(super) metadata: Metadata,
}

impl Entry {
    /// Its name in an archive, which for a folder ends with a slash.
    pub fn listed_name(&self) -> Vec<u8> {
        [self.name.as_os_str().as_encoded_bytes(), if self.metadata.is_dir() { b"/" } else { b"" }].concat()
    }

    /// A number that changes whenever it does, and is found without reading it.
    pub fn fingerprint(&self) -> u64 {
        let file = &self.metadata;
        let mut facts = vec![i64::from(file.mode())];
        if !file.is_dir() {
            facts.extend([file.ino() as i64, file.len() as i64, file.mtime(), file.mtime_nsec()]);
            facts.extend([file.ctime(), file.ctime_nsec()]);
            // With times in whole seconds, a file that is this new could change again and keep them all.
            let is_new = || file.modified().is_ok_and(|time| time.elapsed().unwrap_or_default() < CLOCK_STEP);
            facts.extend((file.ctime_nsec() == 0 && is_new()).then(|| fastrand::i64(..)));
        }
        let mut bytes = self.listed_name();
        bytes.extend(facts.into_iter().flat_map(i64::to_le_bytes));
        xxhash_rust::xxh3::xxh3_64(&bytes)
    }
}

/// Where a local path goes: to DEST, else to the same place under the working folder, else to its last part.
fn destination(source: &Path, given: Option<&str>, is_folder: bool) -> Result<JobPath, InputError> {
    let last_part = || {
        let name =
            source.file_name().map(Into::into).or_else(|| Some(source.canonicalize().ok()?.file_name()?.to_owned()));
        name.unwrap_or_default().to_string_lossy().into_owned()
    };
    let place = match given.map(JobPath::parse).transpose()? {
        Some(folder) if (folder.is_folder || folder.text == "/tmp") && !is_folder => {
            JobPath::parse(&format!("{}/{}", given.unwrap_or("."), last_part()))
        }
        Some(place) => Ok(place),
        None => {
            let same = JobPath::parse(&source.to_string_lossy()).ok().filter(JobPath::is_relative);
            same.map_or_else(|| JobPath::parse(&last_part()), Ok)
        }
    };
    Ok(JobPath { is_folder, ..place? })
}

fn list(text: &str, entries: &mut Vec<Entry>, notices: &Notices) -> Result<JobPath, InputError> {
    let (source, given) = paths::split(text)?;
    let metadata = std::fs::metadata(source).map_err(|error| unreadable(error).within(source))?;
    if !metadata.is_file() && !metadata.is_dir() {
        return Err(InputError::new("it is neither a file nor a folder").within(source));
    }
    let place = destination(source.as_ref(), given, metadata.is_dir())?;
    let root = Path::new(if place.is_relative() { "rel" } else { "abs" }).join(place.text.trim_start_matches('/'));
    let is_folder = metadata.is_dir();
    // The working folder itself keeps its own mode, which lets any user write there.
    if !place.text.is_empty() {
        entries.push(Entry { source: source.into(), name: root.clone(), metadata });
    }
    let mut walk = ignore::WalkBuilder::new(source);
    walk.hidden(false).ignore(false).git_global(false).require_git(false).sort_by_file_name(Ord::cmp);
    // What a folder's own repository ignores counts, and a stray file above it does not.
    let start = std::path::absolute(source).unwrap_or_default();
    let is_in_repository = start.ancestors().any(|folder| folder.join(".git").exists());
    walk.require_git(is_in_repository).parents(is_in_repository || Path::new(source).is_relative());
    walk.filter_entry(|found| !PRIVATE.iter().any(|name| found.file_name() == *name));
    let before = entries.len();
    for found in walk.build().filter(|_| is_folder).skip(1) {
        let found = found.map_err(|error| InputError::new(error.to_string()))?;
        let metadata =
            found.path().symlink_metadata().map_err(|error| unreadable(error).within(found.path().display()))?;
        if metadata.is_file() || metadata.is_dir() || metadata.is_symlink() {
            let name = root.join(found.path().strip_prefix(source).unwrap_or(found.path()));
            entries.push(Entry { source: found.into_path(), name, metadata });
        } else {
            notices.warn(format!("--send leaves out {}, which is no ordinary file", found.path().display()));
        }
    }
    if is_folder && entries.len() == before && std::fs::read_dir(source).is_ok_and(|mut all| all.next().is_some()) {
        notices.warn(format!(
            "--send: all that is in {source} is ignored, so it arrives empty; name its files to send them"
        ));
    }
    Ok(place)
}
