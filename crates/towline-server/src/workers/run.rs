//! Starts the workers, and stops them.

use super::task::{log_failure, supervise};
use super::{cleanup, dispatcher, health, kept_pods, orphans, sqs, webhook_delivery};
use crate::app::App;
use std::sync::Arc;
use tokio::task::JoinSet;
use towline::internal::LOCAL;

async fn renew_leases(app: Arc<App>) {
    loop {
        tokio::time::sleep(app.config.lease / 4).await;
        log_failure("renewing the leases", app.database.renew_leases(&app.replica, app.config.lease).await);
    }
}

/// Works until the shutdown. All of it may be cut off at any point, as a crash would.
pub async fn run(app: Arc<App>) {
    let mut tasks = JoinSet::new();
    tasks.spawn(supervise(app.clone(), "leases", renew_leases));
    tasks.spawn(supervise(app.clone(), "dispatcher", dispatcher::run));
    tasks.spawn(supervise(app.clone(), "webhooks", webhook_delivery::run));
    tasks.spawn(supervise(app.clone(), "cleanup", cleanup::run));
    for cluster in app.backends.clusters() {
        let name = cluster.name.clone();
        tasks.spawn(supervise(app.clone(), "health", move |app| health::run(app, name.clone())));
        if cluster.name != LOCAL {
            let name = cluster.name.clone();
            tasks.spawn(supervise(app.clone(), "orphans", move |app| orphans::run(app, name.clone())));
            let name = cluster.name.clone();
            tasks.spawn(supervise(app.clone(), "kept pods", move |app| kept_pods::run(app, name.clone())));
        }
    }
    for source in app.config.queues.clone() {
        tasks.spawn(supervise(app.clone(), "sqs", move |app| sqs::run(app, source.clone())));
    }
    app.signals.shutdown.cancelled().await;
    tasks.shutdown().await;
}
