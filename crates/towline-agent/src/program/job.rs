//! Takes the job from its files, through its setup script and its command, to the end of its output.

use crate::files::{self, NO_ACCESS, Untouched};
use crate::log::Log;
use crate::pipes::{Pipes, Route};
use crate::process::{self, Child, Group, Stdio};
use crate::stay::Stay;
use crate::sys;
use crate::usage::Meter;
use crate::variables::Environment;
use crate::wakeup::Wakeup;
use crate::worker::{Ending, Worker};
use alloc::ffi::CString;
use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::time::Duration;
use rustix::fs::OFlags;
use rustix::process::{Pid, Signal, WaitStatus};
use towline_protocol::launch::{Launch, NO_CLIENT_CODE};
use towline_protocol::{Exit, Problem, ProblemKind, Report};

const NO_CODE: u8 = 125;
const DEFAULT_PATIENCE: u64 = 120;
/// How long a command has after the hangup that tells it of its client's leaving.
const HANGUP_GRACE: Duration = Duration::from_secs(10);
/// How often to look at what no descriptor tells of.
const POLL: Duration = Duration::from_millis(2);

/// A runtime drops what it has not yet logged when the container exits. It needs about this long for each line, and
/// holds no more than it gets through in the longest wait.
const TIME_FOR_A_LINE: Duration = Duration::from_micros(100);
const LONGEST_WAIT_FOR_LINES: Duration = Duration::from_millis(200);
/// On a busy node it needs longer, which shows in how long it takes to empty the pipe. It holds this many more pipes.
const PIPES_IN_FLIGHT: u32 = 4;
const LONGEST_WAIT_FOR_THE_NODE: Duration = Duration::from_secs(5);
/// In a container that stays, a client learns of the end sooner than the log would have its last line.
const LOG_DELAY: Duration = Duration::from_millis(50);

enum Stage {
    /// Since when nothing has been heard of the sender.
    AwaitingFiles(Duration),
    Unpacking(Child),
    AwaitingClient(Duration),
    SettingUp(Child),
    Running(Child),
    /// In place of running its command once, a worker takes tasks.
    Serving,
    /// The command was stopped, and the rest of its process group gets its turn to end.
    StoppingGroup(Child),
    Draining,
    /// Since when the node has had all the output, and is emptying its pipes. It had this many lines left to log.
    AwaitingNode(Duration, u64),
    /// When the node will have logged it all.
    Flushing(Duration),
    Ended(Duration),
}

pub struct Job {
    pub launch: Launch,
    pub environment: Environment,
    pub pipes: Pipes,
    pub untouched: Vec<Untouched>,
    pub meter: Meter,
    pub report: Report,
    /// The termination message that the command has written.
    pub own_message: String,
    pub stay: Stay,
    pub has_had_client: bool,
    pub worker: Option<Worker>,
    command: Vec<CString>,
    /// The command's ends of the pipes, until it has them.
    stdio: Stdio,
    stage: Stage,
    kill_at: Option<Duration>,
}

fn open_streams(launch: &Launch) -> rustix::io::Result<(Pipes, Stdio)> {
    let stdout = Route { to_client: launch.attached, to_log: !launch.stdin };
    if launch.tty {
        Pipes::terminal(launch.stdin, stdout)
    } else if launch.local.is_some() && !launch.attached {
        // Its supervisor loses nothing, and gets both streams in their order.
        Ok(Default::default())
    } else {
        Pipes::plain(launch.stdin, stdout, Route { to_log: true, ..stdout })
    }
}

impl Job {
    pub fn start(launch: Launch, command: Vec<CString>, environment: Environment, now: Duration) -> Self {
        let mut job = Self {
            worker: Worker::new(&launch, &command, &environment),
            environment,
            pipes: Pipes::default(),
            untouched: Vec::new(),
            meter: Meter::new(launch.local.is_none(), now),
            report: Report::default(),
            own_message: String::new(),
            stay: Stay::default(),
            has_had_client: false,
            command,
            stdio: Stdio::default(),
            stage: Stage::AwaitingFiles(now),
            kill_at: None,
            launch,
        };
        if let Err((kind, exit)) = job.prepare(now) {
            job.fail(kind, NO_CODE, &exit.error);
        }
        job
    }

