//! The parts of a replica.

use super::metrics::Metrics;
use super::shares::Shares;
use super::signals::Signals;
use super::worker_health::WorkerHealth;
use crate::auth::Authenticator;
use crate::config::Config;
use crate::crypto::Crypto;
use crate::db::{Database, QueueWriter};
use crate::error::{Problem, Result};
use crate::launch::{Backends, Cluster};
use crate::log_store::LogStore;
use crate::model::{Job, Phase};
use jiff::Timestamp;
use towline::JobStatus;
use towline::internal::{LOCAL, Principal};
use towline_core::lifecycle::service::{Candidate, explain_refusal, explain_wait, warn_of_outage};
use towline_core::quoted;

pub struct App {
    pub config: Config,
    pub database: Database,
    pub queue_writer: QueueWriter,
    pub log_store: LogStore,
    pub crypto: Crypto,
    pub auth: Authenticator,
    pub backends: Backends,
    pub metrics: Metrics,
    /// New at each start, so that a restarted process holds nothing by its name.
    pub replica: String,
    pub signals: Signals,
    pub shares: Shares,
    pub workers: WorkerHealth,
}

impl App {
    /// The clusters that may run a job with this target.
    pub fn clusters_for<'a>(&'a self, target: &'a str) -> impl Iterator<Item = &'a Cluster> {
        self.backends.clusters().iter().filter(move |cluster| cluster.targets().contains(&target))
    }

    /// Every target whose jobs may run on one of the clusters of `target`.
    pub fn overlapping_targets(&self, target: &str) -> Vec<String> {
        self.clusters_for(target).flat_map(|cluster| cluster.targets()).map(str::to_owned).collect()
    }

    /// The target for what a caller names: a cluster's name where only one can be meant.
    pub fn resolve_target(&self, named: Option<&str>) -> Result<String> {
        let named = named.filter(|name| *name != "auto").unwrap_or_default();
        match &self.clusters_for(named).collect::<Vec<_>>()[..] {
            [only] => Ok(only.name.clone()),
            [] if named.is_empty() || named == LOCAL => {
                Err(Problem::invalid("the service has no such place to run jobs")
                    .hint("start it with a kubeconfig for clusters, or with --local for processes"))
            }
            [] => {
                let known: Vec<_> = self.backends.clusters().iter().map(Cluster::to_string).collect();
                Err(Problem::invalid(format!("the service has no cluster or region {}", quoted(named)))
                    .hint(format!("its clusters are: {}", known.join(", "))))
            }
            _ => Ok(named.to_owned()),
        }
    }

    /// The namespace of a caller who names none.
    pub fn default_namespace(&self, caller: &Principal) -> String {
        let own = self.backends.namespace();
        match caller.namespaces.first() {
            Some(first) if !caller.can_see(own) => first.clone(),
            _ => own.to_owned(),
        }
    }

    /// The job's status, with what the service knows about its wait.
    pub fn status_of(&self, job: &Job) -> JobStatus {
        let mut status = job.report.status.clone();
        match job.phase {
            Phase::Queued => {
                let candidates: Vec<_> = self
                    .clusters_for(&job.target)
                    .map(|cluster| Candidate { name: &cluster.name, outage: self.signals.outage(&cluster.name) })
                    .collect();
                explain_wait(&mut status, &job.target, &candidates, Timestamp::now());
            }
            Phase::Active => {
                if let Some(cause) = self.signals.outage(&job.cluster) {
                    warn_of_outage(&mut status, &job.cluster, &cause);
                }
            }
            Phase::Ended => {}
        }
        if job.phase != Phase::Ended && job.uid.is_empty() {
            let mut clusters = self.clusters_for(&job.target);
            if let Some(refusal) = clusters.find_map(|cluster| self.signals.refusal(&cluster.name, &job.namespace)) {
                explain_refusal(&mut status, &refusal);
            }
        }
        status
    }
}
