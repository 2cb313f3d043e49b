//! Decides what to deal to whom.

use super::change::{Change, Outcome, Sequel, TaskId, WorkerId, WorkerPod};
use super::ledger::{Held, Ledger, TaskState};
use super::rules::Rules;
use super::verdicts;
use crate::output::{Gap, Output};
use crate::status::{Notice, Verdict};
use crate::syntax::indexes;
use jiff::Timestamp;
use std::collections::{BTreeSet, HashMap};
use towline_protocol::work::{Order, Ticket};

/// All that has come of the calls since the last step. Store its changes with its output, and only then do the rest.
#[derive(Debug, Default)]
pub struct Step {
    /// For the journal.
    pub changes: Vec<Change>,
    /// The attempts' lines.
    pub output: Vec<Output>,
    /// What is missing from those.
    pub gaps: Vec<Gap>,
    /// Things to tell the user.
    pub notices: Vec<Notice>,
    /// For the workers, in this order.
    pub orders: Vec<(WorkerId, Order)>,
    /// The attempts whose commands have started.
    pub started: Vec<RunningAttempt>,
    /// Those whose outputs are to be fetched. Answer each with [`Dealing::fetched`].
    pub to_fetch: Vec<RunningAttempt>,
}

/// An attempt that a worker has.
#[derive(Debug, Clone, PartialEq)]
pub struct RunningAttempt {
    /// Its ticket.
    pub ticket: Ticket,
    /// Its task, in an array.
    pub index: Option<u32>,
    /// Its worker.
    pub worker: WorkerId,
    /// Whether its command has ended, and its outputs have yet to come.
    pub has_exited: bool,
}

/// One job's tasks and workers.
#[derive(Debug)]
pub struct Dealing {
    pub(super) job: String,
    pub(super) rules: Rules,
    /// By task.
    pub(super) indexes: Option<Vec<u32>>,
    pub(super) ledger: Ledger,
    pub(super) by_uid: HashMap<String, WorkerId>,
    /// The workers that take tasks, each with how many it holds.
    pub(super) ready: HashMap<WorkerId, usize>,
    /// The same, with the least busy first.
    by_load: BTreeSet<(usize, WorkerId)>,
    pub(super) failed_starts: u32,
    has_ordered_stop: bool,
    /// Whether the output of a setup is told as notices, since the caller shows only the command's own streams.
    pub(super) tells_of_setup: bool,
    pub(super) step: Step,
}

impl Dealing {
    /// Goes on after the `stored` changes, of which a new job has none.
    pub fn resume(job: &str, rules: Rules, stored: impl IntoIterator<Item = Change>, now: Timestamp) -> Self {
        let indexes = rules.indexes.as_deref().map(|text| indexes::parse(text).unwrap_or_default());
        let mut ledger = Ledger::new(indexes.as_ref().map_or(1, Vec::len));
        stored.into_iter().for_each(|change| ledger.apply(change));
        // A power cut may have taken the last changes, and their tickets must not stand for other tasks now.
        ledger.next_ticket = ledger.next_ticket.max(now.as_microsecond().unsigned_abs());
        let mut dealing = Self {
            job: job.to_owned(),
            rules,
            indexes,
            by_uid: ledger.workers.iter().map(|(id, worker)| (worker.pod.uid.clone(), *id)).collect(),
            ledger,
            ready: HashMap::new(),
            by_load: BTreeSet::new(),
            failed_starts: 0,
            has_ordered_stop: false,
            tells_of_setup: false,
            step: Step::default(),
        };
        for task in 0..dealing.ledger.tasks.len() as TaskId {
            if dealing.ledger.tasks[task as usize].state == TaskState::Unrecorded {
                let outcome = Outcome::without_code(verdicts::unrecorded(), now);
                dealing.record(Change::Ended(dealing.ledger.next_ticket, task, WorkerId::MAX, outcome, Sequel::None));
            }
        }
        dealing
    }

    /// Has the output of a setup come as notices.
    pub fn tell_of_setup(&mut self) {
        self.tells_of_setup = true;
    }

    pub(super) fn record(&mut self, change: Change) {
        self.step.changes.push(change.clone());
        self.ledger.apply(change);
    }

    pub(super) fn index_of(&self, task: TaskId) -> Option<u32> {
        self.indexes.as_ref().map(|indexes| indexes[task as usize])
    }

    pub(super) fn attempt(&self, ticket: Ticket, held: &Held) -> RunningAttempt {
        RunningAttempt { ticket, index: self.index_of(held.task), worker: held.worker, has_exited: held.exit.is_some() }
    }

    /// The attempts whose commands have started, and that have not ended.
    pub fn running(&self) -> impl Iterator<Item = RunningAttempt> {
        let started = self.ledger.held.iter().filter(|(_, held)| held.started_at.is_some());
        started.map(|(ticket, held)| self.attempt(*ticket, held))
    }

    /// The workers that have joined and not left.
    pub fn workers(&self) -> impl Iterator<Item = (WorkerId, &WorkerPod)> {
        self.ledger.workers.iter().filter(|(_, worker)| !worker.has_left).map(|(id, worker)| (*id, &worker.pod))
    }

    /// The worker in this pod, and how far its events have been taken in; none if it has not joined.
    pub fn worker_in(&self, uid: &str) -> Option<(WorkerId, u64)> {
        let id = *self.by_uid.get(uid)?;
        Some((id, self.ledger.workers.get(&id)?.position))
    }

