//! Whether a job needs a follower yet, and what a late follower is told.
//!
//! A follower has a tracker, a journal and tasks, and ten thousand of them would be mostly idle. The
//! tracker is level-triggered, so one that starts late, from the objects as they were when last idle and
//! every change since, comes to the same result.

use super::change::{Change, WatchEvent};
use crate::status::Kind;
use crate::view::{ContainerState, EventView, JobView, Phase, PodView};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// How long a watch that has not shown the job is given before a follower asks for it.
const LONGEST_ABSENCE: Duration = Duration::from_secs(15);

/// A job that waits or runs with nothing to report. The objects are the watches' own, so they cost nothing more.
#[derive(Debug, Default)]
pub struct IdleJob {
    with_logs: bool,
    job: Option<Arc<JobView>>,
    pod: Option<Arc<PodView>>,
    /// The version of the pods' list, once there has been one.
    pods_listed: Option<Option<u64>>,
    warning: Option<Change<EventView>>,
}

impl IdleJob {
    /// A job of which nothing has been seen. If its output is wanted, it is idle only until it runs.
    pub fn new(with_logs: bool) -> Self {
        Self { with_logs, ..Self::default() }
    }

    /// Takes in changes up to the first that needs a follower, and gives back that one and all after it.
    pub fn absorb(&mut self, mut events: Vec<WatchEvent>) -> Vec<WatchEvent> {
        let absorbed = events.iter().take_while(|event| self.absorb_one(event)).count();
        events.split_off(absorbed)
    }

    /// The pod whose warnings must be watched too.
    pub fn pod_uid(&self) -> Option<&str> {
        self.pod.as_ref().map(|pod| pod.meta.uid.as_str())
    }

    /// When it needs a follower even if nothing changes. `deadline` is the caller's own limit.
    pub fn wake_at(&self, deadline: Option<Instant>, now: Instant) -> Option<Instant> {
        let is_absent = self.job.is_none() && self.pod.is_none();
        let absence = is_absent.then(|| now + LONGEST_ABSENCE);
        deadline.into_iter().chain(absence).min()
    }

    /// What a follower must be shown in place of all that was absorbed.
    pub fn replay(self, kind: Kind) -> Vec<WatchEvent> {
        let mut events = Vec::new();
        if kind == Kind::Job {
            events.push(WatchEvent::Job(Change::Listed(self.job.into_iter().collect(), None)));
        }
        if let Some(version) = self.pods_listed {
            events.push(WatchEvent::Pod(Change::Listed(self.pod.into_iter().collect(), version)));
        }
        if let Some(warning) = self.warning {
            events.push(WatchEvent::Warning(warning));
        }
        events
    }

    /// Each of these says whether the job is still idle.
    fn absorb_one(&mut self, event: &WatchEvent) -> bool {
        match event {
            WatchEvent::Job(change) => self.absorb_job(change),
            WatchEvent::Pod(change) => self.absorb_pod(change),
            WatchEvent::Warning(change) => self.absorb_warning(change),
        }
    }

    fn absorb_job(&mut self, change: &Change<JobView>) -> bool {
        match change {
            Change::Applied(job) if is_idle_job(job) => self.job = Some(job.clone()),
            Change::Listed(jobs, _) if jobs.is_empty() => return self.job.is_none(),
            Change::Listed(jobs, _) if jobs.iter().all(|job| is_idle_job(job)) => self.job = jobs.first().cloned(),
            _ => return false,
        }
        true
    }

    fn absorb_pod(&mut self, change: &Change<PodView>) -> bool {
        match change {
            Change::Applied(pod) if self.stays_idle_with(pod) => self.pod = Some(pod.clone()),
            Change::Listed(pods, version) => {
                match &pods[..] {
                    [pod] if self.stays_idle_with(pod) => self.pod = Some(pod.clone()),
                    [] if self.pod.is_none() => {}
                    _ => return false,
                }
                self.pods_listed = Some(*version);
            }
            _ => return false,
        }
        true
    }

    fn absorb_warning(&mut self, change: &Change<EventView>) -> bool {
        match change {
            Change::Applied(event) if is_idle_warning(event) => self.warning = Some(change.clone()),
            Change::Listed(events, _) if events.iter().all(|event| is_idle_warning(event)) => {
                if let Some(latest) = events.last() {
                    self.warning = Some(Change::Applied(latest.clone()));
                }
            }
            Change::Deleted(_) => {}
            Change::Forbidden(_) => self.warning = Some(change.clone()),
            _ => return false,
        }
        true
    }

    fn stays_idle_with(&self, pod: &PodView) -> bool {
        let is_idle_state = |state: &ContainerState| match state {
            ContainerState::Waiting { reason, .. } => {
                ["", "ContainerCreating", "PodInitializing"].contains(&reason.as_str())
            }
            ContainerState::Running { .. } => !self.with_logs,
            ContainerState::Ended(_) => false,
        };
        self.pod_uid().is_none_or(|known| known == pod.meta.uid)
            && matches!(pod.phase, Phase::Pending | Phase::Running)
            && pod.meta.deleted.is_none()
            && pod.disruption.is_none()
            && !pod.may_end_unseen()
            && pod.unscheduled.as_ref().is_none_or(|condition| !condition.message.contains("not found"))
            && pod.containers.iter().all(|container| container.restarts == 0 && is_idle_state(&container.state))
    }
}

fn is_idle_job(job: &JobView) -> bool {
    job.is_single() && job.conclusion().is_none() && job.failing.is_none() && job.meta.deleted.is_none()
}

fn is_idle_warning(event: &EventView) -> bool {
    event.reason == "FailedScheduling" || (event.reason == "FailedCreate" && event.message.contains("exceeded quota"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::view::ContainerView;

    #[test]
    fn a_running_pod_needs_a_follower_only_for_its_output() {
        let state = ContainerState::Running { since: jiff::Timestamp::UNIX_EPOCH };
        let containers = vec![ContainerView { state, ..ContainerView::default() }];
        let running = WatchEvent::Pod(Change::Applied(Arc::new(PodView { containers, ..PodView::default() })));
        assert_eq!(IdleJob::new(false).absorb(vec![running.clone()]).len(), 0);
        assert_eq!(IdleJob::new(true).absorb(vec![running]).len(), 1);
    }

    #[test]
    fn a_job_that_no_watch_shows_is_asked_for() {
        let now = Instant::now();
        let mut idle = IdleJob::new(true);
        assert_eq!(idle.wake_at(None, now), Some(now + LONGEST_ABSENCE));
        idle.absorb(vec![WatchEvent::Job(Change::Applied(Arc::default()))]);
        assert_eq!(idle.wake_at(None, now), None);
        assert_eq!(idle.wake_at(Some(now), now), Some(now));
    }
}
