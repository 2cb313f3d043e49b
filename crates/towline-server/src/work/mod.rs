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
use std::time::{Duration, Instant};
use tokio::task::JoinSet;
use towline::hosting::LOCAL;

const PROBE_INTERVAL: Duration = Duration::from_secs(2);
const SURVEY_INTERVAL: Duration = Duration::from_secs(60);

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
    // Nodes matter only where there is a choice of clusters.
    let is_one_of_several = cluster != LOCAL && app.places_for("").count() > 1;
    let mut surveyed: Option<Instant> = None;
    loop {
        let outage = app.host.probe(&cluster).await.err().map(|error| error.to_string());
        if is_one_of_several && outage.is_none() && surveyed.is_none_or(|time| time.elapsed() > SURVEY_INTERVAL) {
            tolerate(format!("reading the nodes of {cluster}"), app.host.survey(&cluster).await.map_err(Into::into));
            surveyed = Some(Instant::now());
        }
        app.signals.set_health(&cluster, outage);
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
        if place.name != LOCAL {
            tasks.spawn(janitor::sweep(app.clone(), place.name.clone()));
        }
    }
    for queue in &app.config.queues {
        tasks.spawn(queues::read(app.clone(), queue.clone()));
    }
    app.signals.shutdown.cancelled().await;
    tasks.shutdown().await;
}
