//! Derives the history of a job and its pods, so that each change is recorded once and in order.

use super::pod::PodRecord;
use super::state::Tracker;
use crate::status::{JobStatus, Reason, State, Transition, Verdict};
use crate::view::Phase;
use jiff::Timestamp;

/// Stored in place of `lost` for a pod that cannot come back.
const FINAL_LOSS: &str = "lost for good";

/// A new entry in the history. `occurrence` is how often the same had happened before.
pub(super) enum Change {
    Job { transition: Transition, occurrence: usize },
    Pod { position: usize, phase: PodPhase, occurrence: usize },
}

/// A phase that a pod has entered.
pub(super) struct PodPhase {
    /// The last word of its event's type.
    pub name: &'static str,
    pub at: Timestamp,
    /// How the pod ended, if this phase is its last.
    pub verdict: Option<Verdict>,
}

impl PodPhase {
    fn interim(name: &'static str, at: Timestamp) -> Self {
        Self { name, at, verdict: None }
    }
}

impl Tracker {
    /// Brings the history up to `status`, and gives what was added.
    pub(super) fn update_history(&mut self, status: &JobStatus, now: Timestamp) -> Vec<Change> {
        let mut changes = Vec::new();
        let is_queued = status.state == State::Queued;
        let waiting = if is_queued { State::Queued } else { State::Pending };
        if self.job.history().is_empty() {
            self.enter_state(waiting, status.created_at.unwrap_or(now), &mut changes);
        } else if status.state == waiting {
            self.enter_state(waiting, now, &mut changes);
        }
        // A pod's phases follow from its record alone, so one that has not changed has no new ones.
        for position in self.pods.take_unreported() {
            for phase in self.pods.all()[position].unreported_phases(now) {
                if phase.name == "running" && !is_queued {
                    self.enter_state(State::Running, phase.at, &mut changes);
                }
                self.enter_phase(position, phase, &mut changes);
            }
        }
        if let Some(started) = status.started_at
            && !is_queued
        {
            self.enter_state(State::Running, started, &mut changes);
        }
        if let Some(finished) = status.finished_at {
            self.enter_state(status.state, finished, &mut changes);
        }
        changes
    }

    fn enter_state(&mut self, state: State, at: Timestamp, changes: &mut Vec<Change>) {
        let history = self.job.history();
        if history.last().is_some_and(|last| last.state == state) {
            return;
        }
        let at = history.last().map_or(at, |last| at.max(last.at));
        let occurrence = history.iter().filter(|earlier| earlier.state == state).count();
        let transition = Transition { state, at };
        self.job.add_to_history(transition.clone());
        changes.push(Change::Job { transition, occurrence });
    }

    fn enter_phase(&mut self, position: usize, phase: PodPhase, changes: &mut Vec<Change>) {
        let reported = &self.pods.all()[position].reported_phases;
        let occurrence = reported.iter().filter(|earlier| *earlier == phase.name).count();
        let is_final_loss = phase.name == "lost" && phase.verdict.is_some();
        self.pods.add_reported_phase(position, if is_final_loss { FINAL_LOSS } else { phase.name });
        changes.push(Change::Pod { position, phase, occurrence });
    }
}

impl PodRecord {
    /// The phases that it has been through and that have had no event yet.
    fn unreported_phases(&self, now: Timestamp) -> Vec<PodPhase> {
        let mut phases = Vec::new();
        let last = match self.reported_phases.last().map(String::as_str) {
            None => {
                phases.push(PodPhase::interim("pending", self.view.meta.created));
                "pending"
            }
            Some(last @ ("pending" | "running" | "lost")) => last,
            Some(_) => return phases,
        };
        let is_unreachable = self.view.phase == Phase::Unknown && !self.is_over();
        if let Some(started) = self.view.started() {
            let has_run = self.reported_phases.iter().any(|phase| phase == "running");
            if !has_run && (last == "pending" || !is_unreachable) {
                phases.push(PodPhase::interim("running", started));
            } else if last == "lost" && !is_unreachable && !self.is_over() {
                phases.push(PodPhase::interim("running", now));
            }
        }
        if is_unreachable && last != "lost" {
            phases.push(PodPhase::interim("lost", now));
        }
        if let Some(verdict) = self.ending() {
            let name = match (verdict.state, verdict.reason) {
                (State::Succeeded, _) => "succeeded",
                (State::Cancelled, _) => "killed",
                (State::Lost, _) => "lost",
                (_, Some(Reason::Evicted | Reason::Preempted)) => "evicted",
                _ => "failed",
            };
            let at = self.view.finished().or(self.view.meta.deleted).unwrap_or(now);
            phases.push(PodPhase { name, at, verdict: Some(verdict) });
        }
        phases
    }
}
