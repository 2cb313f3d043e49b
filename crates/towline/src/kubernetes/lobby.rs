//! Where jobs wait, at next to no cost, until there is something to follow.
//!
//! A follower has a tracker, a journal and tasks, and ten thousand of them would be mostly idle. The
//! tracker is level-triggered, so one that starts late, from the objects as they were last calm and
//! every change since, comes to the same result.

use super::Kubernetes;
use super::watch::Change;
use super::watching::{Scope, Seen, Watching};
use crate::task::lock;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use towline_core::status::Kind;
use towline_core::tracker::JobRef;
use towline_core::view::{ContainerState, EventView, JobView, Phase, PodView};

/// This many jobs are followed in full from their start.
const FOLLOWED_AT_ONCE: usize = 64;
/// This many leave the lobby at a time, so that jobs which end together are not all in memory together.
const LEAVING_AT_ONCE: usize = 64;
/// How long a watch that has not shown the job is given before a follower asks for it.
const ABSENCE: Duration = Duration::from_secs(15);

/// The subscriptions that a follower takes over, and its place in the doorway.
type HandedOver = Arc<Mutex<HashMap<String, (Watching, Option<OwnedSemaphorePermit>)>>>;

pub struct Lobby {
    followers: Arc<Semaphore>,
    doorway: Arc<Semaphore>,
    handed_over: HandedOver,
}

impl Default for Lobby {
    fn default() -> Self {
        let slots = |count| Arc::new(Semaphore::new(count));
        Self { followers: slots(FOLLOWED_AT_ONCE), doorway: slots(LEAVING_AT_ONCE), handed_over: Arc::default() }
    }
}

impl Lobby {
    pub fn take_over(&self, job: &JobRef) -> Option<(Watching, Option<OwnedSemaphorePermit>)> {
        lock(&self.handed_over).remove(&job.uid)
    }
}

/// Clears away what no follower took, as when another process was storing the job.
struct Leftovers(HandedOver, String);

impl Drop for Leftovers {
    fn drop(&mut self) {
        let leftovers = lock(&self.0).remove(&self.1);
        drop(leftovers);
    }
}

fn is_calm_job(job: &JobView) -> bool {
    job.is_single() && job.conclusion().or(job.failing.as_deref()).is_none() && job.meta.deleted.is_none()
}

fn is_calm_pod(pod: &PodView, with_logs: bool) -> bool {
    let is_calm = |state: &ContainerState| match state {
        ContainerState::Waiting { reason, .. } => {
            ["", "ContainerCreating", "PodInitializing"].contains(&reason.as_str())
        }
        ContainerState::Running { .. } => !with_logs,
        ContainerState::Ended(_) => false,
    };
    matches!(pod.phase, Phase::Pending | Phase::Running)
        && pod.meta.deleted.is_none()
        && pod.disruption.is_none()
        && pod.unscheduled.as_ref().is_none_or(|condition| !condition.message.contains("not found"))
        && pod.containers.iter().all(|container| container.restarts == 0 && is_calm(&container.state))
}

fn is_calm_warning(event: &EventView) -> bool {
    event.reason == "FailedScheduling" || (event.reason == "FailedCreate" && event.message.contains("exceeded quota"))
}

/// The job as it was last calm. The objects are the watches' own, so they cost nothing more.
#[derive(Default)]
struct Calm {
    job: Option<Arc<JobView>>,
    pod: Option<Arc<PodView>>,
    /// The version of the pods' list, once there has been one.
    pods_listed: Option<Option<u64>>,
    warning: Option<Change<EventView>>,
}

impl Calm {
    /// Takes in a change, unless it needs a follower.
    fn absorb(&mut self, seen: &Seen, with_logs: bool) -> bool {
        let mut see_pod = |pod: &Arc<PodView>| {
            let is_same = self.pod.as_ref().is_none_or(|known| known.meta.uid == pod.meta.uid);
            (is_same && is_calm_pod(pod, with_logs)).then(|| self.pod = Some(pod.clone())).is_some()
        };
        match seen {
            Seen::Job(Change::Applied(job)) if is_calm_job(job) => self.job = Some(job.clone()),
            Seen::Job(Change::Listed(jobs, _)) if jobs.iter().all(|job| is_calm_job(job)) => match jobs.first() {
                None if self.job.is_some() => return false,
                job => self.job = job.cloned(),
            },
            Seen::Pod(Change::Applied(pod)) => return see_pod(pod),
            Seen::Pod(Change::Listed(pods, version)) => match &pods[..] {
                [pod] if see_pod(pod) => self.pods_listed = Some(*version),
                [] if self.pod.is_none() => self.pods_listed = Some(*version),
                _ => return false,
            },
            Seen::Event(Change::Applied(event)) if is_calm_warning(event) => {
                self.warning = Some(Change::Applied(event.clone()))
            }
            Seen::Event(Change::Listed(events, _)) if events.iter().all(|event| is_calm_warning(event)) => {
                self.warning = events.last().cloned().map(Change::Applied).or(self.warning.take());
            }
            Seen::Event(Change::Deleted(_)) => {}
            Seen::Event(forbidden @ Change::Forbidden(_)) => self.warning = Some(forbidden.clone()),
            _ => return false,
        }
        true
    }

    fn replay(self, kind: Kind) -> impl Iterator<Item = Seen> {
        let job = (kind == Kind::Job).then(|| Seen::Job(Change::Listed(self.job.into_iter().collect(), None)));
        let pods = self.pods_listed.map(|version| Seen::Pod(Change::Listed(self.pod.into_iter().collect(), version)));
        job.into_iter().chain(pods).chain(self.warning.map(Seen::Event))
    }
}

impl Kubernetes {
    /// Completes once the job needs a follower, or `patience` has run out. Keep the result while following.
    pub(super) async fn wait_in_lobby(
        &self,
        job: &JobRef,
        with_logs: bool,
        patience: Option<Duration>,
    ) -> Box<dyn Send> {
        if let Ok(place) = self.lobby.followers.clone().try_acquire_owned() {
            return Box::new(place);
        }
        let scope = match Scope::of(self, job) {
            Scope::Single if job.kind == Kind::Pod => return Box::new(()),
            Scope::Single => Scope::Namespace,
            shared => shared,
        };
        let (mut watching, mut calm) = (Watching::start(self, job, scope), Calm::default());
        let (inbox, deadline) =
            (watching.inbox.clone(), patience.map(|patience| tokio::time::Instant::now() + patience));
        let unsettling = loop {
            let mut changes = inbox.take();
            let absorbed = changes.iter().take_while(|seen| calm.absorb(seen, with_logs)).count();
            if absorbed < changes.len() {
                break changes.split_off(absorbed);
            }
            drop(changes);
            calm.pod.iter().for_each(|pod| watching.add_events(self, job, &pod.meta.uid));
            let is_absent = calm.job.is_none() && calm.pod.is_none();
            let limit = deadline.into_iter().chain(is_absent.then(|| tokio::time::Instant::now() + ABSENCE)).min();
            match limit {
                None => inbox.filled.notified().await,
                Some(limit) if Box::pin(tokio::time::timeout_at(limit, inbox.filled.notified())).await.is_ok() => {}
                Some(_) => break Vec::new(),
            }
        };
        lock(&inbox.changes).splice(..0, calm.replay(job.kind).chain(unsettling));
        inbox.filled.notify_one();
        let place = Box::pin(self.lobby.doorway.clone().acquire_owned()).await.ok();
        lock(&self.lobby.handed_over).insert(job.uid.clone(), (watching, place));
        Box::new(Leftovers(self.lobby.handed_over.clone(), job.uid.clone()))
    }
}
