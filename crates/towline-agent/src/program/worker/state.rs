//! Takes a worker from its first order to its end.

use super::attempt::{Attempt, Start};
use super::events::EventLog;
use super::job::{DealtJob, LARGEST_BACKLOG};
use super::strays;
use crate::files::Untouched;
use crate::sys::CHUNK;
use crate::usage::Meter;
use crate::variables::{Environment, Table};
use crate::wakeup::Wakeup;
use alloc::ffi::CString;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::time::Duration;
use rustix::fd::{AsFd, OwnedFd};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitStatus};
use towline_protocol::launch::{Launch, NO_CLIENT_CODE};
use towline_protocol::work::{Backlog, HeldAttempt, Order, WorkerState};
use towline_protocol::{Problem, ProblemKind, Refusal};

/// However short its idle time, a worker waits this long for its first work, and a warm one for no other job.
const FIRST_WAIT: Duration = Duration::from_secs(30);
/// How long one that is ending stays for a client to take its last events, at least and at most.
const SHORTEST_FAREWELL: Duration = Duration::from_millis(200);
const LONGEST_FAREWELL: Duration = Duration::from_secs(5);
const STRAY_POLL: Duration = Duration::from_millis(2);
/// How many jobs a warm worker keeps the events of, if nobody has come for them.
const MOST_JOBS: usize = 64;

/// How a worker's container ends.
#[derive(Clone)]
pub struct Ending {
    pub code: u8,
    pub problem: Option<Problem>,
}

pub struct Worker {
    command: Vec<CString>,
    environment: Environment,
    table_path: Option<String>,
    /// Read for the first task.
    table: Option<Result<Table, String>>,
    /// For a warm pod, which takes one job after another: the job that it was started for.
    first_job: Option<String>,
    idle: Duration,
    jobs: Vec<DealtJob>,
    /// Since when it has been ready, and has had nothing to do.
    idle_since: Option<Duration>,
    has_had_work: bool,
    /// The pipe of a setup that a job has brought, once that has succeeded.
    setup_output: Option<Option<OwnedFd>>,
    /// What a setup has left running.
    services: Vec<Pid>,
    has_strays: bool,
    /// With the time at which it last had something to tell.
    ending: Option<(Ending, Duration)>,
}

impl Worker {
    /// None unless the agent is to be one.
    pub fn new(launch: &Launch, command: &[CString], environment: &Environment) -> Option<Self> {
        Some(Self {
            idle: Duration::from_secs(launch.idle?),
            command: command.into(),
            environment: environment.clone(),
            table_path: launch.tasks.clone(),
            table: None,
            first_job: launch.warm_for.clone(),
            jobs: Vec::new(),
            idle_since: None,
            has_had_work: false,
            setup_output: None,
            services: Vec::new(),
            has_strays: false,
            ending: None,
        })
    }

    /// Says that its files are there, and its own setup is done.
    pub fn become_ready(&mut self, now: Duration) {
        self.idle_since = Some(now);
        self.services = strays::children();
    }

    pub fn is_ready(&self) -> bool {
        self.idle_since.is_some() && self.ending.is_none()
    }

    pub fn state(&self, now: Duration) -> WorkerState {
        let busy_job = self.jobs.iter().find(|job| job.is_active());
        let name = |job: &DealtJob| job.assignment.as_ref().map(|own| own.name.clone()).unwrap_or_default();
        WorkerState {
            is_ready: self.is_ready(),
            busy_with: busy_job.map(name),
            idle: self.idle.as_secs(),
            idle_left: self.idle_until().map_or(self.idle, |until| until.saturating_sub(now)).as_secs(),
            running: Vec::new(),
        }
    }

    /// The same with its running attempts, which change too often to be told in a job's own session.
    pub fn full_state(&self, now: Duration) -> WorkerState {
        let mut state = self.state(now);
        for job in &self.jobs {
            let held =
                |attempt: &Attempt| HeldAttempt { job: job.id.clone(), ticket: attempt.ticket, index: attempt.index };
            state.running.extend(job.attempts.iter().filter(|attempt| attempt.runs_command()).map(held));
        }
        state
    }

    fn idle_until(&self) -> Option<Duration> {
        let wait = if self.has_had_work { self.idle } else { self.idle.max(FIRST_WAIT) };
        Some(self.idle_since?.saturating_add(wait))
    }

    pub fn command(&self) -> &[CString] {
        &self.command
    }

    /// The placeholders among the outputs that may be fetched now.
    pub fn untouched(&self) -> impl Iterator<Item = &Untouched> {
        self.jobs.iter().flat_map(|job| &job.attempts).flat_map(Attempt::untouched)
    }

