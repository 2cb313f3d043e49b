//! Finds and lists jobs across the clusters and this machine.

use super::backends::Direct;
use super::history::History;
use crate::backend::{Backend, InspectJobs};
use crate::connection::{Found, QueryJobs};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{JobName, ListOptions, Listing};
use crate::settings::Cluster;
use crate::wire::{TaskPage, TaskQuery};
use async_trait::async_trait;
use futures::future::join_all;
use std::sync::Arc;
use towline_core::status::{JobStatus, Report};
use towline_core::syntax::selector::Selector;
use towline_core::tracker::JobRef;

impl Direct {
    async fn find_in(&self, backend: &dyn Backend, name: &JobName) -> Result<Found> {
        History::of(backend, self).find(name, &self.settings.notices).await
    }

    /// The best answer of these clusters: a live job, else a stored one, else the most telling error.
    async fn find_in_clusters(&self, clusters: &[Cluster], name: &JobName) -> Result<Option<Result<Found>>> {
        let search = |cluster| async move { self.find_in(&*self.connect(cluster).await?, name).await };
        let answers = join_all(clusters.iter().map(search)).await;
        let live = answers.iter().flatten().filter(|found| !found.is_history);
        let live: Vec<_> = live.map(|found| found.job.cluster.as_str()).collect();
        if live.len() > 1 {
            return Err(Error::invalid(format!("there is a {name} in each of {}", live.join(", ")))
                .with_hint("choose one with --cluster"));
        }
        Ok(answers.into_iter().min_by_key(|answer| match answer {
            Ok(found) if !found.is_history => 0,
            Ok(_) => 1,
            Err(error) if error.kind() != ErrorKind::NotFound => 2,
            Err(_) => 3,
        }))
    }

    /// The backend of the one cluster that is meant. With no kubeconfig at all, there may be local jobs to list.
    async fn backend_to_list(&self, cluster: &Cluster, options: &ListOptions) -> Result<Arc<dyn Backend>> {
        let error = match self.connect(cluster).await {
            Ok(backend) => return Ok(backend),
            Err(error) => error,
        };
        let has_no_cluster =
            cluster.name.is_empty() && error.kind() == ErrorKind::Unreachable && !self.settings.names_a_cluster();
        let everything = ListOptions { selector: String::new(), ..options.clone() };
        if !has_no_cluster || !self.local.list(&everything).await.is_ok_and(|jobs| !jobs.is_empty()) {
            return Err(error);
        }
        self.settings.notices.info("no cluster is set up, so these are the local jobs");
        Ok(self.local.clone())
    }
}

#[async_trait]
impl QueryJobs for Direct {
    /// Looks in each cluster that the settings point at, then among local jobs.
    async fn find(&self, name: &str) -> Result<Found> {
        let name = JobName::parse(name)?;
        let failure = match self.find_in_clusters(&self.candidates(false)?, &name).await? {
            None => return self.find_in(&*self.local, &name).await,
            Some(Err(error)) if !self.settings.names_a_cluster() => error,
            Some(answer) => return answer,
        };
        // A cluster that does not answer may have a job of that name too.
        let no_cluster_has_it = failure.kind() == ErrorKind::NotFound || !self.has_a_cluster().await;
        match self.local.find(&name).await {
            Ok(Some(job)) if no_cluster_has_it => {
                self.settings.notices.info(format!("{name} is a local job"));
                Ok(Found { job, is_history: false })
            }
            _ => Err(failure),
        }
    }

    async fn latest(&self) -> Result<Option<Found>> {
        let mut backends: Vec<Arc<dyn Backend>> = Vec::new();
        for cluster in self.candidates(false)? {
            match self.connect(&cluster).await {
                Ok(backend) => backends.push(backend),
                Err(error) if self.settings.names_a_cluster() => return Err(error),
                // With no usable kubeconfig there may still be local jobs.
                Err(_) => {}
            }
        }
        if backends.is_empty() || !self.settings.names_a_cluster() {
            backends.push(self.local.clone());
        }
        let mut last_of_each = Vec::new();
        for backend in backends {
            let last = self.store.last_submitted(&backend.info().address, &backend.info().namespace).await?;
            last_of_each.extend(last.map(|(position, record)| (position, record.status, backend)));
        }
        let Some((_, status, backend)) = last_of_each.into_iter().max_by_key(|(position, ..)| *position) else {
            return Ok(None);
        };
        let found = self.find_in(&*backend, &JobName::Of(status.kind, status.name.clone())).await?;
        // Somebody else may have taken its name since.
        Ok(Some(if found.job.uid == status.uid { found } else { Found { job: (&status).into(), is_history: true } }))
    }

    async fn tasks(&self, job: &JobRef, query: &TaskQuery) -> Result<TaskPage> {
        self.task_page(job, query).await
    }

    async fn report(&self, job: &JobRef) -> Result<Report> {
        History::of(&*self.backend_of(job).await?, self).report(job).await
    }

    async fn list(&self, options: &ListOptions, all_clusters: bool) -> Result<Listing> {
        let selector = &Selector::parse(&options.selector).map_err(|error| error.within("--selector"))?;
        let list =
            |backend: Arc<dyn Backend>| async move { History::of(&*backend, self).list(options, selector).await };
        let mut listing = Listing::default();
        match &self.candidates(all_clusters)?[..] {
            [] => listing.jobs = list(self.local.clone()).await?,
            [cluster] if !all_clusters => listing.jobs = list(self.backend_to_list(cluster, options).await?).await?,
            clusters => {
                for (name, answer) in self.ask_each(clusters, |backend| list(backend)).await {
                    match answer.map_err(|error| error.map_message(|message| format!("cluster {name}: {message}"))) {
                        Ok(jobs) => listing.jobs.extend(jobs),
                        Err(error) => listing.failures.push(error),
                    }
                }
            }
        }
        listing.jobs.sort_by_cached_key(|job| job.created_at);
        Ok(listing)
    }

    async fn recent_events(&self, status: &JobStatus) -> Result<Vec<String>> {
        match self.cluster_of(&status.into()).await? {
            Some(cluster) => cluster.recent_events(status).await,
            None => Ok(Vec::new()),
        }
    }
}
