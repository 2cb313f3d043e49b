//! What is kept of jobs: an index in SQLite, and a journal for each job beside it.
//!
//! A journal is the truth about its job. The index finds it by name, and has its latest status.

pub mod frame;
pub mod journal;
mod outbox;
mod prune;
mod schema;

pub use outbox::Letter;
pub use prune::{PruneOptions, Pruned};

use crate::error::{Error, ErrorKind, Result};
use crate::files::plain;
use crate::notices::Notices;
use crate::settings::Retention;
use journal::Journal;
use serde::{Deserialize, Serialize};
use sqlx::SqliteConnection;
use std::fs::File;
use std::io;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::sync::Mutex;
use towline_core::status::{JobStatus, Kind};

/// What a job was submitted as. It holds no variable's value.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    pub key: Option<String>,
    pub work: Option<String>,
    /// What `rerun` starts from once the cluster has deleted the job.
    pub recipe: Option<serde_json::Value>,
}

/// A job in the index.
#[derive(Debug, Clone)]
pub struct Record {
    /// The API server that it ran on, or `local`.
    pub address: String,
    pub status: JobStatus,
    pub origin: Origin,
    /// Whether a local job was deleted, which leaves it in the history only.
    pub is_deleted: bool,
}

type Row = (String, String, Option<String>, bool);

fn record((address, status, origin, is_deleted): Row) -> Option<Record> {
    let origin = origin.and_then(|origin| serde_json::from_str(&origin).ok()).unwrap_or_default();
    Some(Record { address, status: serde_json::from_str(&status).ok()?, origin, is_deleted })
}

/// The store, or as much of it as can be used. Trouble with it never fails a job.
pub struct Store {
    folder: PathBuf,
    index: Option<Mutex<SqliteConnection>>,
    /// Why it cannot be written, if so.
    trouble: Option<String>,
    pub retention: Retention,
    notices: Notices,
}

fn describe(error: &sqlx::Error) -> String {
    match error {
        sqlx::Error::Io(error) => plain(error),
        sqlx::Error::Database(error) => error.message().to_owned(),
        other => other.to_string(),
    }
}

/// Waits for the lock on a file, which lasts until the file is dropped.
pub async fn take_turn(path: &Path, patience: Duration) -> io::Result<File> {
    let file = std::fs::OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path)?;
    let locking = async {
        while let Err(std::fs::TryLockError::WouldBlock) = file.try_lock() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(patience, locking).await.map_err(|_| io::Error::other("another process keeps it locked"))?;
    Ok(file)
}

impl Store {
    pub async fn open(folder: Option<PathBuf>, retention: Retention, notices: Notices) -> Self {
        let Some(folder) = folder else {
            let trouble = Some("there is no home folder; set TOWLINE_STATE_DIR".to_owned());
            return Self { folder: PathBuf::new(), index: None, trouble, retention, notices };
        };
        let path = folder.join("index.db");
        let writable = async {
            std::fs::DirBuilder::new().recursive(true).mode(0o700).create(folder.join("journals"))?;
            schema::open(&path).await
        };
        let (index, trouble) = match writable.await {
            Ok(index) => (Some(index), None),
            Err(error) => (schema::open_read_only(&path).await.ok(), Some(describe(&error))),
        };
        Self { folder, index: index.map(Mutex::new), trouble, retention, notices }
    }

    /// The folder, if it can be written.
    pub fn folder(&self) -> Option<&Path> {
        self.trouble.is_none().then_some(&self.folder)
    }

    fn error(&self, cause: &str) -> Error {
        Error::new(ErrorKind::Store, format!("the store in {} cannot be used: {cause}", self.folder.display()))
            .with_hint("make room there, or point TOWLINE_STATE_DIR at a folder that you can write")
    }

    /// Fails unless the store can be written.
    pub fn require(&self) -> Result<()> {
        self.trouble.as_ref().map_or(Ok(()), |cause| Err(self.error(cause)))
    }

    /// Warns, once, that something is not being kept.
    pub fn warn(&self, cause: &str) {
        self.notices.warn_once(
            "store",
            format!("{}; the job goes on, but its record and output are not kept", self.error(cause)),
        );
    }

