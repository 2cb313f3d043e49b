//! The client, which starts and finds jobs.

use super::counters::{CountedJob, Counters, SharedCounters};
use super::follow::Follow;
use super::handle::JobHandle;
use super::job::{Job, Ownership};
use super::logs;
use super::outcome::Outcome;
use super::submission::Submission;
use super::transfer_task::TransferTask;
use super::updates::Updates;
use crate::backend::{Started, Submitted};
use crate::connection::{Connection, Found};
use crate::direct::{self, Direct};
use crate::error::Result;
use crate::model::{Check, DryRun, ListOptions, Listing};
use crate::plan::CallOptions;
use crate::remote;
use crate::settings::Settings;
use crate::sinks::Sink;
use crate::store::{PruneOptions, Pruned};
use crate::transfer::TransferPlan;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use towline_core::JobSpec;
use towline_core::render::Lifetime;
use towline_core::status::{JobStatus, Notice};
use towline_core::tracker::JobRef;

/// Starts and finds jobs. Clones share connections and watches.
#[derive(Clone)]
pub struct Client {
    pub(super) connection: Arc<Connection>,
    counters: SharedCounters,
    /// Bounds the submissions that are in memory in full while they wait to be created.
    planning: Arc<Semaphore>,
}

impl Client {
    /// A client with the settings that the `towline` command would use here.
    pub async fn connect() -> Result<Self> {
        Ok(Self::new(Settings::builder().load()?).await)
    }

    /// A client with these settings. The cluster or service is first contacted when a call needs it.
    pub async fn new(settings: Settings) -> Self {
        Self::over(match settings.uses_service() {
            true => remote::connection(settings).await,
            false => direct::connection(Arc::new(Direct::new(settings).await)),
        })
    }

    #[doc(hidden)]
    pub fn over(connection: Connection) -> Self {
        let planning = Arc::new(Semaphore::new(connection.settings.create_limit * 2));
        Self { connection: Arc::new(connection), counters: Arc::default(), planning }
    }

    /// Starts a job. However requests are retried, it starts once.
    ///
    /// Files that are too large for a Secret, and outputs, are moved for as long as the handle lives. So too are
    /// tasks dealt to `workers`.
    pub fn submit(&self, spec: JobSpec) -> impl Future<Output = Result<JobHandle>> + Send {
        self.submit_with(spec, CallOptions::default())
    }

    /// Starts a job, and waits for its end. A job that fails is an [`Outcome`], not an error.
    /// With the option `stdin`, the job gets this program's stdin, stdout and stderr.
    pub fn run(&self, spec: JobSpec) -> impl Future<Output = Result<Outcome>> + Send {
        self.run_with(spec, CallOptions::default())
    }

    pub(super) fn run_with(&self, spec: JobSpec, call: CallOptions) -> impl Future<Output = Result<Outcome>> + Send {
        let request = Box::new((spec, call));
        async move {
            let (spec, call) = &*request;
            let mut can_restart = true;
            loop {
                let job = self.submit_with(spec.clone(), CallOptions { can_restart, ..call.clone() }).await?;
                match job.wait_with_own_streams(Follow::default(), |_| {}).await {
                    Err(error) if error.asks_for_restart() => can_restart = false,
                    outcome => return outcome,
                }
            }
        }
    }

    /// How many jobs this client and its clones have launched, and what has become of them.
    pub fn counters(&self) -> Counters {
        *crate::task::lock(&self.counters)
    }

    /// Opens a sink for [`Follow::sink`]: a JSON Lines file, an HTTP URL, or `prefect+` and a Prefect
    /// API's URL. Events that it has not taken before are sent now. Call it within a Tokio runtime.
    pub fn sink(&self, url: &str) -> Result<Sink> {
        Sink::open(url, &self.connection.settings, self.connection.store.clone())
    }

    fn found(&self, Found { job, is_history }: Found) -> JobHandle {
        let job = Job::new(self.connection.clone(), job);
        JobHandle { job, is_history, first_status: None }
    }

    pub(crate) fn uses_service(&self) -> bool {
        self.connection.settings.uses_service()
    }

    /// The handle of a job that this caller started before, and so may remove if it can never start.
    pub(crate) fn owned(&self, job: JobRef) -> JobHandle {
        let mut handle = self.found(Found { job, is_history: false });
        let ownership = Ownership { lifetime: Lifetime::default(), since: Instant::now(), counted: None };
        handle.job.ownership = Some(Arc::new(ownership));
        handle
    }

    /// The handle that a job's submitter has, for a job that was submitted `age` ago.
    #[doc(hidden)]
    pub fn adopt(
        &self,
        started: Started,
        lifetime: Lifetime,
        transfers: Option<TransferPlan>,
        age: Duration,
    ) -> JobHandle {
        let reference = JobRef::from(&started.status);
        let mut handle = self.found(Found { job: reference.clone(), is_history: false });
        if started.is_new {
            let since = Instant::now().checked_sub(age).unwrap_or_else(Instant::now);
            let counted = Some(CountedJob::new(&self.counters));
            handle.job.ownership = Some(Arc::new(Ownership { lifetime, since, counted }));
        }
        if let Some(plan) = transfers {
            handle.job.transfers = Some(Arc::new(TransferTask::start(self.connection.files.clone(), reference, plan)));
        }
        handle.first_status = Some(Arc::new(started.status));
        handle
    }

