//! The client that does its own work: it talks to a backend, and keeps the store.

mod feed;
mod history;
mod keeper;

use crate::backend::{Backend, JobName, Submitted};
use crate::client::{DryRun, Follow, Found, Item, Items, ListOptions, Service};
use crate::error::{ErrorKind, Result};
use crate::kubernetes::Kubernetes;
use crate::local::{self, Local};
use crate::plan::Plan;
use crate::settings::Settings;
use crate::store::frame::Note;
use crate::store::{PruneOptions, Pruned, Store};
use async_trait::async_trait;
use futures::StreamExt;
use std::sync::Arc;
use tokio::sync::OnceCell;
use towline_core::JobSpec;
use towline_core::render::Lifetime;
use towline_core::status::{JobStatus, Reason, Report, State, Verdict};
use towline_core::tracker::JobRef;

pub struct Embedded {
    settings: Settings,
    store: Arc<Store>,
    local: Arc<Local>,
    cluster: OnceCell<Arc<Kubernetes>>,
}

impl Embedded {
    pub async fn new(settings: Settings) -> Self {
        let store = Arc::new(Store::open(settings.state_dir(), settings.retention, settings.notices.clone()).await);
        let local = Arc::new(Local::new(&settings, store.clone()));
        Self { settings, store, local, cluster: OnceCell::new() }
    }

    /// The backend that the settings choose.
    async fn backend(&self) -> Result<Arc<dyn Backend>> {
        if self.settings.is_local() {
            return Ok(self.local.clone());
        }
        let cluster = self.cluster.get_or_try_init(|| async { Kubernetes::new(&self.settings).await.map(Arc::new) });
        Ok(cluster.await?.clone())
    }

    async fn backend_of(&self, job: &JobRef) -> Result<Arc<dyn Backend>> {
        if local::is_local(job) { Ok(self.local.clone()) } else { self.backend().await }
    }

    /// Checks the description before it looks for a cluster, so that bad input is always told as such.
    async fn plan(&self, spec: JobSpec) -> Result<(Plan, Result<Arc<dyn Backend>>)> {
        let backend = self.backend().await;
        let namespace = backend.as_ref().map_or(&self.local.home().namespace, |backend| &backend.home().namespace);
        let plan = Plan::new(spec, &self.settings, namespace)?;
        if backend.is_err() {
            crate::kubernetes::objects(&plan)?;
        }
        Ok((plan, backend))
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
    async fn submit(&self, spec: JobSpec) -> Result<(Submitted, Lifetime)> {
        let (plan, backend) = self.plan(spec).await?;
        let backend = backend?;
        if let Some(earlier) = self.earlier_with_key(&*backend, &plan).await? {
            return Ok((earlier, plan.lifetime));
        }
        let submitted = backend.submit(&plan).await.map_err(|error| plan.redact(error))?;
        for job in submitted.jobs.iter().filter(|_| !backend.records_itself()) {
            self.store.save(&backend.home().address, &job.status, Some(&job.origin)).await;
        }
        Ok((submitted, plan.lifetime))
    }

    async fn render(&self, spec: JobSpec, dry_run: DryRun) -> Result<Vec<serde_json::Value>> {
        let (plan, backend) = self.plan(spec).await?;
        let mut objects = match backend {
            Err(_) if dry_run == DryRun::Client => crate::kubernetes::objects(&plan)?,
            backend => backend?.render(&plan, dry_run).await.map_err(|error| plan.redact(error))?,
        };
        for secret in objects.iter_mut().filter(|object| object["kind"] == "Secret") {
            for field in ["data", "stringData"] {
                let values = secret.get_mut(field).and_then(|values| values.as_object_mut());
                values.into_iter().flat_map(|values| values.values_mut()).for_each(|value| *value = "(hidden)".into());
            }
        }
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

    async fn list(&self, options: &ListOptions) -> Result<Vec<JobStatus>> {
        let selector = towline_core::syntax::selector::Selector::parse(&options.selector)
            .map_err(|error| error.within("--selector"))?;
        let backend = match self.backend().await {
            Err(error) if error.kind() == ErrorKind::Unreachable => self.local_instead(error, options).await?,
            backend => backend?,
        };
        let mut jobs = backend.list(options).await?;
        self.join_history(&*backend, &mut jobs, options).await?;
        jobs.retain(|job| {
            selector.matches(&job.labels) || !backend.records_itself() && options.selector.contains("job-name")
        });
        jobs.retain(|job| options.states.is_empty() || options.states.contains(&job.state));
        jobs.sort_by_key(|job| job.created_at);
        Ok(jobs)
    }

    async fn items(&self, job: &JobRef, follow: &Follow) -> Result<Items> {
        let backend = self.backend_of(job).await?;
        Ok(feed::open(backend, self.store.clone(), &self.settings, job.clone(), follow))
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
