//! One child process, in a process group of its own, with its output as a container's would be.

use crate::backend::BATCH_BYTES;
use crate::files::plain;
use jiff::Timestamp;
use rustix::process::{Pid, Signal, kill_process_group};
use std::ffi::OsStr;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use tokio::net::unix::pipe::Receiver;
use tokio::process::{Child, Command};
use towline_core::cursor::framing::LONGEST_PIECE;
use towline_core::output::Records;

pub struct Process {
    child: Child,
    group: Option<Pid>,
    /// Stdout and stderr share it, so that their order is kept. None once all writers have closed it.
    output: Option<Receiver>,
    unfinished: Vec<u8>,
    pub lines: Records,
}

/// Why a command did not start, in the words of a container runtime, so that one diagnosis serves both.
pub fn start_error(program: &str, error: &io::Error) -> String {
    format!("exec: \"{program}\": {}", plain(error))
}

/// The exit code, as a shell or a container gives it.
fn code_of(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default())
}

impl Process {
    pub fn start(command: &[String], folder: &OsStr, variables: &[(String, String)]) -> io::Result<Self> {
        let (program, arguments) = command.split_first().ok_or(io::ErrorKind::NotFound)?;
        let (reader, writer) = io::pipe()?;
        let mut command = Command::new(program);
        command.args(arguments).current_dir(folder).env("PWD", std::path::absolute(folder)?);
        command.envs(variables.iter().map(|(name, value)| (name, value)));
        let child = command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).process_group(0).spawn()?;
        let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        Ok(Self {
            child,
            group,
            output: Some(Receiver::from_owned_fd(reader.into())?),
            unfinished: Vec::new(),
            lines: Records::default(),
        })
    }

    /// The leader of its process group, until it has ended.
    pub fn leader(&self) -> Option<Pid> {
        self.group
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(group) = self.group {
            // It fails only if none of the group's processes is left.
            kill_process_group(group, signal).ok();
        }
    }

    /// Waits for more output, or for the exit code. It may be dropped and called again at any point.
    pub async fn progress(&mut self) -> Option<i32> {
        let readable = async {
            match &self.output {
                Some(output) => output.readable().await,
                None => std::future::pending().await,
            }
        };
        let status = tokio::select! {
            status = self.child.wait() => status,
            _ = readable => {
                self.read(|output, buffer| output.try_read(buffer), BATCH_BYTES);
                return None;
            }
        };
        // As in a container, the rest of its processes end with the first.
        self.signal(Signal::KILL);
        self.group = None;
        self.read(|output, buffer| Ok(rustix::io::read(output, buffer)?), 16 * BATCH_BYTES);
        if !self.unfinished.is_empty() {
            self.lines.push(Timestamp::now(), &std::mem::take(&mut self.unfinished));
        }
        Some(status.map_or(towline_core::status::exit::NO_CODE, code_of))
    }

    fn read(&mut self, read: impl Fn(&Receiver, &mut [u8]) -> io::Result<usize>, at_most: usize) {
        let mut buffer = [0; 16 << 10];
        let enough = self.lines.0.len() + at_most;
        while let Some(output) = self.output.as_ref().filter(|_| self.lines.0.len() < enough) {
            let chunk = match read(output, &mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                Ok(0) | Err(_) => {
                    self.output = None;
                    return;
                }
                Ok(length) => &buffer[..length],
            };
            let now = Timestamp::now();
            for piece in chunk.split_inclusive(|byte| *byte == b'\n') {
                self.unfinished.extend_from_slice(piece);
                if piece.ends_with(b"\n") || self.unfinished.len() >= LONGEST_PIECE {
                    self.lines.push(now, &self.unfinished);
                    self.unfinished.clear();
                }
            }
        }
    }
}

impl Drop for Process {
    /// With its supervisor gone, nothing could report on it or stop it.
    fn drop(&mut self) {
        self.signal(Signal::KILL);
    }
}
