//! Accepts connections, and gives each to its session.

use crate::job::Job;
use crate::session::Session;
use crate::wakeup::Wakeup;
use crate::{socket, sys};
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::time::Duration;
use rustix::fd::{AsFd, OwnedFd};
use rustix::io::Errno;
use rustix::process::{Pid, WaitStatus};
use towline_protocol::work::MOST_SLOTS;
use towline_protocol::{Decoder, Frame, Message, Refusal, Request};

/// Enough for a process in each of a worker's slots.
const MOST_SESSIONS: usize = 32 + MOST_SLOTS as usize;
/// How many ended sessions are remembered, so that a client who missed their start does not have them run again.
const REMEMBERED: usize = 256;
const GREETING_TIME: Duration = Duration::from_secs(30);

/// A connection that has yet to name its session.
struct Greeting {
    socket: OwnedFd,
    decoder: Decoder,
    since: Duration,
}

pub struct Server {
    /// None if it could not be opened, which must not keep the command from running.
    listener: Option<OwnedFd>,
    greetings: Vec<Greeting>,
    sessions: Vec<Session>,
    ended: VecDeque<u128>,
}

impl Server {
    pub fn new(name: Option<&str>) -> Self {
        Self {
            listener: socket::listen(name).ok(),
            greetings: Vec::new(),
            sessions: Vec::new(),
            ended: VecDeque::new(),
        }
    }

    pub fn reaped(&mut self, id: Pid, status: WaitStatus, job: &mut Job, now: Duration) {
        for session in &mut self.sessions {
            session.reaped(id, status, job, now);
        }
    }

    pub fn has_process(&self, id: Pid) -> bool {
        self.sessions.iter().any(|session| session.has_process(id))
    }

    /// Whether a client has the command's streams, or may come back for them.
    pub fn is_attached(&self) -> bool {
        self.sessions.iter().any(Session::is_attached)
    }

    /// Does all that can be done without waiting.
    pub fn pump(&mut self, job: &mut Job, now: Duration) {
        if let Some(socket) = self.open_listener().and_then(socket::accept) {
            self.greetings.push(Greeting { socket, decoder: Decoder::default(), since: now });
        }
        for greeting in core::mem::take(&mut self.greetings) {
            self.greet(greeting, job, now);
        }
        for mut session in core::mem::take(&mut self.sessions) {
            session.pump(job, now);
            if !session.is_over(job, now) {
                self.sessions.push(session);
                continue;
            }
            self.ended.truncate(REMEMBERED);
            self.ended.push_front(session.id);
            session.close(job, now);
        }
        if !self.is_attached() {
            job.pipes.pump(None, now);
        }
    }

    fn open_listener(&self) -> Option<&OwnedFd> {
        self.listener.as_ref().filter(|_| self.greetings.len() < MOST_SESSIONS)
    }

    fn greet(&mut self, mut greeting: Greeting, job: &mut Job, now: Duration) {
        let mut buffer = [0; 4096];
        match rustix::io::read(&greeting.socket, &mut buffer) {
            Ok(length @ 1..) => greeting.decoder.feed(&buffer[..length]),
            Err(Errno::AGAIN) if now < greeting.since + GREETING_TIME => {}
            Ok(_) | Err(_) => return,
        }
        let found = match greeting.decoder.next_frame() {
            Ok(Some(Frame::Message(Message::Open { session, is_resumed, request }))) => {
                self.find_or_start(session, is_resumed, request, job, now)
            }
            Ok(None) => return self.greetings.push(greeting),
            // The version in any frame tells a client of another what is wrong.
            Ok(Some(_)) | Err(_) => Err(Refusal::NotNow),
        };
        match found {
            Ok(position) => self.sessions[position].connect(greeting.socket, greeting.decoder, job, now),
            Err(refusal) => {
                let mut frame = Vec::new();
                Frame::Message(Message::Refused(refusal)).encode(&mut frame);
                // A client that misses it asks again.
                sys::write_all(&greeting.socket, &frame).ok();
            }
        }
    }

    fn find_or_start(
        &mut self,
        id: u128,
        is_resumed: bool,
        request: Request,
        job: &mut Job,
        now: Duration,
    ) -> Result<usize, Refusal> {
        if let Some(position) = self.sessions.iter().position(|session| session.id == id) {
            return Ok(position);
        }
        if is_resumed || self.ended.contains(&id) {
            return Err(Refusal::Expired);
        }
        if request == Request::SendFiles && self.sessions.iter().any(Session::sends_job_files) {
            return Err(Refusal::NotNow);
        }
        if self.sessions.len() >= MOST_SESSIONS {
            return Err(Refusal::Busy);
        }
        self.sessions.push(Session::start(id, request, job, now)?);
        Ok(self.sessions.len() - 1)
    }

    pub fn wake<'a>(&'a self, job: &'a Job, wakeup: &mut Wakeup<'a>) {
        for socket in self.open_listener().into_iter().chain(self.greetings.iter().map(|greeting| &greeting.socket)) {
            wakeup.when_readable(socket.as_fd());
        }
        for session in &self.sessions {
            session.wake(job, wakeup);
        }
        if !self.is_attached() {
            job.pipes.wake(None, wakeup);
        }
    }
}
