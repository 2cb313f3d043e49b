//! What is known of a job's tasks and workers. It decides nothing, and only [`Ledger::apply`] changes it.

use super::change::{Change, Outcome, Sequel, TaskId, WorkerId, WorkerPod};
use crate::status::{State, Usage, Verdict};
use crate::syntax::indexes;
use jiff::Timestamp;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use towline_protocol::work::Ticket;

/// Of the tasks that succeeded at their first attempt, a status lists this many of the latest.
const MOST_PLAIN_SUCCESSES: usize = 10_000;

#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub enum TaskState {
    #[default]
    Waiting,
    Held,
    /// Later tasks were dealt, so damage to the journal has taken what became of this one.
    Unrecorded,
    Succeeded,
    Failed,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct Task {
    pub state: TaskState,
    /// How many of its attempts have ended.
    pub attempts: u32,
    pub retries_used: u32,
}

#[derive(Debug, Clone, Default)]
pub struct Worker {
    pub pod: WorkerPod,
    /// How far its events have been taken in.
    pub position: u64,
    pub held: BTreeSet<Ticket>,
    pub has_left: bool,
}

/// An attempt that has not ended.
#[derive(Debug, Clone)]
pub struct Held {
    pub task: TaskId,
    pub worker: WorkerId,
    /// When its command was started.
    pub started_at: Option<Timestamp>,
    /// Set while only its outputs are waited for.
    pub exit: Option<Outcome>,
}

#[derive(Debug, Clone)]
pub struct Past {
    pub task: TaskId,
    pub worker: WorkerId,
    pub started_at: Option<Timestamp>,
    pub outcome: Outcome,
}

#[derive(Debug, Clone, Default)]
pub struct Ledger {
    pub tasks: Vec<Task>,
    /// The first task that has never been dealt.
    fresh: TaskId,
    /// The earlier ones that wait again.
    again: BTreeSet<TaskId>,
    pub workers: BTreeMap<WorkerId, Worker>,
    pub held: BTreeMap<Ticket, Held>,
    pub past: BTreeMap<Ticket, Past>,
    plain_successes: VecDeque<Ticket>,
    pub next_ticket: Ticket,
    pub succeeded: u32,
    /// The tasks that have failed for good, each with its last attempt.
    pub failed: BTreeMap<TaskId, Ticket>,
    pub failed_attempts: u32,
    pub has_started_any: bool,
    pub started_at: Option<Timestamp>,
    pub last_end: Option<Timestamp>,
    pub usage: Option<Usage>,
    pub stop: Option<Verdict>,
}

impl Ledger {
    pub fn new(tasks: usize) -> Self {
        Self { tasks: vec![Task::default(); tasks], ..Self::default() }
    }

    /// The task to deal next.
    pub fn next_task(&self) -> Option<TaskId> {
        self.again.first().copied().or(Some(self.fresh).filter(|fresh| (*fresh as usize) < self.tasks.len()))
    }

    /// The tasks that have no outcome, as ranges. Its cost does not grow with the number of tasks.
    pub fn open_tasks(&self) -> String {
        let dealt: BTreeSet<_> = self.held.values().map(|held| held.task).chain(self.again.iter().copied()).collect();
        let dealt = (!dealt.is_empty()).then(|| indexes::write(&Vec::from_iter(dealt)));
        let count = self.tasks.len() as TaskId;
        let fresh = (self.fresh < count).then(|| format!("{}-{}", self.fresh, count - 1));
        dealt.into_iter().chain(fresh).collect::<Vec<_>>().join(",")
    }

    pub fn unfinished(&self) -> u32 {
        self.tasks.len() as u32 - self.succeeded - self.failed.len() as u32
    }

