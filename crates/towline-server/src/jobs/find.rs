//! Finds the jobs that a caller may see.

use crate::app::App;
use crate::auth::Permissions;
use crate::db::{JobFilter, ago};
use crate::error::{Problem, Result};
use crate::model::Job;
use towline::State;
use towline::internal::{FilterQuery, PageQuery, Principal};
use towline_core::quoted;
use towline_core::syntax::selector::Selector;
use towline_core::syntax::{choice, duration};

const LONGEST_NAME: usize = 253;
const DEFAULT_PAGE_SIZE: u32 = 100;
/// A page ends after this many rows were read, however few of them the selector kept.
const MOST_READ: usize = 10_000;

/// A job that the caller may not see is not there.
pub async fn find(app: &App, caller: &Principal, id: &str) -> Result<Job> {
    let job = app.database.job(id).await?.filter(|job| caller.can_see(&job.namespace));
    job.ok_or_else(|| Problem::not_found(format_args!("job with the id {}", quoted(id))))
}

pub async fn find_to_change(app: &App, caller: &Principal, id: &str) -> Result<Job> {
    let job = find(app, caller, id).await?;
    if !caller.may_change(&job) {
        return Err(Problem::forbidden("only an administrator may change a local job"));
    }
    Ok(job)
}

/// The part of a query that the database can apply, which is all but its selector.
fn database_filter(app: &App, caller: &Principal, query: &FilterQuery) -> Result<JobFilter> {
    let mut filter = JobFilter { namespaces: caller.namespaces.clone(), ..JobFilter::default() };
    if let Some(namespace) = &query.namespace {
        caller.require_namespace(namespace)?;
        filter.namespaces = vec![namespace.clone()];
    }
    if let Some(cluster) = &query.cluster {
        filter.targets = app.overlapping_targets(&app.resolve_target(Some(cluster))?);
    }
    if let Some(age) = &query.older_than {
        filter.created_before = Some(ago(duration::parse(age)?));
    }
    if let Some(kind) = &query.kind {
        filter.kinds.push(choice(kind, &["Job", "Pod"])?.to_owned());
    }
    if let Some(states) = &query.state {
        for state in states.split(',') {
            filter.states.push(choice(state, &State::NAMES)?.to_owned());
        }
    }
    if let Some(part) = &query.search {
        if part.len() > LONGEST_NAME {
            return Err(Problem::invalid(format!("search takes at most {LONGEST_NAME} bytes, as a name does")));
        }
        filter.name_part = Some(part.trim().to_lowercase()).filter(|part| !part.is_empty());
    }
    filter.names = Vec::from_iter(query.name.clone());
    filter.submitters = Vec::from_iter(query.submitter.clone());
    Ok(filter)
}

/// One page of jobs, newest first, and the cursor of the next if there may be one.
pub async fn search(
    app: &App,
    caller: &Principal,
    query: &FilterQuery,
    page: &PageQuery,
) -> Result<(Vec<Job>, Option<i64>)> {
    let limit = page.limit.unwrap_or(DEFAULT_PAGE_SIZE);
    if !(1..=PageQuery::MAX_LIMIT).contains(&limit) {
        return Err(Problem::invalid(format!("limit must be from 1 to {}", PageQuery::MAX_LIMIT)));
    }
    let limit = limit as usize;
    let filter = JobFilter { with_deleted: page.history, ..database_filter(app, caller, query)? };
    let selector = query.selector.as_deref().unwrap_or_default();
    let selector = Selector::parse(selector).map_err(|error| error.within("selector"))?;
    let mut found = Vec::new();
    let mut cursor = page.cursor;
    let mut read = 0;
    while read < MOST_READ {
        let size = if read == 0 { limit + 1 } else { PageQuery::MAX_LIMIT as usize };
        let jobs = app.database.jobs(&filter, cursor, size as i64).await?;
        let is_last = jobs.len() < size;
        read += size;
        for job in jobs {
            if found.len() == limit {
                return Ok((found, cursor));
            }
            cursor = Some(job.seq);
            if selector.matches(&job.report.status.labels) {
                found.push(job);
            }
        }
        if is_last {
            return Ok((found, None));
        }
    }
    Ok((found, cursor))
}
