//! All that is said in a session, apart from the bytes of its streams.

use crate::report::Report;
use crate::work::{Backlog, WorkerState};
use alloc::string::String;
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

/// What a session is for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Request {
    /// The streams of the job's own command, which waits for this.
    Attach {
        /// The size of its terminal, if it has one.
        size: TerminalSize,
    },
    /// Another command, beside the job's own.
    Exec {
        /// The program and its arguments.
        command: Vec<String>,
        /// The size of its terminal, if it is to have one.
        terminal: Option<TerminalSize>,
    },
    /// The input is the job's files, which the command waits for, as a gzipped tar.
    SendFiles,
    /// The input is a tar with one top entry, which goes to this path, or into it if it is a folder.
    Unpack {
        /// A relative one starts at the working folder.
        path: String,
    },
    /// The output is a tar that has this path as its one top entry.
    Pack {
        /// A relative one starts at the working folder.
        path: String,
    },
    /// As `Pack`, without the files that are being written or that the client has. The input is the 8-byte
    /// fingerprints of those that it has, and stderr the fingerprints of those that it has then.
    PackChanges {
        /// A relative one starts at the working folder.
        path: String,
    },
    /// Answered with [`Message::Ended`], once the job's command has ended.
    Watch {
        /// Whether the client is going to fetch the outputs, so that the container should wait for it.
        fetches: bool,
    },
    /// Answered at once with [`Message::Usage`], after [`Message::Ended`] if the job's command has ended, and after
    /// [`Message::Worker`] in a worker.
    Status,
    /// The orders and events of one job in a worker, as [`crate::work`] has them. Stdout ends with the job.
    Work {
        /// The job's UID.
        job: String,
        /// How far its events have been stored.
        position: u64,
        /// Whether the worker may have yet to hear of it.
        is_new: bool,
    },
    /// Brings a warm pod's sent files up to date, by [`crate::work::FileChange`]s.
    UpdateFiles {
        /// Where relative paths start, if not at the working folder.
        folder: Option<String>,
    },
    /// A process of a worker's own command, which is started once the worker is ready.
    Serve,
}

/// The size of a terminal, in characters.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct TerminalSize {
    /// Its width.
    pub columns: u16,
    /// Its height.
    pub rows: u16,
}

impl Default for TerminalSize {
    fn default() -> Self {
        Self { columns: 80, rows: 24 }
    }
}

/// Each is a state and not an event: the latest of its kind is sent again on every connection.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Message {
    /// The client's first words on each connection.
    Open {
        /// The same on all the connections of a session.
        session: u128,
        /// Whether the agent is known to have accepted it, and so must not start it anew.
        is_resumed: bool,
        /// What it is for.
        request: Request,
    },
    /// The terminal has this size now.
    Resize(TerminalSize),
    /// The process is to get a signal.
    Signal {
        /// How many have been asked for, so that a repeated message sends none.
        count: u32,
        /// Linux's number for it.
        number: u8,
    },
    /// Nothing reads the process's stdout any more, so it is to fare as at a closed pipe.
    StdoutClosed,
    /// The outputs have been fetched.
    Release,
    /// The client needs no more of the session.
    Done,

    /// The agent has the session.
    Accepted,
    /// It does not, and will not.
    Refused(Refusal),
    /// The session's process has ended.
    Exit(Exit),
    /// The job's command has ended.
    Ended {
        /// What the agent knows of it.
        report: Report,
        /// The command's own termination message.
        message: String,
    },
    /// What the container uses.
    Usage(UsageNow),
    /// The agent has forgotten the session, as [`Message::Done`] asked.
    Closed,
    /// What a worker is doing.
    Worker(WorkerState),
    /// Where the events of a session for [`Request::Work`] start.
    Backlog(Backlog),
}

/// Why an agent does not take a session.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Refusal {
    /// The session has ended, or its client was away for too long.
    Expired,
    /// The job is not waiting for what the session offers.
    NotNow,
    /// It has too many sessions.
    Busy,
}

/// How a process ended.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Exit {
    /// As a shell gives it.
    pub code: u8,
    /// Why it could not start, or why packing or unpacking failed.
    pub error: String,
}

impl Exit {
    /// The code of packing a path that is not there.
    pub const MISSING: u8 = 3;
}

/// What a container uses at present.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
pub struct UsageNow {
    /// Without the page cache.
    pub memory_bytes: u64,
    /// The most so far.
    pub peak_memory_bytes: u64,
    /// Thousandths of a CPU, over the last second.
    pub millicpus: u64,
    /// All CPU time so far.
    pub cpu_milliseconds: u64,
}
