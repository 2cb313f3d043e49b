//! The agent's ends of a child's streams, and the copying between them, a session and the log.

use crate::log::Log;
use crate::process::Stdio;
use crate::sys::{self, CHUNK};
use crate::wakeup::Wakeup;
use alloc::vec::Vec;
use core::mem::MaybeUninit;
use core::time::Duration;
use rustix::fd::{AsFd, OwnedFd};
use rustix::fs::OFlags;
use rustix::io::{Errno, Result, fcntl_dupfd_cloexec};
use rustix::pipe::PipeFlags;
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{Winsize, tcsetwinsize};
use towline_protocol::{Endpoint, Stream, TerminalSize};

/// The most that a pipe can hold. What comes beyond it after a process has ended is another's.
pub const LARGEST_PIPE: usize = 1 << 20;
/// Ctrl-D. A terminal has no other end of input, and takes a first one only as the end of an unfinished line.
const END_OF_INPUT: &[u8] = b"\x04";

/// Where one of a child's outputs goes.
#[derive(Clone, Copy)]
pub struct Route {
    pub to_client: bool,
    pub to_log: bool,
}

impl Route {
    pub const CLIENT: Self = Self { to_client: true, to_log: false };
}

struct Output {
    stream: Stream,
    /// None once it has ended.
    pipe: Option<OwnedFd>,
    to_client: bool,
    log: Option<Log>,
    /// Once the child has ended, how much more may be read.
    allowance: Option<usize>,
    /// How much had nowhere to go.
    dropped: u64,
}

#[derive(Default)]
pub struct Pipes {
    input: Option<OwnedFd>,
    input_is_mid_line: bool,
    terminal: Option<OwnedFd>,
    outputs: Vec<Output>,
}

