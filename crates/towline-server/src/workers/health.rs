//! Keeps track of whether a cluster is up, and of which nodes it has.

use super::task::log_failure;
use crate::app::App;
use std::sync::Arc;
use std::time::{Duration, Instant};
use towline::internal::LOCAL;

const PROBE_INTERVAL: Duration = Duration::from_secs(2);
const NODES_INTERVAL: Duration = Duration::from_secs(60);

pub async fn run(app: Arc<App>, cluster: String) {
    // Nodes matter only where there is a choice of clusters.
    let is_one_of_several = cluster != LOCAL && app.clusters_for("").count() > 1;
    let mut nodes_read: Option<Instant> = None;
    loop {
        let outage = app.backends.probe(&cluster).await.err().map(|error| error.to_string());
        if is_one_of_several && outage.is_none() && nodes_read.is_none_or(|time| time.elapsed() > NODES_INTERVAL) {
            log_failure(format!("reading the nodes of {cluster}"), app.backends.refresh_nodes(&cluster).await);
            nodes_read = Some(Instant::now());
        }
        app.signals.set_health(&cluster, outage);
        tokio::time::sleep(PROBE_INTERVAL).await;
    }
}
