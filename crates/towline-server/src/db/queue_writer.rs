//! Makes submissions durable. Those that arrive together share one commit, and so one flush to disk.

use super::database::Database;
use super::statement::{Result, now, rows, sql, to_json};
use super::webhooks::add_deliveries;
use crate::model::StoredOptions;
use futures::FutureExt;
use sqlx::{Any, AnyConnection, Connection, Transaction};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tokio::sync::{Mutex, mpsc, oneshot};
use towline_core::lifecycle::service;
use towline_core::status::{Report, State};

const LARGEST_BATCH: usize = 256;
/// Each count is a statement of its own to prepare and keep.
const ROWS_IN_A_STATEMENT: usize = 16;
/// Other replicas add to the queue too, so its length is counted again this often.
const RECOUNT: Duration = Duration::from_secs(1);

pub struct NewJob {
    /// Its first status, with its id, submitter and priority.
    pub report: Report,
    pub target: String,
    pub has_fixed_name: bool,
    pub start_by: Option<i64>,
    pub options: StoredOptions,
    /// What is to be created, encrypted.
    pub payload: Vec<u8>,
}

/// What makes a submission safe to repeat.
#[derive(Debug, Clone, PartialEq)]
pub struct IdempotencyRecord {
    /// A digest of the caller and their key.
    pub name: String,
    /// A digest of what they sent.
    pub digest: String,
    pub reply: String,
}

pub struct NewSubmission {
    pub jobs: Vec<NewJob>,
    pub idempotency: Option<IdempotencyRecord>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum EnqueueOutcome {
    Queued,
    /// Its key has been used, with this result.
    Repeated(IdempotencyRecord),
    /// An unfinished job has one of its fixed names, or a job has its id.
    Conflict,
    QueueIsFull,
}

type PendingWrite = (NewSubmission, oneshot::Sender<Result<EnqueueOutcome>>);

/// The way into the queue. Its task ends when it is dropped.
pub struct QueueWriter {
    small: mpsc::Sender<PendingWrite>,
    /// Large submissions take turns, so that they hold one connection at most.
    large: Mutex<Batcher>,
}

impl QueueWriter {
    pub fn start(database: Database, longest_queue: i64) -> Self {
        let (small, pending) = mpsc::channel(LARGEST_BATCH);
        let batcher = Batcher { database, longest_queue, length: Arc::default(), counted: None };
        tokio::spawn(batcher.clone().run(pending));
        Self { small, large: Mutex::new(batcher) }
    }

    /// Returns once the outcome is durable.
    pub async fn enqueue(&self, submission: NewSubmission) -> Result<EnqueueOutcome> {
        let (reply, outcome) = oneshot::channel();
        self.small.send((submission, reply)).await.map_err(|_| sqlx::Error::PoolClosed)?;
        outcome.await.map_err(|_| sqlx::Error::PoolClosed)?
    }

    /// The same in a commit of its own and on the caller's thread, so that no batch of small ones waits for it.
    pub async fn enqueue_large(&self, submission: NewSubmission) -> Result<EnqueueOutcome> {
        Ok(self.large.lock().await.commit(&[&submission]).await?.remove(0))
    }
}

#[derive(Clone)]
struct Batcher {
    database: Database,
    longest_queue: i64,
    /// Shared by the writers of a replica.
    length: Arc<AtomicI64>,
    counted: Option<Instant>,
}

impl Batcher {
    async fn run(mut self, mut pending: mpsc::Receiver<PendingWrite>) {
        let mut batch = Vec::new();
        while pending.recv_many(&mut batch, LARGEST_BATCH).await > 0 {
            let submissions: Vec<_> = batch.iter().map(|(submission, _)| submission).collect();
            // A panic fails this batch, whose callers try again, and not all that follow.
            let outcomes = AssertUnwindSafe(self.commit(&submissions)).catch_unwind().await;
            let outcomes = outcomes.unwrap_or(Err(sqlx::Error::WorkerCrashed));
            for (index, (_, reply)) in batch.drain(..).enumerate() {
                let outcome = match &outcomes {
                    Ok(outcomes) => Ok(outcomes[index].clone()),
                    Err(error) => Err(sqlx::Error::Protocol(error.to_string())),
                };
                // A caller that has gone learns the outcome when it tries again.
                reply.send(outcome).ok();
            }
        }
    }

    fn has_room(&self, jobs: i64) -> bool {
        self.length.load(Relaxed) + jobs <= self.longest_queue
    }

