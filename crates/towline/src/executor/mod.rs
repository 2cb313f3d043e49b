//! Runs tasks for a long-lived scheduler, with one stream of events for them all.

mod task;

pub use task::{KnownTask, Phase, Task, TaskEvent};

use crate::client::{Follow, JobHandle, Launcher};
use crate::error::{Error, ErrorKind, Result};
use crate::model::Update;
use crate::task::lock;
use futures::{Stream, StreamExt};
use serde_json::Value;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use task::Sequence;
use tokio::sync::{mpsc, watch};
use towline_core::JobSpec;
use towline_core::status::{JobStatus, Reason, State, Verdict};

/// How long a follower gets to tell a deletion that it saw from a job that is merely missing.
const WATCH_LAG: Duration = Duration::from_secs(2);
const RETRY_PAUSE: Duration = Duration::from_secs(5);

/// How an [`Executor`] starts.
#[derive(Debug, Clone, Default)]
#[must_use]
pub struct ExecutorOptions {
    known: Vec<KnownTask>,
    raw_objects: bool,
    store_output: bool,
}

impl ExecutorOptions {
    /// Follows tasks from before a restart. One that ended meanwhile gets its true final event.
    pub fn known(mut self, tasks: impl IntoIterator<Item = KnownTask>) -> Self {
        self.known.extend(tasks);
        self
    }

    /// Adds the Job or Pod to each event, at the cost of a request.
    pub fn raw_objects(mut self, raw_objects: bool) -> Self {
        self.raw_objects = raw_objects;
        self
    }

    /// Also stores each task's output, at the cost of a connection for each.
    pub fn store_output(mut self, store_output: bool) -> Self {
        self.store_output = store_output;
        self
    }
}

/// One task with its job.
struct Followed {
    job: JobHandle,
    sequence: Mutex<Sequence>,
    /// Held while events are worked out and sent, so that they stay in order.
    turn: tokio::sync::Mutex<()>,
    has_ended: watch::Sender<bool>,
    /// Gone once the task has ended or the executor has stopped.
    events: Mutex<Option<mpsc::UnboundedSender<TaskEvent>>>,
    wants_raw: bool,
}

/// The status of a task that its service has purged.
fn purged(error: &Error) -> JobStatus {
    let mut status = JobStatus::default();
    Verdict::new(State::Lost, Reason::Vanished, error.to_string()).write_to(&mut status);
    status
}

impl Followed {
    async fn status(&self) -> Result<JobStatus> {
        match self.job.status().await {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(purged(&error)),
            status => status,
        }
    }
    async fn take(&self, update: &Update) {
        let _turn = self.turn.lock().await;
        let events = match update {
            Update::Event(event) => lock(&self.sequence).see(event),
            Update::Finished(status) => lock(&self.sequence).end(status),
            _ => return,
        };
        let raw = if self.wants_raw && !events.is_empty() { self.job.raw_object().await } else { None };
        let mut sender = lock(&self.events);
        if let Some(sender) = &*sender {
            for event in events {
                // A scheduler that has dropped its stream wants no more events.
                sender.send(TaskEvent { raw: raw.clone(), ..event }).ok();
            }
        }
        if matches!(update, Update::Finished(_)) {
            *sender = None;
            self.has_ended.send_replace(true);
        }
    }

    async fn follow(self: Arc<Self>, follow: Follow) {
        while !*self.has_ended.borrow() {
            let mut updates = self.job.updates(follow.clone());
            while let Some(update) = updates.next().await {
                match update {
                    Ok(update) => self.take(&update).await,
                    Err(error) if error.kind() == ErrorKind::NotFound => {
                        self.take(&Update::Finished(Box::new(purged(&error)))).await;
                    }
                    Err(error) => {
                        self.job.notices().warn(format!("{error}; trying again"));
                        tokio::time::sleep(RETRY_PAUSE).await;
                    }
                }
            }
        }
    }
}

/// A task, and what follows it until the executor stops.
type Entry = (Arc<Followed>, Option<crate::task::Task>);

/// Runs Jobs and bare Pods as tasks. Dropping it, like stopping it, leaves them running.
pub struct Executor {
    launcher: Launcher,
    options: ExecutorOptions,
    tasks: Mutex<HashMap<String, Entry>>,
    events: Mutex<Option<mpsc::UnboundedSender<TaskEvent>>>,
}

impl Executor {
    /// Gives the executor and the events of all its tasks, which end once it has stopped.
    /// Call it within a Tokio runtime.
    pub fn start(
        launcher: Launcher,
        mut options: ExecutorOptions,
    ) -> Result<(Self, impl Stream<Item = TaskEvent> + Send + Unpin + use<>)> {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        let known = std::mem::take(&mut options.known);
        let executor = Self { launcher, options, tasks: Mutex::default(), events: Mutex::new(Some(sender)) };
        for task in known {
            executor.adopt(executor.handle_of(&task)?, task)?;
        }
        Ok((executor, futures::stream::poll_fn(move |context| receiver.poll_recv(context))))
    }

