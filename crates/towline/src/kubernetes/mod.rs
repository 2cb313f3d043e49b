//! The backend that runs jobs on a Kubernetes cluster.

mod api;
mod config;
mod courier;
mod create;
mod discovery;
mod evictions;
mod excerpt;
mod exec;
mod follow;
mod held;
mod lanes;
mod list;
mod lobby;
mod log_reader;
mod logs;
mod look;
mod relay;
mod request;
mod retry;
mod shipping;
mod source;
mod submit;
mod survey;
mod throttle;
mod watch;
mod watching;

pub use config::{is_loopback, with_causes};
pub use retry::RECOVERED;
pub use survey::{Load, PERMISSIONS};

use crate::backend::{Backend, Home, JobName, Reach, Submitted};
use crate::client::{DryRun, ListOptions};
use crate::error::{Error, ErrorKind, Result};
use crate::plan::Plan;
use crate::recorder::Recorder;
use crate::settings::{Cluster, Settings};
use crate::transfer::{Carried, Ended, Errands};
use api::{Api, is_absence};
use async_trait::async_trait;
use config::ConfigSource;
use request::Request;
use retry::Retry;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use towline_core::cargo::Waybill;
use towline_core::marks;
use towline_core::status::{JobStatus, Verdict};
use towline_core::syntax::route::Fetch;
use towline_core::tracker::{JobRef, Tracker};
use towline_core::view::{EventView, JobView, PodView};
use watch::Watches;

pub struct Kubernetes {
    api: Arc<Api>,
    home: Home,
    /// The UIDs of the jobs that this process built, which share their watches.
    own_jobs: Mutex<HashSet<String>>,
    jobs: Watches<JobView>,
    pods: Watches<PodView>,
    events: Watches<EventView>,
    consignments: relay::Consignments,
    lobby: lobby::Lobby,
    evictions: evictions::Evictions,
    creations: throttle::Throttle,
}

fn path_of(job: &JobRef) -> String {
    request::object(&job.namespace, request::plural(job.kind), &job.name)
}

impl Kubernetes {
    pub async fn new(settings: &Settings, cluster: &Cluster) -> Result<Self> {
        let source =
            ConfigSource { kubeconfig: cluster.kubeconfig.clone().map(Into::into), context: cluster.context.clone() };
        let (config, context) = source.load().await?;
        let address = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let namespace = settings.namespace.clone().unwrap_or(config.default_namespace);
        let name = if cluster.name.is_empty() { context } else { cluster.name.clone() };
        Ok(Self {
            api: Arc::new(Api::new(source, address.clone(), settings.timeouts, settings.notices.clone())),
            home: Home { address, cluster: name, region: cluster.region.clone(), namespace },
            own_jobs: Mutex::default(),
            jobs: Watches::default(),
            pods: Watches::default(),
            events: Watches::default(),
            consignments: Default::default(),
            lobby: Default::default(),
            evictions: Default::default(),
            creations: throttle::Throttle::new(settings.create_limit),
        })
    }

    /// This very job, if it is there.
    pub async fn read(&self, job: &JobRef) -> Result<Option<Value>> {
        let found =
            self.api.get::<Value>(path_of(job)).await.map_err(|failure| self.api.error("read the job", failure))?;
        Ok(found.filter(|object| object["metadata"]["uid"] == job.uid.as_str()))
    }

    /// Deletes this very job, never a later one of its name, and waits until it is gone.
    async fn delete(&self, job: &JobRef, policy: &str) -> Result<()> {
        self.begin_delete(job, policy).await?;
        self.await_gone(job).await
    }

    async fn begin_delete(&self, job: &JobRef, policy: &str) -> Result<()> {
        let action = format!("delete {}", JobName::Of(job.kind, job.name.clone()));
        match self.api.call::<IgnoredAny>(&Request::delete(path_of(job), &job.uid, policy)).await {
            Err(failure) if is_absence(&failure) || failure.code() == Some(409) => Ok(()),
            deleted => deleted.map(drop).map_err(|failure| self.api.error(&action, failure)),
        }
    }

