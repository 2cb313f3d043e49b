//! What is known of a job, in the shape that `-o json` prints.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fmt;

/// The exit codes that are Towline's, not the container's.
pub mod exit {
    /// Nobody knows how the job ended.
    pub const UNKNOWN: i32 = 123;
    /// A deadline or timeout ran out.
    pub const TIMED_OUT: i32 = 124;
    /// The job has no usable code of its own.
    pub const NO_CODE: i32 = 125;
    /// The command cannot be executed.
    pub const NOT_EXECUTABLE: i32 = 126;
    /// The command is not there.
    pub const NOT_FOUND: i32 = 127;
}

/// Where a job is in its life.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum State {
    /// In a queue, with no pod yet.
    Queued,
    /// Waiting for its first container to start.
    #[default]
    Pending,
    /// Started, and not yet ended.
    Running,
    /// Did all its work.
    Succeeded,
    /// Ended without doing it.
    Failed,
    /// Cancelled or deleted before it ended.
    Cancelled,
    /// Vanished while nobody watched.
    Lost,
}

impl State {
    /// Each state as it is written.
    #[doc(hidden)]
    pub const NAMES: [&str; 7] = ["queued", "pending", "running", "succeeded", "failed", "cancelled", "lost"];

    /// Whether the job has ended.
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Queued | Self::Pending | Self::Running)
    }
}

impl fmt::Display for State {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// Why a job waits, or did not succeed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Reason {
    /// A container exited with a code other than 0.
    Error,
    /// A container went over its memory.
    OutOfMemory,
    /// A pod was evicted.
    Evicted,
    /// A pod gave way to a more important one.
    Preempted,
    /// A pod's node went away.
    NodeLost,
    /// The job's deadline ran out.
    DeadlineExceeded,
    /// The job did not start in the time allowed.
    StartTimeout,
    /// An image cannot be pulled.
    ImageUnavailable,
    /// A Secret, ConfigMap or claim is missing.
    MissingConfig,
    /// The command is not there.
    CommandNotFound,
    /// The command is there, but cannot be executed.
    CommandNotExecutable,
    /// The node could not start a container.
    StartError,
    /// No node can take the pod.
    Unschedulable,
    /// The namespace's quota has no room.
    QuotaExceeded,
    /// The cluster refuses the job or its pods.
    Forbidden,
    /// The job is suspended, or waits in a queue.
    Suspended,
    /// The main container has ended, and another holds the job.
    SidecarRunning,
    /// Someone deleted the job or its pod.
    Deleted,
    /// The job was cancelled through Towline.
    Cancelled,
    /// The job or its pod is gone, and nobody saw how it ended.
    Vanished,
    /// An active job has the same name.
    AlreadyRunning,
    /// A job has the same name, and may not be replaced.
    AlreadyExists,
    /// The job's files did not reach its pod.
    SendFailed,
    /// The command succeeded, and its outputs could not be brought back.
    FetchFailed,
    /// The script of `--setup` failed.
    SetupFailed,
    /// The client that had the job's stdin never came, or went away before the input had ended.
    ClientLost,
    /// The agent could not start the command, which may run without it.
    AgentFailed,
    /// The cluster found a queued job's objects wrong.
    Invalid,
    /// The cluster did not answer.
    Unreachable,
    /// A reason that a later version of Towline gave.
    #[serde(other)]
    Unknown,
}

impl fmt::Display for Reason {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// What runs the work.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub enum Kind {
    /// A Kubernetes Job, or a local one.
    #[default]
    Job,
    /// A Pod, followed by itself.
    Pod,
}

