//! The service's one door into the library. It has no stable interface.
//!
//! The service decides what runs where and keeps the record. Rendering, creating, following and stopping
//! are done here, by the code that does them for every other caller.

mod following;
mod launch;
mod nodes;
mod order;
pub(crate) mod piece;
mod prepared;
mod queue;
mod statuses;

pub use crate::remote::{Enqueued, Tokens, enqueue};
pub use crate::sink::{Address, Webhook, choose_tls_provider};
pub use crate::transfer::{Depot, Parked};
pub use following::{Following, Restoring, Resumption, Segment, Step};
pub use launch::Launch;
pub use order::{Files, Order, READ_BY_THE_CALLER, Source, Upload};
pub use piece::{Piece, frames};
pub use prepared::{Prepared, PreparedJob, Terms};
pub use queue::{Message, Queue};
pub use statuses::{carry_over, end_status, service_event, start_timed_out};

use crate::backend::JobName;
use crate::client::{Client, Service};
use crate::embedded::Embedded;
use crate::error::{Error, ErrorKind, Result};
use crate::kubernetes::Kubernetes;
use crate::settings::{Cluster, Settings};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use towline_core::InputError;
use towline_core::status::{JobStatus, Kind};
use towline_core::syntax::duration;
use towline_core::tracker::JobRef;

/// The place that is the service's own machine.
pub const LOCAL: &str = crate::local::ADDRESS;
/// Local jobs start from these variables alone, since the service's own hold its keys.
const CLEAN_ENVIRONMENT: [&str; 3] = ["/usr/bin/env", "-i", "PATH=/usr/local/bin:/usr/bin:/bin"];

/// A cluster, or the service's own machine.
pub struct Place {
    /// Its name.
    pub name: String,
    /// Its region.
    pub region: Option<String>,
    cluster: Option<Cluster>,
}

impl Place {
    /// What a job may ask for to run here. The empty target is any cluster.
    pub fn targets(&self) -> Vec<&str> {
        let wider = self.region.as_deref().into_iter().chain(self.cluster.as_ref().map(|_| ""));
        [self.name.as_str()].into_iter().chain(wider).collect()
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}", self.name)?;
        self.region.iter().try_for_each(|region| write!(formatter, " ({region})"))
    }
}

/// The embedded client, as one replica of a service uses it.
pub struct Host {
    embedded: Arc<Embedded>,
    client: Client,
    settings: Settings,
    places: Vec<Place>,
    namespace: String,
    /// What marks this service's objects, among those of others in the same cluster.
    service: String,
    scratch: PathBuf,
    nodes: nodes::Nodes,
}

/// The text of a config file.
pub fn read_config(path: &Path) -> Result<String, InputError> {
    crate::files::read_text(path, crate::files::SMALL_FILE)
}

/// The kind and name in `NAME`, `job/NAME` or `pod/NAME`; none for a CronJob.
pub fn parse_name(text: &str) -> Result<Option<(Kind, String)>, InputError> {
    Ok(if let JobName::Of(kind, name) = JobName::parse(text)? { Some((kind, name)) } else { None })
}

/// The job as its cluster knows it, by its UID and not by the service's id.
fn in_cluster(status: &JobStatus) -> JobRef {
    JobRef { uid: status.uid.clone(), ..status.into() }
}

impl Host {
    /// Where a service keeps its data unless it is told.
    pub fn default_folder(settings: &Settings) -> Option<PathBuf> {
        Some(settings.state_dir()?.join("service"))
    }

