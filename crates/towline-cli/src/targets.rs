//! What `cancel` and `delete` both do: choose jobs by name or by filter, and act on each.

use crate::args::TargetFlags;
use crate::console::Console;
use crate::console::job::name_of;
use crate::console::time::elapsed_since;
use crate::format::Format;
use crate::{exit, lookup};
use futures::StreamExt;
use towline::{Client, Error, ErrorKind, JobHandle, JobStatus};

const CONCURRENT_JOBS: usize = 20;

/// A chosen job, or why its name led to none.
pub type Target = Result<JobHandle, Error>;

/// The jobs that a filter chooses from. A job that is named is always chosen.
#[derive(Clone, Copy, PartialEq)]
pub enum Candidates {
    /// Those that have not ended.
    Unfinished,
    /// Those that have not been deleted.
    Existing,
    /// Also those that only the store still has.
    WithHistory,
}

pub async fn choose(client: &Client, flags: &TargetFlags, candidates: Candidates) -> Result<Vec<Target>, Error> {
    let mut targets = Vec::new();
    if !flags.names.is_empty() {
        for name in &flags.names {
            targets.push(lookup::named(client, name).await);
        }
        return Ok(targets);
    }
    // An unset shell variable must not come to mean every job.
    if flags.filter.selector.as_ref().is_some_and(|selector| selector.trim().is_empty()) {
        return Err(Error::new(ErrorKind::Invalid, "--selector is empty"));
    }
    let options = flags.filter.list_options().history(candidates == Candidates::WithHistory);
    for status in client.list(options).await? {
        let is_candidate = candidates != Candidates::Unfinished || !status.state.is_final();
        if is_candidate && is_old_enough(&status, flags) {
            targets.push(Ok(client.handle(&status)));
        }
    }
    Ok(targets)
}

fn is_old_enough(status: &JobStatus, flags: &TargetFlags) -> bool {
    let Some(least_age) = flags.older_than else { return true };
    status.created_at.is_some_and(|created| elapsed_since(created) >= least_age)
}

/// Acts on several jobs at once, and gives the exit code. It goes on past a job that fails, so that
/// one bad name does not spare the rest.
pub async fn act_on_each(
    console: &Console,
    targets: Vec<Target>,
    action: impl AsyncFn(&JobHandle) -> Result<(), Error>,
) -> i32 {
    if targets.is_empty() {
        console.info("no jobs match");
    }
    console.set_status("waiting for pods to stop");
    let actions = futures::stream::iter(targets).map(|target| async { action(&target?).await });
    let mut results = actions.buffer_unordered(CONCURRENT_JOBS);
    let mut code = exit::SUCCESS;
    while let Some(result) = results.next().await {
        if let Err(error) = result {
            console.error(&error);
            code = code.max(exit::of_command_error(&error));
        }
    }
    code
}

/// Prints a job that was acted on: its status for programs, or its name if that was asked for.
pub async fn print(console: &Console, job: &JobHandle, flags: &TargetFlags) -> Result<(), Error> {
    if console.is_structured() {
        console.print_item(&job.status().await?);
    } else if flags.dry_run || console.format() == Some(Format::Name) {
        console.print_line(name_of(job));
    }
    Ok(())
}
