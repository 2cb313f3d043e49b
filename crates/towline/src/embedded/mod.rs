//! The client that does its own work: it talks to a backend, and keeps the store.

mod archives;
mod clusters;
mod copies;
mod feed;
mod history;
mod keeper;

pub use copies::{failed_tasks, plan_copy};

use crate::backend::{Backend, JobName, Submitted};
use crate::client::{Archived, Check, DryRun, Follow, Found, Item, Items, ListOptions, Listing, Service};
use crate::error::{Error, ErrorKind, Result};
use crate::kubernetes::Kubernetes;
use crate::local::{self, Local};
use crate::plan::{Extras, Plan};
use crate::recorder::WriterState;
use crate::settings::Settings;
use crate::sink::Sink;
use crate::store::frame::Note;
use crate::store::{Origin, PruneOptions, Pruned, Store};
use crate::transfer::{Carried, Ended, Errands};
use async_trait::async_trait;
use futures::StreamExt;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;
use towline_core::JobSpec;
use towline_core::render::Lifetime;
use towline_core::status::{JobStatus, Reason, Report, State, Verdict};
use towline_core::syntax::route::Fetch;
use towline_core::syntax::selector::Selector;
use towline_core::tracker::JobRef;

pub struct Embedded {
    settings: Settings,
    store: Arc<Store>,
    local: Arc<Local>,
    /// By name; the kubeconfig's own context has none.
    clusters: tokio::sync::Mutex<HashMap<String, Arc<Kubernetes>>>,
}

/// Leaves the values out of the Secrets of a dry run.
pub fn hide_secrets(objects: &mut [serde_json::Value]) {
    for secret in objects.iter_mut().filter(|object| object["kind"] == "Secret") {
        for field in ["data", "stringData"] {
            let values = secret.get_mut(field).and_then(|values| values.as_object_mut());
            values.into_iter().flat_map(|values| values.values_mut()).for_each(|value| *value = "(hidden)".into());
        }
    }
}

