//! Reads an SQS queue into the service's own, where priorities apply.

use super::tolerate;
use crate::acceptance::Accepted;
use crate::api::parse_json;
use crate::app::App;
use crate::config;
use crate::metrics;
use crate::problem::{Problem, Result};
use crate::submission::Request;
use serde::Deserialize;
use serde_json::Value;
use std::sync::Arc;
use std::time::Duration;
use towline::hosting::{Message, Queue};
use towline_core::manifest;
use towline_core::syntax::names;

const PAUSE: Duration = Duration::from_secs(5);

/// Other keys, such as `submitted_at`, are for people.
#[derive(Deserialize)]
struct Body {
    job_id: String,
    manifests: Value,
    namespace: Option<String>,
    priority: Option<u32>,
}

pub async fn read(app: Arc<App>, config: config::Queue) {
    let queue = app.host.queue(&config.url).await;
    loop {
        match tolerate(format!("reading {}", config.url), queue.receive().await.map_err(Into::into)) {
            Some(messages) => {
                futures::future::join_all(messages.iter().map(|message| take(&app, &config, &queue, message))).await;
            }
            None => tokio::time::sleep(PAUSE).await,
        }
    }
}

/// A message is deleted only once its job is durable. Any other comes again, until SQS moves it aside.
async fn take(app: &App, config: &config::Queue, queue: &Queue, message: &Message) {
    let outcome = match accept(app, config, &message.body).await {
        Ok(accepted) => {
            tolerate("deleting a message", queue.delete(message).await.map_err(Into::into));
            if accepted.is_repeat { "repeated" } else { "queued" }
        }
        Err(problem) => {
            let fate = if problem.is_passing() { "to be read again" } else { "for the dead-letter queue" };
            tracing::warn!("message {} of {} is left {fate}: {:?}", message.id, config.url, problem.detail);
            if problem.is_passing() { "postponed" } else { "refused" }
        }
    };
    metrics::count(&app.metrics.messages, "outcome", outcome);
}

/// Senders write manifests as objects or as YAML text, alone or in a list.
fn objects(manifests: Value) -> Result<Vec<Value>> {
    match manifests {
        Value::String(text) => Ok(manifest::read(&text, &[])?),
        Value::Array(items) => Ok(items.into_iter().map(objects).collect::<Result<Vec<_>>>()?.concat()),
        object => Ok(vec![object]),
    }
}

async fn accept(app: &App, config: &config::Queue, text: &str) -> Result<Accepted> {
    let Body { job_id, manifests, namespace, priority } = parse_json(text.as_bytes(), &app.config.limits)?;
    let manifests = objects(manifests)?;
    if job_id.is_empty() || manifests.is_empty() {
        return Err(Problem::invalid("the message has an empty job_id, or no manifests"));
    }
    // A sender's retry may have another `submitted_at`, and is the same submission.
    let content = serde_json::json!([manifests, namespace, priority]).to_string();
    let key = app.key(&config.url, job_id.as_bytes(), &[content.as_bytes()]);
    let is_uuid = job_id.len() == 36 && job_id.chars().all(|c| c.is_ascii_hexdigit() || c == '-');
    let id = if is_uuid { job_id } else { names::derived_id(&format!("{} {job_id}", config.url)) };
    let mut request = Request { namespace, manifests, cluster: config.cluster.clone(), ..Request::default() };
    request.job.priority = priority;
    let caller = config.principal();
    app.accept(&caller, app.check(&caller, &id, request, None).await, Some(key)).await
}
