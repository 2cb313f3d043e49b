//! What the console says about a job.

use super::table::age;
use super::{Console, ERROR, WARNING};
use std::time::Duration;
use towline::{JobStatus, Kind, State};
use towline_core::syntax::duration;

/// A job's name as the commands take it.
pub fn address(kind: Kind, name: &str) -> String {
    if kind == Kind::Pod { format!("pod/{name}") } else { name.to_owned() }
}

/// How long the job ran, or has been running.
pub fn running_time(status: &JobStatus) -> String {
    match status.duration_seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()) {
        Some(time) => duration::brief(time),
        None => age(status.started_at.filter(|_| !status.state.is_final())),
    }
}

pub fn progress_line(status: &JobStatus) -> String {
    let reason = status.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
    let count = if status.completions > 1 {
        format!(", {}/{} done", status.succeeded, status.completions)
    } else {
        String::new()
    };
    format!("{} {}{reason}{count}", status.name, status.state)
}

/// Tells why a job waits, once for each reason.
#[derive(Default)]
pub struct Narrator {
    told: Option<String>,
}

impl Narrator {
    pub fn tell(&mut self, console: &Console, status: &JobStatus) {
        let Some(message) = &status.message else { return };
        // The same wait comes back in other words, as the node tries again and again.
        let topic = message.split([':', '(']).next().unwrap_or(message);
        if self.told.replace(topic.to_owned()).as_deref() == Some(topic) {
            return;
        }
        match status.reason {
            Some(reason) => console.say(WARNING, "waiting", &format!("job {} ({reason}): {message}", status.name)),
            None => console.info(message),
        }
        console.hint(status.hint.as_deref());
    }
}

impl Console {
    pub fn outcome(&self, status: &JobStatus) {
        let detail = status.message.as_ref().map(|message| format!(": {message}")).unwrap_or_default();
        if status.state == State::Succeeded {
            let time = Some(running_time(status)).filter(|time| !time.is_empty() && time != "0s");
            self.info(format!(
                "job {} succeeded{}{detail}",
                status.name,
                time.map(|time| format!(" in {time}")).unwrap_or_default()
            ));
        } else {
            let reason = status.reason.map(|reason| format!(" ({reason})")).unwrap_or_default();
            let verb = if status.state == State::Failed { "" } else { "was " };
            self.say(ERROR, "error", &format!("job {} {verb}{}{reason}{detail}", status.name, status.state));
            self.hint(status.hint.as_deref());
        }
        status.warnings.iter().for_each(|warning| self.warn(warning));
    }
}