impl Embedded {
    pub async fn new(settings: Settings) -> Self {
        let store = Arc::new(Store::open(settings.state_dir(), settings.retention, settings.notices.clone()).await);
        let local = Arc::new(Local::new(&settings, store.clone()));
        Self { settings, store, local, clusters: Default::default() }
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn local(&self) -> &Local {
        &self.local
    }

    /// Checks the description even if there is no cluster, so that bad input is always told as such.
    async fn plan(&self, spec: JobSpec, mut extras: Extras) -> Result<(Plan, Result<Arc<dyn Backend>>)> {
        extras.local |= self.settings.is_local();
        let mut plan = Plan::new(spec, extras, &self.settings)?;
        plan.load_cargo(self.store.folder(), &self.settings.notices).await?;
        let backend = self.choose(&plan).await;
        plan.place(&backend.as_ref().map_or(self.local.home(), |backend| backend.home()).namespace, &self.settings);
        match &backend {
            Ok(backend) => self.fetch_source(&**backend, &mut plan).await?,
            Err(error) if plan.spec.from.is_some() => return Err(error.clone()),
            Err(_) => drop(plan.bundle()?),
        }
        // A copy may name files of its own.
        plan.load_cargo(self.store.folder(), &self.settings.notices).await?;
        Ok((plan, backend))
    }

    async fn list_of(
        &self,
        backend: &dyn Backend,
        options: &ListOptions,
        selector: &Selector,
    ) -> Result<Vec<JobStatus>> {
        let mut jobs = backend.list(options).await?;
        // The server has matched those, by labels that a status leaves out too.
        let matched: HashSet<_> =
            jobs.iter().filter(|_| !backend.records_itself()).map(|job| job.uid.clone()).collect();
        self.join_history(backend, &mut jobs, options).await?;
        jobs.retain(|job| matched.contains(&job.uid) || selector.matches(&job.labels));
        jobs.retain(|job| options.states.is_empty() || options.states.contains(&job.state));
        Ok(jobs)
    }

    /// Stores all of the job's output, then removes the job while still following it.
    async fn secure_and_remove(&self, job: &JobRef, verdict: &Verdict, has_ended: bool) -> Result<()> {
        let backend = self.backend_of(job).await?;
        let verdict = (!has_ended).then_some(verdict);
        if backend.records_itself() || self.store.folder().is_none() {
            return backend.remove(job, verdict).await;
        }
        let mut items = self.items(job, &Follow::default().quietly().tail(0)).await?;
        let caught_up = async {
            while let Some(Ok(item)) = items.next().await
                && !matches!(item, Item::Note(Note::CaughtUp))
            {}
        };
        // A node that does not answer must not keep a job from being cancelled.
        let patience = self.settings.timeouts.request;
        tokio::time::timeout(patience, caught_up).await.ok();
        let mut draining = Box::pin(items.for_each(|_| async {}));
        let mut removing = backend.remove(job, verdict);
        tokio::select! {
            removed = &mut removing => removed?,
            () = &mut draining => return removing.await,
        }
        tokio::time::timeout(patience, draining).await.ok();
        Ok(())
    }
}

#[async_trait]
impl Service for Embedded {
    async fn submit(&self, spec: JobSpec, extras: Extras, wants_one: bool) -> Result<(Submitted, Lifetime)> {
        let (plan, backend) = self.plan(spec, extras).await?;
        let errands = plan.errands(backend.as_ref().is_ok_and(|backend| backend.records_itself()))?;
        let backend = backend?;
        if wants_one && plan.documents.is_some() && plan.bundle()?.workloads.len() != 1 {
            return Err(Error::invalid("the manifests must have exactly one Job or Pod")
                .with_hint("use `apply` for any other number"));
        }
        if plan.spec.priority.is_some() {
            self.settings.notices.warn_once("priority", "--priority orders a service's queue, and this job is in none");
        }
        if let Some(earlier) = self.earlier_with_key(&*backend, &plan).await? {
            return Ok((Submitted { errands, ..earlier }, plan.lifetime));
        }
        let submitted = backend.submit(&plan).await.map_err(|error| plan.redact(error))?;
        for job in submitted.jobs.iter().filter(|_| !backend.records_itself()) {
            // The digest of the work covers variables' values, which could be guessed back from it.
            let origin = Origin { work: None, ..job.origin.clone() };
            self.store.save(&backend.home().address, &job.status, Some(&origin)).await;
        }
        Ok((Submitted { errands, ..submitted }, plan.lifetime))
    }

    async fn render(&self, spec: JobSpec, extras: Extras, dry_run: DryRun) -> Result<Vec<serde_json::Value>> {
        let (plan, backend) = self.plan(spec, extras).await?;
        let mut objects = match backend {
            Err(_) if dry_run == DryRun::Client => plan.transformed(plan.bundle()?).await?.objects().cloned().collect(),
            backend => backend?.render(&plan, dry_run).await.map_err(|error| plan.redact(error))?,
        };
        plan.bundle()
            .into_iter()
            .flat_map(|bundle| bundle.warnings)
            .for_each(|warning| self.settings.notices.warn(warning));
        hide_secrets(&mut objects);
        Ok(objects)
    }

    async fn find(&self, name: &str) -> Result<Found> {
        self.find_anywhere(&JobName::parse(name)?).await
    }

    async fn report(&self, job: &JobRef) -> Result<Report> {
        self.look_at(&*self.backend_of(job).await?, job).await
    }

    async fn recent_events(&self, status: &JobStatus) -> Result<Vec<String>> {
        self.backend_of(&status.into()).await?.recent_events(status).await
    }

