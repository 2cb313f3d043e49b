//! What is kept of jobs: an index in SQLite, and a journal for each job beside it.
//!
//! A journal is the truth about its job. The index finds it by name, and has its latest status.

mod checked_file;
mod connections;
#[allow(missing_docs, reason = "it is public only through `internal`")]
pub mod frame;
mod hints;
mod index;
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
use record::Row;
use sqlx::FromRow;
use sqlx::sqlite::SqliteRow;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use towline_core::status::{JobStatus, Kind};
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

    /// Notes a job's status. An outcome is never replaced by an earlier state.
    pub async fn save(&self, address: &str, status: &JobStatus, origin: Option<&Origin>) {
        self.upsert(address, status, origin, true).await;
    }

    /// Notes a job that has just been submitted. If its follower was quicker, that status stays.
    pub async fn add(&self, address: &str, status: &JobStatus, origin: &Origin) {
        self.upsert(address, status, Some(origin), status.state.is_final()).await;
    }

    async fn upsert(&self, address: &str, status: &JobStatus, origin: Option<&Origin>, is_latest: bool) {
        let statement =
            "INSERT INTO jobs (uid, address, cluster, namespace, kind, name, updated_ms, is_final, status, origin)
            VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
            ON CONFLICT (uid) DO UPDATE
            SET address = ?2, cluster = ?3, updated_ms = ?7, is_final = ?8, status = iif(?11, ?9, status),
                origin = iif(?12, ?10, coalesce(origin, ?10))
            WHERE ?8 OR NOT is_final";
        let query = || {
            let query = sqlx::query_as(statement).bind(&status.uid).bind(address).bind(&status.cluster);
            let query = query.bind(&status.namespace).bind(status.kind.to_string()).bind(&status.name);
            let query = query.bind(jiff::Timestamp::now().as_millisecond()).bind(status.state.is_final());
            let query = query.bind(serde_json::to_string(status).unwrap_or_default());
            let query = query.bind(origin.and_then(|origin| serde_json::to_string(origin).ok())).bind(is_latest);
            // Only its submitter has a job's recipe.
            query.bind(origin.is_some_and(|origin| origin.recipe.is_some()))
        };
        if let Err(error) = self.write(query).await {
            return self.warn_of(&error);
        }
        // The statuses in between are in the journal.
        if !is_latest || status.state.is_final() || !self.journal_path(&status.uid, "record").exists() {
            Box::pin(self.copy_record(&status.uid)).await;
        }
    }

    async fn copy_record(&self, uid: &str) {
        if let Some(Err(error)) = self.record(uid).await.map(|record| record.write_copy(&self.folder)) {
            tracing::debug!("the record of {uid} is only in the index: {error}");
        }
    }

    fn decode(&self, row: &Row) -> Option<Record> {
        Record::of_row(row).or_else(|| Record::recover(&self.folder, &row.0, None))
    }

    /// The records in a namespace, or in all, oldest first; with `named`, only those of that kind and name.
    pub async fn records(&self, namespace: Option<&str>, named: Option<(Kind, &str)>) -> Result<Vec<Record>> {
        let statement = match named {
            Some(_) => {
                "SELECT uid, address, status, origin, is_deleted FROM jobs
                 WHERE namespace = ?1 AND kind = ?2 AND name = ?3 ORDER BY rowid"
            }
            None => {
                "SELECT uid, address, status, origin, is_deleted FROM jobs
                 WHERE ?1 IS NULL OR namespace = ?1 ORDER BY rowid"
            }
        };
        let (kind, name) = named.map(|(kind, name)| (kind.to_string(), name)).unzip();
        let rows: Vec<Row> = self.read(|| sqlx::query_as(statement).bind(namespace).bind(&kind).bind(name)).await?;
        let mut records: Vec<_> = rows.iter().filter_map(|row| self.decode(row)).collect();
        records.sort_by_key(|record| record.status.created_at);
        Ok(records)
    }

    /// Shows each record of a namespace, or of all, to `visit`, without its origin and one at a time.
    pub async fn visit_records(&self, namespace: Option<&str>, mut visit: impl FnMut(Record)) -> Result<()> {
        let statement = "SELECT rowid, uid, address, status, is_deleted FROM jobs
            WHERE rowid > ?2 AND (?1 IS NULL OR namespace = ?1) ORDER BY rowid LIMIT 500";
        let mut after = 0;
        loop {
            let rows: Vec<(i64, String, String, String, bool)> =
                self.read(|| sqlx::query_as(statement).bind(namespace).bind(after)).await?;
            // In a damaged table the rows may be out of order.
            let Some(last) = rows.iter().map(|row| row.0).max().filter(|last| *last > after) else { return Ok(()) };
            after = last;
            for (_, uid, address, status, is_deleted) in rows {
                if let Some(record) = self.decode(&(uid, address, status, None, is_deleted)) {
                    visit(record);
                }
            }
        }
    }

    pub async fn record(&self, uid: &str) -> Option<Record> {
        let statement = "SELECT uid, address, status, origin, is_deleted FROM jobs WHERE uid = ?1";
        let rows: Vec<Row> = self.read(|| sqlx::query_as(statement).bind(uid)).await.ok()?;
        self.decode(rows.first()?)
    }

    /// The last job that was submitted from here to this namespace of this cluster, and its place among all jobs.
    pub async fn last_submitted(&self, address: &str, namespace: &str) -> Result<Option<(i64, Record)>> {
        // Only its submitter has a job's recipe.
        let statement = r#"SELECT rowid, uid FROM jobs
            WHERE address = ?1 AND namespace = ?2 AND instr(origin, '"recipe":{') ORDER BY rowid DESC LIMIT 1"#;
        let rows: Vec<(i64, String)> = self.read(|| sqlx::query_as(statement).bind(address).bind(namespace)).await?;
        let Some((position, uid)) = rows.first() else { return Ok(None) };
        Ok(self.record(uid).await.map(|record| (*position, record)))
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

    pub async fn mark_deleted(&self, uid: &str) -> Result<()> {
        self.write(|| sqlx::query_as("UPDATE jobs SET is_deleted = 1 WHERE uid = ?1").bind(uid)).await?;
        self.copy_record(uid).await;
        Ok(())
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
