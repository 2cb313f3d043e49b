//! Puts what the tracker knows into the status that users see.

use super::job_ref::JobRef;
use super::pod::PodRecord;
use super::state::Tracker;
use super::tasks::TaskState;
use crate::status::{JobStatus, State, TaskCounts, Usage, Verdict, seconds_between};
use crate::syntax::indexes;
use crate::view::{ContainerView, JobView};
use jiff::Timestamp;

impl Tracker {
    /// The status that goes with `verdict`, with the latest `most_attempts` of its attempts.
    pub(super) fn status(&self, verdict: Verdict, most_attempts: usize, now: Timestamp) -> JobStatus {
        let JobRef { cluster, region, namespace, kind, name, uid, .. } = self.subject.clone();
        let mut status = JobStatus { cluster, region, namespace, kind, name, uid, ..JobStatus::default() };
        verdict.write_to(&mut status);
        let left_out = self.pod_count().saturating_sub(most_attempts);
        status.attempts = self.pods.all()[left_out..].iter().map(PodRecord::attempt).collect();
        status.images = self.images();
        if let Some(meta) = self.meta() {
            status.created_at = Some(meta.created);
            status.labels = meta.labels.clone();
            status.command = meta.command.clone();
        }
        self.add_counts(&mut status);
        self.add_tasks(&mut status);
        if status.state.is_final() {
            self.credit_main_container(&mut status);
            self.add_end_time(&mut status, now);
            self.add_warnings(&mut status);
            status.usage = Usage::of_all(&status.attempts);
            status.held_by = self.held_by();
        }
        status
    }

    fn images(&self) -> Vec<String> {
        let mut images = match (self.job(), self.pods.all().first()) {
            (Some(job), _) => job.images.clone(),
            (None, Some(pod)) => pod.view.own_containers().map(|container| container.image.clone()).collect(),
            (None, None) => Vec::new(),
        };
        images.retain(|image| !image.is_empty());
        images.sort();
        images.dedup();
        images
    }

    /// Counts the pods, and says when the first one started.
    fn add_counts(&self, status: &mut JobStatus) {
        let counts = self.pods.counts();
        status.active = counts.undecided;
        status.succeeded = counts.succeeded;
        status.failed = counts.failed + counts.cancelled + counts.lost;
        status.started_at = self.pods.first_start();
        status.completions = self.job().map_or(1, |job| job.completions);
        status.parallelism = self.job().map_or(1, |job| job.parallelism);
        let Some(job) = self.job() else { return };
        // The Job's counts cover pods that are gone, but take a pod that was cut short for a success.
        status.succeeded = status.succeeded.max(job.succeeded.saturating_sub(counts.unconfirmed_successes));
        // They also take an injected container's failure for its pod's.
        if !self.pods.has_injected_workers() {
            status.failed = status.failed.max(job.failed);
        }
        if self.pod_count() == 0 && (job.succeeded > 0 || job.failed > 0) {
            status.started_at = job.started;
        }
    }

    /// Counts an array's tasks, and lists those that did not succeed.
    fn add_tasks(&self, status: &mut JobStatus) {
        let Some(job) = self.job() else { return };
        let Some(indexed) = job.indexed.as_ref().filter(|indexed| !indexed.are_workers) else { return };
        let has_ended = status.state.is_final();
        let facts = self.job_facts(job, has_ended);
        let tasks = self.pods.tasks();
        status.failed_indexes = tasks.failed_indexes(facts);
        let succeeded = tasks.count(TaskState::Succeeded, facts);
        let failed = tasks.count(TaskState::Failed, facts);
        let unfinished = job.completions.saturating_sub(succeeded + failed);
        let mut counts = TaskCounts { waiting: 0, running: 0, succeeded, failed };
        if !has_ended {
            counts.running = tasks.count(TaskState::Running, facts);
            counts.waiting = unfinished.saturating_sub(counts.running);
        } else if job.completions > 0 {
            let mut remaining = indexed.tasks_at(&format!("0-{}", job.completions - 1));
            status.indexes = indexes::write(&remaining);
            remaining.retain(|index| unfinished > 0 && !tasks.is_finished(*index, facts));
            status.unfinished_indexes = indexes::write(&remaining);
        }
        status.tasks = Some(counts);
    }

    /// A pod that was deleted only to stop its sidecars ended as its main container did.
    fn credit_main_container(&self, status: &mut JobStatus) {
        let was_stopped = self.meta().is_some_and(|meta| meta.stop.is_some()) && status.state != State::Cancelled;
        let main_ending = self.pods.all().last().and_then(|pod| pod.view.main_container()?.ending());
        let main_code = main_ending.map(|ending| ending.code);
        let Some(last) = status.attempts.last_mut() else { return };
        if !was_stopped || last.state != State::Cancelled || main_code != status.exit_code {
            return;
        }
        last.state = status.state;
        last.exit_code = main_code;
        last.reason = status.reason;
        last.message = status.message.clone();
        if status.state == State::Succeeded {
            status.succeeded = status.succeeded.max(1);
            status.failed = status.failed.saturating_sub(1);
        }
    }

    fn add_end_time(&self, status: &mut JobStatus, now: Timestamp) {
        let pods = self.pods.all();
        let is_lost = status.state == State::Lost;
        let known_end = if !is_lost && pods.last().is_some_and(|pod| pod.view.finished().is_some()) {
            pods.iter().filter_map(|pod| pod.view.finished()).max()
        } else {
            let concluded = self.job().and_then(|job| job.conclusion()).map(|condition| condition.since);
            concluded.or(self.meta().and_then(|meta| meta.deleted))
        };
        let finished = known_end.unwrap_or(now);
        status.finished_at = Some(finished);
        if let Some(started) = status.started_at
            && !is_lost
        {
            status.duration_seconds = Some(seconds_between(started, finished));
        }
    }

    /// The declared containers that were still at work when the job was ended with its main one.
    fn stopped_sidecars(&self, status: &JobStatus) -> Vec<&str> {
        let stop = self.meta().filter(|meta| meta.stop.is_some() && status.state != State::Cancelled);
        let (Some(stopped_at), Some(pod)) = (stop.and_then(|meta| meta.deleted), self.pods.all().last()) else {
            return Vec::new();
        };
        let Some(main) = pod.view.main_container().filter(|main| main.ending().is_some()) else { return Vec::new() };
        let ran_on = |other: &&ContainerView| {
            other.name != main.name && other.ending().and_then(|end| end.finished).is_none_or(|end| end >= stopped_at)
        };
        pod.view.workers().filter(ran_on).map(|other| other.name.as_str()).collect()
    }

    fn add_warnings(&self, status: &mut JobStatus) {
        let pods = self.pods.all();
        status.warnings = pods.iter().flat_map(PodRecord::memory_warnings).collect();
        status.warnings.dedup();
        status.warnings.extend(pods.iter().filter_map(PodRecord::dropped_output_warning));
        if status.state != State::Succeeded && self.job().is_some_and(JobView::has_workers) {
            status.warnings.push("these are the job's workers; only the client that dealt its tasks knows them".into());
        }
        let stopped = self.stopped_sidecars(status);
        if !stopped.is_empty() {
            status
                .warnings
                .push(format!("the job ended with its main container, which stopped {}", stopped.join(", ")));
        }
        if self.events_forbidden && status.state == State::Succeeded && pods.iter().any(|pod| pod.view.has_disk_limit) {
            let warning =
                "you may not read Events, so an eviction for disk use that ended with exit code 0 would go unseen";
            status.warnings.push(warning.to_owned());
        }
    }
}
