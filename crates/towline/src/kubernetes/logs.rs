//! Starts a reader for each of a job's logs as its turn comes, and records what they bring.

use super::api::Api;
use super::log_reader::{Batch, LogReader};
use super::request::Failure;
use crate::recorder::Recorder;
use crate::store::frame::Note;
use crate::task::Task;
use jiff::Timestamp;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use tokio::sync::{mpsc, watch};
use towline_core::output::{Gap, Source};
use towline_core::status::{Kind, State};
use towline_core::tracker::Run;

/// How many logs are read at once when they are only read up to the present.
const READS_AT_ONCE: usize = 16;

pub struct Logs {
    api: Arc<Api>,
    is_on: bool,
    to_end: bool,
    readers: HashMap<String, (watch::Sender<Run>, Task)>,
    finished: HashSet<String>,
    sender: mpsc::Sender<Batch>,
    batches: mpsc::Receiver<Batch>,
}

impl Logs {
    pub fn new(api: Arc<Api>, is_on: bool, to_end: bool) -> Self {
        let (sender, batches) = mpsc::channel(4);
        Self { api, is_on, to_end, readers: HashMap::new(), finished: HashSet::new(), sender, batches }
    }

    /// Brings the readers in line with the tracker, and says whether every log has been read.
    pub fn advance(&mut self, recorder: &Recorder) -> bool {
        let job = recorder.tracker.subject();
        let has_ended = recorder.tracker.result().is_some();
        let mut unread: Vec<Run> = Vec::new();
        for mut run in recorder.tracker.runs().filter(|_| self.is_on) {
            run.is_over |= has_ended;
            if self.finished.contains(&run.key) {
                continue;
            }
            if let Some((current, _)) = self.readers.get(&run.key) {
                current.send_if_modified(|known| std::mem::replace(known, run.clone()) != run);
            } else if recorder.position(&run.key).done {
                self.finished.insert(run.key);
                continue;
            } else if (self.to_end || self.readers.len() < READS_AT_ONCE)
                && !unread.iter().any(|earlier| run.comes_after(earlier))
            {
                let (current, changes) = watch::channel(run.clone());
                let reader = LogReader::new(
                    &job.namespace,
                    job.kind == Kind::Pod,
                    changes,
                    recorder.position(&run.key),
                    self.sender.clone(),
                );
                self.readers
                    .insert(run.key.clone(), (current, Task::spawn(reader.read(self.api.clone(), self.to_end))));
            }
            unread.push(run);
        }
        unread.is_empty()
    }

    pub async fn next_batch(&mut self) -> Batch {
        self.batches.recv().await.expect("this holds a sender")
    }

    /// Records a batch, and says whether it was its reader's last.
    pub async fn record(&mut self, batch: Batch, recorder: &mut Recorder) -> Result<bool, Failure> {
        let Batch { key, source, deliveries, position, ending } = batch;
        recorder.add_output(&source, deliveries, Some((&key, &position)));
        recorder.flush().await;
        let Some(ending) = ending else { return Ok(false) };
        if ending.is_err() {
            recorder.update_writer(|writer| writer.with_logs = false);
        }
        self.readers.remove(&key);
        self.finished.insert(key);
        ending.map(|()| true)
    }

    pub async fn receive(&mut self, recorder: &mut Recorder) -> Result<bool, Failure> {
        let batch = self.next_batch().await;
        self.record(batch, recorder).await
    }

    /// Tells of the pods that were gone before anything could read them.
    pub fn report_unread(&self, recorder: &mut Recorder) {
        let Some(status) = recorder.tracker.result().filter(|_| self.is_on).cloned() else { return };
        let has_runs = recorder.tracker.runs().next().is_some();
        let never_seen = !has_runs && (status.started_at.is_some() || status.state == State::Lost);
        let cause = match (recorder.tracker.pods_gone_unread().next(), recorder.tracker.unseen_pods()) {
            (None, 0) if !never_seen => return,
            (Some(pod), _) => format!("pod {pod} was deleted before its output was read"),
            (None, 0 | 1) => "a pod was deleted before its output was read".to_owned(),
            (None, count) => format!("{count} pods were deleted before their output was read"),
        };
        let mut source = Source::default();
        source.job = status.name;
        let (from, to) = (status.created_at.unwrap_or_default(), status.finished_at.unwrap_or_else(Timestamp::now));
        recorder.note_once("unread", Note::Gap(Gap::new(&source, from, to, false, &cause)));
    }
}
