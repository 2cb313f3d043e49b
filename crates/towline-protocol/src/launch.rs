//! The agent's command line: `run`, flags, `--`, and the job's own command.

use alloc::format;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use serde::{Deserialize, Serialize};

/// The word that has the agent start a job's command.
pub const RUN: &str = "run";
/// The word that has it pass its stdin and stdout on to the agent that does so, or to the one whose socket follows.
pub const RELAY: &str = "relay";
/// The word that has it do so for any number of connections, in [`crate::work::Packet`]s.
pub const MULTIPLEX: &str = "multiplex";
/// The word that has it create the empty files that follow, to be mounted.
pub const TOUCH: &str = "touch";

/// The container's exit code when no client came. Any further pod would wait in vain too, so a rule of the Job
/// looks for it, and it is one that commands seldom use.
pub const NO_CLIENT_CODE: u8 = 213;

/// A relay's exit code when no agent has the socket that it was given.
pub const NO_AGENT_CODE: u8 = 3;

/// What the agent is to do around the command.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Launch {
    /// The file of the termination message. Without one, it leaves no report.
    pub report: Option<String>,
    /// For a job that is a process and not a container: the name of its socket.
    pub local: Option<String>,
    /// Whether a client has the command's stdin, and is the only one to get its stdout.
    pub stdin: bool,
    /// Whether the command gets a terminal.
    pub tty: bool,
    /// Whether the command waits for a client, which gets its output.
    pub attached: bool,
    /// Whether the command waits for a client to send its files.
    pub awaits_files: bool,
    /// How many seconds it waits for either.
    pub patience: Option<u64>,
    /// The gzipped tar of its files, where that is mounted.
    pub files: Option<String>,
    /// The gzipped table of the tasks' variables.
    pub tasks: Option<String>,
    /// The tasks' indexes, if `TOWLINE_INDEX` is only a position among them.
    pub indexes: Option<String>,
    /// The paths that the command may count on, each after `d:` for a folder, `e:` for a folder that counts as
    /// missing while it is untouched, or `f:` for such a file.
    pub outputs: Vec<String>,
    /// A shell script to run first.
    pub setup: Option<String>,
    /// How many seconds the container stays for its outputs to be fetched.
    pub hold: Option<u64>,
    /// How many seconds it stays after a failure.
    pub keep_failed: Option<u64>,
    /// The seconds between SIGTERM and SIGKILL, if the pod's own are more.
    pub grace: Option<u64>,
    /// For a worker, which runs the command for each task that it is dealt: how many seconds it waits for one.
    pub idle: Option<u64>,
    /// For a worker that takes one job after another: the job that it was started for.
    pub warm_for: Option<String>,
}

impl Launch {
    /// The words that come after the agent's path and before the command.
    pub fn words(&self) -> Vec<String> {
        let mut words = Vec::from([RUN.to_string()]);
        let switches =
            [("stdin", self.stdin), ("tty", self.tty), ("attached", self.attached), ("await-files", self.awaits_files)];
        words.extend(switches.iter().filter(|(_, is_on)| *is_on).map(|(name, _)| format!("--{name}")));
        let numbers = [
            ("patience", self.patience),
            ("hold", self.hold),
            ("keep-failed", self.keep_failed),
            ("grace", self.grace),
            ("idle", self.idle),
        ];
        words.extend(numbers.iter().filter_map(|(name, number)| Some(format!("--{name}={}", (*number)?))));
        let texts = [
            ("report", &self.report),
            ("local", &self.local),
            ("files", &self.files),
            ("tasks", &self.tasks),
            ("indexes", &self.indexes),
            ("setup", &self.setup),
            ("warm-for", &self.warm_for),
        ];
        words.extend(texts.iter().filter_map(|(name, text)| Some(format!("--{name}={}", text.as_ref()?))));
        words.extend(self.outputs.iter().map(|output| format!("--output={output}")));
        words.push("--".to_string());
        words
    }

    /// Reads those words, and leaves the command. Flags that this version lacks are skipped.
    pub fn parse<'a>(words: &mut impl Iterator<Item = &'a str>) -> Option<Self> {
        words.next().filter(|word| *word == RUN)?;
        let mut launch = Self::default();
        loop {
            let flag = words.next()?.strip_prefix("--")?;
            let (name, value) = flag.split_once('=').unwrap_or((flag, ""));
            match name {
                "" => return Some(launch),
                "stdin" => launch.stdin = true,
                "tty" => launch.tty = true,
                "attached" => launch.attached = true,
                "await-files" => launch.awaits_files = true,
                "patience" => launch.patience = Some(value.parse().ok()?),
                "hold" => launch.hold = Some(value.parse().ok()?),
                "keep-failed" => launch.keep_failed = Some(value.parse().ok()?),
                "grace" => launch.grace = Some(value.parse().ok()?),
                "idle" => launch.idle = Some(value.parse().ok()?),
                "warm-for" => launch.warm_for = Some(value.into()),
                "report" => launch.report = Some(value.into()),
                "local" => launch.local = Some(value.into()),
                "files" => launch.files = Some(value.into()),
                "tasks" => launch.tasks = Some(value.into()),
                "indexes" => launch.indexes = Some(value.into()),
                "setup" => launch.setup = Some(value.into()),
                "output" => launch.outputs.push(value.into()),
                _ => {}
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_script_or_command_is_taken_for_a_flag() {
        let text = |text: &str| Some(text.to_string());
        let launch = Launch {
            report: text("/dev/termination-log"),
            local: text("a=b"),
            stdin: true,
            tty: true,
            attached: true,
            awaits_files: true,
            patience: Some(1),
            files: text("f"),
            tasks: text("t"),
            indexes: text("1,4-6"),
            outputs: vec!["d:/out".into(), "f:/a=b".into()],
            setup: text("--\n--tty"),
            hold: Some(2),
            keep_failed: Some(3),
            grace: Some(0),
            idle: Some(4),
            warm_for: text("w"),
        };
        for launch in [launch, Launch::default()] {
            let written = launch.words();
            let mut words = written.iter().map(String::as_str).chain(["--stdin", "--"]);
            assert_eq!(Launch::parse(&mut words), Some(launch));
            assert_eq!(words.collect::<Vec<_>>(), ["--stdin", "--"]);
        }
    }
}
