//! What the loss of a worker, or of all of them, means for the tasks.

use super::change::{Change, Outcome, Sequel, WorkerId};
use super::dealer::Dealing;
use super::ledger::Held;
use super::verdicts;
use crate::status::{Notice, Reason, State, Verdict};
use jiff::Timestamp;

/// While no task has started, the job gives up after this many failed workers for each that it asks for.
const FAILED_STARTS_FOR_A_WORKER: u32 = 3;

impl Dealing {
    /// Takes in that a worker which goes on no longer has the job, and so has forgotten the attempts that it held.
    pub fn forgotten_by(&mut self, id: WorkerId, now: Timestamp) {
        self.record(Change::Left(id));
        self.set_ready(id, false);
        for ticket in self.ledger.workers[&id].held.clone() {
            self.end(ticket, Outcome::without_code(verdicts::unrecorded(), now), Sequel::None);
        }
        if self.indexes.is_none() {
            self.stop(verdicts::unrecorded());
        }
    }

    /// Takes in, once, that a pod has ended in this way. With `is_with_job`, that was because its whole Job was ended.
    pub fn pod_ended(&mut self, uid: &str, ending: &Verdict, is_with_job: bool, now: Timestamp) {
        if !self.has_started() && ending.state == State::Failed && !verdicts::is_disruption(ending) {
            self.failed_starts += 1;
            if self.failed_starts >= FAILED_STARTS_FOR_A_WORKER * self.rules.workers {
                self.stop(ending.clone());
            }
        }
        let Some(id) = self.by_uid.get(uid).copied().filter(|id| !self.ledger.workers[id].has_left) else { return };
        let worker = self.ledger.workers[&id].clone();
        let is_news = self.indexes.is_some() && !is_with_job && !self.is_done() && ending.state != State::Succeeded;
        if let Some(cause) = ending.message.as_ref().filter(|_| is_news) {
            let (pod, count) = (&worker.pod.name, worker.held.len());
            let plural = if count == 1 { "" } else { "s" };
            self.step
                .notices
                .push(Notice::warning(format!("worker {pod} was lost with {count} task{plural}: {cause}")));
        }
        self.record(Change::Left(id));
        self.set_ready(id, false);
        let verdict = if is_with_job { verdicts::stopped() } else { verdicts::with_worker(&worker.pod, ending) };
        for ticket in worker.held {
            let Held { task, exit, .. } = self.ledger.held[&ticket].clone();
            // A failure stands without its outputs, and a success does not.
            let outcome = exit.filter(|exit| exit.failure.is_some());
            let outcome = outcome.unwrap_or_else(|| Outcome::without_code(verdict.clone(), now));
            let sequel = self.sequel(task, &outcome);
            self.end(ticket, outcome, sequel);
        }
    }

    /// Takes in that the workers' Job has ended in this way, so that no worker is left or to come.
    pub fn job_ended(&mut self, ending: Verdict, now: Timestamp) {
        let is_with_job = ending.state == State::Cancelled || ending.reason == Some(Reason::DeadlineExceeded);
        for uid in self.workers().map(|(_, pod)| pod.uid.clone()).collect::<Vec<_>>() {
            self.pod_ended(&uid, &ending, is_with_job, now);
        }
        self.stop(verdicts::with_all_workers(&self.job, ending));
    }
}
