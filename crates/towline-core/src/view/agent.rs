//! What the agent changes about a pod: its container may stay after the command, and its report says more than
//! the container's status.

use super::container::Ending;
use crate::marks::AGENT_PATH;
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use towline_protocol::Report;
use towline_protocol::launch::Launch;

/// The agent of a pod.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentView {
    /// The container that it is in.
    pub container: String,
    /// Whether it keeps outputs until they are fetched.
    pub holds_outputs: bool,
    /// Whether it stays after a failure.
    pub keeps_failed: bool,
    /// Whether it has told of the command's end, so that the container's own end has no say.
    pub has_told_of_end: bool,
    /// Whether its container still runs after that.
    pub is_staying: bool,
}

impl AgentView {
    /// The one that a container with this command has.
    pub(super) fn of(container: &str, command: &[String]) -> Option<Self> {
        let mut words = command.iter().map(String::as_str);
        words.next().filter(|program| *program == AGENT_PATH)?;
        let launch = Launch::parse(&mut words)?;
        Some(Self {
            container: container.to_owned(),
            holds_outputs: launch.hold.is_some(),
            keeps_failed: launch.keep_failed.is_some(),
            ..Self::default()
        })
    }
}

impl Ending {
    /// Takes the agent's report out of the termination message, if that is one.
    pub fn read_report(mut self) -> Self {
        let Some(report) = Report::parse(&self.message) else { return self };
        let held = SignedDuration::from_secs(report.held_seconds.min(u32::MAX.into()) as i64);
        self.finished = self.finished.and_then(|end| end.checked_sub(held).ok()).max(self.started);
        self.message.clear();
        self.report = Some(Box::new(report));
        self
    }

    /// The end that a container is going to have, by its agent's word. `message` is the command's own.
    pub fn foretold(report: Report, message: String, now: Timestamp) -> Self {
        let reason = if report.was_out_of_memory { "OOMKilled" } else { "" }.to_owned();
        let code = report.code.into();
        Self { code, reason, message, started: None, finished: Some(now), report: Some(Box::new(report)) }
    }
}