    /// Makes `session` the one for the job with this id. With `is_new`, the worker need not have heard of that.
    pub fn open(
        &mut self,
        id: &str,
        is_new: bool,
        session: u128,
        position: u64,
        now: Duration,
    ) -> Result<Backlog, Refusal> {
        if !self.jobs.iter().any(|job| job.id == id) {
            let is_reserved = !self.has_had_work
                && self.first_job.as_ref().is_some_and(|first| first != id)
                && self.idle_since.is_none_or(|since| now < since + FIRST_WAIT);
            if !is_new {
                return Err(Refusal::Expired);
            }
            if is_reserved || self.ending.is_some() || self.jobs.iter().any(DealtJob::is_active) {
                return Err(Refusal::NotNow);
            }
            while self.jobs.len() >= MOST_JOBS
                || self.jobs.iter().skip(1).map(|job| job.events.size()).sum::<u64>() > LARGEST_BACKLOG
            {
                self.jobs.remove(0);
            }
            self.jobs.push(DealtJob::new(id.into()));
        }
        let job = self.jobs.iter_mut().find(|job| job.id == id).ok_or(Refusal::Expired)?;
        job.session = session;
        job.is_connected = true;
        job.is_dealing = false;
        Ok(job.events.backlog(position))
    }

    /// The events of the session's job; none once the job is over, or has a later session.
    pub fn events_for(&self, session: u128) -> Option<&EventLog> {
        self.jobs.iter().find(|job| job.session == session).map(|job| &job.events)
    }

    pub fn note_connection(&mut self, session: u128, is_connected: bool, now: Duration) {
        let Some(job) = self.jobs.iter_mut().find(|job| job.session == session) else { return };
        if core::mem::replace(&mut job.is_connected, is_connected) {
            job.last_connected = now;
        }
    }

    /// Says that a client has a process of its own here, which counts as work.
    pub fn note_use(&mut self, now: Duration) {
        self.has_had_work = true;
        self.idle_since = self.idle_since.and(Some(now));
    }

    pub fn obey(&mut self, session: u128, order: Order, now: Duration) {
        let Some(position) = self.jobs.iter().position(|job| job.session == session) else { return };
        let job = &mut self.jobs[position];
        match order {
            Order::Assign(assignment) => {
                self.idle = assignment.idle.map_or(self.idle, Duration::from_secs);
                job.assignment = Some(assignment);
                job.is_dealing = true;
            }
            Order::Start { ticket, index, deadline } => {
                let deadline = deadline.map(|allowed| now.saturating_add(Duration::from_millis(allowed)));
                job.take(Attempt::new(ticket, index, deadline), self.ending.is_some());
            }
            Order::Stop => job.stop(now),
            Order::KeepOutputs(tickets) => {
                job.attempts.retain(|attempt| !attempt.has_ended() || tickets.contains(&attempt.ticket));
            }
            Order::Forget(position) => job.events.forget(position),
            Order::Finish | Order::Dismiss(_) => {
                self.has_strays |= self.jobs.remove(position).is_running();
                self.note_use(now);
                if let Order::Dismiss(code) = order {
                    self.ending.get_or_insert((Ending { code, problem: None }, now));
                }
            }
        }
    }

    /// Takes in the end of any child of the agent's.
    pub fn reaped(&mut self, id: Pid, status: WaitStatus, meter: &Meter) {
        self.services.retain(|service| *service != id);
        for DealtJob { attempts, events, .. } in &mut self.jobs {
            let Some(attempt) = attempts.iter_mut().find(|attempt| attempt.has_process(id)) else { continue };
            match attempt.reaped(status, meter.memory_kills(), events) {
                Some(pipe) => {
                    self.setup_output = Some(Some(pipe));
                    self.services = strays::children();
                }
                None => self.has_strays = true,
            }
        }
    }

    /// Stops all attempts, since the pod is being stopped.
    pub fn stop(&mut self, now: Duration) {
        let code = 128 + Signal::TERM.as_raw() as u8;
        self.ending.get_or_insert((Ending { code, problem: None }, now));
        for job in &mut self.jobs {
            for attempt in &mut job.attempts {
                attempt.is_cut_short = true;
            }
            job.stop(now);
        }
    }

