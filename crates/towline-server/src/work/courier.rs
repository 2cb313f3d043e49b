//! Delivers events to the webhooks that this replica holds: at least once, and in order for each job.

use super::{Task, spawn, tolerate};
use crate::app::App;
use crate::db::{Delivery, WebhookRow};
use crate::metrics;
use crate::problem::Result;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;
use towline::hosting::{Address, Webhook};

const POLL: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// After this many failures in a row it is the receiver that is down, not an event that it dislikes.
const MOST_FAILURES: usize = 10;

pub async fn run(app: Arc<App>) {
    let mut couriers = HashMap::new();
    loop {
        tolerate("looking for webhooks", assign(&app, &mut couriers).await);
        tokio::time::sleep(POLL * 2).await;
    }
}

async fn assign(app: &Arc<App>, couriers: &mut HashMap<String, Task>) -> Result<()> {
    let mut webhooks = app.database.webhooks().await?;
    if webhooks.iter().any(|webhook| webhook.holder != app.replica) {
        app.database.take_over_webhooks(&app.replica).await?;
        webhooks = app.database.webhooks().await?;
    }
    webhooks.retain(|webhook| webhook.holder == app.replica);
    couriers.retain(|id, _| webhooks.iter().any(|webhook| webhook.id == *id));
    for webhook in webhooks {
        couriers.entry(webhook.id.clone()).or_insert_with(|| spawn(serve(app.clone(), webhook)));
    }
    Ok(())
}

async fn serve(app: Arc<App>, WebhookRow { id, sealed, .. }: WebhookRow) {
    let Some(Ok(mut webhook)) = app.vault.open::<Address>(&id, sealed).map(|address| app.host.webhook(&address)) else {
        return tracing::warn!("webhook {id} cannot be opened, so nothing is delivered to it");
    };
    let mut pause = POLL;
    loop {
        let all_went = tolerate("delivering events", deliver_all(&app, &id, &mut webhook).await) == Some(true);
        pause = if all_went { POLL } else { (pause * 2).min(LONGEST_PAUSE) };
        tokio::time::sleep(pause).await;
    }
}

async fn deliver_all(app: &App, id: &str, webhook: &mut Webhook) -> Result<bool> {
    let (mut held_up, mut after, mut failures) = (HashSet::new(), 0, 0);
    loop {
        let deliveries = app.database.deliveries(id, after).await?;
        if deliveries.is_empty() {
            return Ok(held_up.is_empty());
        }
        for Delivery { seq, job, event } in deliveries {
            after = seq;
            if held_up.contains(&job) {
                continue;
            }
            let delivered = webhook.deliver(&event).await;
            metrics::count(&app.metrics.deliveries, "outcome", if delivered.is_ok() { "taken" } else { "failed" });
            let Err(cause) = delivered else {
                app.database.mark_delivered(seq).await?;
                failures = 0;
                continue;
            };
            if held_up.is_empty() {
                tracing::warn!("webhook {id} did not take an event, which is kept: {cause}");
            }
            held_up.insert(job);
            failures += 1;
            if failures == MOST_FAILURES {
                return Ok(false);
            }
        }
    }
}
