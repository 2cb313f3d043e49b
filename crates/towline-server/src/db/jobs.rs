//! Reads jobs, and notes what callers request for them.

use super::database::Database;
use super::kept_pods::places_taken;
use super::statement::{Result, from_json, rows, sql};
use crate::model::{Job, Phase, QueueKey, Removal, StoredOptions};
use sqlx::Row;
use sqlx::any::AnyRow;
use std::collections::HashMap;
use towline_core::status::Kind;

pub(super) const COLUMNS: &str = "seq, id, phase, target, cluster, namespace, rank, submitter, uid, is_stopping, \
                                  removal, is_deleted, stored, report";

pub(super) fn job_from_row(row: AnyRow) -> Result<Job> {
    let text = |column| row.try_get::<String, _>(column);
    let number = |column| row.try_get::<i64, _>(column);
    Ok(Job {
        seq: number("seq")?,
        id: text("id")?,
        phase: match text("phase")?.as_str() {
            "queued" => Phase::Queued,
            "active" => Phase::Active,
            _ => Phase::Ended,
        },
        target: text("target")?,
        cluster: text("cluster")?,
        namespace: text("namespace")?,
        rank: number("rank")?,
        submitter: text("submitter")?,
        uid: text("uid")?,
        is_stopping: number("is_stopping")? != 0,
        removal: match text("removal")?.as_str() {
            "delete" => Some(Removal::Delete),
            "purge" => Some(Removal::Purge),
            _ => None,
        },
        is_deleted: number("is_deleted")? != 0,
        stored: number("stored")?,
        report: from_json(&text("report")?)?,
    })
}

/// Which jobs to read. An empty list allows any value.
#[derive(Debug, Clone, Default)]
pub struct JobFilter {
    pub namespaces: Vec<String>,
    /// Clusters, and for jobs that have none yet, what they ask for.
    pub targets: Vec<String>,
    pub states: Vec<String>,
    pub names: Vec<String>,
    /// A part of the name, in lower case as all names are.
    pub name_part: Option<String>,
    pub kinds: Vec<String>,
    pub submitters: Vec<String>,
    pub created_before: Option<i64>,
    pub with_deleted: bool,
}

impl JobFilter {
    pub fn named(namespace: &str, kind: Kind, name: &str) -> Self {
        Self {
            namespaces: vec![namespace.to_owned()],
            names: vec![name.to_owned()],
            kinds: vec![kind.to_string()],
            with_deleted: true,
            ..Self::default()
        }
    }
}

pub struct EndedJob {
    pub id: String,
    pub ended: i64,
    /// The bytes of its journal.
    pub size: u64,
}

impl Database {
    pub async fn job(&self, id: &str) -> Result<Option<Job>> {
        let row = sql!(format!("SELECT {COLUMNS} FROM jobs WHERE id = $1"), id).fetch_optional(&self.reader).await?;
        row.map(job_from_row).transpose()
    }

    pub async fn stored_options(&self, id: &str) -> Result<StoredOptions> {
        let (terms,): (String,) = rows!("SELECT terms FROM jobs WHERE id = $1", id).fetch_one(&self.reader).await?;
        from_json(&terms)
    }

    /// What is to be created for a job, until that has been done.
    pub async fn payload(&self, id: &str) -> Result<Option<Vec<u8>>> {
        let row = rows!("SELECT payload FROM jobs WHERE id = $1 AND payload IS NOT NULL", id);
        Ok(row.fetch_optional(&self.reader).await?.map(|(payload,)| payload))
    }

    /// The newest jobs that came before the one numbered `before`.
    pub async fn jobs(&self, filter: &JobFilter, before: Option<i64>, limit: i64) -> Result<Vec<Job>> {
        let mut text = format!("SELECT {COLUMNS} FROM jobs WHERE seq < $1 AND created < $2 AND is_deleted <= $3");
        let mut values = Vec::new();
        for (column, allowed) in [
            ("namespace", &filter.namespaces),
            ("CASE cluster WHEN '' THEN target ELSE cluster END", &filter.targets),
            ("state", &filter.states),
            ("name", &filter.names),
            ("kind", &filter.kinds),
            ("submitter", &filter.submitters),
        ] {
            let placeholders: Vec<_> =
                (0..allowed.len()).map(|index| format!("${}", values.len() + index + 5)).collect();
            if !placeholders.is_empty() {
                text += &format!(" AND {column} IN ({})", placeholders.join(", "));
            }
            values.extend(allowed);
        }
        let escaped = |part: &String| part.replace('!', "!!").replace('%', "!%").replace('_', "!_");
        let pattern = filter.name_part.as_ref().map(|part| format!("%{}%", escaped(part)));
        if let Some(pattern) = &pattern {
            // By itself, this reads the index of names and not the far larger rows.
            text += &format!(" AND seq IN (SELECT seq FROM jobs WHERE name LIKE ${} ESCAPE '!')", values.len() + 5);
            values.push(pattern);
        }
        text += " ORDER BY seq DESC LIMIT $4";
        let created_before = filter.created_before.unwrap_or(i64::MAX);
        let mut query = sql!(text, before.unwrap_or(i64::MAX), created_before, i64::from(filter.with_deleted), limit);
        for value in values {
            query = query.bind(value.as_str());
        }
        query.fetch_all(&self.reader).await?.into_iter().map(job_from_row).collect()
    }

