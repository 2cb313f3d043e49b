//! Runs a local job's attempts, and emits them as a cluster would its Job and pods.

use super::attempt::{Attempt, AttemptEvent, TICK};
use super::config::LocalJobConfig;
use crate::backend::{Emission, Observer, OutputBatch, Step};
use crate::error::Result;
use crate::task::Task;
use async_trait::async_trait;
use jiff::Timestamp;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, Interval, MissedTickBehavior};
use towline_core::cursor::Delivery;
use towline_core::output::Source;
use towline_core::status::Verdict;
use towline_core::syntax::indexes;
use towline_core::tracker::{Observation, Tracker};
use towline_core::view::{Condition, ContainerState, ContainerView, Ending, Indexed, JobView, Meta, Phase, PodView};

const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// The Job lists every task that has ended, so in a large array it is emitted only this often a task.
const JOB_INTERVAL_FOR_A_TASK: Duration = Duration::from_micros(100);

/// A task's index; none for the one task of a job that is no array.
type Index = Option<u32>;

/// One local job, from its start to its end. It makes progress only while it is asked for news.
pub struct Execution {
    config: Arc<LocalJobConfig>,
    job: JobView,
    stop_file: PathBuf,
    stop_requests: mpsc::Receiver<Verdict>,
    deadline: Option<Instant>,
    waiting: VecDeque<Waiting>,
    running: HashMap<Index, Running>,
    completed: BTreeSet<u32>,
    failed: BTreeSet<u32>,
    is_stopping: watch::Sender<bool>,
    event_sender: mpsc::Sender<(Index, AttemptEvent)>,
    events: mpsc::Receiver<(Index, AttemptEvent)>,
    ticks: Interval,
    unemitted: Vec<Observation>,
    /// When the Job, which has changed, is next emitted.
    job_due: Option<Instant>,
    has_ended: bool,
}

/// An attempt that is yet to be made.
struct Waiting {
    index: Index,
    attempt: u32,
    not_before: Instant,
}

struct Running {
    pod: PodView,
    source: Source,
    _task: Task,
}

fn condition(reason: &str) -> Option<Box<Condition>> {
    Some(Box::new(Condition { reason: reason.to_owned(), message: String::new(), since: Timestamp::now() }))
}

/// The Job that the configuration would be on a cluster.
fn job_view(config: &LocalJobConfig) -> JobView {
    let meta = Meta {
        name: config.job.name.clone(),
        namespace: config.job.namespace.clone(),
        uid: config.job.uid.clone(),
        created: Timestamp::now(),
        labels: config.labels.clone(),
        related: config.related.clone(),
        command: config.shown_command.clone(),
        ..Meta::default()
    };
    let single = JobView {
        meta,
        completions: 1,
        parallelism: 1,
        retries: config.retries,
        deadline: config.deadline,
        ..JobView::default()
    };
    let Some(tasks) = &config.tasks else { return single };
    let count = tasks.indexes.len() as u32;
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
    let indexed = Indexed { indexes: Some(indexes::write(&tasks.indexes)), counts_retries: true, ..Indexed::default() };
    JobView {
        completions: count,
        parallelism: tasks.at_once.unwrap_or(cores).min(count),
        indexed: Some(Box::new(indexed)),
        has_failure_rules: true,
        ..single
    }
}

impl Execution {
    /// Its first emission is the job with no pods, and comes before anything is started.
    pub fn new(config: LocalJobConfig, stop_file: PathBuf, stop_requests: mpsc::Receiver<Verdict>) -> Self {
        let now = Instant::now();
        let job = job_view(&config);
        let first_attempt = |index| Waiting { index, attempt: 1, not_before: now };
        let waiting = match &config.tasks {
            Some(tasks) => tasks.indexes.iter().map(|index| first_attempt(Some(*index))).collect(),
            None => [first_attempt(None)].into(),
        };
        let (event_sender, events) = mpsc::channel(4);
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self {
            deadline: config.deadline.map(|seconds| now + Duration::from_secs(seconds)),
            config: Arc::new(config),
            unemitted: vec![Observation::Job(job.clone()), Observation::Pods(Vec::new(), None)],
            job,
            stop_file,
            stop_requests,
            waiting,
            running: HashMap::new(),
            completed: BTreeSet::new(),
            failed: BTreeSet::new(),
            is_stopping: watch::Sender::new(false),
            event_sender,
            events,
            ticks,
            job_due: None,
            has_ended: false,
        }
    }

