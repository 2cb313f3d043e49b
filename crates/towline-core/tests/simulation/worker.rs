//! A worker as the dealing sees it: it takes orders over a connection that may be cut, and keeps its events.

use std::collections::VecDeque;
use towline_core::dealing::{WorkerId, WorkerPod};
use towline_protocol::Report;
use towline_protocol::work::{Event, EventKind, Order, Ticket};

/// One run of a task's command, as it really went.
pub struct Run {
    pub task: u32,
    /// None while it runs, and if it was cut short.
    pub code: Option<u8>,
    pub is_over: bool,
    /// Whether its worker was lost before its end was stored.
    pub is_lost: bool,
}

pub struct Connection {
    pub worker: WorkerId,
    pub orders: VecDeque<Order>,
    /// How many events the client has been given.
    pub position: usize,
}

struct Attempt {
    ticket: Ticket,
    run: usize,
    is_stopped: bool,
}

#[derive(Default)]
pub struct Worker {
    pub pod: WorkerPod,
    pub connection: Option<Connection>,
    pub is_gone: bool,
    /// Whether the present client knows that it is gone.
    pub is_known_gone: bool,
    pub events: Vec<Event>,
    /// How many of those it has been told to forget.
    pub forgotten: usize,
    running: Vec<Attempt>,
    /// The attempts that have ended, and whose outputs it keeps.
    pub kept: Vec<Ticket>,
    /// The runs whose last events are at these positions.
    ends: Vec<(usize, usize)>,
    last_ticket: Option<Ticket>,
}

impl Worker {
    pub fn new(number: usize) -> Self {
        let pod = WorkerPod { uid: format!("uid-{number}"), name: format!("pod-{number}"), ..WorkerPod::default() };
        Self { pod, ..Self::default() }
    }

    pub fn load(&self) -> usize {
        self.running.len()
    }

    fn tell(&mut self, ticket: Ticket, kind: EventKind) {
        self.events.push(Event { ticket, time: 1, kind });
    }

    /// Takes its next order, and gives the task that it has started, if any.
    pub fn obey(&mut self, runs: &mut Vec<Run>) -> Option<u32> {
        match self.connection.as_mut()?.orders.pop_front()? {
            Order::Start { ticket, .. }
                if self.kept.contains(&ticket) || self.running.iter().any(|it| it.ticket == ticket) => {}
            Order::Start { ticket, .. } if self.last_ticket >= Some(ticket) => self.tell(ticket, EventKind::Forgotten),
            Order::Start { ticket, index, .. } => {
                self.last_ticket = Some(ticket);
                self.running.push(Attempt { ticket, run: runs.len(), is_stopped: false });
                self.tell(ticket, EventKind::Started);
                self.tell(ticket, EventKind::Output(format!("{}\n", runs.len()).into()));
                runs.push(Run { task: index?, code: None, is_over: false, is_lost: false });
                return index;
            }
            Order::Stop => self.running.iter_mut().for_each(|attempt| attempt.is_stopped = true),
            Order::KeepOutputs(tickets) => self.kept.retain(|ticket| tickets.contains(ticket)),
            Order::Forget(position) => self.forgotten = self.forgotten.max(position as usize),
            order => panic!("the dealing gave {order:?}"),
        }
        None
    }

    /// Ends one of its attempts with `code`, unless that was told to stop.
    pub fn end_one(&mut self, random: &mut fastrand::Rng, code: u8, keeps_outputs: bool, runs: &mut [Run]) {
        if self.running.is_empty() {
            return;
        }
        let Attempt { ticket, run, is_stopped } = self.running.swap_remove(random.usize(..self.running.len()));
        (runs[run].code, runs[run].is_over) = ((!is_stopped).then_some(code), true);
        // A command that is stopped may exit with 0.
        let report = Report { code, was_stopped: is_stopped, ..Report::default() };
        self.ends.push((self.events.len(), run));
        self.tell(ticket, EventKind::Ended { report, timed_out: false });
        self.kept.extend(keeps_outputs.then_some(ticket));
    }

    pub fn evict(&mut self, runs: &mut [Run]) {
        let unsafe_ends = self.ends.iter().filter(|(position, _)| *position >= self.forgotten || !self.kept.is_empty());
        for run in self.running.drain(..).map(|attempt| attempt.run).chain(unsafe_ends.map(|(_, run)| *run)) {
            (runs[run].is_over, runs[run].is_lost) = (true, true);
        }
        (self.is_gone, self.connection) = (true, None);
    }
}
