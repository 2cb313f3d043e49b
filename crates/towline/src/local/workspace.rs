//! The folder that a local attempt works in when its job sends or fetches files.

use crate::error::{Error, Result};
use crate::files::{plain, root_cause};
use crate::transfer::{Collection, Landing, Trust, unpack};
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use towline_core::status::Attempt;
use towline_core::syntax::route::{Fetch, JobPath, below};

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
    fn path(&self, name: &str) -> PathBuf {
        Path::new(&self.folder).join(name)
    }

    fn task(&self, index: Option<u32>) -> PathBuf {
        self.path(&index.map_or("job".to_owned(), |index| index.to_string()))
    }

    /// The place of a job's path. One outside the working folder is this machine's own.
    fn locate(&self, index: Option<u32>, path: &JobPath) -> PathBuf {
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
        std::fs::create_dir_all(&self.folder)?;
        archive.iter_mut().try_for_each(|archive| io::copy(archive, &mut File::create(self.path(ARCHIVE))?).map(drop))
    }

    /// Gives an attempt a fresh folder with the files that were sent. It blocks.
    pub fn prepare(&self, index: Option<u32>, fetches: &[Fetch]) -> io::Result<PathBuf> {
        let (task, workdir) = (self.task(index), self.task(index).join("rel"));
        std::fs::remove_dir_all(&task).ok();
        // What is sent to the working folder by its absolute path lands in the same place.
        let absolute = task.join(format!("abs{}", self.workdir.trim_end_matches('/')));
        std::fs::create_dir_all(&workdir)?;
        std::fs::create_dir_all(absolute.parent().unwrap_or(&task))?;
        std::os::unix::fs::symlink(&workdir, &absolute)?;
        if let Ok(archive) = File::open(self.path(ARCHIVE)) {
            unpack(flate2::read::GzDecoder::new(archive), &task, Trust::Own)?;
        }
        let folders = fetches.iter().filter(|fetch| fetch.path.is_folder).map(|fetch| self.locate(index, &fetch.path));
        folders.filter(|folder| folder.starts_with(&task)).try_for_each(std::fs::create_dir_all)?;
        Ok(workdir)
    }

    pub fn finish_task(&self, index: Option<u32>) {
        if !self.keeps_outputs {
            std::fs::remove_dir_all(self.task(index)).ok();
        }
    }

    pub fn finish_job(&self) {
        std::fs::remove_file(self.path(ARCHIVE)).ok();
        std::fs::remove_dir(&self.folder).ok();
    }

    /// Copies an attempt's outputs as they would come from a pod, and then clears its folder. It blocks.
    pub fn collect(&self, attempt: &Attempt, landing: &Landing, collection: &mut Collection) {
        if !self.task(attempt.index).exists() {
            return;
        }
        let mut is_safe = true;
        let fetch = |wanted: &Fetch| {
            let (source, path) = (self.locate(attempt.index, &wanted.path), &wanted.path.text);
            source.metadata().map_err(|_| format!("it wrote no {path} to fetch"))?;
            let (reader, writer) = io::pipe().map_err(|error| plain(&error))?;
            let copied = std::thread::scope(|scope| {
                let packing = scope.spawn(|| write_archive(&source, writer));
                let mut reader = io::BufReader::new(reader);
                let staged = landing.stage(wanted, attempt.index, &mut reader);
                io::copy(&mut reader, &mut io::sink())?;
                packing.join().unwrap_or_else(|_| Err(io::Error::other("packing stopped"))).and(staged)
            });
            is_safe &= copied.is_ok();
            copied.map_err(|error| format!("{path} cannot be fetched: {}", root_cause(&error)))
        };
        let outputs = landing.fetches.iter().map(fetch).collect();
        collection.add(attempt.index, &attempt.pod, outputs, true);
        if is_safe {
            std::fs::remove_dir_all(self.task(attempt.index)).ok();
            std::fs::remove_dir(&self.folder).ok();
        }
    }
}

fn write_archive(source: &Path, writer: io::PipeWriter) -> io::Result<()> {
    let mut archive = tar::Builder::new(io::BufWriter::new(writer));
    archive.follow_symlinks(false);
    archive.sparse(false);
    let name = source.file_name().unwrap_or("outputs".as_ref());
    if source.is_dir() {
        archive.append_dir_all(name, source)?
    } else {
        archive.append_path_with_name(source, name)?
    }
    io::Write::flush(&mut archive.into_inner()?)
}