    /// Does what is due, and gives its ending once that has come. `is_wanted` knows the agent's other children.
    pub fn advance(&mut self, meter: &Meter, is_wanted: impl Fn(Pid) -> bool, now: Duration) -> Option<Ending> {
        if self.has_strays {
            let is_attempt = |id| self.jobs.iter().flat_map(|job| &job.attempts).any(|own| own.has_process(id));
            self.has_strays = strays::kill(|id| is_attempt(id) || self.services.contains(&id) || is_wanted(id));
        }
        if let Some(pipe) = &mut self.setup_output {
            let has_closed =
                |pipe: &mut OwnedFd| !matches!(rustix::io::read(pipe, &mut [0; CHUNK]), Ok(1..) | Err(Errno::AGAIN));
            pipe.take_if(has_closed);
        }
        let was_busy = self.is_busy();
        self.start_attempts(meter);
        for job in &mut self.jobs {
            job.advance(self.has_strays, now);
        }
        if was_busy {
            self.note_use(now);
        }
        if self.idle_until().is_some_and(|until| now >= until) && !was_busy {
            let ending = self.idle_ending();
            self.ending.get_or_insert((ending, now));
        }
        self.due_ending(now)
    }

    fn is_busy(&self) -> bool {
        let is_warm = self.first_job.is_some();
        self.jobs.iter().any(|job| job.is_running() || (job.is_connected && (is_warm || !job.attempts.is_empty())))
    }

    /// A worker that its job's client has left must not count as a success.
    fn idle_ending(&self) -> Ending {
        if self.first_job.is_some() || self.jobs.iter().any(|job| job.is_connected && job.is_dealing) {
            return Ending { code: 0, problem: None };
        }
        let text = format!("it waited for {}s", self.idle.as_secs());
        Ending { code: NO_CLIENT_CODE, problem: Some(Problem::new(ProblemKind::Unattended, &text)) }
    }

    fn due_ending(&mut self, now: Duration) -> Option<Ending> {
        let (ending, since) = self.ending.as_mut()?;
        if self.jobs.iter().any(DealtJob::is_running) {
            *since = now;
            return None;
        }
        let has_news = self.jobs.iter().any(|job| job.is_connected && job.events.size() > 0);
        let farewell = if has_news { LONGEST_FAREWELL } else { SHORTEST_FAREWELL };
        (now >= *since + farewell).then(|| ending.clone())
    }

    /// The job whose attempts may be started now. One at a time has any that run.
    fn turn(&self) -> Option<usize> {
        let has_started = |job: &DealtJob| job.attempts.iter().any(|attempt| !attempt.is_waiting());
        let turn = self.jobs.iter().position(has_started).or_else(|| self.jobs.iter().position(DealtJob::is_running));
        turn.filter(|_| self.is_ready() && !self.has_strays)
    }

    fn start_attempts(&mut self, meter: &Meter) {
        let Some(turn) = self.turn() else { return };
        let DealtJob { id, assignment, attempts, events, .. } = &mut self.jobs[turn];
        for attempt in attempts.iter_mut().filter(|attempt| attempt.is_waiting()) {
            let Some(assignment) = assignment else {
                attempt.fail(Problem::new(ProblemKind::Unattended, "it went away before it had sent the command"));
                continue;
            };
            let mut environment = self.environment.clone();
            environment.add_all(&assignment.variables);
            let mut added = Ok(());
            if let Some(index) = attempt.index {
                environment
                    .add_all(&["TOWLINE_INDEX", "JOB_COMPLETION_INDEX"].map(|name| (name.into(), index.to_string())));
                if let Some(path) = &self.table_path {
                    let table = self.table.get_or_insert_with(|| Table::read(path, |_| true));
                    let row = table.as_ref().map_err(String::clone).and_then(|table| table.row(index));
                    added = row.map(|row| environment.add_all(&row));
                }
            }
            let start = Start {
                job: id,
                assignment,
                command: &self.command,
                environment: added.map(|()| environment),
                needs_setup: self.setup_output.is_none(),
                memory_kills: meter.memory_kills(),
            };
            attempt.start(start, events);
        }
    }

    pub fn wake<'a>(&'a self, now: Duration, wakeup: &mut Wakeup<'a>) {
        for job in &self.jobs {
            for attempt in &job.attempts {
                attempt.wake(job.room(now), self.has_strays, wakeup);
            }
        }
        if let Some(Some(pipe)) = &self.setup_output {
            wakeup.when_readable(pipe.as_fd());
        }
        if self.turn().is_some_and(|turn| self.jobs[turn].attempts.iter().any(Attempt::is_waiting)) {
            wakeup.at_once();
        }
        if self.has_strays {
            wakeup.at(now + STRAY_POLL);
        }
        // The agent's samples wake it often enough for the rest.
        if self.ending.is_some() {
            wakeup.at(now + SHORTEST_FAREWELL / 4);
        }
    }
}
