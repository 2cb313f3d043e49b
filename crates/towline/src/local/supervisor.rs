//! Runs a local job's attempts, and shows them to the tracker as a cluster would its pods.

use super::attempt::{Attempt, start_error};
use crate::recorder::{BATCH_BYTES, Outlet, Recorder};
use crate::store::frame::{Frame, Note};
use crate::store::{Origin, Store};
use crate::task::until;
use jiff::Timestamp;
use rustix::process::Signal;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior};
use towline_core::cursor::Delivery;
use towline_core::output::Gap;
use towline_core::status::{JobStatus, Verdict};
use towline_core::tracker::{JobRef, Observation};
use towline_core::view::{Condition, ContainerState, ContainerView, Ending, JobView, Meta, Phase, PodView};

/// How often output is stored, and a request to stop looked for.
const TICK: Duration = Duration::from_millis(25);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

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
}

/// A job's supervisor, as its submitter holds it.
pub struct Supervised {
    pub status: JobStatus,
    /// Closed once the supervisor has ended.
    pub stop: mpsc::Sender<Verdict>,
    pub unstored: Option<mpsc::Receiver<Frame>>,
}

struct Supervisor {
    orders: Orders,
    recorder: Recorder,
    job: JobView,
    stop_file: PathBuf,
    stop: mpsc::Receiver<Verdict>,
    deadline: Option<Instant>,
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
    let job = JobView {
        meta,
        completions: 1,
        parallelism: 1,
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
    tokio::spawn(Supervisor { orders, recorder, job, stop_file, stop, deadline }.run());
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

fn condition(reason: &str) -> Option<Condition> {
    Some(Condition { reason: reason.to_owned(), message: String::new(), since: Timestamp::now() })
}

impl Supervisor {
    async fn run(mut self) {
        loop {
            match self.attempt().await {
                0 => self.job.succeeded += 1,
                _ => self.job.failed += 1,
            }
            if self.is_stopping() || self.job.succeeded > 0 || self.job.failed > self.orders.retries {
                break;
            }
            let resume = Instant::now() + RETRY_PAUSE;
            while Instant::now() < resume && !self.is_stopping() {
                tokio::time::sleep(TICK).await;
                self.check_for_stop();
            }
            if self.is_stopping() {
                break;
            }
        }
        match (&self.job.failing, self.job.succeeded) {
            _ if self.job.meta.deleted.is_some() => {}
            (Some(failing), _) => self.job.failure = Some(failing.clone()),
            (None, 0) => self.job.failure = condition("BackoffLimitExceeded"),
            (None, _) => self.job.complete = condition("CompletionsReached"),
        }
        self.recorder.tracker.observe(Observation::Job(self.job.clone()));
        self.recorder.complete().await;
    }

    fn is_stopping(&self) -> bool {
        self.job.meta.deleted.is_some() || self.job.failing.is_some()
    }

    /// Notes a cancellation or the deadline, and says whether that is news.
    fn check_for_stop(&mut self) -> bool {
        if self.is_stopping() {
            return false;
        }
        let in_file = || {
            std::fs::read(&self.stop_file)
                .ok()
                .map(|text| serde_json::from_slice(&text).unwrap_or_else(|_| Verdict::cancelled()))
        };
        if let Some(verdict) = in_file().or(self.stop.try_recv().ok()) {
            (self.job.meta.stop, self.job.meta.deleted) = (Some(verdict), Some(Timestamp::now()));
        } else if self.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            self.job.failing = condition("DeadlineExceeded");
        }
        self.is_stopping()
    }

    async fn show(&mut self, pod: &PodView) {
        self.recorder.tracker.observe(Observation::Job(self.job.clone()));
        self.recorder.tracker.observe(Observation::Pod(pod.clone()));
        self.recorder.tracker.observe(Observation::EvictionsChecked(vec![pod.meta.uid.clone()]));
        self.recorder.commit().await;
    }

    /// Runs the command once, and gives its exit code.
    async fn attempt(&mut self) -> i32 {
        let (number, job, started) = (self.job.failed + 1, &self.job.meta, Timestamp::now());
        let (name, uid) = (format!("{}-{number}", job.name), format!("{}-{number}", job.uid));
        let meta = Meta {
            name,
            uid,
            namespace: job.namespace.clone(),
            owner: Some(job.uid.clone()),
            created: started,
            ..Meta::default()
        };
        let container = ContainerView {
            name: self.orders.container.clone(),
            state: ContainerState::Running { since: started },
            ..ContainerView::default()
        };
        let mut pod = PodView { meta, phase: Phase::Running, containers: vec![container], ..PodView::default() };
        let mut ending = match Attempt::start(&self.orders.command, &self.orders.folder, &self.orders.variables) {
            Ok(attempt) => {
                Ending { code: self.watch(attempt, &mut pod).await, started: Some(started), ..Ending::default() }
            }
            Err(error) => Ending {
                code: 128,
                reason: "StartError".into(),
                message: start_error(&self.orders.command[0], &error),
                ..Ending::default()
            },
        };
        ending.finished = Some(Timestamp::now());
        let code = ending.code;
        pod.phase = if code == 0 { Phase::Succeeded } else { Phase::Failed };
        pod.containers[0].state = ContainerState::Ended(ending);
        self.show(&pod).await;
        code
    }

    async fn watch(&mut self, mut attempt: Attempt, pod: &mut PodView) -> i32 {
        self.show(pod).await;
        let source = self.recorder.tracker.runs().last().map(|run| run.source).unwrap_or_default();
        let mut tick = tokio::time::interval(TICK);
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut kill_at = None;
        loop {
            let (code, is_due) = tokio::select! {
                code = attempt.progress() => (code, false),
                _ = tick.tick() => (None, true),
                () = until(kill_at) => {
                    attempt.signal(Signal::KILL);
                    kill_at = None;
                    continue;
                }
            };
            if !attempt.lines.0.is_empty() && (is_due || code.is_some() || attempt.lines.0.len() >= BATCH_BYTES) {
                self.recorder.add_output(&source, vec![Delivery::Lines(std::mem::take(&mut attempt.lines))], None);
                self.recorder.flush().await;
            }
            if let Some(code) = code {
                return code;
            }
            if is_due && self.check_for_stop() {
                attempt.signal(Signal::TERM);
                attempt.signal(Signal::CONT);
                kill_at = Some(Instant::now() + Duration::from_secs(self.orders.grace));
                pod.meta.deleted = Some(Timestamp::now());
                self.show(pod).await;
            }
        }
    }
}
