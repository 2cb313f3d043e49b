//! The replica's connections to its clusters, and to its own machine.

use super::cluster::Cluster;
use crate::sync::lock;
use serde_json::Value;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use towline::internal::{
    ClusterSettings, Direct, EnterJobs, InspectJobs, JobName, Kubernetes, LOCAL, Plan, RunningContainer,
    ServiceSettings, StartJobs, WARM_UID_PREFIX, direct_connection,
};
use towline::{Client, Error, ErrorKind, JobStatus, Settings};
use towline_core::InputError;
use towline_core::fit::fits_among;
use towline_core::manifest::bundle::Bundle;
use towline_core::syntax::duration;
use towline_core::tracker::JobRef;

/// Local jobs start from these variables alone, since the service's own hold its keys.
const CLEAN_ENVIRONMENT: [&str; 3] = ["/usr/bin/env", "-i", "PATH=/usr/local/bin:/usr/bin:/bin"];

pub struct Backends {
    pub(super) direct: Arc<Direct>,
    pub(super) client: Client,
    pub(super) settings: ServiceSettings,
    /// What marks this service's objects, among those of others in the same cluster.
    pub(super) service_id: String,
    clusters: Vec<Cluster>,
    namespace: String,
    scratch: PathBuf,
    /// By cluster, so that a submission can be judged with no request. One that hides its nodes has no entry.
    nodes: Mutex<HashMap<String, Arc<[Value]>>>,
}

impl Backends {
    /// Uses the clusters of `settings`, and `scratch` for the journals of running jobs. With a
    /// `supervisor` command it also runs local jobs.
    pub async fn new(
        settings: Settings,
        scratch: &Path,
        service_id: String,
        supervisor: Option<Vec<PathBuf>>,
    ) -> Result<Self, Error> {
        let runs_local_jobs = supervisor.is_some();
        let supervisor = supervisor.map(|command| CLEAN_ENVIRONMENT.iter().map(PathBuf::from).chain(command).collect());
        let settings = ServiceSettings::new(settings, scratch, supervisor)?;
        let direct = Arc::new(Direct::new(settings.all().clone()).await);
        direct.store().require()?;
        let mut clusters = Vec::new();
        let mut namespace = settings.namespace().unwrap_or("default").to_owned();
        for cluster in settings.clusters() {
            let mut name = cluster.name.clone();
            // The kubeconfig's current context has no name in the settings.
            if name.is_empty() {
                match direct.connect(&cluster).await {
                    Ok(backend) => {
                        name = backend.info().cluster.clone();
                        namespace = backend.info().namespace.clone();
                    }
                    Err(error) => {
                        settings.warn(format!("the service has no cluster: {error}"));
                        continue;
                    }
                }
            }
            clusters.push(Cluster { name, region: cluster.region.clone(), kubernetes: Some(cluster) });
        }
        if clusters.iter().any(|cluster| cluster.targets().contains(&LOCAL)) {
            let error =
                InputError::new("to the service `local` means its own machine, so no cluster can be called that");
            return Err(error.hint("name the cluster under [clusters.NAME] in your towline/config.toml").into());
        }
        if runs_local_jobs {
            clusters.push(Cluster { name: LOCAL.into(), region: None, kubernetes: None });
        }
        let client = Client::over(direct_connection(direct.clone()));
        Ok(Self {
            direct,
            client,
            settings,
            service_id,
            clusters,
            namespace,
            scratch: scratch.to_owned(),
            nodes: Mutex::default(),
        })
    }

    pub fn clusters(&self) -> &[Cluster] {
        &self.clusters
    }

    pub fn settings(&self) -> &Settings {
        self.settings.all()
    }

    /// The namespace of the service's own settings.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// A folder for files that are on their way.
    pub fn scratch(&self) -> &Path {
        &self.scratch
    }

    /// The backend of the service's own machine.
    pub fn local(&self) -> &impl StartJobs {
        self.direct.local()
    }

    fn settings_of(&self, name: &str) -> Result<&ClusterSettings, Error> {
        let cluster = self.clusters.iter().find(|cluster| cluster.name == name);
        let settings = cluster.and_then(|cluster| cluster.kubernetes.as_ref());
        settings.ok_or_else(|| Error::new(ErrorKind::Unreachable, format!("the service has no cluster {name}")))
    }

