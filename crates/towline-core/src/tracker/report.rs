//! Puts what the tracker knows into the status that users see.

use super::pod::PodMemo;
use super::{JobRef, Tracker};
use crate::status::{Attempt, JobStatus, State, Verdict};
use crate::view::Phase;
use jiff::Timestamp;

impl Tracker {
    pub(super) fn status(&self, verdict: Verdict, now: Timestamp) -> JobStatus {
        let JobRef { cluster, region, namespace, kind, name, uid } = self.subject.clone();
        let mut status = JobStatus {
            cluster,
            region,
            namespace,
            kind,
            name,
            uid,
            completions: 1,
            parallelism: 1,
            ..JobStatus::default()
        };
        let is_final = verdict.state.is_final();
        verdict.write_to(&mut status);
        status.attempts = self.pods.iter().map(attempt).collect();
        let count =
            |wanted: fn(State) -> bool| status.attempts.iter().filter(|attempt| wanted(attempt.state)).count() as u32;
        status.active = count(|state| !state.is_final());
        status.succeeded = count(|state| state == State::Succeeded);
        status.failed = count(|state| state.is_final() && state != State::Succeeded);
        status.started_at = self.pods.iter().filter_map(|pod| pod.view.started()).min();
        status.images = self
            .pods
            .iter()
            .take(1)
            .flat_map(|pod| pod.view.own_containers())
            .map(|container| container.image.clone())
            .collect();
        if let Some(meta) = self.meta() {
            status.created_at = Some(meta.created);
            status.labels = meta.labels.clone();
        }
        if let Some(job) = self.job() {
            (status.completions, status.parallelism, status.images) =
                (job.completions, job.parallelism, job.images.clone());
            // The Job's counts cover pods that are gone, but take a pod that was cut short for a success.
            let miscounted = self
                .pods
                .iter()
                .zip(&status.attempts)
                .filter(|(pod, attempt)| pod.view.phase == Phase::Succeeded && attempt.state != State::Succeeded);
            status.succeeded = status.succeeded.max(job.succeeded.saturating_sub(miscounted.count() as u32));
            status.failed = status.failed.max(job.failed);
            if self.pods.is_empty() && job.succeeded + job.failed > 0 {
                status.started_at = job.started;
            }
        }
        status.images.retain(|image| !image.is_empty());
        status.images.sort();
        status.images.dedup();
        self.add_tasks(&mut status);
        if is_final {
            self.credit_main_container(&mut status);
            self.add_ending(&mut status, now);
        }
        status
    }

    /// A pod that was deleted only to stop its sidecars ended as its main container did.
    fn credit_main_container(&self, status: &mut JobStatus) {
        let was_stopped = self.meta().is_some_and(|meta| meta.stop.is_some()) && status.state != State::Cancelled;
        let main_code = self.pods.last().and_then(|pod| pod.view.main_container()?.ending()).map(|ending| ending.code);
        let Some(last) = status.attempts.last_mut().filter(|last| last.state == State::Cancelled) else { return };
        if was_stopped && main_code == status.exit_code {
            (last.state, last.exit_code, last.reason, last.message) =
                (status.state, main_code, status.reason, status.message.clone());
            if status.state == State::Succeeded {
                (status.succeeded, status.failed) = (status.succeeded.max(1), status.failed.saturating_sub(1));
            }
        }
    }

    fn add_ending(&self, status: &mut JobStatus, now: Timestamp) {
        let by_pods = self.pods.iter().filter_map(|pod| pod.view.finished()).max();
        let concluded = self.job().and_then(|job| job.conclusion()).map(|condition| condition.since);
        let by_job = concluded.or(self.meta().and_then(|meta| meta.deleted));
        let last_pod_tells =
            self.pods.last().is_some_and(|pod| pod.view.finished().is_some()) && status.state != State::Lost;
        let finished = if last_pod_tells { by_pods } else { by_job }.unwrap_or(now);
        status.finished_at = Some(finished);
        let known_start = status.started_at.filter(|_| status.state != State::Lost);
        status.duration_seconds =
            known_start.map(|start| finished.duration_since(start).as_millis().max(0) as f64 / 1000.0);
        status.warnings = self.pods.iter().flat_map(PodMemo::memory_warnings).collect();
        status.warnings.dedup();
        if self.events_forbidden
            && status.state == State::Succeeded
            && self.pods.iter().any(|pod| pod.view.has_disk_limit)
        {
            let blind_spot =
                "you may not read Events, so an eviction for disk use that ended with exit code 0 would go unseen";
            status.warnings.push(blind_spot.to_owned());
        }
    }
}

pub(super) fn attempt(pod: &PodMemo) -> Attempt {
    let unended = || Verdict::plain(if pod.view.started().is_some() { State::Running } else { State::Pending });
    let Verdict { state, reason, message, .. } = pod.ending().unwrap_or_else(unended);
    let own_code = pod.deciding_container().filter(|(_, ending)| state.is_final() && ending.started.is_some());
    let exit_code = own_code.map(|(_, ending)| ending.code);
    Attempt {
        pod: pod.view.meta.name.clone(),
        node: pod.view.node.clone(),
        index: pod.view.index,
        state,
        exit_code,
        reason,
        message,
    }
}
