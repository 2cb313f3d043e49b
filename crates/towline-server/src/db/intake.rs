//! Makes submissions durable. Those that arrive together share one commit, and so one flush to disk.

use super::webhooks::post;
use super::{Database, Result, encoded, now, rows, sql};
use sqlx::{Any, AnyConnection, Connection, Transaction};
use std::time::{Duration, Instant};
use tokio::sync::{mpsc, oneshot};
use towline::hosting::{Terms, service_event};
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
    pub terms: Terms,
    /// What is to be created, encrypted.
    pub payload: Vec<u8>,
}

/// What makes a submission safe to repeat.
#[derive(Debug, Clone, PartialEq)]
pub struct Receipt {
    /// A digest of the caller and their key.
    pub name: String,
    /// A digest of what they sent.
    pub digest: String,
    pub reply: String,
}

pub struct Entry {
    pub jobs: Vec<NewJob>,
    pub receipt: Option<Receipt>,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Admission {
    Queued,
    /// Its key has been used, with this result.
    Repeated(Receipt),
    /// An unfinished job has one of its fixed names, or a job has its id.
    Taken,
    QueueIsFull,
}

type Waiting = (Entry, oneshot::Sender<Result<Admission>>);

/// The way into the queue. Its task ends when the last clone is dropped.
#[derive(Clone)]
pub struct Intake(mpsc::Sender<Waiting>);

impl Intake {
    pub fn start(database: Database, longest_queue: i64) -> Self {
        let (sender, waiting) = mpsc::channel(LARGEST_BATCH);
        tokio::spawn(Writer { database, longest_queue, length: 0, counted: None }.run(waiting));
        Self(sender)
    }

    /// Returns once the outcome is durable.
    pub async fn admit(&self, entry: Entry) -> Result<Admission> {
        let (reply, outcome) = oneshot::channel();
        self.0.send((entry, reply)).await.map_err(|_| sqlx::Error::PoolClosed)?;
        outcome.await.map_err(|_| sqlx::Error::PoolClosed)?
    }
}

struct Writer {
    database: Database,
    longest_queue: i64,
    length: i64,
    counted: Option<Instant>,
}

impl Writer {
    async fn run(mut self, mut waiting: mpsc::Receiver<Waiting>) {
        let mut batch = Vec::new();
        while waiting.recv_many(&mut batch, LARGEST_BATCH).await > 0 {
            let outcomes = self.commit(&batch).await;
            for (index, (_, reply)) in batch.drain(..).enumerate() {
                let outcome = outcomes.as_ref().map(|outcomes| outcomes[index].clone());
                reply.send(outcome.map_err(|error| sqlx::Error::Protocol(error.to_string()))).ok();
            }
        }
    }

    async fn commit(&mut self, batch: &[Waiting]) -> Result<Vec<Admission>> {
        let entries: Vec<_> = batch.iter().map(|(entry, _)| entry).collect();
        let arriving: i64 = entries.iter().map(|entry| entry.jobs.len() as i64).sum();
        if self.length + arriving > self.longest_queue || self.counted.is_none_or(|time| time.elapsed() > RECOUNT) {
            let counting = rows!("SELECT count(*) FROM jobs WHERE phase = 'queued'");
            (self.length,) = counting.fetch_one(&self.database.writer).await?;
            self.counted = Some(Instant::now());
        }
        if self.length + arriving <= self.longest_queue && write(self.database.writer.begin().await?, &entries).await? {
            self.length += arriving;
            return Ok(vec![Admission::Queued; entries.len()]);
        }
        let (mut transaction, mut outcomes) = (self.database.writer.begin().await?, Vec::new());
        for entry in entries {
            let length = self.length + entry.jobs.len() as i64;
            let fits = length <= self.longest_queue;
            let outcome = if fits { write_alone(&mut transaction, entry).await? } else { Admission::QueueIsFull };
            self.length = if outcome == Admission::Queued { length } else { self.length };
            outcomes.push(outcome);
        }
        transaction.commit().await?;
        Ok(outcomes)
    }
}

async fn receipt(connection: &mut AnyConnection, name: &str) -> Result<Option<Receipt>> {
    let row = rows!("SELECT digest, reply FROM receipts WHERE name = $1", name).fetch_optional(connection).await?;
    Ok(row.map(|(digest, reply)| Receipt { name: name.to_owned(), digest, reply }))
}

async fn write_alone(connection: &mut AnyConnection, entry: &Entry) -> Result<Admission> {
    if write(connection.begin().await?, &[entry]).await? {
        return Ok(Admission::Queued);
    }
    let Some(Receipt { name, .. }) = &entry.receipt else { return Ok(Admission::Taken) };
    Ok(receipt(connection, name).await?.map_or(Admission::Taken, Admission::Repeated))
}

/// Commits all of the entries; or none, if any has a key, name or id that is taken.
async fn write(mut transaction: Transaction<'_, Any>, entries: &[&Entry]) -> Result<bool> {
    let receipts: Vec<_> = entries.iter().filter_map(|entry| entry.receipt.as_ref()).collect();
    let jobs: Vec<_> = entries.iter().flat_map(|entry| &entry.jobs).collect();
    let mut written = 0;
    for receipts in receipts.chunks(ROWS_IN_A_STATEMENT) {
        let bind = |query: Statement, Receipt { name, digest, reply }: &&Receipt| {
            query.bind(name).bind(digest).bind(reply).bind(now())
        };
        let query = receipts
            .iter()
            .fold(insertion(&transaction, "receipts", "name, digest, reply, created", receipts.len()), bind);
        written += query.execute(&mut *transaction).await?.rows_affected();
    }
    for jobs in jobs.chunks(ROWS_IN_A_STATEMENT) {
        let query = jobs
            .iter()
            .try_fold(insertion(&transaction, "jobs", JOB_COLUMNS, jobs.len()), |query, job| bind_job(query, job))?;
        written += query.execute(&mut *transaction).await?.rows_affected();
    }
    if written < (receipts.len() + jobs.len()) as u64 {
        return transaction.rollback().await.map(|()| false);
    }
    let has_webhooks = sql!("SELECT 1 FROM webhooks LIMIT 1").fetch_optional(&mut *transaction).await?.is_some();
    for status in jobs.iter().map(|job| &job.report.status).filter(|_| has_webhooks) {
        post(&mut transaction, status, &[service_event(status, State::Queued)]).await?;
    }
    transaction.commit().await.map(|()| true)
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
                           report, terms, payload, upload";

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
        .bind(encoded(&job.report)?)
        .bind(encoded(&job.terms)?)
        .bind(job.payload.as_slice())
        .bind(job.terms.upload.as_ref().map_or("", |(upload, _)| &upload.name)))
}

impl Database {
    pub async fn receipt(&self, name: &str) -> Result<Option<Receipt>> {
        receipt(&mut *self.reader.acquire().await?, name).await
    }

    pub async fn drop_receipts_before(&self, time: i64) -> Result<()> {
        sql!("DELETE FROM receipts WHERE created < $1", time).execute(&self.writer).await.map(drop)
    }
}
