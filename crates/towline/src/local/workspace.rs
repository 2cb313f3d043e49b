//! The folder that a local attempt works in when its job sends or fetches files.

use crate::error::{Error, Result};
use crate::files::{plain, root_cause};
use crate::project::resolve;
use crate::store::Store;
use crate::transfer::{FetchTarget, OutputCollector, Trust, unpack, write_archive};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use towline_core::JobOptions;
use towline_core::render::helpers::WORKDIR;
use towline_core::status::Attempt;
use towline_core::syntax::paths::{Fetch, JobPath, below};

const ARCHIVE: &str = "files.tar.gz";

/// A job's folder in the store, with a folder in it for each task.
#[derive(Clone, Serialize, Deserialize)]
pub struct Workspace {
    pub folder: std::ffi::OsString,
    /// The working folder that the job would have on a cluster, which the task's folder stands for.
    pub workdir: String,
    /// Whether the tasks' folders outlast them, to be fetched from.
    pub keeps_outputs: bool,
}

impl Workspace {
    /// A job that sends or fetches files works in a folder of its own, as it would in a pod.
    /// That is in the store, unless the store has no room for `size` bytes or had none when the job started.
    pub fn of(options: &JobOptions, uid: &str, store: &Store, size: Option<u64>) -> Option<Self> {
        if options.send.is_empty() && options.fetch.is_empty() {
            return None;
        }
        let elsewhere = std::env::temp_dir().join(format!("towline-{uid}"));
        let is_in_store = match size {
            Some(size) => store.folder() == Some(&store.scratch_for(size)),
            None => store.folder().is_some() && !elsewhere.exists(),
        };
        let folder = if is_in_store { store.journal_path(uid, "files") } else { elsewhere };
        let workdir = options.workdir.clone().unwrap_or(WORKDIR.to_owned());
        Some(Self { folder: folder.into(), workdir, keeps_outputs: !options.fetch.is_empty() })
    }

    fn path(&self, name: &str) -> PathBuf {
        Path::new(&self.folder).join(name)
    }

    fn task(&self, index: Option<u32>) -> PathBuf {
        self.path(&index.map_or("job".to_owned(), |index| index.to_string()))
    }

    /// The folder loses its name first, so that what a kill leaves of it is never fetched as if it were whole.
    fn remove_task(&self, index: Option<u32>) {
        let task = self.task(index);
        let discarded = task.with_extension("discarded");
        tidy(std::fs::remove_dir_all(&discarded));
        tidy(std::fs::rename(&task, &discarded).and_then(|()| std::fs::remove_dir_all(&discarded)));
    }

    /// The place of a job's path. One outside the working folder is this machine's own.
    pub fn locate(&self, index: Option<u32>, path: &JobPath) -> PathBuf {
        let whole = path.within(&self.workdir);
        below(&whole, &self.workdir).map_or(whole.clone().into(), |rest| self.task(index).join(format!("rel{rest}")))
    }

    pub fn check(&self, sent: &[JobPath]) -> Result<()> {
        match sent.iter().find(|path| below(&path.within(&self.workdir), &self.workdir).is_none()) {
            Some(path) => Err(Error::invalid(format!(
                "--send: a local job has no files of its own, so nothing can be put at {}",
                path.text
            ))
            .with_hint("give a relative DEST, which works on a cluster too")),
            None => Ok(()),
        }
    }