    fn prepare(&mut self, now: Duration) -> Result<(), (ProblemKind, Exit)> {
        let cannot_start = |error| (ProblemKind::Start, process::cannot_start(error));
        (self.pipes, self.stdio) = open_streams(&self.launch).map_err(cannot_start)?;
        if self.launch.tty {
            self.environment.add_terminal();
        }
        let added = self.environment.add_task(&self.launch);
        added.map_err(|error| (ProblemKind::Files, Exit { code: NO_CODE, error }))?;
        if let Some(path) = &self.launch.files {
            let archive = sys::open(path, OFlags::RDONLY).map_err(cannot_start)?;
            let stdio = Stdio { streams: [Some(archive), None, None], is_terminal: false };
            let unpacking = Child::spawn(&stdio, Group::Own, || files::unpack_job_files(sys::standard(0)));
            self.stage = Stage::Unpacking(unpacking.map_err(cannot_start)?);
        } else if !self.launch.awaits_files {
            self.files_unpacked(Exit::default(), now);
        }
        Ok(())
    }

    pub fn awaits_files(&self) -> bool {
        matches!(self.stage, Stage::AwaitingFiles(_))
    }

    pub fn heard_from_sender(&mut self, now: Duration) {
        if self.awaits_files() {
            self.stage = Stage::AwaitingFiles(now);
        }
    }

    pub fn files_unpacked(&mut self, exit: Exit, now: Duration) {
        let prepared = if exit.code == 0 { files::prepare_outputs(&self.launch.outputs) } else { Err(exit) };
        match prepared {
            Ok(untouched) => {
                self.untouched = untouched;
                self.stage = Stage::AwaitingClient(now);
            }
            Err(Exit { code: NO_ACCESS, error }) => self.fail(ProblemKind::Access, NO_CODE, &error),
            Err(Exit { error, .. }) => self.fail(ProblemKind::Files, NO_CODE, &error),
        }
    }

    fn spawn(&self, command: &[CString], is_setup: bool) -> rustix::io::Result<Child> {
        // A local job's supervisor signals the whole group, of which the agent is one.
        let group = if self.launch.local.is_some() && !self.launch.tty { Group::Shared } else { Group::Own };
        Child::spawn_program(&self.stdio, group, || {
            // Stdin and stdout are the command's alone: either may be a database dump.
            let redirected = if is_setup { redirect_for_setup() } else { Ok(()) };
            redirected.map_or_else(process::cannot_start, |()| process::execute(command, &self.environment))
        })
    }

    fn start_setup(&mut self, now: Duration) {
        let Some(script) = &self.launch.setup else { return self.start_command(now) };
        let command: Vec<_> = ["/bin/sh", "-c", script].iter().filter_map(|word| CString::new(*word).ok()).collect();
        match self.spawn(&command, true) {
            Ok(child) => self.stage = Stage::SettingUp(child),
            Err(error) => self.fail(ProblemKind::Setup, NO_CODE, &process::cannot_start(error).error),
        }
    }

    fn start_command(&mut self, now: Duration) {
        if let Some(worker) = &mut self.worker {
            worker.become_ready(now);
            self.stage = Stage::Serving;
            self.stdio = Stdio::default();
            return;
        }
        match self.spawn(&self.command, false) {
            Ok(child) => self.stage = Stage::Running(child),
            Err(error) => self.fail(ProblemKind::Start, NO_CODE, &process::cannot_start(error).error),
        }
        self.stdio = Stdio::default();
    }

    fn fail(&mut self, kind: ProblemKind, code: u8, text: &str) {
        self.report.problem = Some(Problem::new(kind, text));
        self.end(code);
    }

    fn end(&mut self, code: u8) {
        self.report.code = code;
        self.stdio = Stdio::default();
        self.pipes.drain();
        self.stage = Stage::Draining;
    }

    fn child(&self) -> Option<&Child> {
        match &self.stage {
            Stage::Unpacking(child) | Stage::SettingUp(child) | Stage::Running(child) | Stage::StoppingGroup(child) => {
                Some(child)
            }
            _ => None,
        }
    }

    /// Takes in the end of any child of the agent's.
    pub fn reaped(&mut self, id: Pid, status: WaitStatus, now: Duration) {
        if let Some(worker) = &mut self.worker {
            worker.reaped(id, status, &self.meter);
        }
        let Some(Exit { code, error }) = self.child().filter(|child| child.id == id).map(|child| child.exit(status))
        else {
            return;
        };
        match core::mem::replace(&mut self.stage, Stage::Draining) {
            Stage::Running(child) | Stage::SettingUp(child) if self.report.problem.is_some() => {
                child.signal_group(Signal::KILL);
                self.end(NO_CODE);
            }
            Stage::Running(_) if !error.is_empty() => self.fail(ProblemKind::Start, code, &error),
            Stage::Running(child) => {
                // A shell that is stopped leaves its command running, which may have a checkpoint to write.
                child.signal_group(if self.stay.stopped_at.is_some() { Signal::TERM } else { Signal::KILL });
                self.report.code = code;
                self.stage = Stage::StoppingGroup(child);
            }
            _ if self.stay.stopped_at.is_some() => self.end(128 + Signal::TERM.as_raw() as u8),
            Stage::Unpacking(_) => self.files_unpacked(Exit { code, error }, now),
            _ if code == 0 => self.start_command(now),
            _ if error.is_empty() => self.fail(ProblemKind::Setup, NO_CODE, &format!("it exited with code {code}")),
            _ => self.fail(ProblemKind::Setup, NO_CODE, &error),
        }
    }

