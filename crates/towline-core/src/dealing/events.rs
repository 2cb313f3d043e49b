//! What the events of a worker's attempts mean for their tasks.

use super::change::{Change, Outcome, Sequel, TaskId, WorkerId};
use super::dealer::Dealing;
use super::ledger::Held;
use super::verdicts;
use crate::output::{Gap, Output, Records, Source};
use crate::status::{Notice, State, Verdict};
use jiff::Timestamp;
use towline_protocol::work::{Event, EventKind, Order, Ticket};

impl Dealing {
    /// Takes in a worker's next events, which go up to `position`. Those of attempts that it does not hold are left out.
    pub fn take_events(&mut self, id: WorkerId, events: Vec<Event>, position: u64, now: Timestamp) {
        for Event { ticket, time, kind } in events {
            let is_open = |held: &&Held| held.worker == id && held.exit.is_none();
            let Some(held) = self.ledger.held.get(&ticket).filter(is_open).cloned() else { continue };
            let at = Timestamp::from_nanosecond(time.into()).unwrap_or(now);
            match kind {
                EventKind::Started => {
                    self.record(Change::Started(ticket, at));
                    self.step.started.push(self.attempt(ticket, &held));
                }
                EventKind::Output(bytes) => self.add_output(&held, &bytes, at),
                EventKind::Dropped(bytes) => {
                    let cause = format!("no client was attached, so its pod dropped {bytes} bytes");
                    self.step.gaps.push(Gap::new(&self.source(&held), at, at, true, &cause));
                }
                EventKind::Ended { report, timed_out } => {
                    if report.dropped_bytes > 0 {
                        let lost = format!("at least {} bytes of its stdout were dropped", report.dropped_bytes);
                        self.step.notices.push(Notice::warning(format!("its client had gone, so {lost}")));
                    }
                    let deadline = timed_out.then(|| self.deadline_verdict(now));
                    let outcome = verdicts::of_report(&self.ledger.workers[&id].pod, report, deadline, at);
                    self.exit(ticket, &held, outcome);
                }
                EventKind::Declined => {
                    self.record(Change::Returned(ticket));
                    self.set_ready(id, false);
                }
                EventKind::Forgotten => {
                    self.end(ticket, Outcome::without_code(verdicts::unrecorded(), at), Sequel::None)
                }
            }
        }
        self.record(Change::Read(id, position));
        self.step.orders.push((id, Order::Forget(position)));
    }

    fn deadline_verdict(&mut self, now: Timestamp) -> Verdict {
        self.keep_deadline(now);
        match (self.rules.task_deadline, self.rules.deadline) {
            (Some(seconds), _) if self.ledger.stop.is_none() => verdicts::past_task_deadline(seconds),
            (_, Some((_, seconds))) => {
                // The worker's clock may be a little faster.
                self.stop(verdicts::past_job_deadline(seconds));
                verdicts::stopped()
            }
            _ => verdicts::stopped(),
        }
    }

    fn source(&self, held: &Held) -> Source {
        let pod = &self.ledger.workers[&held.worker].pod;
        Source {
            job: self.job.clone(),
            pod: pod.name.clone(),
            container: pod.container.clone(),
            attempt: self.ledger.tasks[held.task as usize].attempts + 1,
            index: self.index_of(held.task),
            interleaved: self.ledger.tasks.len() > 1,
            shares_pod: self.indexes.is_some(),
            ..Source::default()
        }
    }

    fn add_output(&mut self, held: &Held, bytes: &[u8], at: Timestamp) {
        if self.tells_of_setup && held.started_at.is_none() {
            return self.step.notices.extend(String::from_utf8_lossy(bytes).lines().map(Notice::info));
        }
        let mut records = Records::default();
        for line in bytes.split_inclusive(|byte| *byte == b'\n') {
            records.push(at, line);
        }
        self.step.output.push(Output::new(self.source(held), records));
    }

    pub(super) fn sequel(&self, task: TaskId, outcome: &Outcome) -> Sequel {
        match outcome.failure.as_deref() {
            None => Sequel::None,
            Some(Verdict { state: State::Cancelled, .. }) => Sequel::Repeat,
            Some(failure) if self.rules.survives_disruptions && verdicts::is_disruption(failure) => Sequel::Repeat,
            Some(_) if self.ledger.tasks[task as usize].retries_used < self.rules.retries => Sequel::Retry,
            Some(_) => Sequel::None,
        }
    }

    fn exit(&mut self, ticket: Ticket, held: &Held, outcome: Outcome) {
        let sequel = self.sequel(held.task, &outcome);
        let is_last = sequel == Sequel::None || self.is_stopping();
        if self.rules.fetches && is_last && outcome.code.is_some() && held.started_at.is_some() {
            self.record(Change::Exited(ticket, outcome));
            self.step.to_fetch.push(self.attempt(ticket, held));
        } else {
            self.end(ticket, outcome, sequel);
        }
    }

    /// Takes in that an attempt's outputs are in place, or why not. A command that has succeeded is not run again
    /// for their sake.
    pub fn fetched(&mut self, ticket: Ticket, problem: Option<String>) {
        let Some(Held { task, exit: Some(mut outcome), .. }) = self.ledger.held.get(&ticket).cloned() else { return };
        let sequel = self.sequel(task, &outcome);
        match (problem, &outcome.failure, self.index_of(task)) {
            (Some(problem), None, _) => outcome.failure = Some(Box::new(verdicts::unfetched(&problem))),
            (Some(problem), Some(_), None) => self.step.notices.push(Notice::warning(problem)),
            // In an array, it would be said of most tasks that fail.
            (Some(_), Some(_), Some(_)) | (None, ..) => {}
        }
        self.end(ticket, outcome, sequel);
    }

    pub(super) fn end(&mut self, ticket: Ticket, outcome: Outcome, sequel: Sequel) {
        let Held { task, worker, .. } = self.ledger.held[&ticket];
        let is_retried = sequel == Sequel::Retry && self.indexes.is_none() && self.ready.contains_key(&worker);
        if let Some(cause) =
            outcome.failure.as_ref().and_then(|failure| failure.message.as_ref()).filter(|_| is_retried)
        {
            let next = self.ledger.tasks[task as usize].attempts + 2;
            self.step.notices.push(Notice::info(format!("{cause}; starting attempt {next}")));
        }
        self.record(Change::Ended(ticket, task, worker, outcome, sequel));
        self.update_load(worker);
        if self.rules.fetches {
            let held = self.ledger.workers[&worker].held.iter().copied().collect();
            self.step.orders.push((worker, Order::KeepOutputs(held)));
        }
    }
}
