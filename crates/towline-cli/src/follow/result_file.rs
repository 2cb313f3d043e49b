//! `--result-file`: checked before anything starts, and never left stale or half written.

use crate::format::Encoding;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use towline::{Error, ErrorKind, JobStatus};

pub struct ResultFile {
    path: PathBuf,
}

impl ResultFile {
    /// Fails if a file cannot be written at this path. An earlier result there is removed.
    pub fn prepare(path: &Path) -> Result<Self, Error> {
        Self::remove_stale(path);
        let file = Self { path: path.to_owned() };
        if let Err(error) = file.check_writable() {
            let message = format!("--result-file: cannot write {}: {}", path.display(), error.kind());
            return Err(Error::new(ErrorKind::Invalid, message));
        }
        Ok(file)
    }

    /// An earlier run's result must not pass for this one's, however this one ends.
    pub fn remove_stale(path: &Path) {
        // Most often there is no file. Any other trouble is reported when the result is written.
        if path.symlink_metadata().is_ok_and(|metadata| metadata.is_file()) {
            fs::remove_file(path).ok();
        } else if path.is_file() && !path.starts_with("/dev") && !path.starts_with("/proc") {
            fs::write(path, "").ok();
        }
    }

    /// Writes a line of JSON for each job.
    pub fn write(&self, statuses: &[JobStatus]) -> Result<(), Error> {
        let mut bytes = Vec::new();
        for status in statuses {
            Encoding::Json.append(&mut bytes, status);
        }
        let written = if self.is_special() { fs::write(&self.path, &bytes) } else { self.replace_atomically(&bytes) };
        written.map_err(|error| Error::new(ErrorKind::Store, format!("cannot write {}: {error}", self.path.display())))
    }

    fn check_writable(&self) -> io::Result<()> {
        if self.path.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        if !self.is_special() {
            tempfile::tempfile_in(self.folder())?;
        }
        Ok(())
    }

    fn replace_atomically(&self, bytes: &[u8]) -> io::Result<()> {
        // A temporary file is private, but this one is to be as open as the umask allows.
        let permissions = Permissions::from_mode(0o666);
        let file = tempfile::Builder::new().permissions(permissions).tempfile_in(self.folder())?;
        fs::write(file.path(), bytes)?;
        file.persist(&self.path)?;
        Ok(())
    }

    /// A pipe, a device or a link is written through, not replaced.
    fn is_special(&self) -> bool {
        self.path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file())
    }

    fn folder(&self) -> &Path {
        match self.path.parent() {
            Some(folder) if !folder.as_os_str().is_empty() => folder,
            _ => Path::new("."),
        }
    }
}
