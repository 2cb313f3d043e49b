//! One session with a client: its connection, and the work that it asked for.

use crate::files;
use crate::job::Job;
use crate::pipes::{Pipes, Route};
use crate::process::{self, Child, Group, Stdio};
use crate::sys::{self, CHUNK};
use crate::wakeup::Wakeup;
use crate::work_session::WorkStreams;
use crate::worker::Worker;
use alloc::ffi::CString;
use alloc::string::String;
use alloc::vec::Vec;
use core::mem::MaybeUninit;
use core::time::Duration;
use rustix::fd::{AsFd, OwnedFd};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitStatus};
use towline_protocol::{Decoder, Endpoint, Exit, Message, Refusal, Request, Side, Stream, TerminalSize};

/// A connection that has been silent for this long is dead, or its client is stopped.
const LONGEST_SILENCE: Duration = Duration::from_secs(30);
/// How long a session waits for its client to come back: one with the job's stdin, one that only shows the job's
/// terminal and so must not hold the job up, one in a pod that is being stopped, and any other.
const PATIENCE_WITH_STDIN: Duration = Duration::from_secs(600);
const PATIENCE_WITH_A_VIEWER: Duration = Duration::from_secs(20);
const PATIENCE_WHEN_STOPPED: Duration = Duration::from_secs(5);
const PATIENCE: Duration = Duration::from_secs(120);

enum Work {
    Attach,
    Process {
        child: Child,
        pipes: Pipes,
        exit: Option<Exit>,
        purpose: Purpose,
    },
    Watch {
        fetches: bool,
    },
    Tasks(WorkStreams),
    /// It becomes a process once the worker is ready.
    AwaitingWorker,
    /// It has had its answer.
    Answered,
}

#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    Exec,
    JobFiles,
    Copy,
}

struct Connection {
    socket: OwnedFd,
    unsent: Vec<u8>,
    /// How much of that has been sent.
    position: usize,
}

pub struct Session {
    pub id: u128,
    endpoint: Endpoint,
    connection: Option<Connection>,
    work: Work,
    signals_passed: u32,
    is_done: bool,
}

fn spawn(
    streams: rustix::io::Result<(Pipes, Stdio)>,
    purpose: Purpose,
    work: impl FnOnce() -> Exit,
) -> Result<Work, Exit> {
    let (pipes, stdio) = streams.map_err(process::cannot_start)?;
    let child = Child::spawn(&stdio, Group::Own, work).map_err(process::cannot_start)?;
    Ok(Work::Process { child, pipes, exit: None, purpose })
}

fn plain_pipes() -> rustix::io::Result<(Pipes, Stdio)> {
    Pipes::plain(true, Route::CLIENT, Route::CLIENT)
}

fn exec(command: Vec<String>, terminal: Option<TerminalSize>, job: &Job) -> Result<Work, Exit> {
    let streams = match terminal {
        Some(size) => Pipes::terminal(true, Route::CLIENT).inspect(|(pipes, _)| pipes.resize(size)),
        None => plain_pipes(),
    };
    spawn(streams, Purpose::Exec, || {
        let mut environment = job.environment.clone();
        if terminal.is_some() {
            environment.add_terminal();
        }
        let command: Vec<_> = command.into_iter().map(|word| CString::new(word).unwrap_or_default()).collect();
        process::execute(&command, &environment)
    })
}

fn serve(worker: &Worker, job: &Job) -> Result<Work, Exit> {
    spawn(plain_pipes(), Purpose::Exec, || process::execute(worker.command(), &job.environment))
}

/// Ends a session whose process could not be started.
fn or_answered(started: Result<Work, Exit>, endpoint: &mut Endpoint) -> Work {
    started.unwrap_or_else(|exit| {
        endpoint.finish(Stream::Stdout);
        endpoint.finish(Stream::Stderr);
        endpoint.say(Message::Exit(exit));
        Work::Answered
    })
}

fn ended(job: &Job) -> Message {
    Message::Ended { report: job.report.clone(), message: job.own_message.clone() }
}