    async fn commit(&mut self, submissions: &[&NewSubmission]) -> Result<Vec<EnqueueOutcome>> {
        let arriving: i64 = submissions.iter().map(|submission| submission.jobs.len() as i64).sum();
        if !self.has_room(arriving) || self.counted.is_none_or(|time| time.elapsed() > RECOUNT) {
            let counting = rows!("SELECT count(*) FROM jobs WHERE phase = 'queued'");
            let (length,) = counting.fetch_one(&self.database.writer).await?;
            self.length.store(length, Relaxed);
            self.counted = Some(Instant::now());
        }
        if self.has_room(arriving) {
            let transaction = self.database.writer.begin().await?;
            if write(transaction, submissions).await? {
                self.length.fetch_add(arriving, Relaxed);
                return Ok(vec![EnqueueOutcome::Queued; submissions.len()]);
            }
        }
        // Some cannot be queued, so each is tried by itself.
        let mut transaction = self.database.writer.begin().await?;
        let mut outcomes = Vec::new();
        for submission in submissions {
            let jobs = submission.jobs.len() as i64;
            let fits = self.has_room(jobs);
            let outcome =
                if fits { write_alone(&mut transaction, submission).await? } else { EnqueueOutcome::QueueIsFull };
            if outcome == EnqueueOutcome::Queued {
                self.length.fetch_add(jobs, Relaxed);
            }
            outcomes.push(outcome);
        }
        transaction.commit().await?;
        Ok(outcomes)
    }
}

async fn idempotency_record(connection: &mut AnyConnection, name: &str) -> Result<Option<IdempotencyRecord>> {
    let row = rows!("SELECT digest, reply FROM receipts WHERE name = $1", name).fetch_optional(connection).await?;
    Ok(row.map(|(digest, reply)| IdempotencyRecord { name: name.to_owned(), digest, reply }))
}

async fn write_alone(connection: &mut AnyConnection, submission: &NewSubmission) -> Result<EnqueueOutcome> {
    if write(connection.begin().await?, &[submission]).await? {
        return Ok(EnqueueOutcome::Queued);
    }
    let Some(IdempotencyRecord { name, .. }) = &submission.idempotency else { return Ok(EnqueueOutcome::Conflict) };
    Ok(idempotency_record(connection, name).await?.map_or(EnqueueOutcome::Conflict, EnqueueOutcome::Repeated))
}

/// Commits all of the submissions; or none, if any has a key, name or id that is taken.
async fn write(mut transaction: Transaction<'_, Any>, submissions: &[&NewSubmission]) -> Result<bool> {
    let records: Vec<_> = submissions.iter().filter_map(|submission| submission.idempotency.as_ref()).collect();
    let jobs: Vec<_> = submissions.iter().flat_map(|submission| &submission.jobs).collect();
    let mut written = 0;
    for chunk in records.chunks(ROWS_IN_A_STATEMENT) {
        let mut query = insertion(&transaction, "receipts", "name, digest, reply, created", chunk.len());
        for record in chunk {
            query = query.bind(&record.name).bind(&record.digest).bind(&record.reply).bind(now());
        }
        written += query.execute(&mut *transaction).await?.rows_affected();
    }
    for chunk in jobs.chunks(ROWS_IN_A_STATEMENT) {
        let mut query = insertion(&transaction, "jobs", JOB_COLUMNS, chunk.len());
        for job in chunk {
            query = bind_job(query, job)?;
        }
        written += query.execute(&mut *transaction).await?.rows_affected();
    }
    if written < (records.len() + jobs.len()) as u64 {
        transaction.rollback().await?;
        return Ok(false);
    }
    let has_webhooks = sql!("SELECT 1 FROM webhooks LIMIT 1").fetch_optional(&mut *transaction).await?.is_some();
    if has_webhooks {
        for job in jobs {
            let status = &job.report.status;
            add_deliveries(&mut transaction, status, &[service::event(status, State::Queued)]).await?;
        }
    }
    transaction.commit().await?;
    Ok(true)
}

type Statement = sqlx::query::Query<'static, Any, sqlx::any::AnyArguments>;

/// The statement that adds this many rows, and skips those that conflict.
fn insertion(connection: &AnyConnection, table: &str, columns: &str, count: usize) -> Statement {
    let width = columns.split(',').count();
    // SQLite finds each numbered argument by a search through them all.
    let is_numbered = connection.backend_name() != "SQLite";
    let argument = |number| if is_numbered { format!("${number}") } else { "?".to_owned() };
    let row = |row: usize| (1..=width).map(|column| argument(row * width + column)).collect::<Vec<_>>().join(",");
    let rows: Vec<_> = (0..count).map(row).collect();
    sql!(format!("INSERT INTO {table} ({columns}) VALUES ({}) ON CONFLICT DO NOTHING", rows.join("),(")))
}

const JOB_COLUMNS: &str = "id, target, namespace, kind, name, has_fixed_name, rank, submitter, created, start_by, \
                           report, terms, payload, upload, warm";

fn bind_job(query: Statement, job: &NewJob) -> Result<Statement> {
    let status = &job.report.status;
    Ok(query
        .bind(&status.id)
        .bind(&job.target)
        .bind(&status.namespace)
        .bind(status.kind.to_string())
        .bind(&status.name)
        .bind(i64::from(job.has_fixed_name))
        .bind(100 - i64::from(status.priority.unwrap_or_default()))
        .bind(&status.submitter)
        .bind(now())
        .bind(job.start_by.unwrap_or_default())
        .bind(to_json(&job.report)?)
        .bind(to_json(&job.options)?)
        .bind(job.payload.as_slice())
        .bind(job.options.upload.as_ref().map_or("", |(upload, _)| &upload.name))
        .bind(&job.options.warm_digest))
}

impl Database {
    pub async fn idempotency_record(&self, name: &str) -> Result<Option<IdempotencyRecord>> {
        idempotency_record(&mut *self.reader.begin().await?, name).await
    }

    pub async fn delete_idempotency_records_before(&self, time: i64) -> Result<()> {
        sql!("DELETE FROM receipts WHERE created < $1", time).execute(&self.writer).await?;
        Ok(())
    }
}
