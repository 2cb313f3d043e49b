//! Puts what is known of a job's tasks into the status that users see.

use super::change::{Outcome, TaskId, WorkerId};
use super::dealer::Dealing;
use super::ledger::{Past, TaskState};
use crate::status::{Attempt, JobStatus, Report, Standstill, State, TaskCounts, Verdict, seconds_between};
use crate::syntax::indexes;
use jiff::Timestamp;

/// Each report is stored, so one that is not final lists only this many of the attempts that have ended.
const LATEST_ATTEMPTS: usize = 100;

/// Says, in the status of a job that has not ended, what it means that no client follows it.
pub fn note_unattended(status: &mut JobStatus) {
    if status.state.is_final() || status.message.is_some() {
        return;
    }
    status.message = Some(match status.tasks {
        Some(_) => "no client is attached, so no further task is started".to_owned(),
        None => "no client is attached, so its pod keeps its output and outcome".to_owned(),
    });
    status.hint = Some(format!("run `towline attach {}` before --idle ends its pods", status.name));
}

impl Dealing {
    /// The job's outcome, once it [`Self::is_done`].
    pub fn verdict(&self) -> Verdict {
        let ledger = &self.ledger;
        if let Some(stop) = ledger.stop.clone().filter(|_| ledger.unfinished() > 0) {
            return stop;
        }
        let lowest = ledger.failed.first_key_value();
        let lowest = lowest.and_then(|(task, ticket)| Some((*task, ledger.past.get(ticket)?.outcome.failure.clone()?)));
        let Some((task, mut verdict)) = lowest else { return Verdict::plain(State::Succeeded) };
        match (self.index_of(task), ledger.tasks[task as usize].attempts) {
            (Some(index), _) => return verdict.for_array(index, ledger.failed.len(), ledger.tasks.len()),
            (None, 1) => {}
            (None, count) => verdict.message = verdict.message.map(|cause| format!("{cause} (after {count} attempts)")),
        }
        *verdict
    }

    /// How many tasks have failed for good. A report lists them all.
    pub fn failed_tasks(&self) -> usize {
        self.ledger.failed.len()
    }

    /// Completes the status of a job that goes on. `of_pods` is what the workers' own Job says of its progress.
    pub fn interim_report(&self, mut status: JobStatus, of_pods: Option<(Verdict, Option<Standstill>)>) -> Report {
        self.add_tasks(&mut status, LATEST_ATTEMPTS);
        let (verdict, standstill) = of_pods.unwrap_or_default();
        let state = match verdict.state {
            _ if status.started_at.is_some() => State::Running,
            State::Queued => State::Queued,
            _ => State::Pending,
        };
        Verdict { state, ..verdict }.write_to(&mut status);
        let standstill = standstill.filter(|standstill| matches!(standstill, Standstill::CannotStart(_)));
        Report { status, standstill, open_tasks: self.indexes.is_some().then(|| self.ledger.open_tasks()) }
    }

    /// Completes the status of a job that [`Self::is_done`].
    pub fn final_report(&self, mut status: JobStatus, now: Timestamp) -> Report {
        self.add_tasks(&mut status, usize::MAX);
        self.verdict().write_to(&mut status);
        let ledger = &self.ledger;
        let is_unfinished = |task: &TaskId| ledger.tasks[*task as usize].state == TaskState::Waiting;
        let as_ranges = |tasks: &mut dyn Iterator<Item = TaskId>| {
            indexes::write(&tasks.filter_map(|task| self.index_of(task)).collect::<Vec<_>>())
        };
        let all_tasks = 0..ledger.tasks.len() as TaskId;
        status.indexes = as_ranges(&mut all_tasks.clone());
        status.unfinished_indexes = as_ranges(&mut all_tasks.filter(is_unfinished));
        status.tasks = status.tasks.map(|counts| TaskCounts { waiting: 0, ..counts });
        let finished = ledger.last_end.filter(|_| ledger.unfinished() == 0).unwrap_or(now);
        let finished = finished.max(status.started_at.unwrap_or_default());
        status.finished_at = Some(finished);
        let started = status.started_at.filter(|_| status.state != State::Lost);
        status.duration_seconds = started.map(|started| seconds_between(started, finished));
        status.usage = ledger.usage;
        if let Some(usage) = &mut status.usage {
            usage.cpu_seconds = (usage.cpu_seconds * 1000.0).round() / 1000.0;
        }
        status.into()
    }

    fn add_tasks(&self, status: &mut JobStatus, most_attempts: usize) {
        let ledger = &self.ledger;
        let running = ledger.held.len() as u32;
        status.started_at = status.started_at.or(ledger.started_at);
        status.active = running;
        status.succeeded = ledger.succeeded;
        status.failed = ledger.failed_attempts;
        status.completions = ledger.tasks.len() as u32;
        let room = self.rules.workers.saturating_mul(self.rules.slots);
        status.parallelism = room.min(self.rules.at_once.unwrap_or(u32::MAX)).min(status.completions);
        status.failed_indexes = ledger.failed.keys().filter_map(|task| self.index_of(*task)).collect();
        status.tasks = self.rules.indexes.is_some().then(|| TaskCounts {
            waiting: ledger.unfinished() - running,
            running,
            succeeded: ledger.succeeded,
            failed: ledger.failed.len() as u32,
        });
        let ended = ledger.past.values().rev().take(most_attempts);
        let attempt = |past: &Past| Attempt {
            duration_seconds: past.started_at.map(|started| seconds_between(started, past.outcome.at)),
            ..self.ended_attempt(past.task, past.worker, &past.outcome)
        };
        status.attempts = ended.map(attempt).collect();
        status.attempts.reverse();
        status.attempts.extend(ledger.held.values().take(most_attempts).map(|held| Attempt {
            state: if held.started_at.is_some() { State::Running } else { State::Pending },
            ..self.ended_attempt(held.task, held.worker, &Outcome::default())
        }));
    }

    fn ended_attempt(&self, task: TaskId, worker: WorkerId, outcome: &Outcome) -> Attempt {
        let pod = self.ledger.workers.get(&worker).map(|worker| &worker.pod);
        let failure = outcome.failure.as_deref();
        Attempt {
            pod: pod.map(|pod| pod.name.clone()).unwrap_or_default(),
            node: pod.and_then(|pod| pod.node.clone()),
            index: self.index_of(task),
            state: outcome.state(),
            exit_code: outcome.code,
            reason: failure.and_then(|failure| failure.reason),
            message: failure.and_then(|failure| failure.message.clone()),
            duration_seconds: None,
            usage: outcome.usage,
        }
    }
}