    /// Uses the clusters of `settings`, and `scratch` for the journals of running jobs. With a
    /// `supervisor` command it also runs local jobs.
    pub async fn new(
        settings: Settings,
        scratch: &Path,
        service: String,
        supervisor: Option<Vec<PathBuf>>,
    ) -> Result<Self> {
        let clean = supervisor.map(|command| CLEAN_ENVIRONMENT.iter().map(PathBuf::from).chain(command).collect());
        let settings = settings.for_hosting(scratch, clean)?;
        let embedded = Arc::new(Embedded::new(settings.clone()).await);
        embedded.store().require()?;
        let (mut places, mut namespace) = (Vec::new(), settings.namespace.clone());
        for cluster in settings.all_clusters() {
            let mut name = cluster.name.clone();
            if name.is_empty() {
                match embedded.connect(&cluster).await {
                    Ok(backend) => {
                        let home = crate::backend::Backend::home(&*backend);
                        (name, namespace) = (home.cluster.clone(), Some(home.namespace.clone()));
                    }
                    Err(error) => {
                        settings.notices.warn(format!("the service has no cluster: {error}"));
                        continue;
                    }
                }
            }
            places.push(Place { name, region: cluster.region.clone(), cluster: Some(cluster) });
        }
        if places.iter().any(|place| place.targets().contains(&LOCAL)) {
            return Err(Error::invalid(
                "to the service `local` means its own machine, so no cluster can be called that",
            )
            .with_hint("name the cluster under [clusters.NAME] in your towline/config.toml"));
        }
        places.extend(settings.supervisor.as_ref().map(|_| Place { name: LOCAL.into(), region: None, cluster: None }));
        let (client, namespace) = (Client::over(embedded.clone(), &settings), namespace.unwrap_or("default".into()));
        Ok(Self {
            embedded,
            client,
            settings,
            places,
            namespace,
            service,
            scratch: scratch.to_owned(),
            nodes: Default::default(),
        })
    }

    /// Where jobs can run.
    pub fn places(&self) -> &[Place] {
        &self.places
    }

    /// The namespace of the service's own settings.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// A folder for files that are on their way.
    pub fn scratch(&self) -> &Path {
        &self.scratch
    }

    fn cluster(&self, name: &str) -> Result<&Cluster> {
        let cluster = self.places.iter().find(|place| place.name == name).and_then(|place| place.cluster.as_ref());
        cluster.ok_or_else(|| Error::new(ErrorKind::Unreachable, format!("the service has no cluster {name}")))
    }

    async fn backend(&self, name: &str) -> Result<Arc<Kubernetes>> {
        self.embedded.connect(self.cluster(name)?).await
    }

    /// Succeeds if the place can be given jobs.
    pub async fn probe(&self, place: &str) -> Result<()> {
        if place == LOCAL {
            return Ok(());
        }
        let limit = self.settings.timeouts.request;
        let silent = |_| Error::new(ErrorKind::Unreachable, format!("no reply within {}", duration::brief(limit)));
        tokio::time::timeout(limit, async { self.backend(place).await?.check_ready().await }).await.map_err(silent)?
    }

    /// The objects that this service has created in a cluster and not released, each with its job's id.
    pub async fn held_objects(&self, cluster: &str, namespaces: &[String]) -> Result<Vec<JobStatus>> {
        self.backend(cluster).await?.held_objects(&self.service, namespaces).await
    }

    /// Orders the deletion of this very object, with its pods.
    pub async fn remove(&self, job: &JobStatus) -> Result<()> {
        match job.cluster.as_str() {
            LOCAL => Ok(()),
            cluster => self.backend(cluster).await?.discard(&in_cluster(job)).await,
        }
    }

    /// The latest Kubernetes Events about the job, as lines for people.
    pub async fn recent_events(&self, job: &JobStatus) -> Result<Vec<String>> {
        let mut job = job.clone();
        job.id.clear();
        self.embedded.recent_events(&job).await
    }

    /// Opens a webhook. Nothing is sent yet.
    pub fn webhook(&self, address: &Address) -> Result<Webhook> {
        Webhook::open(address, &self.settings)
    }

    /// Opens an SQS queue.
    pub async fn queue(&self, url: &str) -> Queue {
        Queue::open(url, None, self.settings.timeouts).await
    }
}
