//! One attempt of one task, from its setup to the end of its processes.

use super::events::EventLog;
use super::outputs::Outputs;
use crate::files::{NO_ACCESS, Untouched, at};
use crate::pipes::LARGEST_PIPE;
use crate::process::{self, Child, Group, Stdio};
use crate::sys::{self, CHUNK};
use crate::variables::Environment;
use crate::wakeup::Wakeup;
use alloc::ffi::CString;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::mem::MaybeUninit;
use core::time::Duration;
use rustix::fd::{AsFd, AsRawFd, OwnedFd};
use rustix::io::{Errno, fcntl_dupfd_cloexec};
use rustix::pipe::PipeFlags;
use rustix::process::{Pid, Signal, WaitStatus};
use towline_protocol::launch::Launch;
use towline_protocol::work::{self, Assignment, EventKind, Ticket};
use towline_protocol::{Exit, Problem, ProblemKind, Report};

const NO_CODE: u8 = 125;
const KILLED: u8 = 128 + Signal::KILL.as_raw() as u8;
/// A longer line comes in pieces, as it does from a container's log.
const LONGEST_PIECE: usize = 2 << 20;

/// What becomes of output at present.
#[derive(Clone, Copy, PartialEq)]
pub enum Room {
    Keep,
    /// The command is held back until its client has caught up.
    Wait,
    Drop,
}

enum Stage {
    Waiting,
    SettingUp(Child),
    /// Its agent leaves a report in this file.
    Running(Child, OwnedFd),
    /// Its first process is gone, and its others and the rest of its output are not.
    Ending,
    Ended,
}

/// What the worker starts an attempt with.
pub struct Start<'a> {
    pub job: &'a str,
    pub assignment: &'a Assignment,
    pub command: &'a [CString],
    pub environment: Result<Environment, String>,
    pub needs_setup: bool,
    /// How often the kernel has killed one of the container's processes for memory.
    pub memory_kills: u64,
}

pub struct Attempt {
    pub ticket: Ticket,
    pub index: Option<u32>,
    /// Whether its worker's end has cut it short, so that its own end says nothing.
    pub is_cut_short: bool,
    stage: Stage,
    /// Stdout and stderr share it, so that their order is kept.
    pipe: Option<OwnedFd>,
    unfinished_line: Vec<u8>,
    dropped: u64,
    outputs: Outputs,
    report: Report,
    deadline: Option<Duration>,
    timed_out: bool,
    kill_at: Option<Duration>,
    memory_kills: u64,
}

fn words<'a>(words: impl IntoIterator<Item = &'a str>) -> impl Iterator<Item = CString> {
    words.into_iter().map(|word| CString::new(word).unwrap_or_default())
}

fn not_started(error: Errno) -> Problem {
    Problem::new(ProblemKind::Start, &process::cannot_start(error).error)
}

fn in_files(Exit { code, error }: Exit) -> Problem {
    Problem::new(if code == NO_ACCESS { ProblemKind::Access } else { ProblemKind::Files }, &error)
}

impl Attempt {
    pub fn new(ticket: Ticket, index: Option<u32>, deadline: Option<Duration>) -> Self {
        Self {
            ticket,
            index,
            is_cut_short: false,
            stage: Stage::Waiting,
            pipe: None,
            unfinished_line: Vec::new(),
            dropped: 0,
            outputs: Outputs::default(),
            report: Report::default(),
            deadline,
            timed_out: false,
            kill_at: None,
            memory_kills: 0,
        }
    }

    pub fn is_waiting(&self) -> bool {
        matches!(self.stage, Stage::Waiting)
    }

