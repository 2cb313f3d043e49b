//! The seam between the embedded client and the places where jobs run.

use crate::client::{DryRun, ListOptions};
use crate::error::{Error, Result};
use crate::plan::Plan;
use crate::recorder::Recorder;
use crate::store::Origin;
use crate::store::frame::Frame;
use crate::transfer::{Carried, Ended, Errands};
use async_trait::async_trait;
use std::time::Duration;
use tokio::sync::mpsc;
use towline_core::render::IfExists;
use towline_core::status::{JobStatus, Kind, Reason, Verdict};
use towline_core::syntax::names;
use towline_core::syntax::route::Fetch;
use towline_core::tracker::{JobRef, Tracker};
use towline_core::{InputError, quoted};

/// Where a backend's jobs run.
#[derive(Debug, Clone)]
pub struct Home {
    /// The API server, or `local`.
    pub address: String,
    pub cluster: String,
    pub region: Option<String>,
    /// The namespace of jobs that name none.
    pub namespace: String,
}

impl Home {
    pub fn job(&self, kind: Kind, namespace: &str, name: &str, uid: &str) -> JobRef {
        let (cluster, region) = (self.cluster.clone(), self.region.clone());
        JobRef { cluster, region, namespace: namespace.to_owned(), kind, name: name.to_owned(), uid: uid.to_owned() }
    }
}

/// A job as a user names it.
#[derive(Debug, Clone, PartialEq)]
pub enum JobName {
    Of(Kind, String),
    /// The newest Job of a CronJob.
    NewestOf(String),
}

impl JobName {
    pub fn parse(text: &str) -> Result<Self, InputError> {
        let (kind, name) = text.split_once('/').unwrap_or(("job", text));
        let name = names::object_name(name)?.to_owned();
        match kind.to_lowercase().trim_end_matches(".batch") {
            "job" | "jobs" => Ok(Self::Of(Kind::Job, name)),
            "pod" | "pods" | "po" => Ok(Self::Of(Kind::Pod, name)),
            "cronjob" | "cronjobs" | "cj" => Ok(Self::NewestOf(name)),
            _ => Err(InputError::expected(text, "NAME, job/NAME, pod/NAME or cronjob/NAME")),
        }
    }
}

impl std::fmt::Display for JobName {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Of(kind, name) => write!(formatter, "{} {}", kind.to_string().to_lowercase(), quoted(name)),
            Self::NewestOf(name) => write!(formatter, "job of cronjob {}", quoted(name)),
        }
    }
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
    /// What the submitter is to do for the jobs.
    pub errands: Option<Errands>,
}

/// How far to follow a job.
#[derive(Debug, Clone, Copy)]
pub struct Reach {
    /// To the job's end, and not only to the present.
    pub to_end: bool,
    pub with_logs: bool,
    /// The share of its pods whose logs are read in full, if not all.
    pub log_fraction: Option<f64>,
    /// The one task whose logs are read, if not all.
    pub index: Option<u32>,
}

#[async_trait]
pub trait Backend: Send + Sync {
    fn home(&self) -> &Home;

    /// The objects that `submit` would create.
    async fn render(&self, plan: &Plan, dry_run: DryRun) -> Result<Vec<serde_json::Value>>;

    async fn submit(&self, plan: &Plan) -> Result<Submitted>;

    /// The job with this name, if it is there. "Could not ask" is an error.
    async fn find(&self, name: &JobName) -> Result<Option<JobRef>>;

    /// The whole object with this name, to copy. The values of its `--secret`s go into the plan.
    async fn fetch(&self, _name: &JobName, _plan: &mut Plan) -> Result<Option<serde_json::Value>> {
        Ok(None)
    }

    /// Shows the tracker the job as it is now.
    async fn look(&self, tracker: &mut Tracker) -> Result<()>;

    async fn list(&self, options: &ListOptions) -> Result<Vec<JobStatus>>;

    /// Records the job until it is as far as `reach` asks.
    async fn follow(&self, recorder: &mut Recorder, reach: Reach) -> Result<()>;

    /// Completes once the job needs following, or after `patience`. Keep the result while following.
    async fn await_activity(&self, _job: &JobRef, _with_logs: bool, _patience: Option<Duration>) -> Box<dyn Send> {
        Box::new(())
    }

    /// Sends and fetches the job's files, until it has ended and all of them have come.
    async fn carry(&self, job: &JobRef, errands: Errands, ended: Ended) -> Result<Carried>;

    /// What the job keeps to be fetched.
    async fn fetches(&self, job: &JobRef) -> Result<Vec<Fetch>>;

    /// Orders the job's removal. An unfinished one ends with `verdict`.
    async fn begin_removal(&self, job: &JobRef, verdict: Option<&Verdict>) -> Result<()>;

    /// Waits until nothing of the job runs.
    async fn await_removal(&self, job: &JobRef) -> Result<()>;

    async fn remove(&self, job: &JobRef, verdict: Option<&Verdict>) -> Result<()> {
        self.begin_removal(job, verdict).await?;
        self.await_removal(job).await
    }

    /// The job as the cluster has it.
    async fn raw_object(&self, _job: &JobRef) -> Option<serde_json::Value> {
        None
    }

    /// Whether jobs write their own journals, so that nobody can follow one in its writer's place.
    fn records_itself(&self) -> bool {
        false
    }

    /// The frames that such a job could not store, for its submitter alone.
    fn take_unstored(&self, _job: &JobRef) -> Option<mpsc::Receiver<Frame>> {
        None
    }

    /// The latest Kubernetes Events about the job and its pods, as lines for people.
    async fn recent_events(&self, _status: &JobStatus) -> Result<Vec<String>> {
        Ok(Vec::new())
    }
}

/// What to do about a job that has the wanted name.
#[derive(Debug, PartialEq)]
pub enum Collision {
    Adopt,
    Replace,
    Rename,
}

/// Applies `--key` and `--if-exists`, for every backend alike.
pub fn resolve_collision(rule: IfExists, wanted: &Origin, existing: &Origin, status: &JobStatus) -> Result<Collision> {
    let job = JobName::Of(status.kind, status.name.clone());
    let is_active = !status.state.is_final();
    let reason = if is_active { Reason::AlreadyRunning } else { Reason::AlreadyExists };
    let refuse =
        |problem: &str, hint: &str| Err(Error::refused(reason, format!("{job} {problem} ({reason})")).with_hint(hint));
    match rule {
        _ if wanted.key.is_some() && wanted.key == existing.key => Ok(Collision::Adopt),
        IfExists::Attach if wanted.work == existing.work => Ok(Collision::Adopt),
        IfExists::Attach => {
            refuse("exists, and is not the same work", "follow it with `towline attach`, or choose another name")
        }
        IfExists::Fail => refuse("already exists", "choose another name, or delete it first"),
        IfExists::Replace | IfExists::Rename if !is_active => Ok(Collision::Replace),
        IfExists::Rename => Ok(Collision::Rename),
        IfExists::Replace => {
            refuse("is still active", "wait for it or cancel it; or pass --if-exists attach or --if-exists rename")
        }
    }
}
