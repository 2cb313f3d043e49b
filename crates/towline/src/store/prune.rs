//! Keeps the store within its age and size.

use super::Store;
use super::journal::Journal;
use crate::error::Result;
use std::collections::HashMap;
use std::time::{Duration, SystemTime};

/// How often following a job also trims the store.
const AUTOMATIC_INTERVAL: Duration = Duration::from_secs(3600);

/// What [`crate::Client::prune`] keeps. The defaults are the settings `keep-for` and `keep-size`.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct PruneOptions {
    pub(crate) older_than: Option<Duration>,
    pub(crate) max_bytes: Option<u64>,
    pub(crate) dry_run: bool,
}

impl PruneOptions {
    /// Removes the jobs that nothing has followed for this long.
    pub fn older_than(mut self, age: Duration) -> Self {
        self.older_than = Some(age);
        self
    }

    /// Then removes the oldest jobs until the rest fit in this many bytes.
    pub fn max_bytes(mut self, bytes: u64) -> Self {
        self.max_bytes = Some(bytes);
        self
    }

    /// Only counts.
    pub fn dry_run(mut self, dry_run: bool) -> Self {
        self.dry_run = dry_run;
        self
    }
}

/// What pruning did.
#[derive(Debug, Clone, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Pruned {
    /// Jobs removed.
    pub removed: u64,
    /// The size of their output.
    pub freed_bytes: u64,
    /// Jobs kept.
    pub kept: u64,
    /// The size of their output.
    pub kept_bytes: u64,
}

impl Store {
    /// Removes the oldest jobs, but never one that a process is storing.
    pub async fn prune(&self, options: &PruneOptions) -> Result<Pruned> {
        if !self.is_full {
            self.require()?;
        }
        let mut left_in_index = Vec::new();
        let mut jobs: Vec<_> = self.ages_and_sizes().await?.into_iter().collect();
        jobs.sort_by_key(|(_, (used, _))| *used);
        let mut pruned = Pruned {
            kept: jobs.len() as u64,
            kept_bytes: jobs.iter().map(|(_, (_, size))| size).sum(),
            ..Pruned::default()
        };
        for (uid, (used, size)) in jobs {
            let is_old = used.elapsed().unwrap_or_default() >= options.older_than.unwrap_or(self.retention.age);
            if !is_old && pruned.kept_bytes <= options.max_bytes.unwrap_or(self.retention.bytes) {
                break;
            }
            let journal = Journal::read_only(&self.journal_path(&uid, "log")).ok();
            if journal.as_ref().is_some_and(|journal| !journal.try_lock().unwrap_or(true)) {
                continue;
            }
            if !options.dry_run {
                // On a full disk the index cannot be changed until some files have gone.
                if self.remove_row(&uid).await.is_err() {
                    left_in_index.push(uid.clone());
                }
                self.remove_files(&uid)?;
            }
            pruned.removed += 1;
            pruned.freed_bytes += size;
            pruned.kept -= 1;
            pruned.kept_bytes -= size;
        }
        if !options.dry_run {
            self.tidy_index(&left_in_index).await?;
        }
        Ok(pruned)
    }

    /// Removes these jobs, and the events that are too old.
    async fn tidy_index(&self, uids: &[String]) -> Result<()> {
        let reopened;
        let mut store = self;
        if self.is_full {
            reopened = Box::pin(Self::open(Some(self.folder.clone()), self.retention, self.notices.clone())).await;
            store = &reopened;
        }
        for uid in uids {
            store.remove_row(uid).await?;
        }
        store.drop_old_events().await
    }

    /// When each job was last used, and its journal's size. A crash can leave either half by itself.
    async fn ages_and_sizes(&self) -> Result<HashMap<String, (SystemTime, u64)>> {
        let rows: Vec<(String, i64)> = match self.read(|| sqlx::query_as("SELECT uid, updated_ms FROM jobs")).await {
            Err(_) if self.is_full => Vec::new(),
            rows => rows?,
        };
        let time = |milliseconds: i64| SystemTime::UNIX_EPOCH + Duration::from_millis(milliseconds.unsigned_abs());
        let mut jobs: HashMap<_, _> = rows.into_iter().map(|(uid, updated)| (uid, (time(updated), 0))).collect();
        for entry in std::fs::read_dir(self.folder.join("journals")).into_iter().flatten().flatten() {
            let name = entry.file_name();
            let (Some((uid, extension)), Ok(file)) =
                (name.to_str().and_then(|name| name.rsplit_once('.')), entry.metadata())
            else {
                continue;
            };
            let (used, size) = jobs.entry(uid.to_owned()).or_insert((SystemTime::UNIX_EPOCH, 0));
            *used = file.modified().map_or(*used, |modified| modified.max(*used));
            if extension == "log" {
                *size = file.len();
            }
        }
        Ok(jobs)
    }

    /// Prunes if that is due: hourly, and after a job whose journal took a good part of the room.
    pub async fn prune_if_due(&self, written: u64) {
        let Some(marker) = self.folder().map(|folder| folder.join("pruned.lock")) else { return };
        let since = marker.metadata().and_then(|marker| marker.modified()).ok().and_then(|time| time.elapsed().ok());
        if since.is_some_and(|since| since < AUTOMATIC_INTERVAL) && written < self.retention.bytes / 100 {
            return;
        }
        if let Ok(turn) = super::lock_file(&marker, Duration::ZERO).await {
            // If the time is not noted, the next job prunes again.
            turn.set_modified(SystemTime::now()).ok();
            if let Err(error) = self.prune(&PruneOptions::default()).await {
                tracing::debug!("pruning failed: {error}");
            }
        }
    }
}