    pub fn create(&self, mut archive: Option<impl io::Read>) -> io::Result<()> {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&self.folder)?;
        if let Some(archive) = &mut archive {
            io::copy(archive, &mut File::create(self.path(ARCHIVE))?)?;
        }
        Ok(())
    }

    /// Gives an attempt a fresh folder with the files that were sent. It blocks.
    pub fn prepare(&self, index: Option<u32>, fetches: &[Fetch]) -> io::Result<PathBuf> {
        let task = self.task(index);
        let workdir = self.task(index).join("rel");
        self.remove_task(index);
        // What is sent to the working folder by its absolute path lands in the same place.
        let absolute = task.join(format!("abs{}", self.workdir.trim_end_matches('/')));
        std::fs::create_dir_all(&workdir)?;
        std::fs::create_dir_all(absolute.parent().unwrap_or(&task))?;
        std::os::unix::fs::symlink(&workdir, &absolute)?;
        if let Ok(archive) = File::open(self.path(ARCHIVE)) {
            unpack(flate2::read::GzDecoder::new(archive), &task, Trust::Own)?;
        }
        let folders = fetches.iter().filter(|fetch| fetch.path.is_folder).map(|fetch| self.locate(index, &fetch.path));
        folders.filter(|folder| self.holds(index, folder)).try_for_each(std::fs::create_dir_all)?;
        Ok(workdir)
    }

    /// Whether a path lies in the task's own folder, also once its links are followed.
    pub fn holds(&self, index: Option<u32>, path: &Path) -> bool {
        resolve(path).zip(resolve(&self.task(index))).is_some_and(|(path, task)| path.starts_with(task))
    }

    /// Whether fetching this would read files of this machine on the word of a project's file.
    pub fn is_barred(&self, index: Option<u32>, wanted: &Fetch, target: &FetchTarget) -> bool {
        target.project.names(wanted) && !self.holds(index, &self.locate(index, &wanted.path))
    }

    pub fn finish_task(&self, index: Option<u32>) {
        if !self.keeps_outputs {
            self.remove_task(index);
        }
    }

    pub fn finish_job(&self) {
        tidy(std::fs::remove_file(self.path(ARCHIVE)));
        tidy(std::fs::remove_dir(&self.folder));
    }

    /// Copies an attempt's outputs as they would come from a pod, and clears its folder unless it is kept. It blocks.
    pub fn collect(
        &self,
        attempt: &Attempt,
        is_kept: bool,
        fetch_target: &FetchTarget,
        collection: &mut OutputCollector,
    ) {
        if !self.task(attempt.index).exists() {
            // A fetch that was killed may have left some of it.
            return self.finish_fetch(attempt.index);
        }
        let mut is_safe = true;
        let fetch = |wanted: &Fetch| {
            let source = self.locate(attempt.index, &wanted.path);
            let path = &wanted.path.text;
            if self.is_barred(attempt.index, wanted, fetch_target) {
                return Err(format!(
                    "{path} leads out of the job's folder, where a project's towline.toml may not fetch"
                ));
            }
            let source = source.canonicalize().map_err(|_| format!("it wrote no {path} to fetch"))?;
            let (reader, writer) = io::pipe().map_err(|error| plain(&error))?;
            let copied = std::thread::scope(|scope| {
                let packing = scope.spawn(|| {
                    let mut writer = io::BufWriter::new(writer);
                    let name = source.file_name().unwrap_or("outputs".as_ref());
                    write_archive(&source, name.as_ref(), &mut writer).and_then(|()| io::Write::flush(&mut writer))
                });
                let mut reader = io::BufReader::new(reader);
                let staged = fetch_target.stage(wanted, attempt.index, &mut reader);
                io::copy(&mut reader, &mut io::sink())?;
                packing.join().unwrap_or_else(|_| Err(io::Error::other("packing stopped"))).and(staged)
            });
            is_safe &= copied.is_ok();
            copied.map_err(|error| format!("{path} cannot be fetched: {}", root_cause(&error)))
        };
        let outputs = fetch_target.fetches.iter().map(fetch).collect();
        collection.add(attempt.index, &attempt.pod, outputs, true);
        if is_safe && !is_kept {
            self.finish_fetch(attempt.index);
        }
    }

    fn finish_fetch(&self, index: Option<u32>) {
        self.remove_task(index);
        tidy(std::fs::remove_dir(&self.folder));
    }
}

/// Takes the result of a removal. What is not there needs none, and what stays is pruned with the job.
fn tidy(removed: io::Result<()>) {
    if let Err(error) = removed {
        tracing::debug!("part of a workspace was not removed: {error}");
    }
}
