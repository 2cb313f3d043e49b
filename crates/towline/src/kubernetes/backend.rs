//! Puts the parts together, and implements the backend's traits with them.

use super::files::Files;
use super::follow::Observers;
use super::http::Request;
use super::http::confirm_cluster;
use super::http::request::{self, Propagation};
use super::inside::{self, running_containers};
use super::objects::{ClusterClient, access, agent, removal, snapshot};
use super::query::{self, Load};
use super::submit::{self, AgentDelivery, Creator, held};
use super::watch::ClusterWatches;
use crate::agent::Agent;
use crate::backend::{InspectJobs, ObserveJobs, Observer, StartJobs, Started, StopJobs, Submitted, TransferFiles};
use crate::container::{EnterJobs, RunningContainer};
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Check, ClusterInfo, DryRun, FollowScope, JobName, ListOptions};
use crate::plan::Plan;
use crate::settings::{Cluster, Settings};
use crate::transfer::{FinalStatus, OutputRequest, TransferPlan, TransferReport};
use async_trait::async_trait;
use futures::future::BoxFuture;
use serde_json::Value;
use std::sync::Arc;
use std::time::Duration;
use towline_core::job_files::{FilesAnnotation, JobFiles};
use towline_core::manifest::bundle::{Bundle, Workload};
use towline_core::status::{JobStatus, Verdict};
use towline_core::syntax::paths::Fetch;
use towline_core::tracker::{JobRef, Tracker};
use towline_core::view::{ApiPod, PodView};

/// One Kubernetes cluster, as a place that runs jobs.
pub struct Kubernetes {
    cluster: Arc<ClusterClient>,
    creator: Creator,
    agents: AgentDelivery,
    observers: Observers,
    files: Files,
    watches: Arc<ClusterWatches>,
}

impl Kubernetes {
    /// Reads the kubeconfig, and sends nothing yet.
    pub async fn new(settings: &Settings, cluster: &Cluster) -> Result<Self> {
        let cluster = Arc::new(ClusterClient::new(settings, cluster).await?);
        let watches = Arc::new(ClusterWatches::new(cluster.api.clone()));
        Ok(Self {
            creator: Creator::new(cluster.clone(), watches.clone(), settings.create_limit),
            agents: AgentDelivery::default(),
            observers: Observers::new(cluster.api.clone(), watches.clone()),
            files: Files::new(cluster.clone(), watches.clone()),
            watches,
            cluster,
        })
    }

    /// Completes once the job needs a follower, or `patience` has run out. Keep the result while following.
    pub async fn wait_while_idle(&self, job: &JobRef, with_logs: bool, patience: Option<Duration>) -> Box<dyn Send> {
        self.observers.wait_while_idle(job, with_logs, patience).await
    }

    /// This very job, if it is there.
    pub async fn read(&self, job: &JobRef) -> Result<Option<Value>> {
        self.cluster.read(job).await
    }

    /// The packed table of a job's `--each`, if its Secret can be read.
    pub(crate) async fn read_table(&self, job: &Value) -> Option<Vec<u8>> {
        let mut files = JobFiles::default();
        query::read_files(&self.cluster, job, &mut files).await;
        Some(files.table?.packed?.to_vec())
    }

    /// The latest Kubernetes Events about the job and its pods, as lines for people.
    pub async fn recent_events(&self, status: &JobStatus) -> Result<Vec<String>> {
        let api = &self.cluster.api;
        query::recent_events(api, status).await.map_err(|failure| api.error("read the job's Events", failure))
    }

    /// Succeeds if the server answers with anything but a failure of its own.
    pub async fn check_answers(&self) -> Result<()> {
        query::check_answers(&self.cluster.api).await
    }

    /// Succeeds if the server is ready, and takes the credentials.
    pub async fn check_ready(&self) -> Result<()> {
        query::check_ready(&self.cluster.api).await
    }

    /// Whether the cluster that answers is known to be another than the one with this identity.
    pub async fn is_other_than(&self, cluster_id: Option<&str>) -> bool {
        confirm_cluster(&self.cluster.api, cluster_id).await.is_err_and(|failure| failure.is_other_cluster())
    }

