//! Reads jobs, and notes what callers order for them.

use super::{Database, Result, decoded, rows, sql};
use sqlx::Row;
use sqlx::any::AnyRow;
use towline::hosting::Terms;
use towline_core::status::{Kind, Report};

pub(super) const COLUMNS: &str = "seq, id, phase, target, cluster, namespace, rank, submitter, uid, is_stopping, \
                                  removal, is_deleted, stored, report";

/// Where a job is in the service's hands. Its state is finer, and is the tracker's to say.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Phase {
    Queued,
    /// A replica holds its lease, and it counts against the caps.
    Active,
    /// All its output is stored.
    Ended,
}

/// What is to be taken away once a job has ended.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Removal {
    /// Its objects in the cluster.
    Delete,
    /// Those, its record and its output.
    Purge,
}

#[derive(Debug, Clone)]
pub struct Job {
    pub seq: i64,
    pub id: String,
    pub phase: Phase,
    /// The cluster or region that it asked for; empty for any.
    pub target: String,
    /// The cluster that it was given to.
    pub cluster: String,
    pub namespace: String,
    /// 100 less its priority, so that one ascending index gives the queue's order.
    pub rank: i64,
    pub submitter: String,
    /// Once this is set, the job is never created again.
    pub uid: String,
    pub is_stopping: bool,
    pub removal: Option<Removal>,
    pub is_deleted: bool,
    /// The length of its journal in the log store.
    pub stored: i64,
    pub report: Report,
}

pub(super) fn job(row: AnyRow) -> Result<Job> {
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
        report: decoded(&text("report")?)?,
    })
}

/// Which jobs to read. An empty list allows any value.
#[derive(Debug, Clone, Default)]
pub struct JobFilter {
    pub namespaces: Vec<String>,
    /// Clusters, and for jobs that have none yet, targets.
    pub places: Vec<String>,
    pub states: Vec<String>,
    pub names: Vec<String>,
    pub kinds: Vec<String>,
    pub submitters: Vec<String>,
    pub created_before: Option<i64>,
    pub with_deleted: bool,
}

impl JobFilter {
    pub fn named(namespace: &str, kind: Kind, name: &str) -> Self {
        let (namespaces, names, kinds) = (vec![namespace.to_owned()], vec![name.to_owned()], vec![kind.to_string()]);
        Self { namespaces, names, kinds, with_deleted: true, ..Self::default() }
    }
}

impl Database {
    pub async fn job(&self, id: &str) -> Result<Option<Job>> {
        let row = sql!(format!("SELECT {COLUMNS} FROM jobs WHERE id = $1"), id).fetch_optional(&self.reader).await?;
        row.map(job).transpose()
    }

    pub async fn terms(&self, id: &str) -> Result<Terms> {
        let (terms,): (String,) = rows!("SELECT terms FROM jobs WHERE id = $1", id).fetch_one(&self.reader).await?;
        decoded(&terms)
    }

    /// The newest jobs that came before the one numbered `before`.
    pub async fn jobs(&self, filter: &JobFilter, before: Option<i64>, limit: i64) -> Result<Vec<Job>> {
        let mut text = format!("SELECT {COLUMNS} FROM jobs WHERE seq < $1 AND created < $2 AND is_deleted <= $3");
        let mut values = Vec::new();
        for (column, allowed) in [
            ("namespace", &filter.namespaces),
            ("CASE cluster WHEN '' THEN target ELSE cluster END", &filter.places),
            ("state", &filter.states),
            ("name", &filter.names),
            ("kind", &filter.kinds),
            ("submitter", &filter.submitters),
        ] {
            let places: Vec<_> = (0..allowed.len()).map(|index| format!("${}", values.len() + index + 5)).collect();
            if !places.is_empty() {
                text += &format!(" AND {column} IN ({})", places.join(", "));
            }
            values.extend(allowed);
        }
        let (before, created) = (before.unwrap_or(i64::MAX), filter.created_before.unwrap_or(i64::MAX));
        let query = sql!(text + " ORDER BY seq DESC LIMIT $4", before, created, i64::from(filter.with_deleted), limit);
        let query = values.into_iter().fold(query, |query, value| query.bind(value.as_str()));
        query.fetch_all(&self.reader).await?.into_iter().map(job).collect()
    }

