//! What the agent knows of a command that has ended. It leaves this as the container's termination message.

use alloc::string::{String, ToString};
use core::fmt;
use serde::{Deserialize, Serialize};

const PREFIX: &str = "towline-agent: ";
/// A termination message holds 4 KiB.
const LONGEST_PROBLEM: usize = 1000;

/// The end of a job's command.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    /// The container's exit code.
    pub code: u8,
    /// How many newlines went to the container's log.
    pub lines: u64,
    /// The most memory that it used, without the page cache.
    pub peak_memory_bytes: u64,
    /// Its CPU time.
    pub cpu_milliseconds: u64,
    /// How long the container stayed after it.
    pub held_seconds: u64,
    /// How many bytes of its stdout were dropped, since their client had gone.
    pub dropped_bytes: u64,
    /// Whether it had been told to stop, so that its code may not tell the outcome.
    pub was_stopped: bool,
    /// Whether the kernel killed any of the container's processes for memory.
    pub was_out_of_memory: bool,
    /// What kept it from running as it should.
    pub problem: Option<Problem>,
}

/// A failure that is not the command's own.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Problem {
    /// The step that failed.
    pub kind: ProblemKind,
    /// The cause, for people.
    pub text: String,
}

/// The steps that can fail.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum ProblemKind {
    /// The container's user may not write where files are sent or fetched.
    Access,
    /// The job's files did not arrive.
    Files,
    /// The setup script failed.
    Setup,
    /// The command could not be started.
    Start,
    /// The client that had its stdin or its terminal never came, or went away.
    Client,
    /// No client gave a worker anything to run.
    Unattended,
}

const KINDS: [(ProblemKind, &str); 6] = [
    (ProblemKind::Access, "access"),
    (ProblemKind::Files, "files"),
    (ProblemKind::Setup, "setup"),
    (ProblemKind::Start, "start"),
    (ProblemKind::Client, "client"),
    (ProblemKind::Unattended, "unattended"),
];

impl Problem {
    /// A problem with as much of `text` as a report has room for.
    pub fn new(kind: ProblemKind, text: &str) -> Self {
        Self { kind, text: text[..text.floor_char_boundary(LONGEST_PROBLEM)].to_string() }
    }
}

impl Report {
    /// Whether the command itself ran.
    pub fn has_run(&self) -> bool {
        self.problem.is_none()
    }

    /// Reads a termination message, unless it is the command's own. Facts that this version lacks are skipped.
    pub fn parse(message: &str) -> Option<Self> {
        let (facts, problem) = message.strip_prefix(PREFIX)?.split_once('\n')?;
        let mut report = Self::default();
        for fact in facts.split(' ') {
            let (name, value) = fact.split_once('=')?;
            let value: u64 = value.parse().ok()?;
            match name {
                "code" => report.code = value.try_into().ok()?,
                "lines" => report.lines = value,
                "peak-memory" => report.peak_memory_bytes = value,
                "cpu-ms" => report.cpu_milliseconds = value,
                "held" => report.held_seconds = value,
                "dropped" => report.dropped_bytes = value,
                "stopped" => report.was_stopped = value != 0,
                "oom" => report.was_out_of_memory = value != 0,
                _ => {}
            }
        }
        if let Some((name, text)) = problem.split_once(": ") {
            report.problem = KINDS.iter().find(|(_, known)| *known == name).map(|(kind, _)| Problem::new(*kind, text));
        }
        Some(report)
    }
}

/// The termination message: a line of numbers, and then any problem.
impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{PREFIX}code={}", self.code)?;
        let facts = [
            ("lines", self.lines),
            ("peak-memory", self.peak_memory_bytes),
            ("cpu-ms", self.cpu_milliseconds),
            ("held", self.held_seconds),
            ("dropped", self.dropped_bytes),
            ("stopped", self.was_stopped.into()),
            ("oom", self.was_out_of_memory.into()),
        ];
        for (name, value) in facts.into_iter().filter(|(_, value)| *value != 0) {
            write!(formatter, " {name}={value}")?;
        }
        writeln!(formatter)?;
        let Some(Problem { kind, text }) = &self.problem else { return Ok(()) };
        let name = KINDS.iter().find(|(known, _)| known == kind).map_or("", |(_, name)| name);
        write!(formatter, "{name}: {text}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_report_is_read_as_it_was_written() {
        for (kind, _) in KINDS {
            let report = Report {
                code: 125,
                lines: u64::MAX,
                peak_memory_bytes: 2,
                cpu_milliseconds: 3,
                held_seconds: 4,
                dropped_bytes: 5,
                was_stopped: true,
                was_out_of_memory: true,
                problem: Some(Problem::new(kind, &"é: \n".repeat(2000))),
            };
            assert!(report.to_string().len() < 4096);
            assert_eq!(Report::parse(&report.to_string()), Some(report));
        }
        assert_eq!(Report::parse("towline-agent: code=0 later=1\n"), Some(Report::default()));
    }

    #[test]
    fn a_commands_own_message_is_no_report() {
        for message in ["", "done", "towline-agent: all is well\n", "towline-agent: code=256\n", "code=1\n"] {
            assert_eq!(Report::parse(message), None, "{message:?}");
        }
    }
}