    async fn list(&self, options: &ListOptions, all_clusters: bool) -> Result<Listing> {
        let selector = &Selector::parse(&options.selector).map_err(|error| error.within("--selector"))?;
        let mut listing = Listing::default();
        match &self.candidates(all_clusters)?[..] {
            [] => listing.jobs = self.list_of(&*self.local, options, selector).await?,
            [cluster] if !all_clusters => {
                let backend = match self.connect(cluster).await {
                    Err(error) if cluster.name.is_empty() && error.kind() == ErrorKind::Unreachable => {
                        self.local_instead(error, options).await?
                    }
                    backend => backend?,
                };
                listing.jobs = self.list_of(&*backend, options, selector).await?;
            }
            clusters => {
                for (name, answer) in self
                    .ask_each(clusters, |backend| async move { self.list_of(&*backend, options, selector).await })
                    .await
                {
                    match answer {
                        Ok(jobs) => listing.jobs.extend(jobs),
                        Err(error) => {
                            listing.failures.push(error.map_message(|message| format!("cluster {name}: {message}")))
                        }
                    }
                }
            }
        }
        listing.jobs.sort_by_cached_key(|job| job.created_at);
        Ok(listing)
    }

    fn source_of_output(&self, job: &JobRef) -> Option<&'static str> {
        let writer = self.store.saved(&job.uid).and_then(|saved| WriterState::of(&saved));
        match writer {
            _ if local::is_local(job) => None,
            Some(WriterState { is_complete: true, with_logs: true, .. }) => Some("the store"),
            _ => self.settings.clusters.iter().any(|cluster| cluster.log_group().is_some()).then_some("the cluster"),
        }
    }

    async fn archived(&self, name: &str, job: Option<&JobRef>, follow: &Follow) -> Option<Archived> {
        self.search_archives(name, job, follow.since).await
    }

    async fn begin_stop(&self, job: &JobRef, verdict: &Verdict) -> Result<()> {
        self.backend_of(job).await?.begin_removal(job, Some(verdict)).await
    }

    async fn raw_object(&self, job: &JobRef) -> Option<serde_json::Value> {
        self.backend_of(job).await.ok()?.raw_object(job).await
    }

    fn recorded_notes(&self, job: &JobRef) -> Vec<Note> {
        self.store.existing_journal(&job.uid).map(|journal| journal.reader().notes()).unwrap_or_default()
    }

    fn sink(&self, url: &str) -> Result<Sink> {
        Sink::open(url, &self.settings, self.store.clone())
    }

    async fn doctor(&self) -> Result<Vec<Check>> {
        self.examine().await
    }

    async fn items(&self, job: &JobRef, follow: &Follow) -> Result<Items> {
        let backend = self.backend_of(job).await?;
        Ok(feed::open(backend, self.store.clone(), &self.settings, job.clone(), follow))
    }

    async fn await_activity(&self, job: &JobRef, with_logs: bool, patience: Option<Duration>) -> Box<dyn Send> {
        let Ok(backend) = Box::pin(self.backend_of(job)).await else { return Box::new(()) };
        backend.await_activity(job, with_logs, patience).await
    }

    async fn carry(&self, job: &JobRef, errands: Errands, ended: Ended) -> Result<Carried> {
        self.backend_of(job).await?.carry(job, errands, ended).await
    }

    async fn fetches(&self, job: &JobRef) -> Result<Vec<Fetch>> {
        self.backend_of(job).await?.fetches(job).await
    }

    async fn stop(&self, job: &JobRef, verdict: &Verdict) -> Result<()> {
        // With no store to look in, a local job is simply told to stop.
        let has_ended = match self.report(job).await {
            Ok(report) => report.status.state.is_final(),
            Err(_) if local::is_local(job) => false,
            Err(error) => return Err(error),
        };
        if has_ended { Ok(()) } else { self.secure_and_remove(job, verdict, false).await }
    }

    async fn delete(&self, job: &JobRef, purge: bool) -> Result<()> {
        let has_ended = self.report(job).await?.status.state.is_final();
        let verdict = Verdict::new(State::Cancelled, Reason::Deleted, "the job was deleted before it ended");
        if purge {
            self.backend_of(job).await?.remove(job, (!has_ended).then_some(&verdict)).await?;
            return self.store.purge(&job.uid).await;
        }
        self.secure_and_remove(job, &verdict, has_ended).await?;
        if local::is_local(job) { self.store.mark_deleted(&job.uid).await } else { Ok(()) }
    }

    async fn prune(&self, options: &PruneOptions) -> Result<Pruned> {
        self.store.prune(options).await
    }
}
