//! Tells why a job waits, once for each reason.

use crate::console::{Console, WARNING};
use std::collections::HashSet;
use towline::JobStatus;

#[derive(Default)]
pub struct WaitReasons {
    reported: HashSet<String>,
}

impl WaitReasons {
    pub fn report_if_new(&mut self, console: &Console, status: &JobStatus) {
        let Some(message) = &status.message else { return };
        let topic = topic_of(status, message);
        if self.reported.contains(&topic) {
            return;
        }
        // A single job that goes back to an earlier wait is news. In an array it is only the next task.
        if status.tasks.is_none() {
            self.reported.clear();
        }
        self.reported.insert(topic);

        match status.reason {
            Some(reason) => console.labelled(WARNING, "waiting", &format!("job {} ({reason}): {message}", status.name)),
            None => console.info(message),
        }
        if let Some(hint) = &status.hint {
            console.hint(hint);
        }
    }
}

/// What tells one wait from another.
fn topic_of(status: &JobStatus, message: &str) -> String {
    // In an array the same wait comes for task after task, so only its reason counts.
    if status.tasks.is_some() {
        return format!("{:?}", status.reason);
    }
    // The details change as the node tries again and again.
    let before_details = message.split([':', '(']).next().unwrap_or(message);
    before_details.to_owned()
}