    /// Thousands of these futures may be held at once, so what they hold is boxed.
    pub(super) fn submit_with(
        &self,
        spec: JobSpec,
        call: CallOptions,
    ) -> impl Future<Output = Result<JobHandle>> + Send {
        let request = Box::new((spec, CallOptions { wants_one_job: true, ..call }));
        async move {
            let _turn = self.planning.acquire().await;
            let starting = Box::pin({
                let (spec, call) = *{ request };
                self.start(spec, call)
            });
            let Submission { mut jobs, warnings, .. } = starting.await?;
            for warning in warnings {
                self.connection.settings.notices.warn(warning);
            }
            Ok(JobHandle { first_status: None, ..jobs.remove(0) })
        }
    }

    /// Like [`Self::submit`], for manifests with any number of jobs. All objects are checked first, then
    /// the supporting ones are applied, and then the Jobs and Pods are started.
    pub async fn apply(&self, spec: JobSpec) -> Result<Submission> {
        self.start(spec, CallOptions::default()).await
    }

    /// Like [`Self::apply`], for a caller that will not stay. What needs it to is refused, and outputs
    /// wait for [`JobHandle::fetch`].
    pub async fn apply_detached(&self, spec: JobSpec) -> Result<Submission> {
        self.start(spec, CallOptions { is_detached: true, ..CallOptions::default() }).await
    }

    /// Like [`Self::apply`], for the command's `run`. Once `interrupt` is notified it gives up, unless it may have
    /// created something. With `can_restart`, the job's updates may end with an error that asks for that.
    #[doc(hidden)]
    pub async fn apply_until(
        &self,
        spec: JobSpec,
        interrupt: Arc<tokio::sync::Notify>,
        can_restart: bool,
    ) -> Result<Submission> {
        self.start(spec, CallOptions { interrupt, can_restart, shows_terminal: true, ..CallOptions::default() }).await
    }

    async fn start(&self, spec: JobSpec, call: CallOptions) -> Result<Submission> {
        let blame = self.connection.settings.blame_for(&spec);
        let (submitted, lifetime) = self.connection.submit.submit(spec, call).await.map_err(blame)?;
        let Submitted { jobs, resources, warnings, waited, transfers, ports, guess, dealers, .. } = submitted;
        let mut jobs: Vec<_> =
            jobs.into_iter().map(|started| self.adopt(started, lifetime, transfers.clone(), waited)).collect();
        for JobHandle { job, .. } in jobs.iter_mut().filter(|_| !dealers.is_empty()) {
            job.dealers = dealers.clone().into();
        }
        if let [JobHandle { job, .. }] = &mut jobs[..] {
            job.awaits_client = submitted.awaits_client;
            job.keep_failed = submitted.keep_failed;
            job.slots = submitted.slots;
            job.guess = guess.map(Arc::new);
            job.ports = ports.into_iter().map(|listener| job.forward(listener, None)).collect();
        }
        Ok(Submission { jobs, resources, warnings })
    }

    /// The objects that [`Self::submit`] would create, with the values of Secrets left out.
    pub async fn dry_run(&self, spec: JobSpec, dry_run: DryRun) -> Result<Vec<serde_json::Value>> {
        self.render(spec, CallOptions::default(), dry_run).await
    }

    pub(super) async fn render(
        &self,
        spec: JobSpec,
        call: CallOptions,
        dry_run: DryRun,
    ) -> Result<Vec<serde_json::Value>> {
        let blame = self.connection.settings.blame_for(&spec);
        self.connection.submit.render(spec, call, dry_run).await.map_err(blame)
    }

    /// Finds a job by `NAME`, `job/NAME`, `pod/NAME` or `cronjob/NAME`, in the cluster or else in the store.
    pub async fn job(&self, name: &str) -> Result<JobHandle> {
        Ok(self.found(self.connection.query.find(name).await?))
    }

    /// The last job that this user has started in the namespace.
    #[doc(hidden)]
    pub async fn latest_job(&self) -> Result<Option<JobHandle>> {
        Ok(self.connection.query.latest().await?.map(|found| self.found(found)))
    }

    /// Like [`JobHandle::updates`] for the job with this name. If neither the cluster nor the store has
    /// its output, that is read from CloudWatch Logs, where the cluster's settings name a log group.
    pub fn logs(&self, name: &str, follow: Follow) -> Updates {
        logs::from_any_source(self.connection.clone(), name.to_owned(), follow)
    }

    /// The handle of a job that [`Self::list`] gave.
    pub fn handle(&self, status: &JobStatus) -> JobHandle {
        self.handle_of(status.into())
    }

    #[doc(hidden)]
    pub fn handle_of(&self, job: JobRef) -> JobHandle {
        self.found(Found { job, is_history: false })
    }

    /// Gives a notice to the listener of its settings.
    #[doc(hidden)]
    pub fn tell(&self, notice: Notice) {
        self.connection.settings.notices.tell(notice);
    }

    /// Lists jobs, oldest first.
    pub async fn list(&self, options: ListOptions) -> Result<Vec<JobStatus>> {
        let Listing { jobs, failures } = self.connection.query.list(&options, false).await?;
        failures.into_iter().next().map_or(Ok(jobs), Err)
    }

    /// Lists the jobs of all configured clusters at once. One that is down or slow does not hide the others.
    pub async fn list_all_clusters(&self, options: ListOptions) -> Result<Listing> {
        self.connection.query.list(&options, true).await
    }

    /// Checks each cluster's connection, credentials and permissions, and the store.
    pub async fn doctor(&self) -> Result<Vec<Check>> {
        self.connection.admin.doctor().await
    }

    /// Trims the store by age and size.
    pub async fn prune(&self, options: PruneOptions) -> Result<Pruned> {
        self.connection.admin.prune(&options).await
    }
}

impl std::fmt::Debug for Client {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Client").finish_non_exhaustive()
    }
}
