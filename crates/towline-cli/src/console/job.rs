//! Words for a job and its state.

use super::{progress, time};
use std::time::Duration;
use towline::{JobHandle, JobStatus, Kind, PortForward};
use towline_core::syntax::duration;

/// A job's name as the commands take it: `NAME` for a Job, and `pod/NAME` for a bare Pod.
pub fn qualified_name(kind: Kind, name: &str) -> String {
    if kind == Kind::Pod { format!("pod/{name}") } else { name.to_owned() }
}

/// The [`qualified_name`] of a job.
pub fn name_of(job: &JobHandle) -> String {
    qualified_name(job.kind(), job.name())
}

/// How long the job ran, or has been running. It is empty if that is not known.
pub fn running_time(status: &JobStatus) -> String {
    if let Some(seconds) = status.duration_seconds
        && let Ok(time) = Duration::try_from_secs_f64(seconds)
    {
        return duration::brief(time);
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
