//! Which logs a job has, and which of them must be read before which.

use super::pod::PodRecord;
use super::presence::Presence;
use super::state::Tracker;
use crate::output::{Gap, Source};
use crate::status::State;
use crate::view::{ContainerState, ContainerView, JobView, Phase, Role};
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
    /// How many lines its command wrote, if its agent has said.
    pub lines_written: Option<u64>,
    /// Whether its container runs on after its end, so that no stream of its log ends by itself.
    pub is_staying: bool,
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
        // Nobody reads an injected container's lines among the job's own.
        earlier.is_over && in_order && earlier.source.is_injected == self.source.is_injected
    }
}

/// All the runs of one pod.
#[derive(Debug, Clone, PartialEq)]
pub struct PodRuns {
    /// The pod's place among the job's pods, which never changes. [`Tracker::runs`] has this order.
    pub position: usize,
    /// Its runs that have started, oldest first.
    pub runs: Vec<Run>,
}

impl Tracker {
    /// Every run that has started, oldest first.
    pub fn runs(&self) -> impl Iterator<Item = Run> {
        self.pods.all().iter().flat_map(|pod| self.runs_of(pod))
    }

    /// The runs of each pod that may have changed since the last call; on the first, of every pod.
    /// They replace all that earlier calls gave for that pod.
    pub fn take_changed_runs(&mut self) -> Vec<PodRuns> {
        let changed = self.pods.take_with_changed_runs();
        let pod_runs = |position| PodRuns { position, runs: self.runs_of(&self.pods.all()[position]).collect() };
        changed.into_iter().map(pod_runs).collect()
    }

    /// Makes the next [`Self::take_changed_runs`] give every pod, for a reader that starts afresh.
    pub fn repeat_all_runs(&mut self) {
        self.pods.mark_all_runs_changed();
    }

    /// The gap for the pods of a finished job that were gone before anything could read them.
    pub fn unread_output(&self, now: Timestamp) -> Option<Gap> {
        let status = self.result()?;
        let has_runs = self.runs().next().is_some();
        let never_seen = !has_runs && (status.started_at.is_some() || status.state == State::Lost);
        let cause = match (self.pods_gone_unread().next(), self.unseen_pods()) {
            (None, 0) if !never_seen => return None,
            (Some(pod), _) => format!("pod {pod} was deleted before its output was read"),
            (None, 0 | 1) => "a pod was deleted before its output was read".to_owned(),
            (None, count) => format!("{count} pods were deleted before their output was read"),
        };
        let source = Source { job: status.name.clone(), ..Source::default() };
        Some(Gap::new(&source, status.created_at.unwrap_or_default(), status.finished_at.unwrap_or(now), false, &cause))
    }

    /// Whether any run may still write. It looks only at the active pods.
    pub fn has_live_run(&self) -> bool {
        self.pods.active().flat_map(|pod| self.runs_of(pod)).any(|run| !run.is_over)
    }

    fn runs_of(&self, pod: &PodRecord) -> impl Iterator<Item = Run> {
        pod.view.logged_containers().flat_map(move |container| {
            (0..=container.restarts).filter_map(move |restart| self.run(pod, container, restart))
        })
    }

    fn run(&self, pod: &PodRecord, container: &ContainerView, restart: u32) -> Option<Run> {
        let superseded_by = container.restarts - restart;
        let (started, ending) = match (&container.state, superseded_by) {
            (ContainerState::Running { since }, 0) => (*since, None),
            (ContainerState::Ended(ending), 0) if ending.started.is_some() => (ending.started?, Some(ending)),
            // Waiting to restart, or lost by the node: the last state tells whether it ran.
            (_, 0) => (container.previous.as_deref()?.started?, container.previous.as_deref()),
            (_, _) => {
                let is_previous_run = superseded_by == 1 && container.started().is_some();
                let ending = if is_previous_run { container.previous.as_deref() } else { None };
                (ending.and_then(|ending| ending.started).unwrap_or(pod.view.meta.created), ending)
            }
        };
        let is_sequential = self.is_sequential();
        // A sidecar's restart is no new attempt at the work.
        let retries_in_pod = if container.role == Role::Sidecar { 0 } else { restart };
        let source = Source {
            job: self.subject.name.clone(),
            pod: pod.view.meta.name.clone(),
            container: container.name.clone(),
            attempt: pod.attempts_before.saturating_add(retries_in_pod).saturating_add(1),
            index: pod.view.index.filter(|_| !self.job().is_some_and(JobView::has_workers)),
            interleaved: !is_sequential || pod.view.own_containers().count() > 1,
            is_injected: container.is_injected,
            ..Source::default()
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
            lines_written: ending.and_then(|ending| Some(ending.report.as_ref()?.lines)),
            is_staying: pod.view.is_staying() && ending.is_some_and(|ending| ending.report.is_some()),
            is_init: container.role == Role::Init,
            is_sequential,
        })
    }

    /// Pods that were last seen waiting on a node and then went unseen: they may have run.
    pub fn pods_gone_unread(&self) -> impl Iterator<Item = &str> {
        let is_unread = |pod: &&PodRecord| {
            pod.presence == Presence::Missing && !pod.view.is_terminal() && pod.view.started().is_none()
        };
        self.pods.all().iter().filter(is_unread).map(|pod| pod.view.meta.name.as_str())
    }
}