    async fn await_gone(&self, job: &JobRef) -> Result<()> {
        let action = format!("see {} go", JobName::Of(job.kind, job.name.clone()));
        let mut retry = Retry::new(&self.api.outage);
        let mut pause = Duration::from_millis(20);
        loop {
            match self.meta_of(job.kind, &job.namespace, &job.name).await {
                Ok(Some(meta)) if meta.uid == job.uid => retry.succeeded(),
                Ok(_) => return Ok(()),
                Err(failure) if failure.is_passing() => retry.after(&failure).await,
                Err(failure) => return Err(self.api.error(&action, failure)),
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 3 / 2).min(Duration::from_millis(500));
        }
    }
}

#[async_trait]
impl Backend for Kubernetes {
    fn home(&self) -> &Home {
        &self.home
    }

    async fn render(&self, plan: &Plan, dry_run: DryRun) -> Result<Vec<Value>> {
        match dry_run {
            DryRun::Server => self.check_plan(plan).await,
            DryRun::Client => Ok(plan.transformed(plan.bundle()?).await?.objects().cloned().collect()),
        }
    }

    async fn submit(&self, plan: &Plan) -> Result<Submitted> {
        self.submit_plan(plan).await
    }

    async fn find(&self, name: &JobName) -> Result<Option<JobRef>> {
        self.find_job(name).await
    }

    async fn fetch(&self, name: &JobName, plan: &mut Plan) -> Result<Option<Value>> {
        self.fetch_object(name, plan).await.map_err(|failure| self.api.error("read what is to be copied", failure))
    }

    async fn raw_object(&self, job: &JobRef) -> Option<Value> {
        self.read(job).await.ok().flatten()
    }

    async fn look(&self, tracker: &mut Tracker) -> Result<()> {
        self.look_at(tracker)
            .await
            .map_err(|failure| self.api.error(&format!("look at job {}", tracker.subject().name), failure))
    }

    async fn list(&self, options: &ListOptions) -> Result<Vec<JobStatus>> {
        let place = if options.all_namespaces {
            "all namespaces".to_owned()
        } else {
            format!("namespace {}", self.home.namespace)
        };
        self.list_jobs(options).await.map_err(|failure| self.api.error(&format!("list the jobs in {place}"), failure))
    }

    async fn follow(&self, recorder: &mut Recorder, reach: Reach) -> Result<()> {
        if reach.to_end {
            return follow::to_end(self, recorder, reach).await;
        }
        self.look(&mut recorder.tracker).await?;
        follow::to_present(self, recorder, reach).await
    }

    async fn await_activity(&self, job: &JobRef, with_logs: bool, patience: Option<Duration>) -> Box<dyn Send> {
        self.wait_in_lobby(job, with_logs, patience).await
    }

    async fn carry(&self, job: &JobRef, errands: Errands, ended: Ended) -> Result<Carried> {
        self.carry_files(job, &errands, ended).await
    }

    async fn fetches(&self, job: &JobRef) -> Result<Vec<Fetch>> {
        let gone = || Error::new(ErrorKind::NotFound, format!("job {} has been deleted, with any outputs", job.name));
        Ok(Waybill::on(&self.read(job).await?.ok_or_else(gone)?).unwrap_or_default().fetches())
    }

    async fn await_removal(&self, job: &JobRef) -> Result<()> {
        self.await_gone(job).await
    }

    async fn begin_removal(&self, job: &JobRef, verdict: Option<&Verdict>) -> Result<()> {
        if let Some(verdict) = verdict {
            // The UID makes the patch fail on a namesake. Without the right to patch, deleting still works.
            let mark = json!({"metadata": {"uid": job.uid, "annotations": {marks::STOP: json!(verdict).to_string()}}});
            if let Err(failure) = self.api.call::<IgnoredAny>(&Request::merge(path_of(job), &mark)).await {
                tracing::debug!("the job was not marked: {failure}");
            }
        }
        // In the foreground the Job outlasts its pods, so its name stays taken while they run.
        self.begin_delete(job, "Foreground").await
    }

    async fn recent_events(&self, status: &JobStatus) -> Result<Vec<String>> {
        self.describe_events(status).await.map_err(|failure| self.api.error("read the job's Events", failure))
    }
}