    /// Checks the connection, the credentials, each permission, and what the namespace does to a job.
    pub async fn examine(&self) -> Vec<Check> {
        query::examine(&self.cluster).await
    }

    /// The nodes' labels, taints and sizes; none if the user may not see them.
    pub async fn nodes(&self) -> Result<Option<Vec<Value>>> {
        query::nodes(&self.cluster.api).await
    }

    /// What decides whether this cluster is the one for `bundle`.
    pub async fn load(&self, bundle: &Bundle) -> Result<Load> {
        query::load(&self.cluster, bundle).await
    }

    /// Creates a namespace unless it is there, and says whether it did.
    pub async fn ensure_namespace(&self, name: &str) -> Result<bool> {
        submit::ensure_namespace(&self.cluster.api, name).await
    }

    /// Adds the agent to a service's Job or Pod, and says whether it could. That is an error if the plan needs it.
    pub async fn add_agent(&self, plan: &Plan, object: &mut Value) -> Result<bool> {
        held::add_agent(&self.cluster, &self.agents, plan, object).await
    }

    /// Creates one workload that a service has made unable to start, and nothing that goes with it.
    pub async fn create_held(&self, plan: &Plan, workload: &Workload) -> Result<Option<Started>> {
        held::create(&self.creator, plan, workload).await
    }

    /// The objects as the server would create them.
    pub async fn try_creations(&self, objects: impl Iterator<Item = &Value>) -> Result<Vec<Value>> {
        held::try_creations(&self.cluster.api, objects.cloned().collect()).await
    }

    /// Creates a supporting object that goes with `owner`, or shares one that has the same `digest`.
    pub async fn create_owned(&self, object: Value, digest: &str, owner: &Value) -> Result<()> {
        held::create_owned(&self.cluster.api, object, digest, owner).await
    }

    /// The jobs that `service` has not released, in all namespaces, or without that right, in `namespaces`.
    pub async fn held_objects(&self, service: &str, namespaces: &[String]) -> Result<Vec<JobStatus>> {
        held::list_held(&self.cluster, service, namespaces).await
    }

    /// Merges a patch that names the job's UID. A job that is gone needs none.
    pub async fn patch(&self, job: &JobRef, patch: &Value) -> Result<()> {
        self.cluster.patch(job, patch).await
    }

    /// Orders the deletion of a job in which nothing runs, and does not wait for it.
    pub async fn delete_in_background(&self, job: &JobRef) -> Result<()> {
        removal::begin_delete(&self.cluster, job, Propagation::Background).await
    }

    /// The pods in a namespace that have these labels.
    pub async fn pods(&self, namespace: &str, selector: &str) -> Result<Vec<PodView>> {
        let api = &self.cluster.api;
        let list = Request::get(request::collection(Some(namespace), "pods")).with("labelSelector", selector);
        let listed = api.list::<ApiPod, PodView>(&list, true).await;
        Ok(listed.map_err(|failure| api.error(&format!("list the pods in namespace {namespace}"), failure))?.0)
    }

    /// The pods of a Job.
    pub(crate) async fn pods_of(&self, job: &JobRef) -> Result<Vec<PodView>> {
        self.pods(&job.namespace, &format!("controller-uid={}", job.uid)).await
    }

    /// Who the cluster takes the caller for; none if it does not say.
    pub(crate) async fn user_name(&self) -> Result<Option<String>> {
        match access::user_name(&self.cluster.api).await {
            Err(failure) if matches!(failure.code(), Some(403 | 404)) => Ok(None),
            asked => asked.map_err(|failure| self.cluster.api.error("ask who you are", failure)),
        }
    }

    /// The way to the agent of a pod that is a worker.
    pub(crate) fn worker(&self, pod: &PodView) -> Agent {
        agent::of_worker(&self.cluster.api, pod)
    }

    /// A worker's container, as that of the attempt with this socket and index; none unless it runs.
    pub(crate) fn attempt(
        &self,
        pod: PodView,
        socket: String,
        index: Option<u32>,
    ) -> Option<Arc<dyn RunningContainer>> {
        inside::of_attempt(&self.cluster.api, pod, socket, index)
    }

