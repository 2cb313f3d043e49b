//! What the index has of a job, and the copy of that beside its journal, from which the index can be rebuilt.

use super::checked_file;
use super::frame::Note;
use super::journal::Journal;
use crate::model::{LOCAL, LOCAL_UID_PREFIX};
use serde::{Deserialize, Serialize};
use std::io;
use std::path::{Path, PathBuf};
use towline_core::lifecycle::collision::Identity;
use towline_core::status::JobStatus;

/// What a job was submitted as. It holds no variable's value.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Origin {
    /// A digest of its `--key`.
    pub key: Option<String>,
    /// A digest of what it does.
    pub work: Option<String>,
    /// What `rerun` starts from once the cluster has deleted the job.
    pub recipe: Option<serde_json::Value>,
    /// What tells its cluster from another at the same address.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cluster_id: Option<String>,
}

impl Origin {
    /// What decides a collision of names.
    pub fn identity(&self) -> Identity<'_> {
        Identity { key: self.key.as_deref(), work: self.work.as_deref() }
    }
}

/// A job in the index.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Record {
    /// The API server that it ran on, or `local`. It is empty if that was lost with the index.
    pub address: String,
    pub status: JobStatus,
    pub origin: Origin,
    /// Whether a local job was deleted, which leaves it in the history only.
    pub is_deleted: bool,
}

/// The columns `uid`, `address`, `status`, `origin` and `is_deleted`.
pub type Row = (String, String, String, Option<String>, bool);

/// The file with this extension among those of a job.
pub fn job_file(folder: &Path, uid: &str, extension: &str) -> PathBuf {
    // The UID comes from a server, and must not choose the folder.
    let name: String = uid.chars().filter(|c| c.is_ascii_alphanumeric() || *c == '-').take(100).collect();
    folder.join("journals").join(format!("{name}.{extension}"))
}

fn last_status_in_journal(folder: &Path, uid: &str) -> Option<JobStatus> {
    let notes = Journal::read_only(&job_file(folder, uid, "log")).ok()?.reader().notes();
    notes.into_iter().rev().find_map(|note| match note {
        Note::Report(report) => Some(report.status),
        _ => None,
    })
}

impl Record {
    /// None if the row is damaged.
    pub fn of_row((uid, address, status, origin, is_deleted): &Row) -> Option<Self> {
        let origin = origin.as_deref().map(serde_json::from_str).transpose().ok()?.unwrap_or_default();
        let status = serde_json::from_str(status).ok().filter(|status: &JobStatus| status.uid == *uid)?;
        Some(Self { address: address.clone(), status, origin, is_deleted: *is_deleted })
    }

    pub fn write_copy(&self, folder: &Path) -> io::Result<()> {
        checked_file::write(&job_file(folder, &self.status.uid, "record"), &serde_json::to_vec(self)?)
    }

    fn read_copy(folder: &Path, uid: &str) -> Option<Self> {
        serde_json::from_slice(&checked_file::read(&job_file(folder, uid, "record"))?).ok()
    }

    /// What the job's own files say of it, completed by what could be read of a damaged index.
    pub fn recover(folder: &Path, uid: &str, salvaged: Option<Self>) -> Option<Self> {
        let known = Self::read_copy(folder, uid).or(salvaged);
        if known.as_ref().is_some_and(|record| record.status.state.is_final()) {
            return known;
        }
        let Some(status) = last_status_in_journal(folder, uid) else { return known };
        Some(match known {
            Some(record) => Self { status, ..record },
            None => {
                let address = if uid.starts_with(LOCAL_UID_PREFIX) { LOCAL } else { "" };
                Self { address: address.to_owned(), status, origin: Origin::default(), is_deleted: false }
            }
        })
    }
}