    /// Whether any attempt was ever dealt.
    pub fn has_dealt(&self) -> bool {
        !self.ledger.held.is_empty() || !self.ledger.past.is_empty()
    }

    /// Whether any was dealt to the worker in this pod.
    pub fn has_dealt_to(&self, uid: &str) -> bool {
        let Some(id) = self.by_uid.get(uid) else { return false };
        self.ledger.held.values().any(|held| held.worker == *id)
            || self.ledger.past.values().any(|past| past.worker == *id)
    }

    /// Whether any command was ever started.
    pub fn has_started(&self) -> bool {
        self.ledger.has_started_any
    }

    pub(super) fn is_stopping(&self) -> bool {
        self.ledger.stop.is_some() || (self.rules.fails_fast && !self.ledger.failed.is_empty())
    }

    /// Whether nothing runs, and nothing is going to.
    pub fn is_done(&self) -> bool {
        self.ledger.held.is_empty() && (self.ledger.unfinished() == 0 || self.is_stopping())
    }

    /// Takes in that a worker has accepted a session, whose events start at `position`. Any order that an earlier
    /// session had may have been lost, so all that are still open are repeated.
    pub fn opened(&mut self, pod: WorkerPod, position: u64, now: Timestamp) -> WorkerId {
        let next = self.ledger.workers.last_key_value().map_or(0, |(last, _)| last.saturating_add(1));
        let id = *self.by_uid.entry(pod.uid.clone()).or_insert(next);
        if id == next {
            self.record(Change::Joined(id, pod, now));
        }
        self.set_ready(id, false);
        self.step.orders.retain(|(worker, _)| *worker != id);
        let worker = &self.ledger.workers[&id];
        if position > worker.position {
            let from = self.ledger.started_at.unwrap_or(now);
            let cause = format!("the store lacks some of what pod {} has told", worker.pod.name);
            self.step.gaps.push(Gap::of_job(&self.job, from, now, &cause));
        }
        let tickets: Vec<_> = worker.held.iter().copied().collect();
        self.step.orders.extend([(id, Order::Forget(position)), (id, Order::KeepOutputs(tickets.clone()))]);
        for ticket in tickets {
            let held = &self.ledger.held[&ticket];
            match held.exit {
                Some(_) => self.step.to_fetch.push(self.attempt(ticket, held)),
                None if held.started_at.is_some() => self.step.started.push(self.attempt(ticket, held)),
                None => {}
            }
            self.order_start(ticket, now);
        }
        if self.is_stopping() {
            self.step.orders.push((id, Order::Stop));
        }
        id
    }

    /// Says whether a worker takes tasks now.
    pub fn set_ready(&mut self, id: WorkerId, is_ready: bool) {
        if let Some(load) = self.ready.remove(&id) {
            self.by_load.remove(&(load, id));
        }
        if let Some(worker) = self.ledger.workers.get(&id).filter(|worker| is_ready && !worker.has_left) {
            self.ready.insert(id, worker.held.len());
            self.by_load.insert((worker.held.len(), id));
        }
    }

    pub(super) fn update_load(&mut self, id: WorkerId) {
        self.set_ready(id, self.ready.contains_key(&id));
    }

    fn order_start(&mut self, ticket: Ticket, now: Timestamp) {
        let Held { task, worker, .. } = self.ledger.held[&ticket];
        let of_task = self.rules.task_deadline.map(|seconds| seconds.saturating_mul(1000));
        // The worker keeps the job's deadline too, since there may be no client then.
        let of_job = self.rules.deadline.map(|(end, _)| end.duration_since(now).as_millis().max(0) as u64);
        let deadline = of_task.into_iter().chain(of_job).min();
        self.step.orders.push((worker, Order::Start { ticket, index: self.index_of(task), deadline }));
    }

    /// Gives waiting tasks to the workers that have room.
    pub fn deal(&mut self, now: Timestamp) {
        self.keep_deadline(now);
        let at_once = self.rules.at_once.map_or(usize::MAX, |limit| limit as usize);
        while !self.is_stopping()
            && self.ledger.held.len() < at_once
            && let Some(task) = self.ledger.next_task()
            && let Some(&(_, worker)) = self.by_load.first().filter(|(load, _)| *load < self.rules.slots as usize)
        {
            let ticket = self.ledger.next_ticket;
            self.record(Change::Dealt(ticket, task, worker));
            self.update_load(worker);
            self.order_start(ticket, now);
        }
    }

    pub(super) fn keep_deadline(&mut self, now: Timestamp) {
        if let Some((_, seconds)) = self.rules.deadline.filter(|(end, _)| *end <= now) {
            self.stop(verdicts::past_job_deadline(seconds));
        }
    }

    /// Ends the job with this verdict, unless it is ending already.
    pub fn stop(&mut self, verdict: Verdict) {
        if !self.is_stopping() && !self.is_done() {
            self.record(Change::Stopping(verdict));
        }
    }

    /// Gives all that has come of the calls since the last time.
    pub fn take_step(&mut self) -> Step {
        if self.is_stopping() && !std::mem::replace(&mut self.has_ordered_stop, true) {
            let busy = self.ledger.workers.iter().filter(|(_, worker)| !worker.held.is_empty());
            self.step.orders.extend(busy.map(|(id, _)| (*id, Order::Stop)));
        }
        std::mem::take(&mut self.step)
    }
}
