//! Runs a local job's attempts, and shows them to the tracker as a cluster would its pods.

use super::tasks::{News, Runner, TICK};
use super::workspace::Workspace;
use crate::recorder::{Outlet, Recorder};
use crate::store::frame::{Frame, Note};
use crate::store::{Origin, Store};
use crate::task::Task;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, MissedTickBehavior};
use towline_core::cargo::Tasks;
use towline_core::cursor::Delivery;
use towline_core::output::{Gap, Source};
use towline_core::status::{JobStatus, Verdict};
use towline_core::syntax::indexes;
use towline_core::syntax::items::Items;
use towline_core::syntax::route::Fetch;
use towline_core::tracker::{JobRef, Observation};
use towline_core::view::{Condition, ContainerState, ContainerView, Ending, Indexed, JobView, Meta, Phase, PodView};

const RETRY_PAUSE: Duration = Duration::from_secs(1);
/// A status lists every task, so for each it is followed by this much rest.
const REST_FOR_A_TASK: Duration = Duration::from_micros(100);

/// All that a supervisor needs. It holds the values of variables, so it is never stored.
#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub job: JobRef,
    pub origin: Origin,
    pub labels: BTreeMap<String, String>,
    pub related: Vec<(String, String)>,
    pub container: String,
    pub command: Vec<String>,
    pub folder: OsString,
    pub variables: Vec<(String, String)>,
    pub retries: u32,
    pub deadline: Option<u64>,
    pub grace: u64,
    pub tasks: Option<Tasks>,
    pub items: Option<Arc<Items>>,
    pub task_deadline: Option<u64>,
    pub fails_fast: bool,
    pub workspace: Option<Workspace>,
    pub fetches: Vec<Fetch>,
}

/// A job's supervisor, as its submitter holds it.
pub struct Supervised {
    pub status: JobStatus,
    /// Closed once the supervisor has ended.
    pub stop: mpsc::Sender<Verdict>,
    pub unstored: Option<mpsc::Receiver<Frame>>,
}

struct Supervisor {
    orders: Arc<Orders>,
    recorder: Recorder,
    job: JobView,
    stop_file: PathBuf,
    stop: mpsc::Receiver<Verdict>,
    deadline: Option<Instant>,
    /// The attempts to make, each with its task, its number and its earliest start.
    waiting: VecDeque<(Option<u32>, u32, Instant)>,
    running: HashMap<Option<u32>, Running>,
    completed: BTreeSet<u32>,
    failed: BTreeSet<u32>,
    is_stopping: watch::Sender<bool>,
    has_news: bool,
}

struct Running {
    pod: PodView,
    source: Source,
    _runner: Task,
}

