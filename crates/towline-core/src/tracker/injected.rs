//! Jobs whose pods have containers that a webhook injected, such as a service mesh's proxy.
//!
//! Kubernetes waits for such a container and counts its exit code. Towline does neither, so here the
//! job's own containers decide it, and a pod that is held after its work is released.

use super::pod::PodRecord;
use super::presence::Presence;
use super::state::Tracker;
use super::tasks::TaskState;
use crate::status::{Kind, Reason, State, Verdict};
use crate::view::{ContainerView, JobView};
use jiff::{SignedDuration, Timestamp};

/// A pod that is still held this long after its work has not been released.
const USUAL_RELEASE: SignedDuration = SignedDuration::from_secs(5);

/// A pod whose work is over, and that is to be deleted so that its Job can go on.
#[derive(Debug, Clone, PartialEq)]
pub struct HeldPod {
    /// Its name.
    pub name: String,
    /// Its UID.
    pub uid: String,
}

impl PodRecord {
    fn failed_by_itself(&self) -> bool {
        self.state() == State::Failed && !self.was_cut_short() && self.view.reason.is_empty()
    }
}

fn is_running(container: &ContainerView) -> bool {
    container.ending().is_none()
}

/// Whether Kubernetes would take it calmly if it counted a task that succeeded as failed. It does count it
/// so if an injected container exits badly when its pod is deleted.
fn tolerates_miscount(job: &JobView) -> bool {
    job.indexed.as_ref().is_some_and(|tasks| tasks.counts_retries && tasks.retries == 0 && !tasks.fails_early)
}

impl Tracker {
    /// How a job's work has ended by its own containers, once all of it has.
    pub(super) fn own_ending(&self, job: &JobView) -> Option<OwnEnding> {
        if !self.pods.has_injected_workers() && self.pods.held().next().is_none() {
            return None;
        }
        let pods = self.pods.all();
        if job.is_single() && job.indexed.is_none() {
            // Kubernetes may have started another attempt, for an injected container's exit code.
            if let Some(success) = pods.iter().find(|pod| pod.state() == State::Succeeded) {
                return success.ending().map(OwnEnding::Pod);
            }
            let failures = pods.iter().filter(|pod| pod.failed_by_itself()).count();
            let last = pods.last().filter(|last| last.failed_by_itself() && failures > job.retries as usize)?;
            return last.ending().map(OwnEnding::Pod);
        }
        // An array that was stopped early ends for that reason, whatever its tasks came to.
        let was_stopped = job.meta.deleted.is_some()
            || self.is_gone()
            || job.failing.as_deref().is_some_and(|failing| failing.reason != "FailedIndexes");
        if was_stopped || self.pods.active().next().is_some() {
            return None;
        }
        let finished = if job.indexed.is_some() { self.finished_tasks(job) } else { self.pods.counts().succeeded };
        (finished >= job.completions).then_some(OwnEnding::AllTasks)
    }

    /// Kubernetes lists a failed task by itself, unless its last pod is held.
    fn finished_tasks(&self, job: &JobView) -> u32 {
        let tasks = self.pods.tasks();
        let facts = self.job_facts(job, false);
        let retries = job.indexed.as_ref().filter(|indexed| indexed.counts_retries).map(|indexed| indexed.retries);
        let is_unlisted_failure = |pod: &&PodRecord| {
            let is_last_attempt = retries.is_some_and(|retries| pod.attempts_before >= retries);
            let is_listed = pod.view.index.is_none_or(|index| tasks.is_finished(index, facts));
            pod.failed_by_itself() && is_last_attempt && !is_listed
        };
        let unlisted = self.pods.held().filter(is_unlisted_failure).count() as u32;
        tasks.count(TaskState::Succeeded, facts) + tasks.count(TaskState::Failed, facts) + unlisted
    }

    /// The held pods whose deletion lets a job of Towline's go on, and runs no finished work again.
    pub fn pods_to_release(&self) -> Vec<HeldPod> {
        let Some(job) = self.job().filter(|job| job.meta.submission.is_some() && job.meta.deleted.is_none()) else {
            return Vec::new();
        };
        if self.result().is_some() {
            return Vec::new();
        }
        let may_go = |pod: &&PodRecord| {
            let is_safe = pod.failed_by_itself() || (pod.state() == State::Succeeded && tolerates_miscount(job));
            is_safe && !pod.view.holds_outputs()
        };
        let name = |pod: &PodRecord| HeldPod { name: pod.view.meta.name.clone(), uid: pod.view.meta.uid.clone() };
        self.pods.held().filter(may_go).map(name).collect()
    }

    /// What to say of a job that cannot go on, since pods that have done their work take up its room.
    pub(super) fn held_up(&self, now: Timestamp) -> Option<Verdict> {
        if self.pods.active().any(|pod| pod.view.unscheduled.is_none()) {
            return None;
        }
        let is_overdue = |end| now.duration_since(end).abs() >= USUAL_RELEASE;
        let pod = self.pods.held().find(|pod| pod.view.finished().is_none_or(is_overdue))?;
        if pod.view.is_staying() {
            let message =
                format!("pod {} is kept for --keep-failed or --hold, and holds up the job", pod.view.meta.name);
            return Some(
                Verdict::new(State::Running, Reason::SidecarRunning, message).hint("delete it to go on sooner"),
            );
        }
        let names: Vec<_> = pod.view.injected_workers().filter(|c| is_running(c)).map(|c| c.name.as_str()).collect();
        let message = format!(
            "pod {} has done its work, but {}, which the cluster added, still runs and holds up the job",
            pod.view.meta.name,
            names.join(", ")
        );
        let remedy = match self.job() {
            Some(job) if job.meta.submission.is_none() => "or stop that container yourself",
            Some(job) if pod.state() == State::Succeeded && !tolerates_miscount(job) => {
                "or run it as an array without --retries and --fail-fast"
            }
            _ => "or get the right to delete pods, and stay attached",
        };
        let hint = format!("have it injected as a native sidecar, as Istio and Linkerd can; {remedy}");
        Some(Verdict::new(State::Running, Reason::SidecarRunning, message).hint(hint))
    }

    /// The injected containers for whose sake Kubernetes does not end the job as Towline does: those that
    /// still run, and those that have failed.
    pub(super) fn held_by(&self) -> Vec<String> {
        let is_open = self.job().is_none_or(|job| job.conclusion().is_none() && job.meta.deleted.is_none());
        if !self.pods.has_injected_workers() || !is_open {
            return Vec::new();
        }
        let counts_codes = self.subject.kind == Kind::Job;
        let is_in_the_way =
            |container: &&ContainerView| container.ending().is_none_or(|ending| ending.code != 0 && counts_codes);
        let pods = self.pods.all().iter().filter(|pod| pod.is_left_alone() && pod.view.has_workers_ended());
        let containers = pods.flat_map(|pod| pod.view.injected_workers()).filter(is_in_the_way);
        let mut names: Vec<_> = containers.map(|container| container.name.clone()).collect();
        names.sort();
        names.dedup();
        names
    }

    /// Whether any pod still keeps outputs that are to be fetched.
    pub fn holds_outputs(&self) -> bool {
        self.pods.all().iter().any(|pod| pod.presence == Presence::Present && pod.view.holds_outputs())
    }
}

/// What has ended a job's own work.
pub(super) enum OwnEnding {
    /// Its one pod, or its last attempt, with this verdict.
    Pod(Verdict),
    /// Each of its tasks has succeeded, or failed for good.
    AllTasks,
}
