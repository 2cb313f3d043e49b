//! Keeps a backend for each cluster and one for this machine, and knows which has a job.

use crate::backend::{Backend, Dealer};
use crate::error::{Error, ErrorKind, Result};
use crate::follow::{ClusterFollower, Follower, LocalFollower, OwnSupervisors};
use crate::kubernetes::Kubernetes;
use crate::local::{self, Local};
use crate::plan::Originals;
use crate::settings::{Cluster, Settings, Target};
use crate::store::{Guesses, Store};
use crate::workers::{Commission, DealtConfig, DealtJob, OwnDealers};
use futures::future::join_all;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;
use towline_core::syntax::duration;
use towline_core::tracker::JobRef;

/// The backends and the store of a client that does its own work.
pub struct Direct {
    pub(super) settings: Settings,
    pub(super) store: Arc<Store>,
    pub(super) guesses: Arc<Guesses>,
    pub(super) originals: Originals,
    pub(super) local: Arc<Local>,
    local_follower: Arc<LocalFollower>,
    pub(super) dealers: OwnDealers,
    /// By name; the kubeconfig's own context has none.
    clusters: tokio::sync::Mutex<HashMap<String, Arc<Kubernetes>>>,
}

impl Direct {
    /// Opens the store. A cluster is first contacted when a call needs it.
    pub async fn new(settings: Settings) -> Self {
        let store = Arc::new(Store::open(settings.state_dir(), settings.retention, settings.notices.clone()).await);
        let supervisors = Arc::new(OwnSupervisors::new(store.clone(), settings.supervisor.clone()));
        let local = Arc::new(Local::new(&settings, store.clone(), supervisors.clone()));
        let local_follower = Arc::new(LocalFollower { store: store.clone(), supervisors });
        let guesses = Arc::new(Guesses::new(store.folder(), "agent-guesses.json"));
        Self {
            originals: Originals::new(&store, settings.notices.clone()),
            settings,
            store,
            guesses,
            local,
            local_follower,
            dealers: OwnDealers::default(),
            clusters: Default::default(),
        }
    }

    /// Its store.
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The backend of this machine.
    pub fn local(&self) -> &Local {
        &self.local
    }

    /// The backend of a cluster, which is made on first use.
    pub async fn connect(&self, cluster: &Cluster) -> Result<Arc<Kubernetes>> {
        let mut connected = self.clusters.lock().await;
        if let Some(known) = connected.get(&cluster.name) {
            return Ok(known.clone());
        }
        let backend = Arc::new(Kubernetes::new(&self.settings, cluster).await?);
        connected.insert(cluster.name.clone(), backend.clone());
        Ok(backend)
    }

    /// Whether any cluster's kubeconfig has been found usable.
    pub(super) async fn has_a_cluster(&self) -> bool {
        !self.clusters.lock().await.is_empty()
    }

    /// The clusters that the settings point at, or all that they know; none for this machine.
    pub(super) fn candidates(&self, all: bool) -> Result<Vec<Cluster>> {
        Ok(match self.settings.target()? {
            _ if all => self.settings.all_clusters(),
            _ if self.settings.is_local() => Vec::new(),
            Target::One(cluster) => vec![cluster],
            Target::Among(clusters) => clusters,
        })
    }

    /// The cluster that a job is on; none for a job of this machine.
    pub(super) async fn cluster_of(&self, job: &JobRef) -> Result<Option<Arc<Kubernetes>>> {
        if local::is_local(job) {
            return Ok(None);
        }
        let named = self.settings.all_clusters().into_iter().find(|cluster| cluster.name == job.cluster);
        let chosen = self.candidates(false)?.into_iter().next();
        match named.or(chosen).or_else(|| self.settings.all_clusters().pop()) {
            Some(cluster) => self.connect(&cluster).await.map(Some),
            None => Ok(None),
        }
    }

    /// The job, if its tasks are dealt from this store. Its cluster alone does not know what has become of them.
    pub(super) async fn dealt(&self, job: &JobRef) -> Result<Option<DealtJob>> {
        if !DealtJob::is_in(&self.store, &job.uid) {
            return Ok(None);
        }
        let cluster = Box::pin(self.cluster_of(job)).await?;
        Ok(cluster.and_then(|cluster| DealtJob::open(job, cluster, self.store.clone(), self.settings.clone())))
    }

    /// Deals a service's job from where its journal in this store ends, for as long as the result is kept.
    pub async fn deal(
        &self,
        cluster: Arc<Kubernetes>,
        job: JobRef,
        config: DealtConfig,
        commission: Commission,
    ) -> Result<Dealer> {
        let job = DealtJob::record(job, config, cluster, self.store.clone(), self.settings.clone())?;
        Ok(self.dealers.start(job, commission).await?)
    }

    pub(super) async fn backend_of(&self, job: &JobRef) -> Result<Arc<dyn Backend>> {
        Ok(match self.cluster_of(job).await? {
            Some(cluster) => cluster,
            None => self.local.clone(),
        })
    }

    pub(super) async fn follower_of(&self, job: &JobRef) -> Result<Arc<dyn Follower>> {
        Ok(match self.cluster_of(job).await? {
            Some(backend) => Arc::new(ClusterFollower {
                backend,
                store: self.store.clone(),
                notices: self.settings.notices.clone(),
                timeouts: self.settings.timeouts,
            }),
            None => self.local_follower.clone(),
        })
    }

    /// Asks all clusters at once, and gives each one's name with its answer. One that is slow is not waited for.
    pub(super) async fn ask_each<T, Answer>(
        &self,
        clusters: &[Cluster],
        ask: impl Fn(Arc<Kubernetes>) -> Answer,
    ) -> Vec<(String, Result<T>)>
    where
        Answer: Future<Output = Result<T>>,
    {
        let timeouts = self.settings.timeouts;
        let ask = &ask;
        let ask_one = |cluster| async move {
            let backend = self.connect(cluster).await?;
            within(timeouts.connect, backend.check_answers()).await?;
            within(timeouts.request * 4, ask(backend)).await
        };
        let names = clusters.iter().map(|cluster| match cluster.name.as_str() {
            "" => "of the current context".to_owned(),
            name => name.to_owned(),
        });
        names.zip(join_all(clusters.iter().map(ask_one)).await).collect()
    }
}

async fn within<T>(limit: Duration, answer: impl Future<Output = Result<T>>) -> Result<T> {
    let too_slow =
        |_| Error::new(ErrorKind::Unreachable, format!("it did not answer within {}", duration::brief(limit)));
    tokio::time::timeout(limit, answer).await.map_err(too_slow)?
}
