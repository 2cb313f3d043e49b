//! What a client and a worker say in a session for [`crate::Request::Work`]: orders on stdin, and events on stdout.
//!
//! A worker keeps a job's events until the client has stored them, and every order may be given twice. So a client
//! that takes another's place opens a session at the position that was stored, and repeats the orders still open.

use crate::report::Report;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

/// Where a worker has an empty volume of its own.
pub const SCRATCH: &str = "/.towline-scratch";
/// The most tasks or processes that one worker runs at once.
pub const MOST_SLOTS: u32 = 64;

/// One attempt of one task. A job's tickets are dealt in rising order.
pub type Ticket = u64;

/// The socket of the agent that runs an attempt.
pub fn socket_of(job: &str, ticket: Ticket) -> String {
    format!("towline-task/{job}/{ticket}")
}

/// The working folder of an attempt that has outputs, or a link to it.
pub fn folder_of(job: &str, ticket: Ticket) -> String {
    format!("{SCRATCH}/{job}-{ticket}")
}

/// What all the tasks of a job have in common.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Assignment {
    /// The job's name.
    pub name: String,
    /// The program and its arguments. If it is empty, they are the worker's own.
    pub command: Vec<String>,
    /// Variables beside the worker's own.
    pub variables: Vec<(String, String)>,
    /// The working folder, if it is not the worker's.
    pub folder: Option<String>,
    /// A shell script to run first, unless one has succeeded in this worker.
    pub setup: Option<String>,
    /// As in [`crate::launch::Launch`].
    pub stdin: bool,
    /// As in [`crate::launch::Launch`].
    pub tty: bool,
    /// As in [`crate::launch::Launch`].
    pub attached: bool,
    /// The seconds between SIGTERM and SIGKILL.
    pub grace: u64,
    /// How many seconds the worker is to wait for work from now on.
    pub idle: Option<u64>,
    /// The paths that are fetched.
    pub outputs: Vec<OutputPath>,
    /// How many of the tasks may run at once.
    pub slots: u32,
}

/// A path that is fetched from each task.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct OutputPath {
    /// A relative one starts at the working folder, which is itself the empty path.
    pub path: String,
    /// Whether it is created as a folder before the task starts.
    pub is_folder: bool,
    /// Whether it lies in a volume of the user's, from which nothing may be removed.
    pub is_in_volume: bool,
}

/// What a client tells a worker.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Order {
    /// The job's tasks are like this.
    Assign(Assignment),
    /// Make an attempt, unless its ticket has come before.
    Start {
        /// What its events are about.
        ticket: Ticket,
        /// Its task, in an array.
        index: Option<u32>,
        /// How many milliseconds it may take.
        deadline: Option<u64>,
    },
    /// Stop the attempts that run.
    Stop,
    /// Of the attempts that have ended, only these need their outputs any longer.
    KeepOutputs(Vec<Ticket>),
    /// The events up to this position have been stored.
    Forget(u64),
    /// The job has ended, and the worker may take another.
    Finish,
    /// The job has ended, and the worker is to exit with this code.
    Dismiss(u8),
}

/// What a worker tells of an attempt.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// The attempt.
    pub ticket: Ticket,
    /// When it happened, in nanoseconds since 1970.
    pub time: u64,
    /// What happened.
    pub kind: EventKind,
}

/// What happens to an attempt. One that is cut short by its worker's end has no last event.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum EventKind {
    /// Any setup is done, and its own agent has been started.
    Started,
    /// Whole lines, or the last of its output.
    Output(Vec<u8>),
    /// This many bytes of its output were dropped, since no client came for those before.
    Dropped(u64),
    /// It has ended, with all its processes.
    Ended {
        /// What its agent knew of it.
        report: Report,
        /// Whether its deadline ended it.
        timed_out: bool,
    },
    /// It was not started, since the worker is ending.
    Declined,
    /// Its ticket has come again after its end.
    Forgotten,
}

/// What a worker says of itself.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct WorkerState {
    /// Whether it has its files, has run its setup, and is not ending.
    pub is_ready: bool,
    /// The name of the job that it is busy with.
    pub busy_with: Option<String>,
    /// How many seconds it waits for work.
    pub idle: u64,
    /// How many of those are left.
    pub idle_left: u64,
    /// The attempts whose commands run, in the answer to [`crate::Request::Status`] alone.
    pub running: Vec<HeldAttempt>,
}

/// An attempt whose own agent can be reached.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HeldAttempt {
    /// Its job's UID.
    pub job: String,
    /// Its ticket.
    pub ticket: Ticket,
    /// Its task, in an array.
    pub index: Option<u32>,
}

/// Where a session's events start, and how far they went when it began.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Backlog {
    /// The position of the first.
    pub start: u64,
    /// The position after the last.
    pub end: u64,
}

/// A record of [`crate::Request::UpdateFiles`]. The worker first lists the fingerprints of the sent files that it has
/// unchanged. The client answers with these, which end with [`Self::Archive`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum FileChange {
    /// The file with this fingerprint is no longer sent as it was.
    Outdated(u64),
    /// The archive has an entry with this fingerprint and name.
    Added(u64, Vec<u8>),
    /// The rest of the input is the gzipped tar of those.
    Archive,
}

/// A record between a client and a relay that carries several connections. The first with a rising number opens one.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Packet<'a> {
    /// The connection's number.
    pub connection: u32,
    /// Its next bytes. After the first packet, having none closes it.
    #[serde(serialize_with = "crate::frame::as_bytes")]
    pub bytes: &'a [u8],
}