impl Session {
    /// Starts the work, unless the job is not at a stage for it.
    pub fn start(id: u128, request: Request, job: &mut Job, now: Duration) -> Result<Self, Refusal> {
        let mut endpoint = Endpoint::new(Side::Agent);
        endpoint.say(Message::Accepted);
        let untouched: &Vec<_> = &match &job.worker {
            Some(worker) => worker.untouched().cloned().collect(),
            None => job.untouched.clone(),
        };
        let started = match request {
            Request::Attach { .. } if !job.launch.attached || job.has_had_client => return Err(Refusal::NotNow),
            Request::Attach { size } => {
                job.has_had_client = true;
                job.pipes.resize(size);
                Ok(Work::Attach)
            }
            Request::SendFiles if !job.awaits_files() => return Err(Refusal::NotNow),
            Request::SendFiles => spawn(plain_pipes(), Purpose::JobFiles, || files::unpack_job_files(sys::standard(0))),
            Request::Exec { command, terminal } => exec(command, terminal, job),
            Request::Unpack { path } => spawn(plain_pipes(), Purpose::Copy, || files::unpack_copy(&path)),
            Request::Pack { path } => spawn(plain_pipes(), Purpose::Copy, || files::pack(&path, untouched)),
            Request::PackChanges { path } => {
                spawn(plain_pipes(), Purpose::Copy, || files::pack_changes(&path, untouched))
            }
            Request::Watch { fetches } => Ok(Work::Watch { fetches }),
            Request::Work { job: uid, position, is_new } => {
                let backlog = job.worker.as_mut().ok_or(Refusal::NotNow)?.open(&uid, is_new, id, position, now)?;
                endpoint.say(Message::Backlog(backlog));
                Ok(Work::Tasks(WorkStreams::new(id, backlog.start)))
            }
            Request::UpdateFiles { .. } | Request::Serve if job.worker.is_none() => return Err(Refusal::NotNow),
            Request::UpdateFiles { folder } => {
                spawn(plain_pipes(), Purpose::Copy, || files::update_files(folder.as_deref()))
            }
            Request::Serve => Ok(Work::AwaitingWorker),
            Request::Status => {
                if let Some(worker) = &job.worker {
                    endpoint.say(Message::Worker(worker.full_state(now)));
                }
                if job.ended_at().is_some() {
                    endpoint.say(ended(job));
                }
                endpoint.say(Message::Usage(job.meter.sample(now)));
                Ok(Work::Answered)
            }
        };
        let work = or_answered(started, &mut endpoint);
        Ok(Self { id, endpoint, connection: None, work, signals_passed: 0, is_done: false })
    }

    /// Goes on over this connection. `decoder` may hold more of what has come on it.
    pub fn connect(&mut self, socket: OwnedFd, decoder: Decoder, job: &mut Job, now: Duration) {
        self.endpoint.connect(decoder, now);
        self.connection = Some(Connection { socket, unsent: Vec::new(), position: 0 });
        self.take_in(&[], job, now);
    }

    pub fn is_attached(&self) -> bool {
        matches!(self.work, Work::Attach)
    }

    pub fn has_process(&self, id: Pid) -> bool {
        matches!(&self.work, Work::Process { child, exit: None, .. } if child.id == id)
    }

    pub fn sends_job_files(&self) -> bool {
        matches!(self.work, Work::Process { purpose: Purpose::JobFiles, .. })
    }

    pub fn reaped(&mut self, id: Pid, status: WaitStatus, job: &mut Job, now: Duration) {
        let Work::Process { child, pipes, exit: exit @ None, purpose } = &mut self.work else { return };
        if child.id != id {
            return;
        }
        let exit = exit.insert(child.exit(status));
        pipes.drain();
        if *purpose == Purpose::JobFiles && job.awaits_files() {
            job.files_unpacked(exit.clone(), now);
        }
    }

    /// Does all that can be done without waiting.
    pub fn pump(&mut self, job: &mut Job, now: Duration) {
        self.receive(job, now);
        let heard_at = self.endpoint.last_heard();
        if let (Work::AwaitingWorker, Some(worker)) = (&self.work, &job.worker)
            && worker.is_ready()
        {
            self.work = or_answered(serve(worker, job), &mut self.endpoint);
        }
        match &mut self.work {
            Work::Attach => {
                job.pipes.pump(Some(&mut self.endpoint), now);
                if job.is_drained() {
                    self.endpoint.say(Message::Exit(Exit { code: job.report.code, error: String::new() }));
                }
            }
            Work::Process { pipes, exit, purpose, .. } => {
                pipes.pump(Some(&mut self.endpoint), now);
                if let Some(exit) = exit.as_ref().filter(|_| pipes.are_drained()) {
                    self.endpoint.say(Message::Exit(exit.clone()));
                }
                if *purpose == Purpose::JobFiles {
                    job.heard_from_sender(heard_at);
                }
                if let (Purpose::Exec, Some(worker), Some(_)) = (purpose, &mut job.worker, &self.connection) {
                    worker.note_use(now);
                }
            }
            Work::Tasks(streams) => {
                if let Some(worker) = &mut job.worker {
                    worker.note_connection(self.id, self.connection.is_some() && !self.is_done, now);
                    streams.pump(&mut self.endpoint, worker, now);
                }
            }
            Work::Watch { fetches } => {
                if job.ended_at().is_some() {
                    self.endpoint.say(ended(job));
                }
                if *fetches {
                    job.stay.fetcher_seen = job.stay.fetcher_seen.max(Some(heard_at));
                }
            }
            Work::AwaitingWorker | Work::Answered => {}
        }
        self.send(now);
    }

