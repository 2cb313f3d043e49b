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
    if let Some(counts) = status.tasks.filter(|_| !status.state.is_final()) {
        return super::progress::tasks(counts);
    }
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
    told: std::collections::HashSet<String>,
}

impl Narrator {
    pub fn tell(&mut self, console: &Console, status: &JobStatus) {
        let Some(message) = &status.message else { return };
        // The same wait comes back in other words, as the node tries again and again.
        let topic = message.split([':', '(']).next().unwrap_or(message);
        // In an array it comes for task after task, so only its reason tells it from others.
        let topic = if status.tasks.is_some() { format!("{:?}", status.reason) } else { topic.to_owned() };
        if self.told.contains(&topic) {
            return;
        }
        self.told.retain(|_| status.tasks.is_some());
        self.told.insert(topic);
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
            let detail =
                status.tasks.map_or(detail, |tasks| format!(": {} of {} tasks", tasks.succeeded, status.completions));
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
            let failures = super::progress::failures(status);
            failures.iter().for_each(|line| self.say(ERROR, "tasks", line));
            self.hint(status.hint.as_deref());
            let place = if status.cluster == towline::hosting::LOCAL { " --local" } else { "" };
            let again = format!("run only these again with `towline rerun {} --failed{place}`", status.name);
            self.hint((!failures.is_empty()).then_some(&again));
        }
        status.warnings.iter().for_each(|warning| self.warn(warning));
    }
}