    fn is_stopping(&self) -> bool {
        self.job.meta.deleted.is_some() || self.job.failing.is_some()
    }

    /// The verdict that someone has ordered the job to end with.
    fn requested_stop(&mut self) -> Option<Verdict> {
        match std::fs::read(&self.stop_file) {
            // The file may be half written, and is an order to stop all the same.
            Ok(text) => Some(serde_json::from_slice(&text).unwrap_or_else(|_| Verdict::cancelled())),
            Err(_) => self.stop_requests.try_recv().ok(),
        }
    }

    fn on_tick(&mut self) {
        if self.job_due.is_some_and(|due| due <= Instant::now()) {
            self.emit_job();
        }
        if self.is_stopping() {
            return;
        }
        if let Some(verdict) = self.requested_stop() {
            self.job.meta.stop = Some(Box::new(verdict));
            self.job.meta.deleted = Some(Timestamp::now());
            self.stop_attempts();
        } else if self.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            self.job.failing = condition("DeadlineExceeded");
            self.stop_attempts();
        }
    }

    fn stop_attempts(&mut self) {
        self.is_stopping.send_replace(true);
        self.waiting.clear();
        for Running { pod, .. } in self.running.values_mut() {
            pod.meta.deleted = Some(Timestamp::now());
            self.unemitted.push(Observation::Pod(pod.clone()));
        }
        self.emit_job();
    }

    fn emit_job(&mut self) {
        if let (Some(indexed), Some(tasks)) = (&mut self.job.indexed, &self.config.tasks) {
            let position = |index: &u32| tasks.indexes.binary_search(index).ok().map(|position| position as u32);
            let write = |set: &BTreeSet<u32>| indexes::write(&set.iter().filter_map(position).collect::<Vec<_>>());
            indexed.completed = write(&self.completed);
            indexed.failed = write(&self.failed);
        }
        self.unemitted.push(Observation::Job(self.job.clone()));
        self.job_due = None;
    }

    fn start_attempts(&mut self) {
        while self.running.len() < self.job.parallelism as usize
            && let Some(next) = self.waiting.pop_front_if(|next| next.not_before <= Instant::now())
        {
            self.start_attempt(next.index, next.attempt);
        }
    }

    fn start_attempt(&mut self, index: Index, attempt: u32) {
        let job = &self.job.meta;
        let suffix = index.map_or(attempt.to_string(), |index| format!("{index}-{attempt}"));
        let meta = Meta {
            name: format!("{}-{suffix}", job.name),
            uid: format!("{}-{suffix}", job.uid),
            namespace: job.namespace.clone(),
            owner: Some(job.uid.clone()),
            created: Timestamp::now(),
            ..Meta::default()
        };
        let mut source = Source::default();
        source.job = job.name.clone();
        source.pod = meta.name.clone();
        source.container = self.config.container.clone();
        source.attempt = attempt;
        source.index = index;
        source.interleaved = !self.job.is_single();
        let containers = vec![ContainerView { name: source.container.clone(), ..ContainerView::default() }];
        let pod = PodView { meta, index, containers, ..PodView::default() };
        let attempt = Attempt {
            config: self.config.clone(),
            index,
            is_last: attempt > self.config.retries,
            events: self.event_sender.clone(),
            is_stopping: self.is_stopping.subscribe(),
        };
        self.running.insert(index, Running { pod, source, _task: Task::spawn(attempt.run()) });
    }

    /// Takes in what an attempt has done, and gives its output if that was it.
    fn on_event(&mut self, index: Index, event: AttemptEvent) -> Option<OutputBatch> {
        let Running { pod, source, .. } = self.running.get_mut(&index)?;
        match event {
            AttemptEvent::Lines(records) => {
                let deliveries = vec![Delivery::Lines(records)];
                return Some(OutputBatch { source: source.clone(), deliveries, position: None, end: None });
            }
            AttemptEvent::Started => {
                pod.phase = Phase::Running;
                pod.containers[0].state = ContainerState::Running { since: pod.meta.created };
                self.unemitted.push(Observation::Pod(pod.clone()));
            }
            AttemptEvent::Ended { ending, timed_out } => self.end_attempt(index, ending, timed_out),
        }
        None
    }

    fn end_attempt(&mut self, index: Index, ending: Ending, timed_out: bool) {
        let Some(Running { mut pod, source, .. }) = self.running.remove(&index) else { return };
        let is_success = ending.code == 0 && !timed_out;
        pod.phase = if is_success { Phase::Succeeded } else { Phase::Failed };
        pod.reason = if timed_out { "DeadlineExceeded" } else { "" }.to_owned();
        pod.containers[0].state =
            ContainerState::Ended(Ending { started: ending.started.and(Some(pod.meta.created)), ..ending });
        let uid = pod.meta.uid.clone();
        self.unemitted.push(Observation::Pod(pod));
        self.unemitted.push(Observation::EvictionsChecked(vec![uid]));

        if is_success {
            self.job.succeeded += 1;
            self.completed.extend(index);
        } else {
            self.job.failed += 1;
            self.retry_or_fail(index, source.attempt);
        }
        let ended = self.job.succeeded + self.job.failed;
        self.job_due.get_or_insert_with(|| Instant::now() + JOB_INTERVAL_FOR_A_TASK * ended);
    }

    fn retry_or_fail(&mut self, index: Index, attempt: u32) {
        if attempt <= self.config.retries {
            if !self.is_stopping() {
                let not_before = Instant::now() + RETRY_PAUSE;
                self.waiting.push_back(Waiting { index, attempt: attempt + 1, not_before });
            }
            return;
        }
        self.failed.extend(index);
        if self.config.fails_fast && index.is_some() && !self.is_stopping() {
            self.job.failing = condition("MaxFailedIndexesExceeded");
            self.stop_attempts();
        }
    }

    /// Concludes the Job as its controller would.
    fn end_job(&mut self) {
        match &self.job.failing {
            _ if self.job.meta.deleted.is_some() => {}
            Some(failing) => self.job.failure = Some(failing.clone()),
            None if self.job.succeeded < self.job.completions => self.job.failure = condition("BackoffLimitExceeded"),
            None => self.job.complete = condition("CompletionsReached"),
        }
        if let Some(workspace) = &self.config.workspace {
            workspace.finish_job();
        }
        if let Some(file) = &self.config.pid_file {
            // A file that stays does no harm, and is pruned with the job.
            std::fs::remove_file(file).ok();
        }
        self.emit_job();
        self.has_ended = true;
    }
}

#[async_trait]
impl Observer for Execution {
    async fn next(&mut self, _: &Tracker) -> Result<Emission> {
        while self.unemitted.is_empty() {
            if self.has_ended {
                return std::future::pending().await;
            }
            self.start_attempts();
            tokio::select! {
                Some((index, event)) = self.events.recv() => {
                    if let Some(batch) = self.on_event(index, event) {
                        return Ok(Emission::Output(Box::new(batch)));
                    }
                }
                _ = self.ticks.tick() => self.on_tick(),
            }
            if self.running.is_empty() && self.waiting.is_empty() {
                self.end_job();
            }
        }
        Ok(Emission::Observations(std::mem::take(&mut self.unemitted)))
    }

    /// Each attempt's output is emitted before its end is.
    fn advance(&mut self, _: Step<'_>) -> bool {
        self.has_ended
    }

    /// Nothing lies between a process and its children.
    fn outage(&self) -> Option<String> {
        None
    }
}
