//! How the parts of one replica wake each other. What other replicas do is found by polling.

use crate::sync::lock;
use std::collections::HashMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;

/// How long a namespace in which a job could not be created gets no further one.
const REFUSAL_PAUSE: Duration = Duration::from_secs(2);
/// How long that is taken to be why its jobs wait, unless one is created. The next try may take as long.
const REFUSAL_MEMORY: Duration = Duration::from_secs(120);

#[derive(Default)]
pub struct Signals {
    pub dispatcher: Notify,
    pub cleanup: Notify,
    pub shutdown: CancellationToken,
    /// For each cluster that has been tried, why it is down, if it is.
    health: Mutex<HashMap<String, Option<String>>>,
    /// By cluster and namespace, when a job last could not be created there, and why.
    refusals: Mutex<HashMap<(String, String), (Instant, String)>>,
    watched: Mutex<HashMap<String, watch::Sender<()>>>,
}

impl Signals {
    pub fn job_changed(&self, id: &str) {
        if let Some(watchers) = lock(&self.watched).get(id) {
            watchers.send_replace(());
        }
    }

    pub fn watch_job(&self, id: &str) -> watch::Receiver<()> {
        lock(&self.watched).entry(id.to_owned()).or_default().subscribe()
    }

    pub fn drop_idle_watches(&self) {
        lock(&self.watched).retain(|_, watchers| !watchers.is_closed());
    }

    pub fn set_health(&self, cluster: &str, outage: Option<String>) {
        let before = lock(&self.health).insert(cluster.to_owned(), outage.clone());
        match (before, outage) {
            (None | Some(None), Some(cause)) => tracing::warn!("cluster {cluster} is down: {cause}"),
            (None | Some(Some(_)), None) => {
                tracing::info!("cluster {cluster} is up");
                self.dispatcher.notify_one();
            }
            _ => {}
        }
    }

    /// Notes why a job could not be created in a namespace; with none, that one could.
    pub fn set_refusal(&self, cluster: &str, namespace: &str, refusal: Option<String>) {
        let mut refusals = lock(&self.refusals);
        let place = (cluster.to_owned(), namespace.to_owned());
        refusals.retain(|other, (since, _)| *other != place && since.elapsed() < REFUSAL_MEMORY);
        refusals.extend(refusal.map(|refusal| (place, (Instant::now(), refusal))));
    }

    fn refusal_within(&self, cluster: &str, namespace: &str, age: Duration) -> Option<String> {
        let refusals = lock(&self.refusals);
        let (since, refusal) = refusals.get(&(cluster.to_owned(), namespace.to_owned()))?;
        (since.elapsed() < age).then(|| refusal.clone())
    }

    /// Why the last job could not be created in the namespace, if so.
    pub fn refusal(&self, cluster: &str, namespace: &str) -> Option<String> {
        self.refusal_within(cluster, namespace, REFUSAL_MEMORY)
    }

    /// Whether it is too soon to try the namespace again.
    pub fn is_paused(&self, cluster: &str, namespace: &str) -> bool {
        self.refusal_within(cluster, namespace, REFUSAL_PAUSE).is_some()
    }

    pub fn is_up(&self, cluster: &str) -> bool {
        lock(&self.health).get(cluster) == Some(&None)
    }

    pub fn outage(&self, cluster: &str) -> Option<String> {
        lock(&self.health).get(cluster).cloned().flatten()
    }
}

/// Waits for a signal from this replica, or until it is time to poll for what others did.
pub async fn signal_or_poll(signal: impl Future, interval: Duration) {
    tokio::select! {
        _ = signal => {}
        () = tokio::time::sleep(interval) => {}
    }
}
