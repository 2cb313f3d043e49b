//! A scheduler's tasks and their events.

use crate::error::{Error, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use towline_core::event::Event;
use towline_core::status::{JobStatus, Kind, Reason, State};
use towline_core::syntax::names;
use towline_core::tracker::JobRef;

/// Where a task is in its life.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Phase {
    /// It waits to start.
    Pending,
    /// It has started.
    Running,
    /// It did its work.
    Succeeded,
    /// It ended without doing it.
    Failed,
    /// It was deleted or cancelled.
    Killed,
    /// Its node does not report, or, if the event is final, it is gone.
    Lost,
}

/// A task as its scheduler has kept it across a restart.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KnownTask {
    /// What [`super::Executor::run`] returned.
    pub id: String,
    /// The scheduler's own data, which each event carries.
    #[serde(default)]
    pub metadata: Value,
    /// The last phase that the scheduler has handled. Events up to it are not repeated.
    #[serde(default)]
    pub phase: Option<Phase>,
}

impl KnownTask {
    /// A task none of whose events has been handled.
    pub fn new(id: impl Into<String>, metadata: Value) -> Self {
        Self { id: id.into(), metadata, phase: None }
    }

    /// Sets the last phase that has been handled.
    pub fn after(mut self, phase: Phase) -> Self {
        self.phase = Some(phase);
        self
    }
}

/// What an executor knows of a task.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Task {
    /// Its id.
    pub id: String,
    /// The scheduler's own data.
    pub metadata: Value,
    /// The node of its latest pod.
    pub node: Option<String>,
    /// Each phase that it has been in, with the time.
    pub history: Vec<(Phase, Timestamp)>,
    /// Whether its final event has been sent.
    pub is_final: bool,
}

/// One change of a task.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct TaskEvent {
    /// The task's id.
    pub task_id: String,
    /// The scheduler's own data.
    pub metadata: Value,
    /// The phase that it has entered.
    pub phase: Phase,
    /// When.
    pub time: Timestamp,
    /// Whether it is the task's last event.
    pub is_final: bool,
    /// Whether the task did its work, once it is final.
    pub succeeded: Option<bool>,
    /// What `towline run` would exit with, once it is final.
    pub exit_code: Option<i32>,
    /// Why it did not succeed.
    pub reason: Option<Reason>,
    /// The same in a plain sentence.
    pub message: Option<String>,
    /// The node of its latest pod.
    pub node: Option<String>,
    /// On request, the Job or Pod as the cluster had it when the event was sent, unless it was gone.
    pub raw: Option<Value>,
}

/// An id holds all that is needed to find the job again.
pub(super) fn id_of(job: &JobRef) -> String {
    format!("{}/{}/{}/{}@{}", job.kind.to_string().to_lowercase(), job.namespace, job.name, job.id(), job.cluster)
}

/// The job of a task that was started directly, or with `uses_service`, through a service.
pub(super) fn job_of(id: &str, uses_service: bool) -> Result<JobRef> {
    let (path, cluster) = id.split_once('@').unwrap_or_default();
    match path.split('/').collect::<Vec<_>>()[..] {
        [kind @ ("job" | "pod"), namespace, name, uid]
            if [namespace, name, uid].iter().all(|part| names::object_name(part).is_ok()) =>
        {
            let kind = if kind == "pod" { Kind::Pod } else { Kind::Job };
            Ok(JobRef {
                cluster: cluster.into(),
                region: None,
                namespace: namespace.into(),
                kind,
                name: name.into(),
                uid: if uses_service { String::new() } else { uid.into() },
                service_id: uses_service.then(|| uid.into()),
            })
        }
        _ => Err(Error::invalid(format!("{} is not a task's id", towline_core::quoted(id)))),
    }
}

/// Puts one task's events in order: pending, running, then one that is final.
pub(super) struct Sequence {
    pub task: Task,
    handled: Option<Phase>,
    seen: std::collections::HashSet<String>,
}

impl Sequence {
    pub fn new(KnownTask { id, metadata, phase }: KnownTask) -> Self {
        Self {
            task: Task { id, metadata, node: None, history: Vec::new(), is_final: false },
            handled: phase,
            seen: Default::default(),
        }
    }

    fn event(&mut self, phase: Phase, time: Timestamp) -> TaskEvent {
        let time = self.task.history.last().map_or(time, |(_, before)| time.max(*before));
        self.task.history.push((phase, time));
        let Task { id, metadata, node, .. } = self.task.clone();
        TaskEvent {
            task_id: id,
            metadata,
            phase,
            time,
            is_final: false,
            succeeded: None,
            exit_code: None,
            reason: None,
            message: None,
            node,
            raw: None,
        }
    }

    fn enter(&mut self, phase: Phase, time: Timestamp) -> Vec<TaskEvent> {
        let last = self.task.history.last().map(|(phase, _)| *phase);
        let has_run = self.task.history.iter().any(|(phase, _)| *phase == Phase::Running);
        if self.task.is_final || last == Some(phase) || (phase == Phase::Pending && last.is_some()) {
            return Vec::new();
        }
        let mut events = if phase == Phase::Pending { Vec::new() } else { self.enter(Phase::Pending, time) };
        let is_handled = match phase {
            Phase::Pending => self.handled.is_some(),
            Phase::Running => !has_run && self.handled.is_some_and(|handled| handled != Phase::Pending),
            _ => self.handled.take_if(|handled| *handled == phase).is_some(),
        };
        let event = self.event(phase, time);
        if !is_handled {
            events.push(event);
        }
        events
    }

    pub fn see(&mut self, event: &Event) -> Vec<TaskEvent> {
        if !self.seen.insert(event.id.clone()) {
            return Vec::new();
        }
        self.task.node = event.data.resource.get("node").cloned().or(self.task.node.take());
        match event.kind.as_str() {
            "towline.job.queued" | "towline.job.pending" => self.enter(Phase::Pending, event.time),
            "towline.pod.running" => self.enter(Phase::Running, event.time),
            "towline.pod.lost" if !event.data.is_final => self.enter(Phase::Lost, event.time),
            _ => Vec::new(),
        }
    }

    pub fn end(&mut self, status: &JobStatus) -> Vec<TaskEvent> {
        if self.task.is_final {
            return Vec::new();
        }
        self.task.node =
            status.attempts.iter().rev().find_map(|attempt| attempt.node.clone()).or(self.task.node.take());
        let finished = status.finished_at.unwrap_or_else(Timestamp::now);
        let mut events = self.enter(Phase::Pending, status.created_at.unwrap_or(finished));
        let missed_start =
            status.started_at.filter(|_| self.task.history.iter().all(|(phase, _)| *phase != Phase::Running));
        if let Some(started) = missed_start {
            events.extend(self.enter(Phase::Running, started));
        }
        let phase = match status.state {
            State::Succeeded => Phase::Succeeded,
            State::Cancelled => Phase::Killed,
            State::Lost => Phase::Lost,
            _ => Phase::Failed,
        };
        let succeeded = Some(phase == Phase::Succeeded);
        let message = status.message.clone();
        events.push(TaskEvent {
            is_final: true,
            succeeded,
            exit_code: status.exit_code,
            reason: status.reason,
            message,
            ..self.event(phase, finished)
        });
        self.task.is_final = true;
        events
    }
}
