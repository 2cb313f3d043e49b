//! Takes leases on jobs, and keeps a runner going for each that this replica holds.

use super::job_runner;
use super::task::{Task, log_failure, spawn};
use crate::app::{App, signal_or_poll};
use crate::db::{Capacity, Lease, LeasedJob};
use crate::error::Result;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::watch;

/// How soon what other replicas did is seen.
const POLL: Duration = Duration::from_millis(300);
/// A flood of submissions must not make a round for each.
const SHORTEST_ROUND: Duration = Duration::from_millis(25);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);
/// How many jobs are being created at once on one cluster.
const CREATING_AT_ONCE: usize = 20;
/// A namespace gets this many beyond that, so that none is held up by one whose jobs are slow to be created.
const CREATING_IN_ANY_CASE: usize = 4;

struct RunnerHandle {
    epoch: i64,
    stop: watch::Sender<bool>,
    task: Task,
}

struct Dispatcher {
    app: Arc<App>,
    /// By the job's id.
    runners: HashMap<String, RunnerHandle>,
    last_takeover: Instant,
}

pub async fn run(app: Arc<App>) {
    let mut dispatcher = Dispatcher { app: app.clone(), runners: HashMap::new(), last_takeover: Instant::now() };
    loop {
        let succeeded = log_failure("dispatching", dispatcher.round().await).is_some();
        tokio::time::sleep(if succeeded { SHORTEST_ROUND } else { PAUSE_AFTER_FAILURE }).await;
        signal_or_poll(app.signals.dispatcher.notified(), POLL).await;
    }
}

impl Dispatcher {
    async fn round(&mut self) -> Result<()> {
        if self.last_takeover.elapsed() > POLL {
            self.last_takeover = Instant::now();
            self.take_over_abandoned().await?;
        }
        let leased = self.app.database.held_by(&self.app.replica).await?;
        let epochs: HashMap<_, _> = leased.iter().map(|job| (&job.lease.job, job.lease.epoch)).collect();
        self.runners.retain(|id, runner| epochs.get(id) == Some(&runner.epoch) && !runner.task.is_finished());
        for job in &leased {
            let runner = self.ensure_runner(&job.lease);
            if job.is_stopping {
                runner.stop.send_replace(true);
            }
        }
        self.claim(&leased).await
    }

    async fn take_over_abandoned(&self) -> Result<()> {
        let app = &self.app;
        for cluster in app.backends.clusters() {
            let taken = app.database.take_over(&app.replica, &cluster.name).await?;
            if taken > 0 {
                app.metrics.takeovers.inc_by(taken);
                tracing::info!("took over {taken} of the jobs on {}", cluster.name);
            }
        }
        Ok(())
    }

    fn ensure_runner(&mut self, lease: &Lease) -> &RunnerHandle {
        self.runners.entry(lease.job.clone()).or_insert_with(|| {
            let (stop, stopping) = watch::channel(false);
            let task = spawn(job_runner::run(self.app.clone(), lease.clone(), stopping));
            RunnerHandle { epoch: lease.epoch, stop, task }
        })
    }

    fn start_runner(&mut self, lease: &Lease) {
        self.runners.remove(&lease.job);
        self.ensure_runner(lease);
    }

    /// Gives one job at a time to the least busy cluster, until none has room or work.
    async fn claim(&mut self, leased: &[LeasedJob]) -> Result<()> {
        let app = self.app.clone();
        let mut candidates: Vec<_> =
            app.backends.clusters().iter().filter(|cluster| app.signals.is_up(&cluster.name)).collect();
        // By cluster and namespace.
        let mut creating = HashMap::<&str, HashMap<String, usize>>::new();
        for job in leased.iter().filter(|job| !job.is_created) {
            *creating.entry(&job.cluster).or_default().entry(job.lease.namespace.clone()).or_default() += 1;
        }
        let mut active = if candidates.len() > 1 { app.database.active_counts().await? } else { HashMap::new() };

        // A warm run must get to its pod before another cluster takes it and starts a second.
        for cluster in candidates.iter().filter(|_| candidates.len() > 1) {
            let no_room =
                Capacity { cluster: &cluster.name, targets: cluster.targets(), cap: 0, namespace_cap: &|_| 0 };
            while let Some(lease) = app.database.claim(&app.replica, &no_room).await? {
                self.start_runner(&lease);
            }
        }
        while let Some(cluster) = candidates.iter().copied().min_by_key(|cluster| active.get(&cluster.name)) {
            let start = Instant::now();
            let name = cluster.name.as_str();
            let cap = app.config.caps.of_cluster(name);
            let creating = creating.entry(name).or_default();
            let is_busy = creating.values().sum::<usize>() >= CREATING_AT_ONCE;
            let namespace_cap = |namespace: &str| {
                let has_enough = is_busy && creating.get(namespace).is_some_and(|count| *count >= CREATING_IN_ANY_CASE);
                if has_enough || app.signals.is_paused(name, namespace) {
                    0
                } else {
                    app.config.caps.of_namespace(namespace)
                }
            };
            let capacity = Capacity { cluster: name, targets: cluster.targets(), cap, namespace_cap: &namespace_cap };
            let Some(lease) = app.database.claim(&app.replica, &capacity).await? else {
                candidates.retain(|other| other.name != name);
                continue;
            };
            app.metrics.claim_seconds.observe(start.elapsed().as_secs_f64());
            *creating.entry(lease.namespace.clone()).or_default() += 1;
            *active.entry(cluster.name.clone()).or_default() += 1;
            self.start_runner(&lease);
        }
        Ok(())
    }
}