    pub fn journal_path(&self, uid: &str, extension: &str) -> PathBuf {
        // The UID comes from a server, and must not choose the folder.
        let name: String = uid.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(100).collect();
        self.folder.join("journals").join(format!("{name}.{extension}"))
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

    /// Notes a job's status. An outcome is never replaced by an earlier state.
    pub async fn save(&self, address: &str, status: &JobStatus, origin: Option<&Origin>) {
        let (Some(index), None) = (&self.index, &self.trouble) else {
            return self.warn(self.trouble.as_deref().unwrap_or_default());
        };
        let query = sqlx::query(
            "INSERT INTO jobs (uid, address, cluster, namespace, kind, name, updated_ms, is_final, status, origin)
             VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10)
             ON CONFLICT (uid) DO UPDATE SET address = ?2, cluster = ?3, updated_ms = ?7, is_final = ?8, status = ?9,
                 origin = coalesce(origin, ?10) WHERE ?8 OR NOT is_final",
        );
        let query = query.bind(&status.uid).bind(address).bind(&status.cluster).bind(&status.namespace);
        let query =
            query.bind(status.kind.to_string()).bind(&status.name).bind(jiff::Timestamp::now().as_millisecond());
        let query = query.bind(status.state.is_final()).bind(serde_json::to_string(status).unwrap_or_default());
        let query = query.bind(origin.map(|origin| serde_json::json!(origin).to_string()));
        if let Err(error) = query.execute(&mut *index.lock().await).await {
            self.warn(&describe(&error));
        }
    }

    /// The records in a namespace, or in all, oldest first; with `named`, only those of that kind and name.
    pub async fn records(&self, namespace: Option<&str>, named: Option<(Kind, &str)>) -> Result<Vec<Record>> {
        let Some(index) = &self.index else { return self.require().map(|()| Vec::new()) };
        let query = sqlx::query_as(match named {
            Some(_) => {
                "SELECT address, status, origin, is_deleted FROM jobs WHERE namespace = ?1 AND kind = ?2 AND name = ?3 ORDER BY rowid"
            }
            None => {
                "SELECT address, status, origin, is_deleted FROM jobs WHERE ?1 IS NULL OR namespace = ?1 ORDER BY rowid"
            }
        });
        let query =
            query.bind(namespace).bind(named.map(|(kind, _)| kind.to_string())).bind(named.map(|(_, name)| name));
        let rows: Vec<Row> =
            query.fetch_all(&mut *index.lock().await).await.map_err(|error| self.error(&describe(&error)))?;
        let mut records: Vec<_> = rows.into_iter().filter_map(record).collect();
        records.sort_by_key(|record| record.status.created_at);
        Ok(records)
    }

    /// Shows each record of a namespace, or of all, to `visit`, without its origin and one at a time.
    pub async fn visit_records(&self, namespace: Option<&str>, mut visit: impl FnMut(Record)) -> Result<()> {
        let Some(index) = &self.index else { return self.require() };
        let query = "SELECT rowid, address, status, is_deleted FROM jobs WHERE rowid > ?2 AND (?1 IS NULL OR namespace = ?1) ORDER BY rowid LIMIT 500";
        let mut after = 0;
        loop {
            let rows = sqlx::query_as(query).bind(namespace).bind(after).fetch_all(&mut *index.lock().await).await;
            let rows: Vec<(i64, String, String, bool)> = rows.map_err(|error| self.error(&describe(&error)))?;
            let Some((last, ..)) = rows.last() else { return Ok(()) };
            after = *last;
            let records = rows
                .into_iter()
                .filter_map(|(_, address, status, is_deleted)| record((address, status, None, is_deleted)));
            records.for_each(&mut visit);
        }
    }

    pub async fn record(&self, uid: &str) -> Option<Record> {
        let query = sqlx::query_as("SELECT address, status, origin, is_deleted FROM jobs WHERE uid = ?1").bind(uid);
        query.fetch_optional(&mut *self.index.as_ref()?.lock().await).await.ok()?.and_then(record)
    }

    pub async fn mark_deleted(&self, uid: &str) -> Result<()> {
        self.change("UPDATE jobs SET is_deleted = 1 WHERE uid = ?1", uid).await
    }

    /// Removes a job's record and output.
    pub async fn purge(&self, uid: &str) -> Result<()> {
        self.change("DELETE FROM jobs WHERE uid = ?1", uid).await?;
        std::fs::remove_dir_all(self.journal_path(uid, "files")).ok();
        for extension in ["log", "stop"] {
            match std::fs::remove_file(self.journal_path(uid, extension)) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(self.error(&plain(&error))),
                _ => {}
            }
        }
        Ok(())
    }

    async fn change(&self, statement: &'static str, uid: &str) -> Result<()> {
        self.require()?;
        let Some(index) = &self.index else { return Ok(()) };
        let done = sqlx::query(statement).bind(uid).execute(&mut *index.lock().await).await;
        done.map(drop).map_err(|error| self.error(&describe(&error)))
    }
}