    fn handle_of(&self, task: &KnownTask) -> Result<JobHandle> {
        let client = &self.launcher.client;
        Ok(client.owned(task::job_of(&task.id, client.uses_service())?))
    }

    fn sender(&self) -> Result<mpsc::UnboundedSender<TaskEvent>> {
        lock(&self.events).clone().ok_or_else(|| Error::invalid("the executor has stopped"))
    }

    fn adopt(&self, job: JobHandle, task: KnownTask) -> Result<Arc<Followed>> {
        let mut tasks = lock(&self.tasks);
        let events = Mutex::new(Some(self.sender()?));
        let (followed, _) = tasks.entry(task.id.clone()).or_insert_with(|| {
            let sequence = Mutex::new(Sequence::new(task));
            let wants_raw = self.options.raw_objects;
            let followed = Arc::new(Followed {
                job,
                sequence,
                turn: Default::default(),
                has_ended: Default::default(),
                events,
                wants_raw,
            });
            let follow =
                if self.options.store_output { Follow::default().quietly() } else { Follow::default().without_logs() };
            (followed.clone(), Some(crate::task::Task::spawn(followed.follow(follow))))
        });
        Ok(followed.clone())
    }

    /// Starts a task, and gives its id. With the same [`JobSpec::key`] it gives the same id, and starts nothing.
    pub async fn run(&self, spec: JobSpec, metadata: Value) -> Result<String> {
        self.sender()?;
        let job = self.launcher.submit(spec).await?;
        let id = task::id_of(job.reference());
        let job = if job.is_new() { job } else { self.launcher.client.owned(job.reference().clone()) };
        self.adopt(job, KnownTask::new(&id, metadata)).map(|_| id)
    }

    /// Asks for a task's end, and says whether that was accepted: not if it is unknown or has ended.
    /// Its `killed` event comes once its pods have stopped.
    pub async fn kill(&self, id: &str) -> Result<bool> {
        let Some(followed) = lock(&self.tasks).get(id).map(|(followed, _)| followed.clone()) else { return Ok(false) };
        if *followed.has_ended.borrow() || followed.status().await?.state.is_final() {
            return Ok(false);
        }
        followed.job.begin_cancel().await.map(|()| true)
    }

    /// Asks the cluster about a task, and follows it if it is new here. One that has ended gets its
    /// final event, and one that is confirmed missing is `lost` for good.
    pub async fn reconcile(&self, task: KnownTask) -> Result<Task> {
        let followed = self.adopt(self.handle_of(&task)?, task)?;
        let status = followed.status().await?;
        if status.state == State::Lost {
            // If the follower has seen nothing better by then, `lost` stands.
            tokio::time::timeout(WATCH_LAG, followed.has_ended.subscribe().wait_for(|has_ended| *has_ended)).await.ok();
        }
        if status.state.is_final() {
            followed.take(&Update::Finished(Box::new(status))).await;
        }
        Ok(lock(&followed.sequence).task.clone())
    }

    /// What is known of a task.
    pub fn task(&self, id: &str) -> Option<Task> {
        lock(&self.tasks).get(id).map(|(followed, _)| lock(&followed.sequence).task.clone())
    }

    /// The job of a task, for its output or status.
    pub fn job(&self, id: &str) -> Option<JobHandle> {
        lock(&self.tasks).get(id).map(|(followed, _)| followed.job.clone())
    }

    /// Stops following a task, and frees what is known of it. Call it once its final event is handled.
    pub fn forget(&self, id: &str) {
        lock(&self.tasks).remove(id);
    }

    /// Delivers every event that has been seen, and ends the stream. The tasks go on.
    pub async fn stop(&self) {
        lock(&self.events).take();
        let tasks: Vec<_> =
            lock(&self.tasks).values_mut().map(|(followed, follower)| (followed.clone(), follower.take())).collect();
        for (followed, follower) in tasks {
            // A follower must not be ended between working out an event and sending it.
            let turn = followed.turn.lock().await;
            drop((follower, turn));
            let recorded = if *followed.has_ended.borrow() { Vec::new() } else { followed.job.recorded_updates() };
            for update in recorded {
                followed.take(&update).await;
            }
            lock(&followed.events).take();
        }
    }
}

impl std::fmt::Debug for Executor {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Executor").field("tasks", &lock(&self.tasks).len()).finish_non_exhaustive()
    }
}