    /// Has the job's outputs taken to a store, for as long as `request` lives.
    pub fn store_outputs(&self, uid: &str, request: &Arc<OutputRequest>) {
        self.files.store_outputs(uid, request);
    }
}

#[async_trait]
impl StartJobs for Kubernetes {
    async fn render(&self, plan: &Plan, dry_run: DryRun) -> Result<Vec<Value>> {
        match dry_run {
            DryRun::Server => submit::dry_run(&self.creator, plan).await,
            DryRun::Client => plan.objects_for_dry_run().await,
        }
    }

    async fn submit(&self, plan: &Plan) -> Result<Submitted> {
        submit::submit(&self.creator, &self.agents, plan).await
    }

    async fn read_source(&self, name: &JobName, plan: &mut Plan) -> Result<Option<Value>> {
        let source = query::read_source(&self.cluster, name, plan).await;
        source.map_err(|failure| self.cluster.api.error("read what is to be copied", failure))
    }

    fn plan_copy(&self, source: &Value, plan: &mut Plan) -> Result<()> {
        plan.copy(source)
    }
}

#[async_trait]
impl InspectJobs for Kubernetes {
    fn info(&self) -> &ClusterInfo {
        &self.cluster.info
    }

    fn place(&self) -> String {
        format!("in namespace {} of {}", self.info().namespace, self.info().cluster)
    }

    async fn find(&self, name: &JobName) -> Result<Option<JobRef>> {
        query::find_job(&self.cluster, name).await
    }

    async fn snapshot(&self, tracker: &mut Tracker) -> Result<()> {
        let api = &self.cluster.api;
        let action = format!("look at job {}", tracker.subject().name);
        snapshot::take(api, tracker).await.map_err(|failure| api.error(&action, failure))
    }

    async fn list(&self, options: &ListOptions) -> Result<Vec<JobStatus>> {
        let action = if options.all_namespaces {
            "list the jobs in all namespaces".to_owned()
        } else {
            format!("list the jobs in namespace {}", self.info().namespace)
        };
        query::list_jobs(&self.cluster, options).await.map_err(|failure| self.cluster.api.error(&action, failure))
    }
}

impl ObserveJobs for Kubernetes {
    fn cluster_id(&self) -> BoxFuture<'_, Option<String>> {
        Box::pin(self.cluster.id())
    }

    fn observe(&self, tracker: &Tracker, scope: FollowScope) -> Box<dyn Observer + '_> {
        self.observers.observe(tracker, scope)
    }
}

#[async_trait]
impl StopJobs for Kubernetes {
    async fn begin_stop(&self, job: &JobRef, verdict: &Verdict) -> Result<()> {
        removal::begin_stop(&self.cluster, job, verdict).await
    }

    async fn wait_until_stopped(&self, job: &JobRef) -> Result<()> {
        removal::await_gone(&self.cluster, job).await
    }

    async fn delete(&self, job: &JobRef) -> Result<()> {
        removal::delete(&self.cluster, job, Propagation::Foreground).await
    }
}

#[async_trait]
impl TransferFiles for Kubernetes {
    async fn transfer(&self, job: &JobRef, plan: TransferPlan, ended: FinalStatus) -> Result<TransferReport> {
        Ok(self.files.transfer(job, &plan, ended).await)
    }

    async fn fetches(&self, job: &JobRef) -> Result<Vec<Fetch>> {
        let Some(object) = self.cluster.read(job).await? else {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("job {} has been deleted, with any outputs", job.name),
            ));
        };
        Ok(FilesAnnotation::on(&object).unwrap_or_default().fetches())
    }
}

#[async_trait]
impl EnterJobs for Kubernetes {
    async fn containers(
        &self,
        job: &JobRef,
        index: Option<u32>,
        patience: Duration,
    ) -> Result<Vec<Arc<dyn RunningContainer>>> {
        running_containers(&self.cluster, &self.watches, job, index, patience).await
    }

    async fn sync_interval(&self, job: &JobRef) -> Result<Option<u64>> {
        Ok(self.cluster.read(job).await?.and_then(|object| FilesAnnotation::on(&object)?.sync))
    }
}
