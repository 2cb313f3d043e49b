//! Writes and finds the index's rows of jobs.

use super::Store;
use super::record::{Origin, Record, Row};
use crate::error::Result;
use towline_core::status::{JobStatus, Kind};

impl Store {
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

    pub async fn mark_deleted(&self, uid: &str) -> Result<()> {
        self.write(|| sqlx::query_as("UPDATE jobs SET is_deleted = 1 WHERE uid = ?1").bind(uid)).await?;
        self.copy_record(uid).await;
        Ok(())
    }
}