impl Pipes {
    /// Pipes for stdout and stderr, and with `has_input` for stdin.
    pub fn plain(has_input: bool, stdout: Route, stderr: Route) -> Result<(Self, Stdio)> {
        let mut pipes = Self::default();
        let mut stdio = Stdio::default();
        if has_input {
            let (reader, writer) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
            sys::set_nonblocking(&writer)?;
            pipes.input = Some(writer);
            stdio.streams[0] = Some(reader);
        }
        for (stream, route) in [(Stream::Stdout, stdout), (Stream::Stderr, stderr)] {
            let (reader, writer) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC)?;
            pipes.add_output(stream, reader, route)?;
            stdio.streams[stream as usize] = Some(writer);
        }
        Ok((pipes, stdio))
    }

    /// A terminal for all three streams. Without `has_input`, its input has ended.
    pub fn terminal(has_input: bool, route: Route) -> Result<(Self, Stdio)> {
        let master = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        pty::unlockpt(&master)?;
        let slave = sys::open(pty::ptsname(&master, Vec::new())?, OFlags::RDWR)?;
        let copy = |descriptor| fcntl_dupfd_cloexec(descriptor, 0);
        let mut pipes = Self { input: has_input.then(|| copy(&master)).transpose()?, ..Self::default() };
        pipes.add_output(Stream::Stdout, copy(&master)?, route)?;
        let streams = [Some(copy(&slave)?), Some(copy(&slave)?), Some(copy(&slave)?)];
        if !has_input {
            sys::write_all(&master, END_OF_INPUT)?;
        }
        pipes.terminal = Some(master);
        pipes.resize(TerminalSize::default());
        Ok((pipes, Stdio { streams, is_terminal: true }))
    }

    fn add_output(&mut self, stream: Stream, pipe: OwnedFd, Route { to_client, to_log }: Route) -> Result<()> {
        sys::set_nonblocking(&pipe)?;
        let log = to_log.then(|| Log::new(stream as i32));
        self.outputs.push(Output { stream, pipe: Some(pipe), to_client, log, allowance: None, dropped: 0 });
        Ok(())
    }

    pub fn resize(&self, TerminalSize { columns, rows }: TerminalSize) {
        if let Some(terminal) = &self.terminal {
            // At worst the command goes on with the size that it had.
            tcsetwinsize(terminal, Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }).ok();
        }
    }

    /// Copies what can be copied without waiting. With no session, what was for a client is dropped.
    pub fn pump(&mut self, mut session: Option<&mut Endpoint>, now: Duration) {
        for output in &mut self.outputs {
            output.pump(session.as_deref_mut(), now);
        }
        let Some(session) = session else { return };
        self.pump_input(session);
        for stream in [Stream::Stdout, Stream::Stderr] {
            if !self.outputs.iter().any(|output| output.stream == stream && output.pipe.is_some()) {
                session.finish(stream);
            }
        }
    }

    fn pump_input(&mut self, session: &mut Endpoint) {
        while let Some(input) = &self.input {
            let bytes = session.peek(Stream::Stdin);
            if bytes.is_empty() {
                break;
            }
            match rustix::io::write(input, bytes) {
                Ok(length) => {
                    self.input_is_mid_line = !bytes[..length].ends_with(b"\n");
                    session.consume(Stream::Stdin, length);
                }
                Err(Errno::AGAIN) => return,
                // The child reads no more, so its client is held back as at any pipe that nobody reads.
                Err(_) => self.input = None,
            }
        }
        if !session.is_drained(Stream::Stdin) {
            return;
        }
        while let (Some(input), Some(_)) = (&self.input, &self.terminal) {
            if rustix::io::write(input, END_OF_INPUT) == Err(Errno::AGAIN) {
                return;
            }
            if !core::mem::take(&mut self.input_is_mid_line) {
                break;
            }
        }
        self.input = None;
    }

    /// Closes stdout. A terminal must stay open, so then it says that the child needs telling in another way.
    pub fn close_stdout(&mut self) -> bool {
        if self.terminal.is_none() {
            self.outputs
                .iter_mut()
                .filter(|output| output.stream == Stream::Stdout)
                .for_each(|output| output.pipe = None);
        }
        self.terminal.is_some()
    }

    /// Says that the child has ended. Each output then ends once it is empty, whoever else still holds it.
    pub fn drain(&mut self) {
        self.input = None;
        for output in &mut self.outputs {
            output.allowance = Some(LARGEST_PIPE);
        }
    }

    pub fn are_drained(&self) -> bool {
        self.outputs.iter().all(|output| output.pipe.is_none()) && self.logs().all(Log::is_ready)
    }

    pub fn logs(&self) -> impl Iterator<Item = &Log> {
        self.outputs.iter().filter_map(|output| output.log.as_ref())
    }

    pub fn dropped_bytes(&self) -> u64 {
        self.outputs.iter().map(|output| output.dropped).sum()
    }

    pub fn wake<'a>(&'a self, session: Option<&Endpoint>, wakeup: &mut Wakeup<'a>) {
        if let (Some(input), Some(session)) = (&self.input, session)
            && (!session.peek(Stream::Stdin).is_empty() || session.has_arrived(Stream::Stdin))
        {
            wakeup.when_writable(input.as_fd());
        }
        for output in &self.outputs {
            if let Some(log) = &output.log {
                log.wake(wakeup);
            }
            match (&output.pipe, output.allowance) {
                _ if output.room(session) == 0 => {}
                (Some(_), Some(_)) => wakeup.at_once(),
                (Some(pipe), None) => wakeup.when_readable(pipe.as_fd()),
                (None, _) => {}
            }
        }
    }
}

impl Output {
    fn room(&self, session: Option<&Endpoint>) -> usize {
        match (&self.log, session) {
            (Some(log), _) if !log.is_ready() => 0,
            (_, Some(session)) if self.to_client => session.room(self.stream).min(CHUNK),
            _ => CHUNK,
        }
    }

    fn pump(&mut self, session: Option<&mut Endpoint>, now: Duration) {
        if let Some(log) = &mut self.log {
            log.flush(now);
        }
        let room = self.room(session.as_deref());
        let Some(pipe) = self.pipe.as_ref().filter(|_| room > 0) else { return };
        let mut buffer = [const { MaybeUninit::uninit() }; CHUNK];
        let bytes = match rustix::io::read(pipe, &mut buffer[..room]) {
            Ok((bytes, _)) if !bytes.is_empty() => bytes,
            Err(Errno::AGAIN) if self.allowance.is_none() => return,
            // A terminal that nobody holds any more gives an error in place of an end.
            Ok(_) | Err(_) => return self.pipe = None,
        };
        if let Some(log) = &mut self.log {
            log.write(bytes, now);
        }
        match session {
            Some(session) if self.to_client => drop(session.write(self.stream, bytes)),
            _ if self.log.is_none() => self.dropped += bytes.len() as u64,
            _ => {}
        }
        self.allowance = self.allowance.map(|allowance| allowance.saturating_sub(bytes.len()));
        if self.allowance == Some(0) {
            self.pipe = None;
        }
    }
}
