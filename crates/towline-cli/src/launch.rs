//! What `run` and `submit` both do to start a job.

use crate::args::DryRunMode;
use crate::console::Console;
use crate::format::Format;
use towline::{Client, DryRun, Error, JobHandle, JobSpec, Submission};

/// How the names of the objects start that are reported as jobs, or that only carry a job's files.
const JOB_RESOURCES: [&str; 3] = ["job/", "pod/", "secret/towline-cargo-"];

/// Prints the objects that the job would create.
pub async fn dry_run(client: &Client, console: &Console, spec: JobSpec, mode: DryRunMode) -> Result<(), Error> {
    let mode = match mode {
        DryRunMode::Client => DryRun::Client,
        DryRunMode::Server => DryRun::Server,
    };
    for object in client.dry_run(spec, mode).await? {
        if console.format() == Some(Format::Name) {
            console.print_line(towline_core::object::title(&object));
        } else {
            console.print_manifest(&object);
        }
    }
    Ok(())
}

/// Tells of a submission's warnings, and of the objects that came with its jobs.
pub fn report_resources(console: &Console, spec: &JobSpec, submission: &Submission) {
    // A manifest may name a namespace of its own.
    if let Some(job) = submission.jobs.first().filter(|_| !spec.filename.is_empty()) {
        let mut location = console.location();
        if location.namespace.as_deref() != Some(job.namespace()) {
            location.set("-n", job.namespace());
        }
    }
    for warning in &submission.warnings {
        console.warn(warning);
    }
    let verb = if submission.jobs.iter().any(is_from_service) { "queued" } else { "applied" };
    for resource in &submission.resources {
        let is_job = JOB_RESOURCES.iter().any(|prefix| resource.starts_with(prefix));
        if !is_job {
            console.info(format!("{verb} {resource}"));
        }
    }
}

/// Whether a service took the job. Only a service gives jobs an id.
pub fn is_from_service(job: &JobHandle) -> bool {
    job.first_status().is_some_and(|status| !status.id.is_empty())
}
