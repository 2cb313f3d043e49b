//! Starts a reader for each of a job's logs as its turn comes, and emits what they bring.

use super::excerpt::read_excerpt;
use super::reader::{Batch, LogReader};
use crate::backend::{Emission, Observer, OutputBatch, Step};
use crate::error::Result;
use crate::kubernetes::http::Api;
use crate::model::FollowScope;
use crate::task::Task;
use async_trait::async_trait;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use tokio::sync::{mpsc, watch};
use towline_core::cursor::{Delivery, Position};
use towline_core::output::is_sampled;
use towline_core::status::Kind;
use towline_core::tracker::{JobRef, PodRuns, Run, Tracker};

/// How many logs are read at once that need no following, up to the present and up to the job's end.
const READS_TO_PRESENT: usize = 16;
const READS_TO_END: usize = 256;
/// How many of the unread logs before it a log may have to wait for.
const ORDER_WINDOW: usize = 64;

type Channel = (mpsc::Sender<Box<Batch>>, mpsc::Receiver<Box<Batch>>);

pub struct LogReaders {
    api: Arc<Api>,
    scope: FollowScope,
    readers: HashMap<String, (watch::Sender<Run>, Task)>,
    finished: HashSet<String>,
    /// The wanted runs that have not been read to their end, by the position of their pod.
    unread: BTreeMap<usize, Vec<Run>>,
    /// Made with the first reader, since many jobs have none.
    channel: Option<Channel>,
}

impl LogReaders {
    pub fn new(api: Arc<Api>, scope: FollowScope) -> Self {
        Self { api, scope, readers: HashMap::new(), finished: HashSet::new(), unread: BTreeMap::new(), channel: None }
    }

    /// The run as it is to be read: in full, as an excerpt, or not at all.
    fn wanted(&self, mut run: Run) -> Option<Run> {
        let FollowScope { log_fraction, index, .. } = self.scope;
        if index.is_some() && run.source.index.is_some_and(|own| Some(own) != index) {
            return None;
        }
        if log_fraction.is_some_and(|share| !is_sampled(&run.source, share)) {
            run.key = format!("excerpt/{}", run.key);
            run.source.is_excerpt = true;
        }
        let is_worth_an_excerpt = run.has_failed && !run.source.is_injected;
        (is_worth_an_excerpt || !run.source.is_excerpt).then_some(run)
    }

    /// Whether the output of a pod's own containers is yet to be read in part.
    pub fn is_reading(&self, pod_uid: &str) -> bool {
        self.unread.values().flatten().any(|run| run.pod_uid == pod_uid && !run.source.is_injected)
    }

    /// Brings the readers in line with the tracker, and says whether every log has been read.
    fn start_due(&mut self, Step { tracker, changed_runs, position_of }: Step<'_>) -> bool {
        for PodRuns { position, runs } in changed_runs {
            let wanted = runs.into_iter().filter_map(|run| self.wanted(run));
            let runs =
                wanted.filter(|run| self.readers.contains_key(&run.key) || !position_of(&run.key).done).collect();
            self.unread.insert(position, runs);
        }
        let mut unread = std::mem::take(&mut self.unread);
        unread.retain(|_, runs| {
            runs.retain(|run| !self.finished.contains(&run.key));
            !runs.is_empty()
        });

        let to_end = self.scope.to_end;
        let most_reads = if to_end { READS_TO_END } else { READS_TO_PRESENT };
        let mut catching_up = self.readers.values().filter(|(run, _)| !to_end || run.borrow().is_over).count();
        let mut earlier: Vec<&Run> = Vec::new();
        for run in unread.values_mut().flatten() {
            run.is_over |= tracker.result().is_some();
            let is_live = to_end && !run.is_over;
            if let Some((current, _)) = self.readers.get(&run.key) {
                if *current.borrow() != *run {
                    current.send_replace(run.clone());
                }
            } else if (is_live || catching_up < most_reads)
                && !earlier.iter().rev().take(ORDER_WINDOW).any(|earlier| run.comes_after(earlier))
            {
                catching_up += usize::from(!is_live);
                self.start_reader(run, tracker.subject(), position_of(&run.key));
            }
            earlier.push(run);
        }
        self.unread = unread;
        self.unread.is_empty()
    }

    fn start_reader(&mut self, run: &Run, job: &JobRef, position: Position) {
        let api = self.api.clone();
        let (batches, _) = self.channel.get_or_insert_with(|| mpsc::channel(4));
        let batches = batches.clone();
        let (current, changes) = watch::channel(run.clone());
        let task = if run.source.is_excerpt {
            Task::spawn(read_excerpt(api, job.namespace.clone(), run.clone(), batches))
        } else {
            let reader = LogReader::new(&job.namespace, job.kind == Kind::Pod, changes, position, batches);
            Task::spawn(reader.read(api, self.scope.to_end))
        };
        self.readers.insert(run.key.clone(), (current, task));
    }

    /// The next batch of any reader. It may be dropped and called again at any point.
    pub async fn next_batch(&mut self) -> Emission {
        let Some((_, batches)) = &mut self.channel else { return std::future::pending().await };
        let Batch { key, source, mut deliveries, position, ending } =
            *batches.recv().await.expect("this holds a sender");
        if source.is_injected {
            // It is cut off when its pod is released, which is no loss of the job's output.
            deliveries.retain(|delivery| matches!(delivery, Delivery::Lines(_)));
        }
        if ending.is_some() {
            self.readers.remove(&key);
            self.finished.insert(key.clone());
        }
        let end = ending.map(|ending| ending.map_err(|failure| self.api.error("read the job's output", failure)));
        Emission::Output(Box::new(OutputBatch { source, deliveries, position: Some((key, position)), end }))
    }
}

#[async_trait]
impl Observer for LogReaders {
    async fn next(&mut self, _: &Tracker) -> Result<Emission> {
        Ok(self.next_batch().await)
    }

    fn advance(&mut self, step: Step<'_>) -> bool {
        !self.scope.reads_logs() || self.start_due(step)
    }

    fn outage(&self) -> Option<String> {
        self.api.outage.current()
    }
}
