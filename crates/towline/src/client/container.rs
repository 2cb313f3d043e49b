//! A job's main container, while it runs.

use super::copy;
use super::job::Job;
use crate::container::{RunningContainer, check_words, start_process};
use crate::error::{Error, ErrorKind, Result};
use crate::notices::Notices;
use crate::process::Process;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;
use tokio::time::Instant;
use towline_core::status::{JobStatus, last_attempts};
use towline_protocol::TerminalSize;

/// How long to wait for a container between two looks at the job's status, at first and at most.
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// The main container of one of a job's pods, from [`crate::JobHandle::container`].
///
/// In a job with no agent, its calls work as kubectl's do: copying needs `tar` in the image, and nothing
/// outlasts a cut connection.
#[derive(Clone)]
pub struct Container {
    pub(super) running: Arc<dyn RunningContainer>,
    notices: Notices,
}

/// Why the job, or its task with `index`, is not going to have a running container.
fn obstacle(status: &JobStatus, index: Option<u32>) -> Option<Error> {
    let name = &status.name;
    let ended = |what: String| {
        Error::new(ErrorKind::NotFound, format!("{what} has ended, and its container is gone"))
            .with_hint("--keep-failed keeps the container of a job that fails")
    };
    match index {
        Some(_) if status.tasks.is_none() => {
            Some(Error::invalid(format!("job {name} is no array, so it has no --index")))
        }
        _ if status.state.is_final() => Some(ended(format!("job {name}"))),
        Some(index) => {
            let has_succeeded = last_attempts(status).get(&Some(index)).is_some_and(|last| last.exit_code == Some(0));
            (has_succeeded || status.failed_indexes.contains(&index))
                .then(|| ended(format!("task {index} of job {name}")))
        }
        None => None,
    }
}

/// The job's running containers, of which there is at least one. It waits for `patience`, or else until the job ends.
pub(super) async fn await_containers(
    job: &Job,
    index: Option<u32>,
    patience: Option<Duration>,
) -> Result<Vec<Container>> {
    let containers = &job.connection.containers;
    let start = Instant::now();
    let mut wait = Duration::ZERO;
    loop {
        let looking = async {
            let found = containers.containers(&job.reference, index, wait).await?;
            let status =
                if found.is_empty() { Some(job.connection.query.report(&job.reference).await?.status) } else { None };
            Ok::<_, Error>((found, status))
        };
        match looking.await {
            Ok((found, None)) => {
                return Ok(found
                    .into_iter()
                    .map(|running| Container { running, notices: job.notices().clone() })
                    .collect());
            }
            Ok((_, Some(status))) => {
                if let Some(error) = obstacle(&status, index) {
                    return Err(error);
                }
                if patience.is_some_and(|patience| start.elapsed() >= patience) {
                    let task = index.map(|index| format!("task {index} of ")).unwrap_or_default();
                    let cause = status.message.map(|message| format!(": {message}")).unwrap_or_default();
                    return Err(Error::new(
                        ErrorKind::TimedOut,
                        format!("{task}job {} is not running{cause}", job.name()),
                    ));
                }
            }
            // The job's follower tells of an outage. A store that is not there has no status to give.
            Err(error) if patience.is_none() && matches!(error.kind(), ErrorKind::Unreachable | ErrorKind::Store) => {
                tokio::time::sleep(FIRST_WAIT).await;
            }
            Err(error) => return Err(error),
        }
        wait = (wait * 2).clamp(FIRST_WAIT, LONGEST_WAIT);
    }
}

impl Container {
    /// The name of its pod.
    pub fn pod(&self) -> &str {
        self.running.pod()
    }

    /// Starts a command beside the job's own, with its variables and its working folder.
    pub async fn exec(&self, command: impl IntoIterator<Item = impl Into<String>>) -> Result<Process> {
        start_process(&*self.running, command.into_iter().map(Into::into).collect(), None).await
    }

    /// The same in a terminal of this size.
    pub async fn exec_in_terminal(
        &self,
        command: impl IntoIterator<Item = impl Into<String>>,
        columns: u16,
        rows: u16,
    ) -> Result<Process> {
        let command = command.into_iter().map(Into::into).collect();
        start_process(&*self.running, command, Some(TerminalSize { columns, rows })).await
    }

    /// Copies a file or folder from the container, as `cp -r` would, and gives its place. Nothing is put there
    /// until all of it has come. Links that lead out of it are left out.
    pub async fn copy_from(&self, path: &str, destination: impl AsRef<Path>) -> Result<PathBuf> {
        check_words([path].into_iter())?;
        let copied = copy::download(&*self.running, path, destination.as_ref(), &self.notices).await;
        copied
            .map_err(|error| error.map_message(|cause| format!("cannot copy {path} from pod {}: {cause}", self.pod())))
    }

    /// Copies a file or folder into the container, as `cp -r` would.
    pub async fn copy_to(&self, source: impl AsRef<Path>, path: &str) -> Result<()> {
        check_words([path].into_iter())?;
        let source = source.as_ref();
        let copied = copy::upload(&*self.running, source, path, &self.notices).await;
        let action = format!("cannot copy {} to pod {}", source.display(), self.pod());
        copied.map_err(|error| error.map_message(|cause| format!("{action}: {cause}")))
    }
}

impl std::fmt::Debug for Container {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Container").field(&self.pod()).finish()
    }
}