    /// A queued job's place among those that wait for the same target and namespace, from 1.
    pub async fn position(&self, job: &Job) -> Result<i64> {
        let text = "SELECT count(*) FROM jobs
                    WHERE phase = 'queued' AND target = $1 AND namespace = $2 AND (rank, seq) < ($3, $4)";
        let (ahead,): (i64,) =
            rows!(text, &job.target, &job.namespace, job.rank, job.seq).fetch_one(&self.reader).await?;
        Ok(ahead + 1)
    }

    /// The number of jobs in each queue that has any.
    pub async fn queue_lengths(&self) -> Result<Vec<(QueueKey, i64)>> {
        let text = "SELECT target, namespace, count(*) FROM jobs WHERE phase = 'queued' GROUP BY 1, 2 ORDER BY 1, 2";
        let rows: Vec<(String, String, i64)> = rows!(text).fetch_all(&self.reader).await?;
        Ok(rows.into_iter().map(|(target, namespace, length)| (QueueKey { target, namespace }, length)).collect())
    }

    /// The first jobs of a queue, in the order that they will start.
    pub async fn first_in_queue(&self, queue: &QueueKey, limit: i64) -> Result<Vec<Job>> {
        let text = format!(
            "SELECT {COLUMNS} FROM jobs WHERE phase = 'queued' AND target = $1 AND namespace = $2
             ORDER BY rank, seq LIMIT $3"
        );
        sql!(text, &queue.target, &queue.namespace, limit)
            .fetch_all(&self.reader)
            .await?
            .into_iter()
            .map(job_from_row)
            .collect()
    }

    /// The number of active jobs and of idle kept pods on each cluster that has any.
    pub async fn active_counts(&self) -> Result<HashMap<String, i64>> {
        let text = format!("SELECT cluster, count(*) FROM {} GROUP BY 1", places_taken());
        let rows: Vec<(String, i64)> = rows!(text).fetch_all(&self.reader).await?;
        Ok(rows.into_iter().collect())
    }

    /// The namespaces that have had a job since this time.
    pub async fn namespaces_since(&self, time: i64) -> Result<Vec<String>> {
        let text = "SELECT namespace FROM jobs WHERE phase = 'ended' AND ended > $1
                    UNION SELECT namespace FROM jobs WHERE phase = 'active'";
        Ok(rows!(text, time).fetch_all(&self.reader).await?.into_iter().map(|(name,)| name).collect())
    }

    /// Queued jobs whose start timeout has run out.
    pub async fn overdue(&self, now: i64) -> Result<Vec<Job>> {
        let text =
            format!("SELECT {COLUMNS} FROM jobs WHERE phase = 'queued' AND start_by > 0 AND start_by < $1 LIMIT 500");
        sql!(text, now).fetch_all(&self.reader).await?.into_iter().map(job_from_row).collect()
    }

    /// Tells whichever replica holds the job, now or later, to stop it.
    pub async fn request_stop(&self, id: &str) -> Result<()> {
        sql!("UPDATE jobs SET is_stopping = 1 WHERE id = $1", id).execute(&self.writer).await?;
        Ok(())
    }

    pub async fn request_removal(&self, id: &str, removal: Removal) -> Result<()> {
        let word = if removal == Removal::Purge { "purge" } else { "delete" };
        sql!("UPDATE jobs SET is_stopping = 1, removal = $2 WHERE id = $1 AND removal <> 'purge'", id, word)
            .execute(&self.writer)
            .await?;
        Ok(())
    }

    /// The ended jobs of a cluster that wait for their removal.
    pub async fn awaiting_removal(&self, cluster: &str) -> Result<Vec<Job>> {
        let text =
            format!("SELECT {COLUMNS} FROM jobs WHERE removal <> '' AND cluster = $1 AND phase = 'ended' LIMIT 200");
        sql!(text, cluster).fetch_all(&self.reader).await?.into_iter().map(job_from_row).collect()
    }

    pub async fn mark_deleted(&self, id: &str) -> Result<()> {
        sql!("UPDATE jobs SET is_deleted = 1, removal = '' WHERE id = $1 AND removal = 'delete'", id)
            .execute(&self.writer)
            .await?;
        Ok(())
    }

    /// Oldest first.
    pub async fn ended_jobs(&self) -> Result<Vec<EndedJob>> {
        let text = "SELECT id, ended, stored FROM jobs WHERE phase = 'ended' ORDER BY ended";
        let rows: Vec<(String, i64, i64)> = rows!(text).fetch_all(&self.reader).await?;
        Ok(rows.into_iter().map(|(id, ended, size)| EndedJob { id, ended, size: size as u64 }).collect())
    }

    pub async fn delete_job(&self, id: &str) -> Result<()> {
        let mut transaction = self.writer.begin().await?;
        sql!("DELETE FROM segments WHERE job = $1", id).execute(&mut *transaction).await?;
        sql!("DELETE FROM outputs WHERE job = $1", id).execute(&mut *transaction).await?;
        sql!("DELETE FROM samples WHERE job = $1", id).execute(&mut *transaction).await?;
        sql!("DELETE FROM jobs WHERE id = $1", id).execute(&mut *transaction).await?;
        transaction.commit().await
    }
}
