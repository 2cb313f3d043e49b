//! Finds jobs in the service.

use super::api::non_empty;
use super::service::Remote;
use crate::connection::{Found, QueryJobs};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{JobName, ListOptions, Listing};
use crate::wire::{FilterQuery, JobDetail, JobPage, PageQuery, TaskPage, TaskQuery};
use async_trait::async_trait;
use serde::Serialize;
use towline_core::status::{JobStatus, Report, Standstill};
use towline_core::tracker::JobRef;

/// A name of this length may be a job's id.
const ID_LENGTH: usize = 36;

#[derive(Serialize)]
struct ListQuery {
    #[serde(flatten)]
    filter: FilterQuery,
    #[serde(flatten)]
    page: PageQuery,
}

impl Remote {
    /// The last job that matches, in the caller's namespace and cluster.
    async fn newest(&self, filter: FilterQuery) -> Result<Option<Found>> {
        let filter = FilterQuery { namespace: Some(self.namespace().await?), cluster: self.cluster(), ..filter };
        let query = ListQuery { filter, page: PageQuery { history: true, limit: Some(1), cursor: None } };
        let page: JobPage = self.api()?.get(&["jobs"], &query).await?;
        Ok(page.jobs.first().map(|job| Found { job: job.into(), is_history: !page.deleted.is_empty() }))
    }
}

#[async_trait]
impl QueryJobs for Remote {
    async fn find(&self, text: &str) -> Result<Found> {
        let api = self.api()?;
        let name = JobName::parse(text)?;
        let JobName::Of(kind, bare) = &name else {
            return Err(Error::invalid(
                "the service knows only the jobs that it was given, and a CronJob's are none of those",
            )
            .with_hint(format!("start one with `towline run --from {text}`")));
        };
        let namespace = self.namespace().await?;
        let filter = FilterQuery { name: Some(bare.clone()), kind: Some(kind.to_string()), ..FilterQuery::default() };
        if let Some(found) = self.newest(filter).await? {
            return Ok(found);
        }
        // If this guess fails, the missing name is the better thing to tell.
        if bare.len() == ID_LENGTH
            && let Ok(job) = api.get::<JobDetail>(&["jobs", bare], &()).await
        {
            return Ok(Found { job: JobRef::from(&job.status), is_history: false });
        }
        Err(Error::new(ErrorKind::NotFound, format!("the service has no {name} in namespace {namespace}"))
            .with_hint("see `towline list -A --history`"))
    }

    async fn latest(&self) -> Result<Option<Found>> {
        let submitter = Some(self.identity().await?.principal.name.clone());
        self.newest(FilterQuery { submitter, ..FilterQuery::default() }).await
    }

    async fn tasks(&self, job: &JobRef, query: &TaskQuery) -> Result<TaskPage> {
        self.api()?.get(&["jobs", job.id(), "tasks"], query).await
    }

    async fn report(&self, job: &JobRef) -> Result<Report> {
        let JobDetail { status, main_result } = self.api()?.get(&["jobs", job.id()], &()).await?;
        Ok(Report { status, standstill: main_result.map(Standstill::HeldBySidecar), open_tasks: None })
    }

    async fn list(&self, options: &ListOptions, all_clusters: bool) -> Result<Listing> {
        let states: Vec<_> = options.states.iter().map(ToString::to_string).collect();
        let filter = FilterQuery {
            namespace: if options.all_namespaces { None } else { Some(self.namespace().await?) },
            cluster: if all_clusters { None } else { self.cluster() },
            state: non_empty(states.join(",")),
            selector: non_empty(options.selector.clone()),
            ..FilterQuery::default()
        };
        let page = PageQuery { history: options.history, limit: Some(PageQuery::MAX_LIMIT), cursor: None };
        let mut query = ListQuery { filter, page };
        let mut listing = Listing::default();
        loop {
            let page: JobPage = self.api()?.get(&["jobs"], &query).await?;
            listing.jobs.extend(page.jobs);
            if page.next.is_none() {
                break;
            }
            query.page.cursor = page.next;
        }
        listing.jobs.reverse();
        Ok(listing)
    }

    async fn recent_events(&self, status: &JobStatus) -> Result<Vec<String>> {
        self.api()?.get(&["jobs", &status.id, "cluster-events"], &()).await
    }
}