impl Kind {
    /// A job's name as the commands take it: `NAME` for a Job, and `pod/NAME` for a bare Pod.
    #[doc(hidden)]
    pub fn qualify(self, name: &str) -> String {
        if self == Self::Pod { format!("pod/{name}") } else { name.to_owned() }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

/// A job's state and the reason for it.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct JobStatus {
    /// Its name.
    pub name: String,
    /// Its namespace.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub namespace: String,
    /// The configured cluster, else the kubeconfig context; `local` for this machine.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub cluster: String,
    /// The cluster's region, where the settings give one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,
    /// Whether it is a Job or a Pod.
    pub kind: Kind,
    /// What tells it from other jobs that had its name.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub uid: String,
    /// The id that a service gave it, which it has before it has a UID.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub id: String,
    /// Who gave it to the service.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub submitter: String,
    /// Its priority in the service's queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<u32>,
    /// Its place there, from 1, among the jobs that wait for the same cluster and namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub position: Option<u32>,
    /// Where it is in its life.
    pub state: State,
    /// What `towline run` exits with, once it has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// Why it waits, or did not succeed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// The same in a plain sentence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// What to try.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// When it was created.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub created_at: Option<Timestamp>,
    /// When its first container started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Timestamp>,
    /// When it ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Timestamp>,
    /// The time from its start to its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_seconds: Option<f64>,
    /// The largest peak of memory among its attempts, and all their CPU time.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// Pods that wait or run.
    pub active: u32,
    /// Pods that succeeded.
    pub succeeded: u32,
    /// Pods that did not.
    pub failed: u32,
    /// How many pods must succeed.
    pub completions: u32,
    /// How many may run at once.
    pub parallelism: u32,
    /// How far the tasks of an array have got.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tasks: Option<TaskCounts>,
    /// All the tasks of an array that has ended, as ranges such as `0-99`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub indexes: String,
    /// The tasks of an array that have failed for good, lowest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_indexes: Vec<u32>,
    /// The tasks that the array's end cut short or left unstarted, as ranges such as `4,7-99`.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub unfinished_indexes: String,
    /// Its labels, without those that Kubernetes and Towline add.
    pub labels: BTreeMap<String, String>,
    /// Its images, sorted and unique.
    pub images: Vec<String>,
    /// Its program and arguments. It is empty if the image's entrypoint runs, or if it repeats a variable's value.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub command: Vec<String>,
    /// Each state that it has been in.
    pub history: Vec<Transition>,
    /// Each of its pods, oldest first. In the updates of a job that has not ended, only the latest 100.
    pub attempts: Vec<Attempt>,
    /// The containers that the cluster added, and that kept Kubernetes from ending the job with its own.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held_by: Vec<String>,
    /// What deserves a look, although it did not decide the outcome.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}

/// An array's tasks by their state. One that is to be tried again waits.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct TaskCounts {
    /// Not started, or about to be tried again.
    pub waiting: u32,
    /// Running now.
    pub running: u32,
    /// Succeeded.
    pub succeeded: u32,
    /// Failed, with no retry left.
    pub failed: u32,
}

/// The moment that a job entered a state.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Transition {
    /// The state.
    pub state: State,
    /// The moment.
    pub at: Timestamp,
}

impl Transition {
    #[doc(hidden)]
    pub fn new(state: State, at: Timestamp) -> Self {
        Self { state, at }
    }
}

/// One pod of a job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Attempt {
    /// The pod's name.
    pub pod: String,
    /// The node that it was placed on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// Its task, in an indexed job.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<u32>,
    /// Where it is in its life.
    pub state: State,
    /// Its container's own exit code.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// Why it waits, or did not succeed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// The same in a plain sentence.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The time from its start to its end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub duration_seconds: Option<f64>,
    /// What it used, once it has ended under the agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
}

/// What a job or one of its attempts has used.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Usage {
    /// The most memory at any time, without the page cache.
    pub peak_memory_bytes: u64,
    /// The CPU time.
    pub cpu_seconds: f64,
}

impl Usage {
    #[doc(hidden)]
    pub fn new(peak_memory_bytes: u64, cpu_milliseconds: u64) -> Self {
        Self { peak_memory_bytes, cpu_seconds: cpu_milliseconds as f64 / 1000.0 }
    }

    /// That of several attempts together.
    pub(crate) fn of_all(attempts: &[Attempt]) -> Option<Self> {
        let known = || attempts.iter().filter_map(|attempt| attempt.usage);
        let peak = known().map(|usage| usage.peak_memory_bytes).max()?;
        Some(Self::new(peak, known().map(|usage| usage.cpu_seconds * 1000.0).sum::<f64>().round() as u64))
    }
}

