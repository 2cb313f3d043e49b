//! Derives the history and the events, so that each change is told once and in order.

use super::pod::PodMemo;
use super::{Changes, Tracker};
use crate::event::{Event, EventData};
use crate::status::{JobStatus, Notice, Reason, State, Transition, Verdict};
use crate::syntax::names::derived_id;
use crate::view::Phase;
use jiff::Timestamp;
use std::collections::BTreeMap;

const FINAL_LOSS: &str = "lost for good";

fn fields<const N: usize>(pairs: [(&str, &str); N]) -> BTreeMap<String, String> {
    pairs
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .collect()
}

impl Tracker {
    pub(super) fn announce(&mut self, status: &mut JobStatus, now: Timestamp, changes: &mut Changes) {
        let waiting = if status.state == State::Queued { State::Queued } else { State::Pending };
        if self.job.history.is_empty() {
            self.announce_job(waiting, status.created_at.unwrap_or(now), status, changes);
        } else if matches!(status.state, State::Queued | State::Pending) {
            self.announce_job(waiting, now, status, changes);
        }
        for position in 0..self.pods.len() {
            for (phase, time, verdict) in self.pods[position].unannounced(now) {
                if phase == "running" && status.state != State::Queued {
                    self.announce_job(State::Running, time, status, changes);
                }
                if !changes.skips_events {
                    self.announce_pod(position, phase, time, verdict, status, changes);
                }
            }
        }
        if let Some(started) = status.started_at.filter(|_| status.state != State::Queued) {
            self.announce_job(State::Running, started, status, changes);
        }
        if let Some(finished) = status.finished_at {
            self.announce_job(status.state, finished, status, changes);
        }
        status.history = self.job.history.clone();
    }

    fn announce_job(&mut self, state: State, at: Timestamp, status: &JobStatus, changes: &mut Changes) {
        let last = self.job.history.last();
        if last.is_some_and(|last| last.state == state) {
            return;
        }
        let at = last.map_or(at, |last| at.max(last.at));
        let occurrence = self.job.history.iter().filter(|earlier| earlier.state == state).count();
        self.job.history.push(Transition { state, at });
        if changes.skips_events {
            return;
        }
        let verdict = state.is_final().then(|| Verdict {
            state,
            exit_code: status.exit_code,
            reason: status.reason,
            message: status.message.clone(),
            hint: None,
        });
        let resource = self.job_fields("kind", &self.subject.kind.to_string());
        let event = self.event(format!("towline.job.{state}"), occurrence, at, verdict, resource, Vec::new());
        changes.events.push(event);
    }

    fn announce_pod(
        &mut self,
        position: usize,
        phase: &str,
        time: Timestamp,
        verdict: Option<Verdict>,
        status: &JobStatus,
        changes: &mut Changes,
    ) {
        let pod = &mut self.pods[position];
        let occurrence = pod.announced.iter().filter(|earlier| *earlier == phase).count();
        pod.announced.push(if phase == "lost" && verdict.is_some() { FINAL_LOSS } else { phase }.to_owned());
        pod.is_unsaved = true;
        let pod = &self.pods[position];
        if phase == "pending" && self.job().is_some_and(|job| job.is_single()) {
            let failure = position.checked_sub(1).and_then(|before| status.attempts[before].message.as_ref());
            changes.notices.extend(
                failure.map(|cause| Notice::info(format!("{cause}; starting attempt {}", pod.attempts_before + 1))),
            );
        }
        let (meta, node) = (&pod.view.meta, pod.view.node.as_deref().unwrap_or_default());
        let resource = fields([
            ("kind", "Pod"),
            ("uid", &meta.uid),
            ("name", &meta.name),
            ("namespace", &meta.namespace),
            ("node", node),
        ]);
        let related = vec![self.job_fields("role", "job")];
        let event = self.event(format!("towline.pod.{phase}"), occurrence, time, verdict, resource, related);
        changes.events.push(event);
    }

    fn job_fields(&self, key: &str, value: &str) -> BTreeMap<String, String> {
        let job = &self.subject;
        fields([(key, value), ("uid", &job.uid), ("name", &job.name), ("namespace", &job.namespace)])
    }

    fn event(
        &mut self,
        kind: String,
        occurrence: usize,
        time: Timestamp,
        verdict: Option<Verdict>,
        resource: BTreeMap<String, String>,
        mut related: Vec<BTreeMap<String, String>>,
    ) -> Event {
        let field = |key| resource.get(key).cloned().unwrap_or_default();
        let id = derived_id(&format!("{} {kind} {occurrence}", field("uid")));
        let runner = self.meta().and_then(|meta| meta.runner.as_deref()).unwrap_or_default();
        related.push(fields([("role", "runner"), ("name", "towline"), ("uid", runner)]));
        related.extend(
            self.meta()
                .iter()
                .flat_map(|meta| &meta.related)
                .map(|(role, name)| fields([("role", role), ("name", name)])),
        );
        let job = &self.subject;
        let source =
            format!("/towline/namespaces/{}/{}s/{}", job.namespace, job.kind.to_string().to_lowercase(), job.name);
        let succeeded = verdict.as_ref().map(|verdict| verdict.state == State::Succeeded);
        let Verdict { exit_code, reason, message, .. } = verdict.unwrap_or_default();
        Event {
            kind,
            specversion: "1.0".to_owned(),
            follows: self.job.last_event.replace(id.clone()),
            id,
            source,
            subject: field("name"),
            time,
            data: EventData { is_final: succeeded.is_some(), succeeded, exit_code, reason, message, resource, related },
        }
    }
}

impl PodMemo {
    /// The phases that it has been through untold, with the verdict of a final one.
    fn unannounced(&self, now: Timestamp) -> Vec<(&'static str, Timestamp, Option<Verdict>)> {
        let mut last = self.announced.last().map(String::as_str);
        let mut phases = Vec::new();
        if !matches!(last, None | Some("pending" | "running" | "lost")) {
            return phases;
        }
        if last.is_none() {
            phases.push(("pending", self.view.meta.created, None));
            last = Some("pending");
        }
        let is_unknown = self.view.phase == Phase::Unknown && !self.is_over();
        let has_run = self.announced.iter().any(|phase| phase == "running");
        match self.view.started() {
            Some(started) if !has_run && (last == Some("pending") || !is_unknown) => {
                phases.push(("running", started, None))
            }
            Some(_) if last == Some("lost") && !is_unknown && !self.is_over() => phases.push(("running", now, None)),
            _ => {}
        }
        if is_unknown && last != Some("lost") {
            phases.push(("lost", now, None));
        }
        if let Some(verdict) = self.ending() {
            let phase = match (verdict.state, verdict.reason) {
                (State::Succeeded, _) => "succeeded",
                (State::Cancelled, _) => "killed",
                (State::Lost, _) => "lost",
                (_, Some(Reason::Evicted | Reason::Preempted)) => "evicted",
                _ => "failed",
            };
            phases.push((phase, self.view.finished().or(self.view.meta.deleted).unwrap_or(now), Some(verdict)));
        }
        phases
    }
}
