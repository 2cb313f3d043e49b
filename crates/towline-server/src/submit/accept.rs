//! Queues a checked submission once, whatever is retried and whoever wants the same name.

use super::check::Checked;
use super::names::resolve_name;
use crate::app::{App, Work};
use crate::crypto::Crypto;
use crate::db::{self, EnqueueOutcome, IdempotencyRecord, NewJob, NewSubmission};
use crate::error::{Problem, Result};
use axum::http::StatusCode;
use futures::future::BoxFuture;
use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;
use towline::Reason;
use towline::internal::{Principal, SubmitReply, SubmitSummary};

/// How often a name may be found taken again, by racing submissions, before giving up.
const MOST_RACES: usize = 8;
/// A submission with no more bytes as it was sent, and no larger a size as it is queued, costs next to nothing.
const SMALL_BODY: usize = 16 << 10;
const SMALL_SIZE: usize = 128 << 10;

/// A submission that has been read and checked.
pub struct Incoming {
    pub checked: Result<Checked>,
    pub key: Option<IdempotencyKey>,
    pub sent_bytes: usize,
}

pub struct Accepted {
    pub reply: SubmitReply,
    /// Whether an earlier request with the same idempotency key did the work.
    pub is_repeat: bool,
}

/// A caller's idempotency key, and the digest of what came with it.
pub struct IdempotencyKey {
    name: String,
    digest: String,
}

impl IdempotencyKey {
    /// Keys of different scopes never meet.
    pub fn new(crypto: &Crypto, scope: &str, key: &[u8], body: &[&[u8]]) -> Self {
        let name = crypto.digest([scope.as_bytes(), b"\n", key].concat());
        Self { name, digest: crypto.digest(body.join(&b'\n')) }
    }
}

/// Queues the submission that `reading` gives, and once that is durable makes the `answer`.
/// All of it that can be costly is done in the caller's turn.
pub async fn accept<Answer: Send + 'static>(
    app: &Arc<App>,
    caller: &Arc<Principal>,
    reading: BoxFuture<'static, Result<Incoming>>,
    answer: fn(Accepted) -> Answer,
) -> Result<Answer> {
    let own_app = app.clone();
    let own_caller = caller.clone();
    let in_turn = async move {
        let incoming = reading.await?;
        let size = incoming.checked.as_ref().map_or(0, |checked| checked.size);
        if incoming.sent_bytes <= SMALL_BODY && size <= SMALL_SIZE {
            return Ok(ControlFlow::Continue(incoming));
        }
        Ok(ControlFlow::Break(answer(enqueue_once(&own_app, &own_caller, incoming).await?)))
    };
    match app.shares.run(&caller.name, Work::Submit, Box::pin(in_turn)).await? {
        // Out of turn, any number of them can share a commit.
        ControlFlow::Continue(small) => enqueue_once(app, caller, small).await.map(answer),
        ControlFlow::Break(answered) => Ok(answered),
    }
}

async fn enqueue_once(app: &App, caller: &Principal, Incoming { checked, key, .. }: Incoming) -> Result<Accepted> {
    let refusal = match checked {
        Ok(checked) => match enqueue(app, caller, checked, key.as_ref()).await {
            Ok(accepted) => return Ok(accepted),
            Err(refusal) => refusal,
        },
        Err(refusal) => refusal,
    };
    // A retry may be refused for what its first try did, such as taking the name.
    let Some(key) = key else { return Err(refusal) };
    match app.database.idempotency_record(&key.name).await? {
        Some(record) => repeat_reply(app, &key.digest, record).await,
        None => Err(refusal),
    }
}

async fn repeat_reply(app: &App, digest: &str, record: IdempotencyRecord) -> Result<Accepted> {
    if record.digest != digest {
        return Err(Problem::invalid("this idempotency key has been used for another submission"));
    }
    let summary: SubmitSummary = serde_json::from_str(&record.reply).map_err(std::io::Error::from)?;
    let mut jobs = Vec::new();
    for id in &summary.ids {
        if let Some(job) = app.database.job(id).await? {
            jobs.push(app.status_of(&job));
        }
    }
    Ok(Accepted { reply: SubmitReply { jobs, summary }, is_repeat: true })
}

async fn enqueue(app: &App, caller: &Principal, checked: Checked, key: Option<&IdempotencyKey>) -> Result<Accepted> {
    for _ in 0..MOST_RACES {
        let (jobs, reply) = rows_and_reply(app, caller, &checked).await?;
        let idempotency = key.map(|key| IdempotencyRecord {
            name: key.name.clone(),
            digest: key.digest.clone(),
            reply: serde_json::json!(reply.summary).to_string(),
        });
        let submission = NewSubmission { jobs, idempotency };
        let outcome = if checked.size > SMALL_SIZE {
            app.queue_writer.enqueue_large(submission).await?
        } else {
            app.queue_writer.enqueue(submission).await?
        };
        match outcome {
            EnqueueOutcome::Conflict => {}
            EnqueueOutcome::Repeated(record) => {
                return repeat_reply(app, key.map_or("", |key| &key.digest), record).await;
            }
            EnqueueOutcome::QueueIsFull => {
                let detail = format!("the queue is at its limit of {} jobs", app.config.limits.queue_length);
                return Err(Problem::new(StatusCode::TOO_MANY_REQUESTS, detail).reason(Reason::QuotaExceeded));
            }
            EnqueueOutcome::Queued => {
                app.metrics.accepted.inc_by(reply.summary.created.len() as u64);
                app.signals.dispatcher.notify_one();
                return Ok(Accepted { reply, is_repeat: false });
            }
        }
    }
    Err(Problem::new(StatusCode::CONFLICT, "another job has this one's name or id").reason(Reason::AlreadyExists))
}

/// The rows to add to the queue, and the reply that holds once they are added.
async fn rows_and_reply(app: &App, caller: &Principal, checked: &Checked) -> Result<(Vec<NewJob>, SubmitReply)> {
    let Checked { prepared, requested_target, target, .. } = checked;
    let mut summary = SubmitSummary { warnings: prepared.warnings.clone(), ..SubmitSummary::default() };
    let mut rows = Vec::new();
    let mut resources = HashSet::new();
    let mut jobs = Vec::new();
    for mut job in prepared.jobs(&caller.name) {
        // The digest of the work covers variables' values, which could be guessed back from it.
        job.options.work = job.options.work.map(|work| app.crypto.digest(work));
        if let Some(existing) = resolve_name(app, &mut job, requested_target, &mut summary.warnings).await? {
            jobs.push(existing);
            continue;
        }
        if let Some(cluster) = app.clusters_for(target).find(|cluster| cluster.name == *target) {
            job.status.cluster = cluster.name.clone();
            job.status.region = cluster.region.clone();
        } else if !target.is_empty() {
            job.status.region = Some(target.clone());
        }
        summary.created.push(job.status.id.clone());
        summary.resources.extend(job.resources().into_iter().filter(|resource| resources.insert(resource.clone())));
        jobs.push(job.status.clone());
        rows.push(NewJob {
            payload: app.crypto.encrypt(&job.status.id, &job.launch)?,
            start_by: job.options.start_timeout.map(|timeout| db::now() + timeout.as_millis() as i64),
            report: job.status.into(),
            target: target.clone(),
            has_fixed_name: job.has_fixed_name,
            options: job.options,
        });
    }
    summary.ids = jobs.iter().map(|job| job.id.clone()).collect();
    prepared.describe_in(&mut summary);
    Ok((rows, SubmitReply { jobs, summary }))
}
