//! What a lease's holder writes. Each write says whether the lease still held; if not, nothing changed.

use super::database::Database;
use super::jobs::{COLUMNS, job_from_row};
use super::leases::Lease;
use super::statement::{Result, now, rows, sql, to_json};
use super::webhooks::add_deliveries;
use crate::model::{Job, StoredOptions};
use sqlx::Row;
use towline::Event;
use towline_core::status::Report;

const HOLDS: &str = "id = $1 AND epoch = $2 AND phase = 'active'";

/// A piece of a job's journal in the log store. Only one with a row counts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SegmentRow {
    pub start: i64,
    pub length: i64,
    /// Part of its name, so that a former holder's upload can never replace it.
    pub epoch: i64,
    /// Whether it has events or notices, for readers that want no output.
    pub has_notes: bool,
}

fn segment_row((start, length, epoch, notes): (i64, i64, i64, i64)) -> SegmentRow {
    SegmentRow { start, length, epoch, has_notes: notes != 0 }
}

impl Database {
    /// The job, with what is to be created unless that has been done.
    pub async fn leased(&self, lease: &Lease) -> Result<Option<(Job, Option<Vec<u8>>)>> {
        let query = sql!(format!("SELECT {COLUMNS}, payload FROM jobs WHERE {HOLDS}"), &lease.job, lease.epoch);
        let Some(row) = query.fetch_optional(&self.reader).await? else { return Ok(None) };
        let payload = row.try_get("payload")?;
        Ok(Some((job_from_row(row)?, payload)))
    }

    pub async fn holds(&self, lease: &Lease) -> Result<bool> {
        let query = sql!(format!("SELECT 1 FROM jobs WHERE {HOLDS}"), &lease.job, lease.epoch);
        Ok(query.fetch_optional(&self.reader).await?.is_some())
    }

    /// Puts back a job that has not been created. It keeps its place.
    pub async fn requeue(&self, lease: &Lease) -> Result<bool> {
        let text = format!("UPDATE jobs SET phase = 'queued', cluster = '', holder = '' WHERE {HOLDS} AND uid = ''");
        Ok(sql!(text, &lease.job, lease.epoch).execute(&self.writer).await?.rows_affected() == 1)
    }

    /// Records the one object that is this job.
    pub async fn record_uid(&self, lease: &Lease, report: &Report, options: &StoredOptions) -> Result<bool> {
        let text = format!("UPDATE jobs SET uid = $3, name = $4, state = $5, report = $6, terms = $7 WHERE {HOLDS}");
        let status = &report.status;
        let query = sql!(text, &lease.job, lease.epoch, &status.uid, &status.name, status.state.to_string());
        let query = query.bind(to_json(report)?).bind(to_json(options)?);
        let mut transaction = self.writer.begin().await?;
        if query.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
        // The cluster has one object of a name, so an earlier one has been replaced.
        let replaced = "UPDATE jobs SET is_deleted = 1
                        WHERE name = $1 AND namespace = $2 AND kind = $3 AND cluster = $4 AND phase = 'ended'";
        sql!(replaced, &status.name, &status.namespace, status.kind.to_string(), &status.cluster)
            .execute(&mut *transaction)
            .await?;
        transaction.commit().await?;
        Ok(true)
    }

    /// Erases the values that the job was created with.
    pub async fn erase_payload(&self, lease: &Lease) -> Result<bool> {
        let query = sql!(format!("UPDATE jobs SET payload = NULL WHERE {HOLDS}"), &lease.job, lease.epoch);
        Ok(query.execute(&self.writer).await?.rows_affected() == 1)
    }

    /// Adds a segment, with the status after it and the webhooks' deliveries for its events.
    pub async fn append(&self, lease: &Lease, segment: SegmentRow, report: &Report, events: &[Event]) -> Result<bool> {
        let SegmentRow { start, length, epoch, has_notes } = segment;
        let mut transaction = self.writer.begin().await?;
        let text = format!("UPDATE jobs SET stored = $3 + $4, state = $5, report = $6 WHERE {HOLDS} AND stored = $3");
        let query = sql!(text, &lease.job, lease.epoch, start, length, report.status.state.to_string());
        if query.bind(to_json(report)?).execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
        sql!(
            "INSERT INTO segments VALUES ($1, $2, $3, $4, $5)",
            &lease.job,
            start,
            length,
            epoch,
            i64::from(has_notes)
        )
        .execute(&mut *transaction)
        .await?;
        add_deliveries(&mut transaction, &report.status, events).await?;
        transaction.commit().await?;
        Ok(true)
    }

    /// Ends a job: under its lease, or with none, if it is still queued.
    pub async fn end(&self, lease: Option<&Lease>, report: &Report, events: &[Event]) -> Result<bool> {
        let condition = if lease.is_some() { HOLDS } else { "id = $1 AND epoch >= $2 AND phase = 'queued'" };
        let text = format!(
            "UPDATE jobs SET phase = 'ended', holder = '', payload = NULL, state = $3, report = $4, ended = $5
             WHERE {condition}"
        );
        let status = &report.status;
        let epoch = lease.map_or(0, |lease| lease.epoch);
        let mut transaction = self.writer.begin().await?;
        let query = sql!(text, &status.id, epoch, status.state.to_string(), to_json(report)?, now());
        if query.execute(&mut *transaction).await?.rows_affected() == 0 {
            return Ok(false);
        }
        add_deliveries(&mut transaction, status, events).await?;
        transaction.commit().await?;
        Ok(true)
    }

    /// The next segments of a job, from the first that ends after `offset`.
    pub async fn segments(&self, job: &str, offset: i64) -> Result<Vec<SegmentRow>> {
        let text = "SELECT start, length, epoch, has_notes FROM segments
                    WHERE job = $1 AND start + length > $2
                    AND start >= (SELECT coalesce(max(start), 0) FROM segments WHERE job = $1 AND start <= $2)
                    ORDER BY start LIMIT 256";
        Ok(rows!(text, job, offset).fetch_all(&self.reader).await?.into_iter().map(segment_row).collect())
    }

    /// The last segments of a job, the last first.
    pub async fn last_segments(&self, job: &str) -> Result<Vec<SegmentRow>> {
        let text = "SELECT start, length, epoch, has_notes FROM segments WHERE job = $1 ORDER BY start DESC LIMIT 256";
        Ok(rows!(text, job).fetch_all(&self.reader).await?.into_iter().map(segment_row).collect())
    }
}
