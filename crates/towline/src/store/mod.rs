//! What is kept of jobs: an index in SQLite, and a journal for each job beside it.
//!
//! A journal is the truth about its job. The index finds it by name, and has its latest status.

mod checked_file;
mod connections;
#[allow(missing_docs, reason = "it is public only through `internal`")]
pub mod frame;
mod hints;
mod index;
mod jobs_table;
pub mod journal;
mod lock;
mod outbox;
mod prune;
mod rebuild;
mod record;
pub mod scan;
mod schema;
mod space;

pub use connections::{ClosedIndexes, close_indexes};
pub use hints::{Guesses, Hints};
pub use lock::lock_file;
pub use outbox::PendingEvent;
pub use prune::{PruneOptions, Pruned};
pub use record::{Origin, Record};

use crate::error::{Error, ErrorKind, Result};
use crate::files::plain;
use crate::notices::Notices;
use crate::settings::Retention;
use index::{Index, Query};
use journal::Journal;
use sqlx::FromRow;
use sqlx::sqlite::SqliteRow;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use towline_core::tracker::{JobRef, Tracker};

/// The store, or as much of it as can be used. Trouble with it never fails a job.
pub struct Store {
    folder: PathBuf,
    index: Option<Index>,
    /// Why it cannot be written, if so.
    trouble: Option<String>,
    /// Whether that is because its disk is full.
    is_full: bool,
    pub retention: Retention,
    notices: Notices,
}

impl Store {
    pub async fn open(folder: Option<PathBuf>, retention: Retention, notices: Notices) -> Self {
        let Some(folder) = folder else {
            let trouble = Some("there is no home folder; set TOWLINE_STATE_DIR".to_owned());
            return Self { folder: PathBuf::new(), index: None, trouble, is_full: false, retention, notices };
        };
        let writable = async {
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder.join("journals"))?;
            Index::open(&folder, &notices).await
        };
        let (index, error) = match writable.await {
            Ok(index) => (Some(index), None),
            Err(error) => (Index::open_read_only(&folder, &notices).await.ok(), Some(error)),
        };
        let is_full = error.as_ref().is_some_and(index::is_lack_of_room);
        Self { folder, index, trouble: error.as_ref().map(index::describe), is_full, retention, notices }
    }

    /// The folder, if it can be written.
    pub fn folder(&self) -> Option<&Path> {
        self.trouble.is_none().then_some(&self.folder)
    }

    /// A folder for a temporary file of this size. The system's own is the second choice, since it may be in memory.
    pub fn scratch_for(&self, bytes: u64) -> PathBuf {
        if self.folder().is_some_and(|folder| space::folder_has_room(folder, bytes)) {
            return self.folder.clone();
        }
        let other = std::env::temp_dir();
        if self.trouble.is_none() {
            let (store, other) = (self.folder.display(), other.display());
            self.notices.warn_once("scratch", format!("the store in {store} is short of room, so files go to {other}"));
        }
        other
    }

    fn error(&self, cause: &str) -> Error {
        Error::new(ErrorKind::Store, format!("the store in {} cannot be used: {cause}", self.folder.display())).with_hint(
            "make room with `towline prune --older-than 7d`, or point TOWLINE_STATE_DIR at a folder that you can write",
        )
    }

    /// Fails unless the store can be written.
    pub fn require(&self) -> Result<()> {
        self.trouble.as_ref().map_or(Ok(()), |cause| Err(self.error(cause)))
    }

    /// Warns, once, that something is not being kept.
    pub fn warn(&self, cause: &str) {
        self.warn_of(&self.error(cause));
    }

    fn warn_of(&self, error: &Error) {
        self.notices.warn_once("store", format!("{error}; the job goes on, but its record and output are not kept"));
    }

    pub fn journal_path(&self, uid: &str, extension: &str) -> PathBuf {
        record::job_file(&self.folder, uid, extension)
    }

    /// A job's journal, to write if the store allows it.
    pub fn journal(&self, uid: &str) -> Option<Journal> {
        let created = match &self.trouble {
            None => Journal::create(&self.journal_path(uid, "log")).map_err(|error| plain(&error)),
            Some(cause) => Err(cause.clone()),
        };
        created.map_err(|cause| self.warn(&cause)).ok().or_else(|| self.existing_journal(uid))
    }

    /// A job's journal, to read.
    pub fn existing_journal(&self, uid: &str) -> Option<Journal> {
        self.index.as_ref().and_then(|_| Journal::read_only(&self.journal_path(uid, "log")).ok())
    }

    /// The state that a job's journal has saved so far.
    pub fn saved(&self, uid: &str) -> Option<frame::Saved> {
        let mut journal = self.existing_journal(uid)?;
        journal.catch_up().ok().map(|()| std::mem::take(&mut journal.saved))
    }

    /// A tracker that knows what the job's journal has saved.
    pub fn tracker(&self, job: JobRef) -> Tracker {
        let saved = self.saved(&job.uid).unwrap_or_default();
        Tracker::new(job, &saved)
    }

    async fn read<'q, Decoded>(&self, query: impl Fn() -> Query<'q, Decoded>) -> Result<Vec<Decoded>>
    where
        Decoded: for<'row> FromRow<'row, SqliteRow> + Send + Unpin,
    {
        let Some(index) = &self.index else { return self.require().map(|()| Vec::new()) };
        index.fetch(query).await.map_err(|error| self.error(&index::describe(&error)))
    }

    async fn write<'q>(&self, query: impl Fn() -> Query<'q, ()>) -> Result<()> {
        self.require()?;
        self.read(query).await.map(drop)
    }

    /// Keeps the packed table of a job's `--each`.
    pub fn save_table(&self, uid: &str, packed: &[u8]) {
        if self.trouble.is_none()
            && let Err(error) = checked_file::write(&self.journal_path(uid, "table"), packed)
        {
            tracing::debug!("the table of {uid} was not stored: {error}");
        }
    }

    pub fn table(&self, uid: &str) -> Option<Vec<u8>> {
        self.index.as_ref().and_then(|_| checked_file::read(&self.journal_path(uid, "table")))
    }

    /// Checks the whole index, and says whether it had to be rebuilt. Call it when a job is not found.
    pub async fn repair(&self) -> bool {
        match &self.index {
            Some(index) => index.repair().await,
            None => false,
        }
    }

    /// Removes a job's record and output.
    pub async fn purge(&self, uid: &str) -> Result<()> {
        self.remove_row(uid).await?;
        self.remove_files(uid)
    }

    async fn remove_row(&self, uid: &str) -> Result<()> {
        self.write(|| sqlx::query_as("DELETE FROM jobs WHERE uid = ?1").bind(uid)).await
    }

    /// The journal goes last, since pruning finds by it what a kill has left.
    fn remove_files(&self, uid: &str) -> Result<()> {
        // Only a local job with files has this folder, and its command may have left some that cannot be removed.
        std::fs::remove_dir_all(self.journal_path(uid, "files")).ok();
        for extension in ["stop", "pids", "tasks", "table", "cut", "record", "log"] {
            match std::fs::remove_file(self.journal_path(uid, extension)) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(self.error(&plain(&error))),
                _ => {}
            }
        }
        Ok(())
    }
}