/// Records the job as pending, and leaves a task to run it.
pub async fn start(orders: Orders, store: Arc<Store>) -> Supervised {
    let JobRef { name, namespace, uid, .. } = orders.job.clone();
    let journal = store.journal(&uid).filter(|journal| journal.is_writable() && journal.try_lock().unwrap_or(false));
    let (stop_file, (outlet, _, unstored)) = (store.journal_path(&uid, "stop"), Outlet::new());
    let mut recorder = Recorder::new(orders.job.clone(), super::ADDRESS, store, Default::default(), journal, outlet);
    recorder.set_origin(orders.origin.clone());
    recorder.update_writer(|writer| writer.with_logs = true);
    let meta = Meta {
        name,
        namespace,
        uid,
        created: Timestamp::now(),
        labels: orders.labels.clone(),
        related: orders.related.clone(),
        ..Meta::default()
    };
    let tasks = orders.tasks.as_ref().map_or(vec![None], |tasks| tasks.indexes.iter().copied().map(Some).collect());
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
    let indexed = |tasks: &Tasks| Indexed {
        indexes: Some(indexes::write(&tasks.indexes)),
        counts_retries: true,
        ..Indexed::default()
    };
    let job = JobView {
        meta,
        completions: tasks.len() as u32,
        parallelism: orders.tasks.as_ref().and_then(|tasks| tasks.at_once).unwrap_or(cores).min(tasks.len() as u32),
        indexed: orders.tasks.as_ref().map(indexed).map(Box::new),
        has_failure_rules: orders.tasks.is_some(),
        retries: orders.retries,
        deadline: orders.deadline,
        ..JobView::default()
    };
    recorder.tracker.observe(Observation::Job(job.clone()));
    recorder.tracker.observe(Observation::Pods(Vec::new(), None));
    let status = recorder.tracker.clone().step(Timestamp::now()).report.unwrap_or_default().status;
    recorder.commit().await;
    let (stop_sender, stop) = mpsc::channel(1);
    let deadline = orders.deadline.map(|seconds| Instant::now() + Duration::from_secs(seconds));
    let waiting = tasks.into_iter().map(|index| (index, 1, Instant::now())).collect();
    let (running, completed, failed, is_stopping, has_news) = Default::default();
    let orders = Arc::new(orders);
    tokio::spawn(
        Supervisor {
            orders,
            recorder,
            job,
            stop_file,
            stop,
            deadline,
            waiting,
            running,
            completed,
            failed,
            is_stopping,
            has_news,
        }
        .run(),
    );
    Supervised { status, stop: stop_sender, unstored: Some(unstored) }
}

/// A supervisor that ended without completing its journal may have had more output.
pub fn report_unstored_output(recorder: &mut Recorder) {
    if let Some(run) = recorder.tracker.runs().last() {
        let gap = Gap::new(
            &run.source,
            run.started,
            Timestamp::now(),
            false,
            "the job's supervisor could not store all of its output",
        );
        recorder.note_once("unread", Note::Gap(gap));
    }
}

fn condition(reason: &str) -> Option<Box<Condition>> {
    Some(Box::new(Condition { reason: reason.to_owned(), message: String::new(), since: Timestamp::now() }))
}

impl Supervisor {
    async fn run(mut self) {
        let (sender, mut news) = mpsc::channel(4);
        let mut tick = tokio::time::interval(TICK);
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut rested = Instant::now();
        while !self.running.is_empty() || !(self.waiting.is_empty() || self.is_stopping()) {
            self.start_attempts(&sender);
            tokio::select! {
                Some((index, news)) = news.recv() => self.take_in(index, news).await,
                _ = tick.tick() => self.check_for_stop(),
            }
            if self.has_news && rested <= Instant::now() {
                self.show_job();
                self.recorder.commit().await;
                rested =
                    Instant::now() + REST_FOR_A_TASK * (self.recorder.tracker.pod_count() as u32).saturating_sub(32);
            }
        }
        match &self.job.failing {
            _ if self.job.meta.deleted.is_some() => {}
            Some(failing) => self.job.failure = Some(failing.clone()),
            None if self.job.succeeded < self.job.completions => self.job.failure = condition("BackoffLimitExceeded"),
            None => self.job.complete = condition("CompletionsReached"),
        }
        self.orders.workspace.iter().for_each(Workspace::finish_job);
        self.show_job();
        self.recorder.complete().await;
    }

    fn is_stopping(&self) -> bool {
        self.job.meta.deleted.is_some() || self.job.failing.is_some()
    }

