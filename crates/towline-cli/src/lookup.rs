//! Finds the job that a command line means, and suggests a name for one that is mistyped.

use crate::console::Console;
use crate::console::job::name_of;
use std::time::Duration;
use towline::{Client, Error, ErrorKind, JobHandle, ListOptions};

/// The error is known already, so it does not wait long for a suggestion.
const SUGGESTION_TIMEOUT: Duration = Duration::from_secs(2);

pub async fn named(client: &Client, name: &str) -> Result<JobHandle, Error> {
    suggesting(client, Some(name), client.job(name).await).await
}

/// The user's latest job, which it names on stderr. None if there is none.
pub async fn latest(console: &Console, client: &Client) -> Result<Option<JobHandle>, Error> {
    let job = client.latest_job().await?;
    if let Some(job) = &job {
        let place = if job.cluster() == towline::internal::LOCAL { ", on this machine" } else { "" };
        console.info(format!("your latest job is {}{place}", name_of(job)));
    }
    Ok(job)
}

/// The job with this name, or else the user's latest. It says so if only the store has that.
pub async fn named_or_latest(console: &Console, client: &Client, name: Option<&str>) -> Result<JobHandle, Error> {
    let job = match name {
        Some(name) => named(client, name).await?,
        None => latest(console, client).await?.ok_or_else(|| {
            Error::new(ErrorKind::NotFound, "no job was named, and you have started none in this namespace from here")
                .with_hint("see `towline list -A --history`")
        })?,
    };
    if job.is_history() {
        console.info(format!("job {} has been deleted, so this is from the store", job.name()));
    }
    Ok(job)
}

/// Adds the nearest job's name to an error which says that there is no job called `name`.
pub async fn suggesting<T>(client: &Client, name: Option<&str>, result: Result<T, Error>) -> Result<T, Error> {
    let (error, name) = match (result, name) {
        (Err(error), Some(name)) if error.kind() == ErrorKind::NotFound => (error, name),
        (result, _) => return result,
    };
    let Some(nearest) = Box::pin(nearest_name(client, name.strip_prefix("job/").unwrap_or(name))).await else {
        return Err(error);
    };
    let otherwise = error.hint().map(|hint| format!(" If not, {hint}")).unwrap_or_default();
    Err(error.with_hint(format!("did you mean {nearest}?{otherwise}")))
}

async fn nearest_name(client: &Client, name: &str) -> Option<String> {
    let listing = client.list(ListOptions::default().history(true));
    let jobs = tokio::time::timeout(SUGGESTION_TIMEOUT, listing).await.ok()?.ok()?;
    let names: Vec<_> = jobs.iter().map(|job| job.kind.qualify(&job.name)).collect();
    // The start of a name, or a Pod's name without its kind, is not always near enough by its letters.
    let completed = || names.iter().rfind(|own| own.trim_start_matches("pod/").starts_with(name)).map(String::as_str);
    let nearest = towline_core::closest(name, names.iter().map(String::as_str)).or_else(completed)?;
    (nearest != name).then(|| nearest.to_owned())
}
