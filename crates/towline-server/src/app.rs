//! What the routes and the background work of one replica share.

use crate::access::{Gate, Principal};
use crate::blobs::Blobs;
use crate::config::Config;
use crate::db::{Database, Intake};
use crate::lock;
use crate::metrics::Metrics;
use crate::problem::{Problem, Result};
use crate::vault::Vault;
use std::collections::HashMap;
use std::sync::Mutex;
use tokio::sync::{Notify, watch};
use tokio_util::sync::CancellationToken;
use towline::hosting::{Host, LOCAL, Place};
use towline_core::quoted;

pub struct App {
    pub config: Config,
    pub database: Database,
    pub intake: Intake,
    pub blobs: Blobs,
    pub vault: Vault,
    pub gate: Gate,
    pub host: Host,
    pub metrics: Metrics,
    /// New at each start, so that a restarted process holds nothing by its name.
    pub replica: String,
    pub signals: Signals,
}

/// How the parts of one replica wake each other. What other replicas do is found by polling.
#[derive(Default)]
pub struct Signals {
    pub dispatcher: Notify,
    pub janitor: Notify,
    pub shutdown: CancellationToken,
    /// For each cluster that has been tried, why it is down, if it is.
    health: Mutex<HashMap<String, Option<String>>>,
    watched: Mutex<HashMap<String, watch::Sender<()>>>,
}

impl Signals {
    pub fn job_changed(&self, id: &str) {
        lock(&self.watched).get(id).map(|watchers| watchers.send(()));
    }

    pub fn watch_job(&self, id: &str) -> watch::Receiver<()> {
        lock(&self.watched).entry(id.to_owned()).or_default().subscribe()
    }

    pub fn drop_idle_watches(&self) {
        lock(&self.watched).retain(|_, watchers| !watchers.is_closed());
    }

    pub fn set_health(&self, cluster: &str, outage: Option<String>) {
        match (lock(&self.health).insert(cluster.to_owned(), outage.clone()), outage) {
            (None | Some(None), Some(cause)) => tracing::warn!("cluster {cluster} is down: {cause}"),
            (None | Some(Some(_)), None) => {
                tracing::info!("cluster {cluster} is up");
                self.dispatcher.notify_one();
            }
            _ => {}
        }
    }

    pub fn is_up(&self, cluster: &str) -> bool {
        lock(&self.health).get(cluster) == Some(&None)
    }

    pub fn outage(&self, cluster: &str) -> Option<String> {
        lock(&self.health).get(cluster).cloned().flatten()
    }
}

impl App {
    /// The clusters that may run a job with this target.
    pub fn places_for<'a>(&'a self, target: &'a str) -> impl Iterator<Item = &'a Place> {
        self.host.places().iter().filter(move |place| place.targets().contains(&target))
    }

    /// The target for what a caller names: a cluster's name where only one can be meant.
    pub fn target(&self, named: Option<&str>) -> Result<String> {
        let named = named.filter(|name| *name != "auto").unwrap_or_default();
        match &self.places_for(named).collect::<Vec<_>>()[..] {
            [only] => Ok(only.name.clone()),
            [] if named.is_empty() || named == LOCAL => {
                Err(Problem::invalid("the service has no such place to run jobs")
                    .hint("start it with a kubeconfig for clusters, or with --local for processes"))
            }
            [] => {
                let known: Vec<_> = self.host.places().iter().map(Place::to_string).collect();
                Err(Problem::invalid(format!("the service has no cluster or region {}", quoted(named)))
                    .hint(format!("its clusters are: {}", known.join(", "))))
            }
            _ => Ok(named.to_owned()),
        }
    }

    /// The namespace of a caller who names none.
    pub fn default_namespace(&self, caller: &Principal) -> String {
        let own = self.host.namespace();
        caller.namespaces.first().filter(|_| !caller.sees(own)).map_or(own, String::as_str).to_owned()
    }
}
