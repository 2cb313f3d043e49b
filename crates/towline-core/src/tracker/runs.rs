//! Which logs a job has, and which of them must be read before which.

use super::pod::PodMemo;
use super::{Presence, Tracker};
use crate::output::Source;
use crate::view::{ContainerState, ContainerView, Phase, Role};
use jiff::Timestamp;

/// One run of one container, which has a log of its own.
#[derive(Debug, Clone, PartialEq)]
pub struct Run {
    /// The pod's UID, the container and the restart count.
    pub key: String,
    /// What its lines are labelled with.
    pub source: Source,
    /// The pod's UID.
    pub pod_uid: String,
    /// How often the container had restarted before this run.
    pub restart: u32,
    /// How many later runs the container has had or waits for. The node keeps the log for one.
    pub superseded_by: u32,
    /// Whether a later run may take its place.
    pub may_restart: bool,
    /// When it started.
    pub started: Timestamp,
    /// When it ended, if that is known.
    pub finished: Option<Timestamp>,
    /// Whether it will write no more.
    pub is_over: bool,
    /// Whether its pod, and so its log, is gone.
    pub is_gone: bool,
    /// Whether its pod has failed.
    pub has_failed: bool,
    is_init: bool,
    is_sequential: bool,
}

impl Run {
    /// Whether all the output of `earlier`, which comes before it in [`Tracker::runs`], goes first.
    pub fn comes_after(&self, earlier: &Self) -> bool {
        let in_order = match earlier.pod_uid == self.pod_uid {
            true => earlier.is_init || earlier.source.container == self.source.container,
            false => self.is_sequential,
        };
        earlier.is_over && in_order
    }
}

impl Tracker {
    /// Every run that has started, oldest first.
    pub fn runs(&self) -> impl Iterator<Item = Run> {
        self.pods.iter().flat_map(move |pod| {
            pod.view.own_containers().flat_map(move |container| {
                (0..=container.restarts).filter_map(move |restart| self.run(pod, container, restart))
            })
        })
    }

    fn run(&self, pod: &PodMemo, container: &ContainerView, restart: u32) -> Option<Run> {
        let superseded_by = container.restarts - restart;
        let (started, ending) = match (&container.state, superseded_by) {
            (ContainerState::Running { since }, 0) => (*since, None),
            (ContainerState::Ended(ending), 0) if ending.started.is_some() => (ending.started?, Some(ending)),
            // Waiting to restart, or lost by the node: the last state tells whether it ran.
            (_, 0) => (container.previous.as_deref()?.started?, container.previous.as_deref()),
            (_, _) => {
                let ending =
                    container.previous.as_deref().filter(|_| superseded_by == 1 && container.started().is_some());
                (ending.and_then(|ending| ending.started).unwrap_or(pod.view.meta.created), ending)
            }
        };
        let is_sequential = self.job().is_none_or(|job| job.is_single());
        let source = Source {
            job: self.subject.name.clone(),
            pod: pod.view.meta.name.clone(),
            container: container.name.clone(),
            attempt: pod.attempts_before + 1 + if container.role == Role::Sidecar { 0 } else { restart },
            index: pod.view.index,
            interleaved: !is_sequential || pod.view.own_containers().count() > 1,
            is_excerpt: false,
        };
        Some(Run {
            key: format!("log/{}/{}/{restart}", pod.view.meta.uid, container.name),
            source,
            pod_uid: pod.view.meta.uid.clone(),
            restart,
            superseded_by: superseded_by + u32::from(superseded_by > 0 && container.is_backing_off()),
            may_restart: pod.view.restarts_in_place || container.role == Role::Sidecar,
            started,
            finished: ending.and_then(|ending| ending.finished),
            is_over: ending.is_some() || superseded_by > 0 || pod.is_over(),
            is_gone: pod.presence != Presence::Present,
            has_failed: pod.view.phase == Phase::Failed,
            is_init: container.role == Role::Init,
            is_sequential,
        })
    }

    /// Pods that the Job has counted and that nobody saw, so that their output is out of reach.
    pub fn unseen_pods(&self) -> u32 {
        self.job().map_or(0, |job| job.succeeded.saturating_add(job.failed).saturating_sub(self.pods.len() as u32))
    }

    /// Pods that were last seen waiting on a node and then went unseen: they may have run.
    pub fn pods_gone_unread(&self) -> impl Iterator<Item = &str> {
        let is_unread = |pod: &&PodMemo| {
            pod.presence == Presence::Missing && !pod.view.is_terminal() && pod.view.started().is_none()
        };
        self.pods.iter().filter(is_unread).map(|pod| pod.view.meta.name.as_str())
    }
}
