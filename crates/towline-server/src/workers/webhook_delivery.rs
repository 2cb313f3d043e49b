//! Delivers events to the webhooks that this replica holds: at least once, and in order for each job.

use super::task::{Task, log_failure, spawn, supervise};
use crate::app::App;
use crate::app::metrics;
use crate::db::{Delivery, WebhookRow};
use crate::error::Result;
use crate::model::WebhookAddress;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;
use towline::internal::Webhook;

const POLL: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// After this many failures in a row it is the receiver that is down, not an event that it dislikes.
const MOST_FAILURES: usize = 10;

pub async fn run(app: Arc<App>) {
    let mut tasks = HashMap::new();
    loop {
        log_failure("looking for webhooks", assign(&app, &mut tasks).await);
        tokio::time::sleep(POLL * 2).await;
    }
}

async fn assign(app: &Arc<App>, tasks: &mut HashMap<String, Task>) -> Result<()> {
    let mut webhooks = app.database.webhooks().await?;
    if webhooks.iter().any(|webhook| webhook.holder != app.replica) {
        app.database.take_over_webhooks(&app.replica).await?;
        webhooks = app.database.webhooks().await?;
    }
    webhooks.retain(|webhook| webhook.holder == app.replica);
    tasks.retain(|id, _| webhooks.iter().any(|webhook| webhook.id == *id));
    for webhook in webhooks {
        let id = webhook.id.clone();
        let deliver = move |app| deliver_forever(app, webhook.clone());
        tasks.entry(id).or_insert_with(|| spawn(supervise(app.clone(), "webhooks", deliver)));
    }
    Ok(())
}

async fn deliver_forever(app: Arc<App>, WebhookRow { id, encrypted, .. }: WebhookRow) {
    let address = app.crypto.decrypt::<WebhookAddress>(&id, encrypted);
    let Some(Ok(mut webhook)) = address.map(|address| address.open(app.backends.settings())) else {
        tracing::warn!("webhook {id} cannot be opened, so nothing is delivered to it");
        return;
    };
    let mut pause = POLL;
    let mut damaged = HashSet::new();
    loop {
        let delivered = deliver_all(&app, &id, &mut webhook, &mut damaged).await;
        let all_delivered = log_failure("delivering events", delivered) == Some(true);
        pause = if all_delivered { POLL } else { (pause * 2).min(LONGEST_PAUSE) };
        tokio::time::sleep(pause).await;
    }
}

/// `damaged` are the deliveries that are known to be so. They stay where they are, and hold up no other.
async fn deliver_all(app: &App, id: &str, webhook: &mut Webhook, damaged: &mut HashSet<i64>) -> Result<bool> {
    // A job's later events wait behind one that was not taken.
    let mut blocked_jobs = HashSet::new();
    let mut after = 0;
    let mut failures = 0;
    loop {
        let deliveries = app.database.deliveries(id, after).await?;
        if deliveries.is_empty() {
            return Ok(blocked_jobs.is_empty());
        }
        for Delivery { seq, job, event } in deliveries {
            after = seq;
            if blocked_jobs.contains(&job) {
                continue;
            }
            let Some(event) = event else {
                if damaged.insert(seq) {
                    tracing::warn!("an event of job {job} is damaged in the database, and is not sent to webhook {id}");
                    metrics::count(&app.metrics.deliveries, "outcome", "damaged");
                }
                continue;
            };
            let delivered = webhook.deliver(&event).await;
            let outcome = match &delivered {
                Ok(()) => "taken",
                Err(error) if error.is_rejection => {
                    tracing::warn!(
                        "webhook {id} rejected the event {}, which is not sent again: {}",
                        event.id,
                        error.cause
                    );
                    "rejected"
                }
                Err(_) => "failed",
            };
            metrics::count(&app.metrics.deliveries, "outcome", outcome);
            let Some(error) = delivered.err().filter(|error| !error.is_rejection) else {
                app.database.mark_delivered(seq).await?;
                failures = 0;
                continue;
            };
            if blocked_jobs.is_empty() {
                tracing::warn!("webhook {id} did not take an event, which is kept: {}", error.cause);
            }
            blocked_jobs.insert(job);
            failures += 1;
            if failures == MOST_FAILURES {
                return Ok(false);
            }
        }
    }
}
