//! What is said when a job ends.

use super::failed_tasks;
use super::view::View;
use crate::console::job::{running_time, state_with_reason, summary};
use crate::console::{Console, ERROR, task_failures};
use serde_json::json;
use towline::{JobHandle, JobStatus, State};

/// Tells people on stderr, and programs on stdout.
pub async fn report(console: &Console, job: Option<&JobHandle>, status: &JobStatus, view: View) {
    let has_succeeded = status.state == State::Succeeded;
    if view == View::Output {
        // The output is what was asked for, so a failure is only mentioned.
        if !has_succeeded {
            let message = status.message.as_deref().unwrap_or_default();
            console.info(format!("job {}: {message}", summary(status)));
        }
        return;
    }
    if has_succeeded {
        report_success(console, status);
    } else {
        Box::pin(report_failure(console, job, status)).await;
    }
    for warning in &status.warnings {
        console.warn(warning);
    }
    print_status(console, status, view);
}

/// Prints a job's last status, if stdout is for programs.
pub fn print_status(console: &Console, status: &JobStatus, view: View) {
    if !console.is_structured() {
        return;
    }
    match view {
        View::Everything => console.print_item(&json!({"type": "result", "job": status})),
        View::Outcomes => console.print_item(status),
        View::Output => {}
    }
}

fn report_success(console: &Console, status: &JobStatus) {
    let mut line = format!("job {} succeeded", status.name);
    let time = running_time(status);
    if !time.is_empty() && time != "0s" {
        line += &format!(" in {time}");
    }
    if let Some(tasks) = status.tasks {
        line += &format!(": {} of {} tasks", tasks.succeeded, status.completions);
    } else if let Some(message) = &status.message {
        line += &format!(": {message}");
    }
    console.info(line);
}

async fn report_failure(console: &Console, job: Option<&JobHandle>, status: &JobStatus) {
    let was = if status.state == State::Failed { "" } else { "was " };
    let mut line = format!("job {} {was}{}", status.name, state_with_reason(status));
    if let Some(message) = &status.message {
        line += &format!(": {message}");
    }
    console.labelled(ERROR, "error", &line);

    for failure in task_failures::summarize(status) {
        console.labelled(ERROR, "tasks", &failure);
    }
    if let Some(job) = job {
        failed_tasks::report_rows(console, job, status).await;
    }
    if let Some(hint) = &status.hint {
        console.hint(hint);
    }
}