/// The latest attempt of each task; for a job that is no array, of the one task with no index.
pub fn last_attempts(status: &JobStatus) -> BTreeMap<Option<u32>, &Attempt> {
    status.attempts.iter().map(|attempt| (attempt.index, attempt)).collect()
}

/// A state with its explanation.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    /// The state.
    pub state: State,
    /// What `towline run` exits with.
    pub exit_code: Option<i32>,
    /// Why.
    pub reason: Option<Reason>,
    /// Why, in a plain sentence.
    pub message: Option<String>,
    /// What to try.
    pub hint: Option<String>,
}

impl Verdict {
    /// A state that needs no explanation.
    pub fn plain(state: State) -> Self {
        Self { state, exit_code: (state == State::Succeeded).then_some(0), ..Self::default() }
    }

    /// A state with its reason, and the exit code that goes with them.
    pub fn new(state: State, reason: Reason, message: impl Into<String>) -> Self {
        let exit_code = state.is_final().then_some(match (state, reason) {
            (State::Lost, _) => exit::UNKNOWN,
            (_, Reason::DeadlineExceeded | Reason::StartTimeout) => exit::TIMED_OUT,
            (_, Reason::CommandNotExecutable) => exit::NOT_EXECUTABLE,
            (_, Reason::CommandNotFound) => exit::NOT_FOUND,
            _ => exit::NO_CODE,
        });
        Self { state, exit_code, reason: Some(reason), message: Some(message.into()), hint: None }
    }

    /// The end of a job that someone cancelled through Towline.
    pub fn cancelled() -> Self {
        Self::new(State::Cancelled, Reason::Cancelled, "the job was cancelled")
    }

    /// A failure.
    pub fn failed(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(State::Failed, reason, message)
    }

    /// The state that `status` has, with its explanation.
    pub fn of(status: &JobStatus) -> Self {
        let JobStatus { state, exit_code, reason, message, hint, .. } = status;
        Self { state: *state, exit_code: *exit_code, reason: *reason, message: message.clone(), hint: hint.clone() }
    }

    /// Adds what to try.
    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.hint = Some(hint.into());
        self
    }

    /// The end of an array, if this is the end of its lowest failed task.
    pub(crate) fn for_array(self, index: u32, failed: usize, tasks: usize) -> Self {
        let cause = self.message.as_deref().unwrap_or_default();
        let message = format!("{failed} of {tasks} tasks failed; in task {index}, {cause}");
        let own_code = self.exit_code.filter(|_| self.state != State::Lost);
        Self { state: State::Failed, message: Some(message), exit_code: own_code.or(Some(exit::NO_CODE)), ..self }
    }

    /// Makes this the state of `status`.
    pub fn write_to(self, status: &mut JobStatus) {
        status.state = self.state;
        status.exit_code = self.exit_code;
        status.reason = self.reason;
        status.message = self.message;
        status.hint = self.hint;
    }
}

/// Why a job will not end by itself. Whoever waits for it decides what to do.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Standstill {
    /// It can never start; the verdict is the failure to report.
    CannotStart(Verdict),
    /// Its main container ended with this verdict, and another container runs on.
    HeldBySidecar(Verdict),
}

/// A job's status, with what only its followers need.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
pub struct Report {
    /// The status.
    pub status: JobStatus,
    /// Set while the job will not end by itself.
    pub standstill: Option<Standstill>,
    /// While tasks are dealt to workers, the positions of those that have no outcome yet, as ranges.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub open_tasks: Option<String>,
}

impl From<JobStatus> for Report {
    fn from(status: JobStatus) -> Self {
        Self { status, ..Self::default() }
    }
}

/// The seconds between two times, to the millisecond.
pub(crate) fn seconds_between(start: Timestamp, end: Timestamp) -> f64 {
    end.duration_since(start).as_millis().max(0) as f64 / 1000.0
}

/// Something that Towline has to say about following a job.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Notice {
    /// Whether something is wrong.
    pub is_warning: bool,
    /// What happened.
    pub message: String,
}

impl Notice {
    #[doc(hidden)]
    pub fn info(message: impl Into<String>) -> Self {
        Self { is_warning: false, message: message.into() }
    }

    #[doc(hidden)]
    pub fn warning(message: impl Into<String>) -> Self {
        Self { is_warning: true, message: message.into() }
    }
}