    fn receive(&mut self, job: &mut Job, now: Duration) {
        let Some(connection) = &self.connection else { return };
        let mut buffer = [const { MaybeUninit::uninit() }; CHUNK];
        match rustix::io::read(&connection.socket, &mut buffer) {
            Ok((bytes, _)) if !bytes.is_empty() => self.take_in(bytes, job, now),
            Err(Errno::AGAIN) if now < self.endpoint.last_heard() + LONGEST_SILENCE => {}
            Ok(_) | Err(_) => self.connection = None,
        }
    }

    fn take_in(&mut self, bytes: &[u8], job: &mut Job, now: Duration) {
        let mut messages = Vec::new();
        if self.endpoint.receive(bytes, now, |message| messages.push(message)).is_err() {
            // The client connects again, and repeats what was damaged.
            self.connection = None;
        }
        for message in messages {
            match (message, &self.work) {
                (Message::Resize(size), Work::Attach) => job.pipes.resize(size),
                (Message::Resize(size), Work::Process { pipes, .. }) => pipes.resize(size),
                (Message::Signal { count, number }, work) if count > self.signals_passed => {
                    self.signals_passed = count;
                    match (sys::signal(number.into()), work) {
                        (Some(signal), Work::Attach) => job.signal_from_client(signal),
                        (Some(signal), Work::Process { child, exit: None, .. }) => child.signal_group(signal),
                        _ => {}
                    }
                }
                (Message::StdoutClosed, _) => self.close_stdout(job),
                (Message::Release, _) => job.stay.is_released = true,
                (Message::Done, _) => {
                    self.is_done = true;
                    self.endpoint.say(Message::Closed);
                }
                _ => {}
            }
        }
    }

    fn close_stdout(&mut self, job: &mut Job) {
        match &mut self.work {
            Work::Attach => {
                if job.pipes.close_stdout() {
                    job.signal_from_client(Signal::PIPE);
                }
            }
            Work::Process { child, pipes, exit, .. } => {
                if pipes.close_stdout() && exit.is_none() {
                    child.signal_group(Signal::PIPE);
                }
            }
            Work::Watch { .. } | Work::Tasks(_) | Work::AwaitingWorker | Work::Answered => {}
        }
    }

    fn send(&mut self, now: Duration) {
        while let Some(Connection { socket, unsent, position }) = &mut self.connection {
            if *position == unsent.len() {
                unsent.clear();
                *position = 0;
                self.endpoint.transmit(unsent, now);
                if unsent.is_empty() {
                    return;
                }
            }
            match rustix::io::write(&socket, &unsent[*position..]) {
                Ok(length) => *position += length,
                Err(Errno::AGAIN) => return,
                Err(_) => self.connection = None,
            }
        }
    }

    /// Whether its client is done with it, or has been away for too long.
    pub fn is_over(&self, job: &Job, now: Duration) -> bool {
        let patience = match self.work {
            Work::Attach if job.stay.stopped_at.is_some() => PATIENCE_WHEN_STOPPED,
            Work::Attach if job.launch.stdin => PATIENCE_WITH_STDIN,
            Work::Attach => PATIENCE_WITH_A_VIEWER,
            // A client that comes back later for its tasks opens another session.
            Work::Answered | Work::Tasks(_) => PATIENCE_WHEN_STOPPED,
            _ => PATIENCE,
        };
        self.is_done || (self.connection.is_none() && now >= self.endpoint.last_heard() + patience)
    }

    /// Ends what depended on the client. A copy ends by itself, once its pipes have closed.
    pub fn close(self, job: &mut Job, now: Duration) {
        match &self.work {
            Work::Attach if job.launch.stdin && (job.launch.tty || !self.endpoint.is_drained(Stream::Stdin)) => {
                job.hang_up(now);
            }
            Work::Process { child, exit: None, purpose: Purpose::Exec, .. } => child.signal_group(Signal::HUP),
            Work::Tasks(_) => job.worker.iter_mut().for_each(|worker| worker.note_connection(self.id, false, now)),
            _ => {}
        }
    }

    pub fn wake<'a>(&'a self, job: &'a Job, wakeup: &mut Wakeup<'a>) {
        match &self.work {
            Work::Attach => job.pipes.wake(Some(&self.endpoint), wakeup),
            Work::Process { pipes, .. } => pipes.wake(Some(&self.endpoint), wakeup),
            _ => {}
        }
        let Some(connection) = &self.connection else { return };
        wakeup.when_readable(connection.socket.as_fd());
        if connection.unsent.is_empty() {
            wakeup.at(self.endpoint.next_heartbeat());
        } else {
            wakeup.when_writable(connection.socket.as_fd());
        }
    }
}
