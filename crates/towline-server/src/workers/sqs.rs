//! Reads an SQS queue into the service's own, where priorities apply.

use super::task::log_failure;
use crate::app::{App, metrics};
use crate::config::SqsSource;
use crate::error::{Problem, Result};
use crate::json::parse_json;
use crate::submit::{self, IdempotencyKey, Incoming};
use futures::future::join_all;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use towline::internal::{SqsMessage, SqsQueue, SqsSubmission, SubmitRequest};
use towline_core::limits::Budget;
use towline_core::manifest;
use towline_core::syntax::names;

const PAUSE: Duration = Duration::from_secs(5);
const POSTPONED: &str = "postponed";

pub async fn run(app: Arc<App>, source: SqsSource) {
    let queue = SqsQueue::open(&source.url, None, app.backends.settings()).await;
    loop {
        match log_failure(format!("reading {}", source.url), queue.receive().await) {
            Some(messages) => {
                let mut groups = BTreeMap::<_, Vec<_>>::new();
                for message in &messages {
                    groups.entry(message.group.as_ref().unwrap_or(&message.id)).or_default().push(message);
                }
                join_all(groups.into_values().map(|group| handle_in_order(&app, &source, &queue, group))).await;
            }
            None => tokio::time::sleep(PAUSE).await,
        }
    }
}

/// No message of a FIFO group overtakes one that is going to be read again.
async fn handle_in_order(app: &Arc<App>, source: &SqsSource, queue: &SqsQueue, group: Vec<&SqsMessage>) {
    for message in group {
        let outcome = handle_message(app, source, queue, message).await;
        metrics::count(&app.metrics.messages, "outcome", outcome);
        if outcome == POSTPONED {
            return;
        }
    }
}

/// What an SNS topic puts around a message, unless its subscription asks for raw delivery.
#[derive(Deserialize)]
#[serde(tag = "Type")]
enum SnsEnvelope {
    Notification {
        #[serde(rename = "Message")]
        message: String,
    },
}

/// A message is deleted only once its job is durable. Any other comes again, until SQS moves it aside.
async fn handle_message(app: &Arc<App>, source: &SqsSource, queue: &SqsQueue, message: &SqsMessage) -> &'static str {
    let reading = Box::pin(read(app.clone(), source.clone(), message.body.clone()));
    match submit::accept(app, &Arc::new(source.principal()), reading, |accepted| accepted.is_repeat).await {
        Ok(is_repeat) => {
            log_failure("deleting a message", queue.delete(message).await);
            if is_repeat { "repeated" } else { "queued" }
        }
        Err(problem) => {
            let fate = if problem.is_transient() { "to be read again" } else { "for the dead-letter queue" };
            tracing::warn!("message {} of {} is left {fate}: {:?}", message.id, source.url, problem.to_string());
            if problem.is_transient() { POSTPONED } else { "refused" }
        }
    }
}

/// Senders write manifests as objects or as YAML text, alone or in a list.
fn add_objects(manifests: Value, objects: &mut Vec<Value>, budget: &mut Budget) -> Result<()> {
    match manifests {
        Value::String(text) => objects.extend(manifest::read(&text, &[], budget)?),
        Value::Array(items) => items.into_iter().try_for_each(|item| add_objects(item, objects, budget))?,
        object => objects.push(object),
    }
    Ok(())
}

async fn read(app: Arc<App>, source: SqsSource, body: String) -> Result<Incoming> {
    let text = match serde_json::from_str(&body) {
        Ok(SnsEnvelope::Notification { message }) => message,
        Err(_) => body,
    };
    let SqsSubmission { job_id, manifests: written, namespace, priority, .. } =
        parse_json(text.as_bytes(), app.config.limits.nesting)?;
    let mut manifests = Vec::new();
    add_objects(written, &mut manifests, &mut app.config.limits.budget())?;
    if job_id.is_empty() || manifests.is_empty() {
        return Err(Problem::invalid("the message has an empty job_id, or no manifests"));
    }
    // A sender's retry may have another `submitted_at`, and is the same submission.
    let content = serde_json::json!([manifests, namespace, priority]).to_string();
    let key = IdempotencyKey::new(&app.crypto, &source.url, job_id.as_bytes(), &[content.as_bytes()]);
    let is_uuid = job_id.len() == 36 && job_id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let id = if is_uuid { job_id } else { names::derived_id(&format!("{} {job_id}", source.url)) };
    let mut request =
        SubmitRequest { namespace, manifests, cluster: source.cluster.clone(), ..SubmitRequest::default() };
    request.job.priority = priority;
    let checked = submit::check(&app, &source.principal(), &id, request, None).await;
    Ok(Incoming { checked, key: Some(key), sent_bytes: text.len() })
}