    /// A change that does not fit what is known, as after damage to a journal, is left out.
    pub fn apply(&mut self, change: Change) {
        match change {
            Change::Joined(id, pod, at) => {
                self.workers.entry(id).or_default().pod = pod;
                self.started_at.get_or_insert(at);
            }
            Change::Dealt(ticket, task, worker) if self.take_task(task, ticket) => {
                self.workers.entry(worker).or_default().held.insert(ticket);
                self.held.insert(ticket, Held { task, worker, started_at: None, exit: None });
            }
            Change::Started(ticket, at) => {
                self.held.entry(ticket).and_modify(|held| held.started_at = Some(at));
                self.has_started_any = true;
            }
            Change::Returned(ticket) => {
                if let Some(held) = self.release(ticket) {
                    self.wait_again(held.task);
                }
            }
            Change::Exited(ticket, outcome) => {
                self.held.entry(ticket).and_modify(|held| held.exit = Some(outcome));
            }
            Change::Ended(ticket, task, worker, outcome, sequel) if self.take_task(task, ticket) => {
                let started_at = self.held.get(&ticket).and_then(|held| held.started_at);
                self.end(ticket, Past { task, worker, started_at, outcome }, sequel);
            }
            Change::Read(id, position) => self.workers.entry(id).or_default().position = position,
            Change::Left(id) => self.workers.entry(id).or_default().has_left = true,
            Change::Stopping(verdict) => drop(self.stop.get_or_insert(verdict)),
            Change::Dealt(..) | Change::Ended(..) => {}
        }
    }

    /// Gives an unfinished task to this attempt alone, and says whether it was one.
    fn take_task(&mut self, task: TaskId, ticket: Ticket) -> bool {
        self.next_ticket = self.next_ticket.max(ticket.saturating_add(1));
        match self.tasks.get(task as usize).map(|task| task.state) {
            None | Some(TaskState::Succeeded | TaskState::Failed) => return false,
            Some(TaskState::Held) if !self.held.contains_key(&ticket) => {
                let earlier = self.held.iter().find(|(_, held)| held.task == task).map(|(ticket, _)| *ticket);
                earlier.and_then(|ticket| self.release(ticket));
            }
            Some(_) => {}
        }
        for skipped in self.fresh..task {
            self.tasks[skipped as usize].state = TaskState::Unrecorded;
        }
        self.fresh = self.fresh.max(task + 1);
        self.again.remove(&task);
        self.tasks[task as usize].state = TaskState::Held;
        true
    }

    fn release(&mut self, ticket: Ticket) -> Option<Held> {
        let held = self.held.remove(&ticket)?;
        self.workers.get_mut(&held.worker)?.held.remove(&ticket);
        Some(held)
    }

    fn wait_again(&mut self, task: TaskId) {
        self.tasks[task as usize].state = TaskState::Waiting;
        self.again.insert(task);
    }

    fn end(&mut self, ticket: Ticket, past: Past, sequel: Sequel) {
        self.release(ticket);
        let Past { task: id, outcome, .. } = &past;
        let is_success = outcome.state() == State::Succeeded;
        self.failed_attempts += u32::from(!is_success);
        self.last_end = self.last_end.max(Some(outcome.at));
        if let Some(usage) = outcome.usage {
            let total = self.usage.get_or_insert_default();
            total.peak_memory_bytes = total.peak_memory_bytes.max(usage.peak_memory_bytes);
            total.cpu_seconds += usage.cpu_seconds;
        }
        let task = &mut self.tasks[*id as usize];
        task.attempts += 1;
        task.retries_used += u32::from(sequel == Sequel::Retry);
        match sequel {
            Sequel::Retry | Sequel::Repeat => self.wait_again(*id),
            Sequel::None if is_success => {
                task.state = TaskState::Succeeded;
                self.succeeded += 1;
                self.plain_successes.extend((task.attempts == 1).then_some(ticket));
            }
            Sequel::None => {
                task.state = TaskState::Failed;
                self.failed.insert(*id, ticket);
            }
        }
        self.past.insert(ticket, past);
        if self.plain_successes.len() > MOST_PLAIN_SUCCESSES {
            self.plain_successes.pop_front().and_then(|oldest| self.past.remove(&oldest));
        }
    }
}