    pub fn runs_command(&self) -> bool {
        matches!(self.stage, Stage::Running(..))
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.stage, Stage::Ended)
    }

    pub fn untouched(&self) -> &[Untouched] {
        &self.outputs.untouched
    }

    fn child(&self) -> Option<&Child> {
        match &self.stage {
            Stage::SettingUp(child) | Stage::Running(child, _) => Some(child),
            _ => None,
        }
    }

    pub fn has_process(&self, id: Pid) -> bool {
        self.child().is_some_and(|child| child.id == id)
    }

    pub fn fail(&mut self, problem: Problem) {
        self.report = Report { code: NO_CODE, problem: Some(problem), ..Report::default() };
        self.stage = Stage::Ending;
    }

    /// Starts its setup if that is needed, and else its command.
    pub fn start(&mut self, start: Start<'_>, events: &mut EventLog) {
        self.memory_kills = start.memory_kills;
        match self.next_stage(start) {
            Ok(stage) => self.stage = stage,
            Err(problem) => self.fail(problem),
        }
        if matches!(self.stage, Stage::Running(..)) {
            events.add(self.ticket, EventKind::Started);
        }
    }

    fn next_stage(&mut self, start: Start<'_>) -> Result<Stage, Problem> {
        let Start { job, assignment, .. } = start;
        let environment = start.environment.map_err(|error| Problem::new(ProblemKind::Files, &error))?;
        let mut folder = match &assignment.folder {
            Some(folder) => folder.as_bytes().to_vec(),
            None => rustix::process::getcwd([]).map_err(not_started)?.into_bytes(),
        };
        if let Some(script) = assignment.setup.as_deref().filter(|_| start.needs_setup) {
            let command: Vec<_> = words(["/bin/sh", "-c", script]).collect();
            return self.spawn(&command, &environment, &folder).map(Stage::SettingUp).map_err(not_started);
        }
        if !assignment.outputs.is_empty() {
            let own = work::folder_of(job, self.ticket).into_bytes();
            if self.outputs.prepare(assignment, self.index.is_some(), &folder, &own).map_err(in_files)? {
                folder = own;
            }
        }
        let report = rustix::fs::memfd_create("report", rustix::fs::MemfdFlags::CLOEXEC).map_err(not_started)?;
        let worker = rustix::process::getpid().as_raw_pid();
        let launch = Launch {
            report: Some(format!("/proc/{worker}/fd/{}", report.as_raw_fd())),
            local: Some(work::socket_of(job, self.ticket)),
            stdin: assignment.stdin,
            tty: assignment.tty,
            attached: assignment.attached,
            ..Launch::default()
        }
        .words();
        let mut command: Vec<_> = words(["/proc/self/exe"]).chain(words(launch.iter().map(String::as_str))).collect();
        match &assignment.command[..] {
            [] => command.extend_from_slice(start.command),
            own => command.extend(words(own.iter().map(String::as_str))),
        }
        Ok(Stage::Running(self.spawn(&command, &environment, &folder).map_err(not_started)?, report))
    }

    fn spawn(&mut self, command: &[CString], environment: &Environment, folder: &[u8]) -> rustix::io::Result<Child> {
        let (reader, writer) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
        sys::set_nonblocking(&reader)?;
        let stdio = Stdio { streams: [None, Some(fcntl_dupfd_cloexec(&writer, 0)?), Some(writer)], is_terminal: false };
        self.pipe = Some(reader);
        Child::spawn_program(&stdio, Group::Own, || match rustix::process::chdir(folder) {
            Ok(()) => process::execute(command, environment),
            Err(error) => at(folder)(error),
        })
    }

    /// Takes in the end of its first process. After a setup that has succeeded, it gives the pipe, which whatever the
    /// setup has left running may still write to.
    pub fn reaped(&mut self, status: WaitStatus, memory_kills: u64, events: &mut EventLog) -> Option<OwnedFd> {
        let was_stopped = self.report.was_stopped;
        let mut pipe_of_setup = None;
        match core::mem::replace(&mut self.stage, Stage::Ending) {
            Stage::SettingUp(_) if was_stopped => self.report.code = 128 + Signal::TERM.as_raw() as u8,
            Stage::SettingUp(child) => match child.exit(status) {
                Exit { code: 0, .. } => {
                    for _ in 0..LARGEST_PIPE / CHUNK {
                        self.read(Room::Keep, events);
                    }
                    self.end_output(events);
                    pipe_of_setup =
                        self.pipe.take().or_else(|| sys::open("/dev/null", rustix::fs::OFlags::RDONLY).ok());
                    self.stage = Stage::Waiting;
                }
                Exit { code, error } => {
                    let cause = if error.is_empty() { format!("it exited with code {code}") } else { error };
                    self.fail(Problem::new(ProblemKind::Setup, &cause));
                }
            },
            Stage::Running(child, report) => {
                let Exit { code, error } = child.exit(status);
                let report = Report::parse(&String::from_utf8_lossy(&sys::read_some(report, CHUNK)));
                self.report = report.unwrap_or(Report { code, ..Report::default() });
                if !error.is_empty() {
                    self.fail(Problem::new(ProblemKind::Start, &error));
                }
            }
            _ => {}
        }
        self.report.was_stopped = was_stopped;
        // Other attempts share the container, so only one that was killed can be told to be the victim.
        let may_be_victim = self.report.code == KILLED || self.report.problem.is_some();
        self.report.was_out_of_memory = may_be_victim && memory_kills > self.memory_kills;
        pipe_of_setup
    }

    /// Sends SIGTERM, and SIGKILL after `grace` seconds.
    pub fn stop(&mut self, grace: u64, now: Duration) {
        if self.report.was_stopped || matches!(self.stage, Stage::Ending | Stage::Ended) {
            return;
        }
        self.report.was_stopped = true;
        self.kill_at = Some(now.saturating_add(Duration::from_secs(grace)));
        match self.child() {
            Some(child) => {
                child.signal_group(Signal::TERM);
                child.signal_group(Signal::CONT);
            }
            None => {
                self.report.code = 128 + Signal::TERM.as_raw() as u8;
                self.stage = Stage::Ending;
            }
        }
    }

    /// Does what time and its output have made due. It does not end while processes that were left behind live.
    pub fn advance(&mut self, grace: u64, room: Room, has_strays: bool, events: &mut EventLog, now: Duration) {
        if self.deadline.take_if(|deadline| *deadline <= now).is_some() && !self.report.was_stopped {
            self.stop(grace, now);
            self.timed_out = self.report.was_stopped;
        }
        if let (Some(_), Some(child)) = (self.kill_at.take_if(|kill_at| *kill_at <= now), self.child()) {
            child.signal(Signal::KILL);
        }
        let is_drained = self.read(room, events);
        if matches!(self.stage, Stage::Ending) && is_drained && !has_strays {
            self.end_output(events);
            self.pipe = None;
            self.stage = Stage::Ended;
            if !self.is_cut_short {
                events.add(self.ticket, EventKind::Ended { report: self.report.clone(), timed_out: self.timed_out });
            }
        }
    }

    /// Reads once, and says whether there was nothing.
    fn read(&mut self, room: Room, events: &mut EventLog) -> bool {
        let Some(pipe) = &self.pipe else { return true };
        if room == Room::Wait {
            return false;
        }
        let mut buffer = [const { MaybeUninit::uninit() }; CHUNK];
        let bytes = match rustix::io::read(pipe, &mut buffer) {
            Ok((bytes, _)) if !bytes.is_empty() => bytes,
            Err(Errno::AGAIN) => return true,
            Ok(_) | Err(_) => {
                self.pipe = None;
                return true;
            }
        };
        let held = self.unfinished_line.len();
        self.unfinished_line.extend_from_slice(bytes);
        let whole = match bytes.iter().rposition(|byte| *byte == b'\n') {
            Some(newline) => held + newline + 1,
            None if self.unfinished_line.len() >= LONGEST_PIECE => self.unfinished_line.len(),
            None => return false,
        };
        let rest = self.unfinished_line.split_off(whole);
        if room == Room::Drop {
            self.dropped += whole as u64;
        } else {
            self.end_output(events);
        }
        self.unfinished_line = rest;
        false
    }

    fn end_output(&mut self, events: &mut EventLog) {
        if self.dropped > 0 {
            events.add(self.ticket, EventKind::Dropped(core::mem::take(&mut self.dropped)));
        }
        if !self.unfinished_line.is_empty() {
            events.add(self.ticket, EventKind::Output(core::mem::take(&mut self.unfinished_line)));
        }
    }

    pub fn wake<'a>(&'a self, room: Room, has_strays: bool, wakeup: &mut Wakeup<'a>) {
        for time in self.deadline.into_iter().chain(self.kill_at) {
            wakeup.at(time);
        }
        match &self.pipe {
            Some(_) if room == Room::Wait => {}
            _ if matches!(self.stage, Stage::Ending) && !has_strays => wakeup.at_once(),
            Some(pipe) => wakeup.when_readable(pipe.as_fd()),
            None => {}
        }
    }
}
