//! What a replica does by itself. All replicas do all of it.

mod attendant;
mod cargo;
mod courier;
mod dispatcher;
mod janitor;
mod queues;

use crate::app::App;
use crate::problem::Result;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::JoinSet;

const PROBE_INTERVAL: Duration = Duration::from_secs(2);

/// A spawned task that is aborted when this is dropped.
type Task = tokio_util::task::AbortOnDropHandle<()>;

fn spawn(work: impl Future<Output = ()> + Send + 'static) -> Task {
    Task::new(tokio::spawn(work))
}

/// Logs the failure of a step that is going to be tried again.
fn tolerate<T>(step: impl std::fmt::Display, done: Result<T>) -> Option<T> {
    done.inspect_err(|problem| tracing::warn!("{step} failed, and is tried again: {problem}")).ok()
}

async fn keep_leases(app: Arc<App>) {
    loop {
        tokio::time::sleep(app.config.lease / 4).await;
        tolerate("renewing the leases", app.database.renew(&app.replica, app.config.lease).await.map_err(Into::into));
    }
}

async fn watch_health(app: Arc<App>, cluster: String) {
    loop {
        app.signals.set_health(&cluster, app.host.probe(&cluster).await.err().map(|error| error.to_string()));
        tokio::time::sleep(PROBE_INTERVAL).await;
    }
}

/// Works until the shutdown. All of it may be cut off at any point, as a crash would.
pub async fn run(app: Arc<App>) {
    let mut tasks = JoinSet::new();
    tasks.spawn(keep_leases(app.clone()));
    tasks.spawn(dispatcher::run(app.clone()));
    tasks.spawn(courier::run(app.clone()));
    tasks.spawn(janitor::run(app.clone()));
    for place in app.host.places() {
        tasks.spawn(watch_health(app.clone(), place.name.clone()));
        if place.name != towline::hosting::LOCAL {
            tasks.spawn(janitor::sweep(app.clone(), place.name.clone()));
        }
    }
    for queue in &app.config.queues {
        tasks.spawn(queues::read(app.clone(), queue.clone()));
    }
    app.signals.shutdown.cancelled().await;
    tasks.shutdown().await;
}
