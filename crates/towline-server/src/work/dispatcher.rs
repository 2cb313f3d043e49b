//! Takes leases on jobs, and keeps an attendant running for each that this replica holds.

use super::{Task, attendant, spawn, tolerate};
use crate::app::App;
use crate::db::{Held, Lease, Room};
use crate::problem::Result;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use tokio::sync::watch;

/// How soon what other replicas did is seen.
const POLL: Duration = Duration::from_millis(300);
/// A flood of submissions must not make a round for each.
const SHORTEST_ROUND: Duration = Duration::from_millis(25);
const CREATING_AT_ONCE: usize = 20;

struct Attendant {
    epoch: i64,
    stop: watch::Sender<bool>,
    task: Task,
}

struct Dispatcher {
    app: Arc<App>,
    attendants: HashMap<String, Attendant>,
    took_over: Instant,
}

pub async fn run(app: Arc<App>) {
    let mut dispatcher = Dispatcher { app: app.clone(), attendants: HashMap::new(), took_over: Instant::now() };
    loop {
        let is_well = tolerate("dispatching", dispatcher.round().await).is_some();
        tokio::time::sleep(if is_well { SHORTEST_ROUND } else { Duration::from_secs(1) }).await;
        tokio::time::timeout(POLL, app.signals.dispatcher.notified()).await.ok();
    }
}

impl Dispatcher {
    async fn round(&mut self) -> Result<()> {
        let app = self.app.clone();
        if self.took_over.elapsed() > POLL {
            self.took_over = Instant::now();
            for place in app.host.places() {
                let taken = app.database.take_over(&app.replica, &place.name).await?;
                if taken > 0 {
                    app.metrics.takeovers.inc_by(taken);
                    tracing::info!("took over {taken} of the jobs on {}", place.name);
                }
            }
        }
        let held = app.database.held_by(&app.replica).await?;
        let epochs: HashMap<_, _> = held.iter().map(|held| (&held.lease.job, held.lease.epoch)).collect();
        self.attendants
            .retain(|id, attendant| epochs.get(id) == Some(&attendant.epoch) && !attendant.task.is_finished());
        for Held { lease, is_stopping, .. } in &held {
            self.attend(lease).stop.send_if_modified(|stop| std::mem::replace(stop, *is_stopping) != *is_stopping);
        }
        self.claim(&held).await
    }

    fn attend(&mut self, lease: &Lease) -> &Attendant {
        self.attendants.entry(lease.job.clone()).or_insert_with(|| {
            let (stop, stopping) = watch::channel(false);
            Attendant {
                epoch: lease.epoch,
                stop,
                task: spawn(attendant::run(self.app.clone(), lease.clone(), stopping)),
            }
        })
    }

    /// Gives one job at a time to the least busy cluster, until none has room or work.
    async fn claim(&mut self, held: &[Held]) -> Result<()> {
        let app = self.app.clone();
        let mut takers: Vec<_> = app.host.places().iter().filter(|place| app.signals.is_up(&place.name)).collect();
        let (mut creating, mut active) = (HashMap::<&str, usize>::new(), HashMap::<String, i64>::new());
        held.iter().filter(|held| !held.is_created).for_each(|held| *creating.entry(&held.cluster).or_default() += 1);
        if takers.len() > 1 {
            for (cluster, _, count) in app.database.active().await? {
                *active.entry(cluster).or_default() += count;
            }
        }
        let namespace_cap = |namespace: &str| app.config.caps.of_namespace(namespace);
        while let Some(place) = takers.iter().copied().min_by_key(|place| active.get(&place.name)) {
            let (cluster, start) = (place.name.as_str(), Instant::now());
            let cap = app.config.caps.of_cluster(cluster);
            let room = Room { cluster, targets: place.targets(), cap, namespace_cap: &namespace_cap };
            let has_hands = creating.get(cluster).is_none_or(|count| *count < CREATING_AT_ONCE);
            let claimed = if has_hands { app.database.claim(&app.replica, &room).await? } else { None };
            let Some(lease) = claimed else {
                takers.retain(|other| other.name != cluster);
                continue;
            };
            app.metrics.claim_seconds.observe(start.elapsed().as_secs_f64());
            *creating.entry(cluster).or_default() += 1;
            *active.entry(place.name.clone()).or_default() += 1;
            self.attendants.remove(&lease.job);
            self.attend(&lease);
        }
        Ok(())
    }
}