    pub async fn kubernetes(&self, cluster: &str) -> Result<Arc<Kubernetes>, Error> {
        self.direct.connect(self.settings_of(cluster)?).await
    }

    /// Succeeds if the cluster can be given jobs.
    pub async fn probe(&self, cluster: &str) -> Result<(), Error> {
        if cluster == LOCAL {
            return Ok(());
        }
        let limit = self.settings.request_timeout();
        let probing = async { self.kubernetes(cluster).await?.check_ready().await };
        let silent = |_| Error::new(ErrorKind::Unreachable, format!("no reply within {}", duration::brief(limit)));
        tokio::time::timeout(limit, probing).await.map_err(silent)?
    }

    /// Whether the name of a job's cluster is known to lead to another one at present.
    pub async fn points_elsewhere(&self, cluster: &str, cluster_id: Option<&str>) -> Result<bool, Error> {
        Ok(cluster_id.is_some() && self.kubernetes(cluster).await?.is_other_than(cluster_id).await)
    }

    pub async fn refresh_nodes(&self, cluster: &str) -> Result<(), Error> {
        match self.kubernetes(cluster).await?.nodes().await? {
            Some(nodes) => lock(&self.nodes).insert(cluster.to_owned(), nodes.into()),
            None => lock(&self.nodes).remove(cluster),
        };
        Ok(())
    }

    /// False if the cluster's nodes are known, and none could take one of the jobs even if it were empty.
    pub fn may_fit(&self, cluster: &str, bundle: &Bundle) -> bool {
        let nodes = lock(&self.nodes).get(cluster).cloned();
        nodes.is_none_or(|nodes| fits_among(bundle, &nodes))
    }

    /// Reads an object in the plan's namespace, with the service's rights. It comes with a copy of the plan
    /// that has the object's secrets and files.
    pub async fn read_source(
        &self,
        cluster: &str,
        name: &JobName,
        plan: &Plan,
    ) -> Result<Option<(Value, Plan)>, Error> {
        let settings = self.settings.in_namespace(&plan.context.namespace);
        let backend = Kubernetes::new(&settings, self.settings_of(cluster)?).await?;
        let mut plan = plan.clone();
        let object = backend.read_source(name, &mut plan).await?;
        Ok(object.map(|object| (object, plan)))
    }

    /// The objects that this service has created in a cluster and not released, each with its job's id.
    pub async fn held_objects(&self, cluster: &str, namespaces: &[String]) -> Result<Vec<JobStatus>, Error> {
        self.kubernetes(cluster).await?.held_objects(&self.service_id, namespaces).await
    }

    /// Starts the deletion of this very object, with its pods.
    pub async fn remove(&self, job: &JobRef) -> Result<(), Error> {
        if job.cluster == LOCAL || job.uid.starts_with(WARM_UID_PREFIX) {
            return Ok(());
        }
        self.kubernetes(&job.cluster).await?.delete_in_background(job).await
    }

    /// How long a cluster may take over one request.
    pub fn patience(&self) -> Duration {
        self.settings.request_timeout()
    }

    /// The running containers of a Job or Pod. If there is none, it waits for one, for `patience` at most.
    pub async fn containers(
        &self,
        job: &JobRef,
        index: Option<u32>,
        patience: Duration,
    ) -> Result<Vec<Arc<dyn RunningContainer>>, Error> {
        match job.cluster.as_str() {
            LOCAL => self.direct.local().containers(job, index, patience).await,
            cluster => self.kubernetes(cluster).await?.containers(job, index, patience).await,
        }
    }

    /// The status that the cluster gives now, with all its attempts. It is not for a job whose tasks are dealt.
    pub async fn present_status(&self, job: &JobStatus) -> Result<JobStatus, Error> {
        self.client.handle(job).status().await
    }

    /// The latest Kubernetes Events about the job, as lines for people.
    pub async fn recent_events(&self, job: &JobStatus) -> Result<Vec<String>, Error> {
        if job.cluster == LOCAL {
            return Ok(Vec::new());
        }

        self.kubernetes(&job.cluster).await?.recent_events(job).await
    }
}
