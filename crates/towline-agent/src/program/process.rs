//! Starts child processes.

use crate::sys;
use crate::variables::Environment;
use alloc::ffi::CString;
use alloc::format;
use alloc::string::String;
use rustix::fd::{AsFd, BorrowedFd, OwnedFd};
use rustix::fs::{Access, FileType};
use rustix::io::{Errno, Result};
use rustix::pipe::PipeFlags;
use rustix::process::{self, Pid, Signal, WaitStatus};
use towline_protocol::Exit;

const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;
const LONGEST_ERROR: usize = 4096;

/// A child's stdin, stdout and stderr. It gets the agent's own for any that is missing.
#[derive(Default)]
pub struct Stdio {
    pub streams: [Option<OwnedFd>; 3],
    /// Whether its stdout is a terminal, which is then its controlling one.
    pub is_terminal: bool,
}

impl Stdio {
    pub fn get(&self, number: usize) -> BorrowedFd<'_> {
        self.streams[number].as_ref().map_or(sys::standard(number as i32), AsFd::as_fd)
    }
}

/// Whether a child leads a session, and so a process group, of its own.
#[derive(Clone, Copy, PartialEq)]
pub enum Group {
    Own,
    Shared,
}

pub struct Child {
    pub id: Pid,
    pub group: Group,
    /// Has the words of its [`Exit`], once it has ended.
    error: OwnedFd,
}

impl Child {
    /// Runs `work` in a new process.
    pub fn spawn(stdio: &Stdio, group: Group, work: impl FnOnce() -> Exit) -> Result<Self> {
        Self::fork(stdio, group, |error_writer| {
            sys::close_all_but(error_writer);
            work()
        })
    }

    /// The same for work that becomes another program at once, which closes the agent's descriptors by itself.
    pub fn spawn_program(stdio: &Stdio, group: Group, execute: impl FnOnce() -> Exit) -> Result<Self> {
        Self::fork(stdio, group, |_| execute())
    }

    fn fork(stdio: &Stdio, group: Group, work: impl FnOnce(&OwnedFd) -> Exit) -> Result<Self> {
        let (error, error_writer) = rustix::pipe::pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        if let Some(id) = sys::fork()? {
            return Ok(Self { id, group, error });
        }
        let exit = match set_up(stdio, group) {
            Ok(()) => {
                sys::block_signals(false);
                work(&error_writer)
            }
            Err(error) => cannot_start(error),
        };
        // The code tells enough if the words are lost.
        sys::write_all(&error_writer, exit.error.as_bytes()).ok();
        sys::exit(exit.code)
    }

    pub fn exit(&self, status: WaitStatus) -> Exit {
        let code = status.exit_status().or(status.terminating_signal().map(|signal| 128 + signal));
        let error = String::from_utf8_lossy(&sys::read_some(&self.error, LONGEST_ERROR)).into();
        Exit { code: code.unwrap_or_default() as u8, error }
    }

    pub fn signal(&self, signal: Signal) {
        // It fails only if the process has ended.
        process::kill_process(self.id, signal).ok();
    }

    /// Signals all that are left of its own group.
    pub fn signal_group(&self, signal: Signal) {
        if self.group == Group::Own {
            // It fails only if none is left.
            process::kill_process_group(self.id, signal).ok();
        }
    }

    pub fn has_group_ended(&self) -> bool {
        self.group == Group::Shared || process::test_kill_process_group(self.id).is_err()
    }
}

fn set_up(stdio: &Stdio, group: Group) -> Result<()> {
    if group == Group::Own {
        process::setsid()?;
        // On a user's machine, nothing else would end it with the agent.
        process::set_parent_process_death_signal(Some(Signal::KILL))?;
    }
    if stdio.is_terminal {
        process::ioctl_tiocsctty(stdio.get(1))?;
    }
    rustix::stdio::dup2_stdin(stdio.get(0))?;
    rustix::stdio::dup2_stdout(stdio.get(1))?;
    rustix::stdio::dup2_stderr(stdio.get(2))
}

pub fn cannot_start(error: Errno) -> Exit {
    Exit { code: NOT_EXECUTABLE, error: format!("cannot start a process: {}", sys::describe(error)) }
}

/// The program's file, found as a container runtime finds it.
fn find(program: &CString, environment: &Environment) -> Option<CString> {
    if program.as_bytes().contains(&b'/') {
        return Some(program.clone());
    }
    let folders = environment.get("PATH").unwrap_or(b"/usr/local/bin:/usr/bin:/bin").split(|byte| *byte == b':');
    let folders = folders.map(|folder| if folder.is_empty() { b"." } else { folder });
    let mut paths = folders.filter_map(|folder| CString::new([folder, b"/", program.as_bytes()].concat()).ok());
    let is_file =
        |path: &CString| rustix::fs::stat(path).is_ok_and(|file| FileType::from_raw_mode(file.st_mode).is_file());
    paths.find(|path| is_file(path) && rustix::fs::access(path, Access::EXEC_OK).is_ok())
}

/// Becomes the command, or says why it cannot, in the words of runc.
pub fn execute(command: &[CString], environment: &Environment) -> Exit {
    let program = command.first().cloned().unwrap_or_default();
    let failure = find(&program, environment).map(|path| sys::execute(&path, command, environment.entries()));
    let code = if matches!(failure, None | Some(Errno::NOENT)) { NOT_FOUND } else { NOT_EXECUTABLE };
    let cause = failure.map_or("executable file not found in $PATH".into(), sys::describe);
    Exit { code, error: format!("exec: \"{}\": {cause}", program.to_string_lossy()) }
}