    /// Passes on a signal that the agent got.
    pub fn signal(&mut self, signal: Signal, is_from_outside: bool, now: Duration) {
        let is_running =
            matches!(self.stage, Stage::SettingUp(_) | Stage::Running(_) | Stage::Serving | Stage::StoppingGroup(_));
        // An image may name either of the other two as its stop signal. From within the job, a command may live on after them.
        let may_be_stop = [Signal::TERM, Signal::INT, Signal::QUIT].contains(&signal);
        if signal == Signal::TERM || (may_be_stop && (is_from_outside || !is_running)) {
            let stopped_at = *self.stay.stopped_at.get_or_insert(now);
            let grace = self.launch.grace.map(Duration::from_secs);
            self.kill_at = grace.map(|grace| stopped_at.saturating_add(grace)).or(self.kill_at);
            if let (Stage::Serving, Some(worker)) = (&self.stage, &mut self.worker) {
                self.report.was_stopped = true;
                worker.stop(now);
            }
        }
        let is_unstarted = matches!(self.stage, Stage::AwaitingFiles(_) | Stage::AwaitingClient(_));
        self.report.was_stopped |= may_be_stop && (is_unstarted || self.child().is_some());
        match &self.stage {
            Stage::Running(child) if child.group == Group::Own => child.signal(signal),
            Stage::Unpacking(child) | Stage::SettingUp(child) | Stage::StoppingGroup(child) => {
                child.signal_group(signal)
            }
            _ if is_unstarted && may_be_stop => self.end(128 + signal.as_raw() as u8),
            _ => {}
        }
    }

    /// Passes on a signal that a client asked for, as a terminal would.
    pub fn signal_from_client(&self, signal: Signal) {
        match self.child() {
            Some(child) if child.group == Group::Own => child.signal_group(signal),
            Some(child) => child.signal(signal),
            None => {}
        }
    }

    /// Ends a command whose client has gone for good. It must not take the input so far for all of it.
    pub fn hang_up(&mut self, now: Duration) {
        let text = "the client that had its stdin went away before the input had ended";
        match self.stage {
            Stage::SettingUp(_) | Stage::Running(_) => {
                self.report.problem = Some(Problem::new(ProblemKind::Client, text));
                match self.child().map(|child| child.group) {
                    // All of a pipeline must hear of it. The agent is in that group too, and has the signal blocked.
                    Some(Group::Shared) => drop(rustix::process::kill_current_process_group(Signal::HUP)),
                    _ => self.signal_from_client(Signal::HUP),
                }
                self.kill_at = Some(now + HANGUP_GRACE);
            }
            Stage::AwaitingFiles(_) | Stage::Unpacking(_) | Stage::AwaitingClient(_) => {
                self.fail(ProblemKind::Client, NO_CODE, text);
            }
            _ => {}
        }
    }

    pub fn patience(&self) -> Duration {
        Duration::from_secs(self.launch.patience.unwrap_or(DEFAULT_PATIENCE))
    }

    /// Lets a worker do what is due. `is_a_session` knows the processes of the agent's sessions.
    pub fn advance_worker(&mut self, is_a_session: impl Fn(Pid) -> bool, now: Duration) {
        let is_ending = matches!(self.stage, Stage::Draining) || self.is_drained();
        let Some(worker) = self.worker.as_mut().filter(|_| !is_ending) else { return };
        let Some(Ending { code, problem }) = worker.advance(&self.meter, is_a_session, now) else { return };
        self.signal_from_client(Signal::KILL);
        self.report.problem = problem;
        self.end(code);
    }

