//! Words for a job and its state.

use super::{progress, time};
use towline::{JobHandle, JobStatus, PortForward};

/// A job's name as the commands take it.
pub fn name_of(job: &JobHandle) -> String {
    job.kind().qualify(job.name())
}

/// How long the job ran, or has been running. It is empty if that is not known.
pub fn running_time(status: &JobStatus) -> String {
    if let Some(time) = status.duration_seconds.and_then(time::brief_seconds) {
        return time;
    }
    if status.state.is_final() { String::new() } else { time::age(status.started_at) }
}

/// Such as `failed (OOMKilled)`.
pub fn state_with_reason(status: &JobStatus) -> String {
    match status.reason {
        Some(reason) => format!("{} ({reason})", status.state),
        None => status.state.to_string(),
    }
}

/// How far the job has got, in one line.
pub fn summary(status: &JobStatus) -> String {
    if let Some(counts) = status.tasks
        && !status.state.is_final()
    {
        return progress::of_tasks(counts);
    }
    let mut line = format!("{} {}", status.name, state_with_reason(status));
    if status.completions > 1 {
        line += &format!(", {}/{} done", status.succeeded, status.completions);
    }
    line
}

pub fn describe_forward(port: &PortForward) -> String {
    format!("forwarding 127.0.0.1:{} to the job's port {}", port.local_port(), port.job_port())
}
