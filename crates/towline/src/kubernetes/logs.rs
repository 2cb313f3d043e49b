//! Starts a reader for each of a job's logs as its turn comes, and records what they bring.

use super::api::Api;
use super::excerpt::read_excerpt;
use super::log_reader::{Batch, LogReader};
use super::request::Failure;
use crate::backend::Reach;
use crate::recorder::{BATCH_BYTES, Recorder};
use crate::store::frame::Note;
use crate::task::Task;
use jiff::Timestamp;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use tokio::sync::{mpsc, watch};
use towline_core::output::{Gap, Source, is_sampled};
use towline_core::status::{Kind, State};
use towline_core::tracker::Run;

/// How many logs are read at once that need no following.
const READS_AT_ONCE: usize = 16;
/// With more readers than this, their batches share frames.
const FEW_READERS: usize = 8;

type Channel = (mpsc::Sender<Box<Batch>>, mpsc::Receiver<Box<Batch>>);

pub struct Logs {
    api: Arc<Api>,
    reach: Reach,
    readers: HashMap<String, (watch::Sender<Run>, Task)>,
    finished: HashSet<String>,
    /// Made with the first reader, since many jobs have none.
    channel: Option<Channel>,
}

impl Logs {
    pub fn new(api: Arc<Api>, reach: Reach) -> Self {
        Self { api, reach, readers: HashMap::new(), finished: HashSet::new(), channel: None }
    }

    /// Brings the readers in line with the tracker, and says whether every log has been read.
    pub fn advance(&mut self, recorder: &Recorder) -> bool {
        let has_ended = recorder.tracker.result().is_some();
        let mut unread: Vec<Run> = Vec::new();
        let mut catching_up =
            self.readers.values().filter(|(run, _)| !self.reach.to_end || run.borrow().is_over).count();
        let Reach { with_logs, to_end, log_fraction, index } = self.reach;
        let is_wanted = |run: &Run| index.is_none() || run.source.index.is_none_or(|own| Some(own) == index);
        for mut run in recorder.tracker.runs().take_while(|_| with_logs).filter(is_wanted) {
            run.is_over |= has_ended;
            if log_fraction.is_some_and(|share| !is_sampled(&run.source, share)) {
                if !run.has_failed {
                    continue;
                }
                (run.key, run.source.is_excerpt) = (format!("excerpt/{}", run.key), true);
            }
            if self.finished.contains(&run.key) {
                continue;
            }
            let is_live = to_end && !run.is_over;
            if let Some((current, _)) = self.readers.get(&run.key) {
                current.send_if_modified(|known| std::mem::replace(known, run.clone()) != run);
            } else if recorder.position(&run.key).done {
                self.finished.insert(run.key);
                continue;
            } else if (is_live || catching_up < READS_AT_ONCE * if to_end { 16 } else { 1 })
                && !unread.iter().rev().take(READS_AT_ONCE * 4).any(|earlier| run.comes_after(earlier))
            {
                catching_up += usize::from(!is_live);
                self.start_reader(&run, recorder);
            }
            unread.push(run);
        }
        unread.is_empty()
    }

    fn start_reader(&mut self, run: &Run, recorder: &Recorder) {
        let (job, api) = (recorder.tracker.subject(), self.api.clone());
        let batches = self.channel.get_or_insert_with(|| mpsc::channel(4)).0.clone();
        let (current, changes) = watch::channel(run.clone());
        let task = if run.source.is_excerpt {
            Task::spawn(read_excerpt(api, job.namespace.clone(), run.clone(), batches))
        } else {
            let reader =
                LogReader::new(&job.namespace, job.kind == Kind::Pod, changes, recorder.position(&run.key), batches);
            Task::spawn(reader.read(api, self.reach.to_end))
        };
        self.readers.insert(run.key.clone(), (current, task));
    }

    pub async fn next_batch(&mut self) -> Box<Batch> {
        match &mut self.channel {
            Some((_, batches)) => batches.recv().await.expect("this holds a sender"),
            None => std::future::pending().await,
        }
    }

    /// Records a batch, and says whether it was its reader's last. It may leave the recorder to be flushed.
    pub async fn record(&mut self, batch: Box<Batch>, recorder: &mut Recorder) -> Result<bool, Failure> {
        let Batch { key, source, deliveries, position, ending } = *batch;
        recorder.add_output(&source, deliveries, Some((&key, &position)));
        if self.readers.len() <= FEW_READERS || !self.reach.to_end || recorder.unflushed_output() >= BATCH_BYTES {
            recorder.flush().await;
        }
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
        let Some(status) = recorder.tracker.result().filter(|_| self.reach.with_logs).cloned() else { return };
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