    /// Does what time, the pipes and the clients have made due.
    pub fn advance(&mut self, now: Duration) {
        if self.kill_at.take_if(|kill_at| *kill_at <= now).is_some() {
            self.signal_from_client(Signal::KILL);
        }
        if now >= self.meter.next_sample() {
            self.meter.sample(now);
        }
        let patience = self.patience();
        match &self.stage {
            Stage::AwaitingFiles(since) if now >= since.saturating_add(patience) => {
                let text = "so their sender has died or lost its connection";
                self.fail(
                    ProblemKind::Files,
                    NO_CLIENT_CODE,
                    &format!("no files came for {}s, {text}", patience.as_secs()),
                );
            }
            Stage::AwaitingClient(_) if self.has_had_client || !self.launch.attached => self.start_setup(now),
            Stage::AwaitingClient(since) if now >= since.saturating_add(patience) => match self.launch.stdin {
                true => self.fail(ProblemKind::Client, NO_CODE, "no client came with its stdin"),
                false => self.start_setup(now),
            },
            Stage::StoppingGroup(child) if self.stay.stopped_at.is_none() || child.has_group_ended() => {
                self.end(self.report.code);
            }
            Stage::Draining if self.pipes.are_drained() => {
                self.stage = Stage::AwaitingNode(now, self.pipes.logs().map(|log| log.recent_lines(now)).sum());
            }
            Stage::AwaitingNode(since, lines) => self.close_log(*since, *lines, now),
            Stage::Flushing(until) if now >= *until => {
                self.own_message = self.launch.report.as_deref().and_then(sys::read_text).unwrap_or_default();
                self.leave_report();
                self.stage = Stage::Ended(now);
            }
            _ => {}
        }
    }

    fn close_log(&mut self, since: Duration, recent_lines: u64, now: Duration) {
        let waited = now - since;
        let is_node = self.launch.local.is_none();
        if is_node && waited < LONGEST_WAIT_FOR_THE_NODE && !self.pipes.logs().all(Log::has_been_read) {
            return;
        }
        let usage = self.meter.sample(now);
        self.report.peak_memory_bytes = usage.peak_memory_bytes;
        self.report.cpu_milliseconds = usage.cpu_milliseconds;
        self.report.was_out_of_memory = self.meter.memory_kills() > 0;
        self.report.lines = self.pipes.logs().map(|log| log.lines).sum();
        self.report.dropped_bytes = self.pipes.dropped_bytes();
        // The runtime logs a last line with no newline only once its pipe has closed. If this fails, exiting does that.
        sys::open("/dev/null", OFlags::WRONLY)
            .and_then(|null| rustix::stdio::dup2_stdout(&null).and(rustix::stdio::dup2_stderr(&null)))
            .ok();
        let for_lines = TIME_FOR_A_LINE.saturating_mul(recent_lines.try_into().unwrap_or(u32::MAX));
        let for_node =
            for_lines.min(LONGEST_WAIT_FOR_LINES) + (waited * PIPES_IN_FLIGHT).min(LONGEST_WAIT_FOR_THE_NODE);
        let stays = self.stay.until(&self.launch, &self.report, now) > now;
        let wait = if stays { for_node.max(LOG_DELAY) } else { for_node };
        self.stage = Stage::Flushing(if is_node { now + wait } else { now });
    }

    /// Makes the report the termination message, unless the command has written one of its own.
    pub fn leave_report(&self) {
        let Some(path) = self.launch.report.as_deref() else { return };
        if self.own_message.is_empty() || !self.report.has_run() {
            let file = sys::open(path, OFlags::WRONLY | OFlags::TRUNC);
            // The exit code is the outcome, and the report only adds to it.
            file.and_then(|file| sys::write_all(file, self.report.to_string().as_bytes())).ok();
        }
    }

    /// Whether all the command's output has been passed on.
    pub fn is_drained(&self) -> bool {
        matches!(self.stage, Stage::AwaitingNode(..) | Stage::Flushing(_) | Stage::Ended(_))
    }

    /// When the report became final, and the log complete.
    pub fn ended_at(&self) -> Option<Duration> {
        if let Stage::Ended(time) = self.stage { Some(time) } else { None }
    }

    pub fn wake<'a>(&'a self, now: Duration, wakeup: &mut Wakeup<'a>) {
        if let Some(worker) = self.worker.as_ref().filter(|_| !self.is_drained()) {
            worker.wake(now, wakeup);
        }
        wakeup.at(self.meter.next_sample());
        if let Some(kill_at) = self.kill_at {
            wakeup.at(kill_at);
        }
        match &self.stage {
            Stage::AwaitingClient(_) if self.has_had_client || !self.launch.attached => wakeup.at_once(),
            Stage::StoppingGroup(_) => wakeup.at(now + 10 * POLL),
            Stage::Draining if self.pipes.are_drained() => wakeup.at_once(),
            Stage::AwaitingNode(since, _) => wakeup.at(if *since == now { now } else { now + POLL }),
            Stage::Flushing(until) => wakeup.at(*until),
            // The samples wake it often enough for the timeouts.
            _ => {}
        }
    }
}

fn redirect_for_setup() -> rustix::io::Result<()> {
    rustix::stdio::dup2_stdin(sys::open("/dev/null", OFlags::RDONLY)?)?;
    rustix::stdio::dup2_stdout(sys::standard(2))
}
