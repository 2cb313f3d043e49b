//! What the places that run jobs have in common: a Kubernetes cluster, and this machine.
//!
//! A backend starts and stops jobs, and tells what it sees of them. It decides no outcome and writes no
//! journal: the tracker and `follow` do that, in the same way for every backend.

use crate::container::EnterJobs;
use crate::error::Result;
use crate::model::{ClusterInfo, DryRun, FollowScope, JobName, ListOptions};
use crate::plan::{Guess, Plan};
use crate::ports::Listener;
use crate::store::Origin;
use crate::transfer::{FinalStatus, TransferPlan, TransferReport};
use async_trait::async_trait;
use futures::future::BoxFuture;
use serde_json::Value;
use towline_core::cursor::{Delivery, Position};
use towline_core::output::Source;
use towline_core::status::{JobStatus, Verdict};
use towline_core::syntax::paths::Fetch;
use towline_core::tracker::{JobRef, Observation, PodRuns, Tracker};

/// A backend emits output in batches of about this size, so that the journal's frames stay small.
pub const BATCH_BYTES: usize = 256 << 10;

/// A place that runs jobs.
pub trait Backend: StartJobs + InspectJobs + StopJobs + TransferFiles + EnterJobs {}

impl<T: StartJobs + InspectJobs + StopJobs + TransferFiles + EnterJobs> Backend for T {}

/// Starts jobs, and copies of earlier ones.
#[async_trait]
pub trait StartJobs: Send + Sync {
    /// The objects that `submit` would create.
    async fn render(&self, plan: &Plan, dry_run: DryRun) -> Result<Vec<Value>>;

    async fn submit(&self, plan: &Plan) -> Result<Submitted>;

    /// What a copy of the job with this name starts from, if the backend has that job. The values of its
    /// `--secret`s and its files go into the plan, where they can still be read.
    async fn read_source(&self, name: &JobName, plan: &mut Plan) -> Result<Option<Value>>;

    /// Makes the plan one for a copy of `source`, which is from [`Self::read_source`] or a stored recipe.
    fn plan_copy(&self, source: &Value, plan: &mut Plan) -> Result<()>;
}

/// Looks at jobs once. "Could not ask" is always an error, and never an absence.
#[async_trait]
pub trait InspectJobs: Send + Sync {
    fn info(&self) -> &ClusterInfo;

    /// Where it looks for jobs, in words that can follow "there is no job".
    fn place(&self) -> String;

    /// The job with this name, if it is there.
    async fn find(&self, name: &JobName) -> Result<Option<JobRef>>;

    /// Shows the tracker its job as it is now.
    async fn snapshot(&self, tracker: &mut Tracker) -> Result<()>;

    /// The jobs that match the options' namespace and selector.
    async fn list(&self, options: &ListOptions) -> Result<Vec<JobStatus>>;
}

/// Ends jobs and removes them.
#[async_trait]
pub trait StopJobs: Send + Sync {
    /// Orders an unfinished job to end with `verdict`.
    async fn begin_stop(&self, job: &JobRef, verdict: &Verdict) -> Result<()>;

    /// Waits until nothing runs of a job that was ordered to end.
    async fn wait_until_stopped(&self, job: &JobRef) -> Result<()>;

    /// Removes what is left of a job that has ended, so that only the store's history has it.
    async fn delete(&self, job: &JobRef) -> Result<()>;
}

/// Moves files into jobs and out of them.
#[async_trait]
pub trait TransferFiles: Send + Sync {
    /// Sends and fetches the job's files, until it has ended and all of them have come.
    async fn transfer(&self, job: &JobRef, plan: TransferPlan, ended: FinalStatus) -> Result<TransferReport>;

    /// What the job keeps to be fetched, with destinations that stay in the caller's folder.
    async fn fetches(&self, job: &JobRef) -> Result<Vec<Fetch>>;
}

/// A backend whose jobs any process can observe, at any time.
pub trait ObserveJobs: InspectJobs {
    /// What tells the place that answers now from another at its address, if anything does.
    fn cluster_id(&self) -> BoxFuture<'_, Option<String>>;

    /// Starts to observe the tracker's job. For a scope that ends at the present, it emits only output.
    fn observe(&self, tracker: &Tracker, scope: FollowScope) -> Box<dyn Observer + '_>;
}

/// Emits what happens to one job.
#[async_trait]
pub trait Observer: Send {
    /// Waits for news. It may be dropped and called again at any point.
    async fn next(&mut self, tracker: &Tracker) -> Result<Emission>;

    /// Starts the requests and log reads that the tracker's last step calls for.
    /// It says whether all output that there is has been emitted.
    fn advance(&mut self, step: Step<'_>) -> bool;

    /// Why it cannot see the job at present, if so.
    fn outage(&self) -> Option<String>;
}

/// What an observer is told after each step of the tracker.
pub struct Step<'a> {
    pub tracker: &'a Tracker,
    /// The logs of the pods that have changed since it was last told; the first time, of all pods.
    pub changed_runs: Vec<PodRuns>,
    /// How far the log with a key has been recorded.
    pub position_of: &'a dyn Fn(&str) -> Position,
}

/// News of a job.
pub enum Emission {
    Observations(Vec<Observation>),
    Output(Box<OutputBatch>),
}

/// The next lines and gaps of one container's run.
pub struct OutputBatch {
    pub source: Source,
    pub deliveries: Vec<Delivery>,
    /// The log's key, and how far it has been read, if another process could go on from there.
    pub position: Option<(String, Position)>,
    /// Set on a log's last batch, to an error if the rest could not be read.
    pub end: Option<Result<()>>,
}

/// A job that a submission started, or found to be its own.
#[derive(Debug, Clone)]
pub struct Started {
    pub status: JobStatus,
    pub origin: Origin,
    /// Whether this submission created it.
    pub is_new: bool,
}

/// What a submission did.
#[derive(Clone, Default)]
pub struct Submitted {
    pub jobs: Vec<Started>,
    /// Every object that it created or changed, as `kind/name`.
    pub resources: Vec<String>,
    pub warnings: Vec<String>,
    /// How long it waited for room in a quota, which counts towards the start timeout.
    pub waited: std::time::Duration,
    /// What the submitter is to do for the jobs.
    pub transfers: Option<TransferPlan>,
    /// The ports that it is to forward to its one job.
    pub ports: Vec<std::sync::Arc<Listener>>,
    /// Whether that job's command waits for it to take its streams.
    pub awaits_client: bool,
    /// What was guessed for that job's agent.
    pub guess: Option<Guess>,
    /// For how many seconds a container stays after a failure.
    pub keep_failed: Option<u64>,
    /// What deals the jobs' tasks, for as long as it is kept.
    pub dealers: Vec<Dealer>,
    /// How many tasks each of its one job's workers runs at once.
    pub slots: Option<u32>,
}

/// Something that works for a job until it is dropped.
pub type Dealer = std::sync::Arc<dyn Send + Sync>;
