//! `--result-file`: checked before anything starts, and never left stale or half written.

use crate::console::write_item;
use crate::exit;
use crate::session::Session;
use std::path::{Path, PathBuf};
use towline::{Error, ErrorKind, JobStatus};

#[derive(Default)]
pub struct ResultFile(Option<PathBuf>);

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A pipe, a device or a link is written through, not replaced.
fn is_special(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|file| !file.is_file())
}

impl ResultFile {
    pub fn prepare(path: Option<&Path>) -> Result<Self, Error> {
        let Some(path) = path else { return Ok(Self(None)) };
        let usable = match path.is_dir() {
            true => Err(std::io::ErrorKind::IsADirectory.into()),
            false if is_special(path) => Ok(()),
            false => tempfile::tempfile_in(folder_of(path)).map(drop),
        };
        usable.map_err(|error: std::io::Error| {
            Error::new(ErrorKind::Invalid, format!("--result-file: cannot write {}: {}", path.display(), error.kind()))
        })?;
        Ok(Self(Some(path.to_owned())))
    }

    /// Once there is a job, an earlier run's result must not pass for its own if Towline is killed.
    pub fn clear(&self) {
        self.0.iter().filter(|path| !is_special(path)).for_each(|path| drop(std::fs::remove_file(path)));
    }

    /// Writes a line for each job, and gives `code` unless that hides a failure to.
    pub fn write(self, session: &Session, statuses: &[JobStatus], code: i32) -> i32 {
        let Some(path) = self.0 else { return code };
        let mut bytes = Vec::new();
        statuses.iter().for_each(|status| write_item(&mut bytes, None, status));
        let replace = || {
            let mode = std::os::unix::fs::PermissionsExt::from_mode(0o666);
            let file = tempfile::Builder::new().permissions(mode).tempfile_in(folder_of(&path))?;
            std::fs::write(file.path(), &bytes)?;
            let _: () = drop(file.persist(&path)?);
            Ok(())
        };
        let Err(error) = (if is_special(&path) { std::fs::write(&path, &bytes) } else { replace() }) else {
            return code;
        };
        session.console.error(&Error::new(ErrorKind::Store, format!("cannot write {}: {error}", path.display())));
        if code == 0 { exit::NO_CODE } else { code }
    }
}