    /// A queued job's place among those that wait for the same target and namespace, from 1.
    pub async fn position(&self, job: &Job) -> Result<i64> {
        let text = "SELECT count(*) FROM jobs
                    WHERE phase = 'queued' AND target = $1 AND namespace = $2 AND (rank, seq) < ($3, $4)";
        let (ahead,): (i64,) =
            rows!(text, &job.target, &job.namespace, job.rank, job.seq).fetch_one(&self.reader).await?;
        Ok(ahead + 1)
    }

    /// The number of queued jobs for each target and namespace.
    pub async fn lanes(&self) -> Result<Vec<(String, String, i64)>> {
        rows!("SELECT target, namespace, count(*) FROM jobs WHERE phase = 'queued' GROUP BY 1, 2 ORDER BY 1, 2")
            .fetch_all(&self.reader)
            .await
    }

    /// The first jobs of one such lane, in the order that they will start.
    pub async fn front(&self, target: &str, namespace: &str, limit: i64) -> Result<Vec<Job>> {
        let text = format!(
            "SELECT {COLUMNS} FROM jobs WHERE phase = 'queued' AND target = $1 AND namespace = $2
             ORDER BY rank, seq LIMIT $3"
        );
        sql!(text, target, namespace, limit).fetch_all(&self.reader).await?.into_iter().map(job).collect()
    }

    /// The number of active jobs for each cluster and namespace.
    pub async fn active(&self) -> Result<Vec<(String, String, i64)>> {
        rows!("SELECT cluster, namespace, count(*) FROM jobs WHERE phase = 'active' GROUP BY 1, 2")
            .fetch_all(&self.reader)
            .await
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
        sql!(text, now).fetch_all(&self.reader).await?.into_iter().map(job).collect()
    }

    /// Tells whichever replica holds the job, now or later, to stop it.
    pub async fn order_stop(&self, id: &str) -> Result<()> {
        sql!("UPDATE jobs SET is_stopping = 1 WHERE id = $1", id).execute(&self.writer).await.map(drop)
    }

    pub async fn order_removal(&self, id: &str, removal: Removal) -> Result<()> {
        let word = if removal == Removal::Purge { "purge" } else { "delete" };
        sql!("UPDATE jobs SET is_stopping = 1, removal = $2 WHERE id = $1 AND removal <> 'purge'", id, word)
            .execute(&self.writer)
            .await
            .map(drop)
    }

    /// The ended jobs of a cluster that wait for their removal.
    pub async fn to_remove(&self, cluster: &str) -> Result<Vec<Job>> {
        let text =
            format!("SELECT {COLUMNS} FROM jobs WHERE removal <> '' AND cluster = $1 AND phase = 'ended' LIMIT 200");
        sql!(text, cluster).fetch_all(&self.reader).await?.into_iter().map(job).collect()
    }

    pub async fn mark_deleted(&self, id: &str) -> Result<()> {
        sql!("UPDATE jobs SET is_deleted = 1, removal = '' WHERE id = $1 AND removal = 'delete'", id)
            .execute(&self.writer)
            .await
            .map(drop)
    }

    /// The id, end and size of each job that ended before this time, oldest first.
    pub async fn ended_before(&self, time: i64) -> Result<Vec<(String, i64, i64)>> {
        rows!("SELECT id, ended, stored FROM jobs WHERE phase = 'ended' AND ended < $1 ORDER BY ended", time)
            .fetch_all(&self.reader)
            .await
    }

    pub async fn forget(&self, id: &str) -> Result<()> {
        let mut transaction = self.writer.begin().await?;
        sql!("DELETE FROM segments WHERE job = $1", id).execute(&mut *transaction).await?;
        sql!("DELETE FROM outputs WHERE job = $1", id).execute(&mut *transaction).await?;
        sql!("DELETE FROM jobs WHERE id = $1", id).execute(&mut *transaction).await?;
        transaction.commit().await
    }
}
