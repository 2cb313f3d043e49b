//! What a worker has of one job: its attempts, and its events.

use super::attempt::{Attempt, Room};
use super::events::EventLog;
use alloc::string::String;
use alloc::vec::Vec;
use core::time::Duration;
use towline_protocol::work::{Assignment, EventKind, Ticket};

/// The most events that are kept for a client. They count towards the container's memory.
pub const LARGEST_BACKLOG: u64 = 16 << 20;
/// With a client that is there, there is no need for that many.
const BACKLOG_WHILE_CONNECTED: u64 = 2 << 20;
/// How long a command is held back for a client that may only have lost its connection.
const PATIENCE: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct DealtJob {
    pub id: String,
    /// The one session whose orders count.
    pub session: u128,
    pub is_connected: bool,
    /// Whether that session deals tasks, and does not only ask what has happened.
    pub is_dealing: bool,
    pub last_connected: Duration,
    pub assignment: Option<Assignment>,
    /// Those that run, and those whose outputs are yet to be fetched.
    pub attempts: Vec<Attempt>,
    pub events: EventLog,
    last_ticket: Option<Ticket>,
}

impl DealtJob {
    pub fn new(id: String) -> Self {
        Self { id, ..Self::default() }
    }

    /// Whether it has the worker to itself.
    pub fn is_active(&self) -> bool {
        self.is_connected || !self.attempts.is_empty()
    }

    pub fn is_running(&self) -> bool {
        self.attempts.iter().any(|attempt| !attempt.has_ended())
    }

    pub fn grace(&self) -> u64 {
        self.assignment.as_ref().map_or(0, |assignment| assignment.grace)
    }

    /// Takes an attempt, unless it has had it before.
    pub fn take(&mut self, attempt: Attempt, is_ending: bool) {
        let ticket = attempt.ticket;
        if self.attempts.iter().any(|held| held.ticket == ticket) {
            return;
        }
        if self.last_ticket >= Some(ticket) {
            self.events.add(ticket, EventKind::Forgotten);
        } else if is_ending {
            self.events.add(ticket, EventKind::Declined);
        } else {
            self.last_ticket = Some(ticket);
            self.attempts.push(attempt);
        }
    }

    pub fn stop(&mut self, now: Duration) {
        let grace = self.grace();
        for attempt in &mut self.attempts {
            attempt.stop(grace, now);
        }
    }

    pub fn room(&self, now: Duration) -> Room {
        match self.events.size() {
            BACKLOG_WHILE_CONNECTED.. if self.is_connected => Room::Wait,
            LARGEST_BACKLOG.. if now < self.last_connected + PATIENCE => Room::Wait,
            LARGEST_BACKLOG.. => Room::Drop,
            _ => Room::Keep,
        }
    }

    pub fn advance(&mut self, has_strays: bool, now: Duration) {
        let (grace, room) = (self.grace(), self.room(now));
        for attempt in &mut self.attempts {
            attempt.advance(grace, room, has_strays, &mut self.events, now);
        }
        if self.assignment.as_ref().is_none_or(|assignment| assignment.outputs.is_empty()) {
            self.attempts.retain(|attempt| !attempt.has_ended());
        }
    }
}