    /// Notes a cancellation or the deadline.
    fn check_for_stop(&mut self) {
        if self.is_stopping() {
            return;
        }
        let in_file = || {
            std::fs::read(&self.stop_file)
                .ok()
                .map(|text| serde_json::from_slice(&text).unwrap_or_else(|_| Verdict::cancelled()))
        };
        if let Some(verdict) = in_file().or(self.stop.try_recv().ok()) {
            (self.job.meta.stop, self.job.meta.deleted) = (Some(Box::new(verdict)), Some(Timestamp::now()));
        } else if self.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            self.job.failing = condition("DeadlineExceeded");
        } else {
            return;
        }
        self.stop_attempts();
    }

    fn stop_attempts(&mut self) {
        self.is_stopping.send_replace(true);
        for Running { pod, .. } in self.running.values_mut() {
            pod.meta.deleted = Some(Timestamp::now());
            self.recorder.tracker.observe(Observation::Pod(pod.clone()));
        }
        self.has_news = true;
    }

    fn show_job(&mut self) {
        if let Some((indexed, tasks)) = self.job.indexed.as_mut().zip(self.orders.tasks.as_ref()) {
            let position = |index: &u32| tasks.indexes.binary_search(index).ok().map(|position| position as u32);
            let write = |set: &BTreeSet<u32>| indexes::write(&set.iter().filter_map(position).collect::<Vec<_>>());
            (indexed.completed, indexed.failed) = (write(&self.completed), write(&self.failed));
        }
        self.recorder.tracker.observe(Observation::Job(self.job.clone()));
        self.has_news = false;
    }

    fn start_attempts(&mut self, news: &mpsc::Sender<(Option<u32>, News)>) {
        while self.running.len() < self.job.parallelism as usize
            && !self.is_stopping()
            && let Some((index, attempt, _)) = self.waiting.pop_front_if(|(.., due)| *due <= Instant::now())
        {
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
            (source.job, source.pod, source.container) =
                (job.name.clone(), meta.name.clone(), self.orders.container.clone());
            (source.attempt, source.index, source.interleaved) = (attempt, index, !self.job.is_single());
            let containers = vec![ContainerView { name: source.container.clone(), ..ContainerView::default() }];
            let runner = Runner {
                orders: self.orders.clone(),
                index,
                news: news.clone(),
                is_stopping: self.is_stopping.subscribe(),
            };
            let pod = PodView { meta, index, containers, ..PodView::default() };
            self.running.insert(index, Running { pod, source, _runner: Task::spawn(runner.run()) });
        }
    }

    async fn take_in(&mut self, index: Option<u32>, news: News) {
        let Some(Running { pod, source, .. }) = self.running.get_mut(&index) else { return };
        match news {
            News::Lines(records) => {
                self.recorder.add_output(source, vec![Delivery::Lines(records)], None);
                return self.recorder.flush().await;
            }
            News::Started => {
                (pod.phase, pod.containers[0].state) =
                    (Phase::Running, ContainerState::Running { since: pod.meta.created });
                self.recorder.tracker.observe(Observation::Pod(pod.clone()));
            }
            News::Ended(ending, timed_out) => self.end_attempt(index, ending, timed_out),
        }
        self.has_news = true;
    }

    fn end_attempt(&mut self, index: Option<u32>, ending: Ending, timed_out: bool) {
        let Some(Running { mut pod, source, .. }) = self.running.remove(&index) else { return };
        let is_success = ending.code == 0 && !timed_out;
        pod.phase = if is_success { Phase::Succeeded } else { Phase::Failed };
        pod.reason = if timed_out { "DeadlineExceeded" } else { "" }.to_owned();
        pod.containers[0].state =
            ContainerState::Ended(Ending { started: ending.started.and(Some(pod.meta.created)), ..ending });
        let uid = pod.meta.uid.clone();
        self.recorder.tracker.observe(Observation::Pod(pod));
        self.recorder.tracker.observe(Observation::EvictionsChecked(vec![uid]));
        if is_success {
            self.job.succeeded += 1;
            return self.completed.extend(index);
        }
        self.job.failed += 1;
        if source.attempt <= self.orders.retries {
            return self.waiting.push_back((index, source.attempt + 1, Instant::now() + RETRY_PAUSE));
        }
        self.failed.extend(index);
        if self.orders.fails_fast && index.is_some() && !self.is_stopping() {
            self.job.failing = condition("MaxFailedIndexesExceeded");
            self.stop_attempts();
        }
    }
}
