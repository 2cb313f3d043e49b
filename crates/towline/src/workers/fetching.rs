//! Brings the outputs of a dealt job's attempts: each one's at its end, and with `--sync` before that.

use super::job::DealtJob;
use crate::agent::{self, Agent, OutputSource, SessionError, Syncer};
use crate::notices::Notices;
use crate::task::Task;
use crate::transfer::{DownloadError, FetchTarget, OutputRequest, StoredOutput};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use tokio::sync::{Semaphore, mpsc};
use towline_core::dealing::RunningAttempt;
use towline_core::syntax::paths::Fetch;
use towline_protocol::work::{self, Ticket};

const FETCHES_AT_ONCE: usize = 8;

struct Fetched {
    ticket: Ticket,
    places: Vec<PathBuf>,
    problem: Option<String>,
}

/// Where outputs go.
#[derive(Clone)]
enum Destination {
    Folder(FetchTarget),
    Store(Arc<OutputRequest>),
}

pub struct Fetching {
    job: String,
    destination: Destination,
    /// The same for the attempts that an earlier dealer has begun to bring the outputs of.
    second_try: (Destination, Vec<Ticket>),
    notices: Notices,
    turns: Arc<Semaphore>,
    syncing: HashMap<Ticket, Task>,
    fetching: HashMap<Ticket, Task>,
    channel: (mpsc::UnboundedSender<Fetched>, mpsc::UnboundedReceiver<Fetched>),
    /// The files and folders that have been written.
    pub places: Vec<PathBuf>,
}

/// Where a fetched path is in the pod, for the attempt that works in `folder`.
fn locate(folder: &str, wanted: &Fetch) -> String {
    wanted.path.within(folder)
}

impl Fetching {
    /// None for a job with no outputs. `earlier` are the attempts that an earlier dealer has left.
    pub fn new(
        job: &DealtJob,
        request: Option<Arc<OutputRequest>>,
        earlier: impl Iterator<Item = RunningAttempt>,
    ) -> Option<Self> {
        let outputs = &job.config.outputs;
        let destination = |is_second_try| match &request {
            Some(request) => (!request.fetches.is_empty()).then(|| Destination::Store(request.clone())),
            None => outputs.target(is_second_try).map(Destination::Folder),
        };
        let begun = earlier.filter(|attempt| attempt.has_exited || outputs.sync.is_some());
        Some(Self {
            job: job.reference.uid.clone(),
            destination: destination(false)?,
            second_try: (destination(true)?, begun.map(|attempt| attempt.ticket).collect()),
            notices: job.settings.notices.clone(),
            turns: Arc::new(Semaphore::new(FETCHES_AT_ONCE)),
            syncing: HashMap::new(),
            fetching: HashMap::new(),
            channel: mpsc::unbounded_channel(),
            places: Vec::new(),
        })
    }

    fn attempt(&self, attempt: &RunningAttempt, agent: &Agent) -> AttemptOutputs {
        let (overwriting, tickets) = &self.second_try;
        AttemptOutputs {
            agent: agent.clone(),
            folder: work::folder_of(&self.job, attempt.ticket),
            index: attempt.index,
            destination: if tickets.contains(&attempt.ticket) { overwriting } else { &self.destination }.clone(),
            notices: self.notices.clone(),
        }
    }

    /// Copies what a running attempt writes, if the job asks for that.
    pub fn sync(&mut self, attempt: &RunningAttempt, agent: &Agent) {
        let is_synced = matches!(&self.destination, Destination::Folder(target) if target.sync.is_some());
        if is_synced && !self.syncing.contains_key(&attempt.ticket) {
            self.syncing.insert(attempt.ticket, Task::spawn(self.attempt(attempt, agent).sync()));
        }
    }

    /// Starts to fetch from an attempt that has ended in this pod, unless that is going on.
    pub fn fetch(&mut self, attempt: &RunningAttempt, agent: &Agent, pod: &str) {
        let ticket = attempt.ticket;
        if self.fetching.contains_key(&ticket) {
            return;
        }
        self.syncing.remove(&ticket);
        let (outputs, pod) = (self.attempt(attempt, agent), pod.to_owned());
        let (turns, results) = (self.turns.clone(), self.channel.0.clone());
        let task = Task::spawn(async move {
            let _turn = turns.acquire().await;
            if let Some((places, problem)) = outputs.fetch(&pod).await {
                results.send(Fetched { ticket, places, problem }).ok();
            }
        });
        self.fetching.insert(ticket, task);
    }

    /// Stops the work for an attempt that has ended.
    pub fn forget(&mut self, ticket: Ticket) {
        self.syncing.remove(&ticket);
        self.fetching.remove(&ticket);
    }

    /// The next attempt whose outputs are in place, or why they are not. It may be dropped and called again.
    pub async fn next(&mut self) -> Option<(Ticket, Option<String>)> {
        let Fetched { ticket, places, problem } = self.channel.1.recv().await?;
        self.places.extend(places);
        Some((ticket, problem))
    }
}

struct AttemptOutputs {
    agent: Agent,
    folder: String,
    index: Option<u32>,
    destination: Destination,
    notices: Notices,
}

impl AttemptOutputs {
    async fn sync(self) {
        let Destination::Folder(target) = &self.destination else { return };
        let syncer = Syncer::new(target, self.index, &self.notices);
        match syncer.located_by(|wanted| locate(&self.folder, wanted)).run(&self.agent).await {}
    }

    /// The places that were written, and the first problem. None if the pod has gone, whose end then decides.
    async fn fetch(self, pod: &str) -> Option<(Vec<PathBuf>, Option<String>)> {
        match &self.destination {
            Destination::Folder(target) => self.fetch_to_folder(pod, target).await,
            Destination::Store(request) => Some((Vec::new(), self.fetch_to_store(pod, request).await?)),
        }
    }

    fn source<'a>(&'a self, pod: &'a str, wanted: &'a Fetch) -> OutputSource<'a> {
        OutputSource { agent: &self.agent, pod, wanted, location: Some(locate(&self.folder, wanted)) }
    }

    async fn is_lost_with_pod(&self, error: Option<&DownloadError>) -> bool {
        error.is_some_and(|error| !error.is_missing)
            && matches!(agent::worker_state(self.agent.clone()).await, Err(SessionError::Ended))
    }

    async fn fetch_to_folder(&self, pod: &str, target: &FetchTarget) -> Option<(Vec<PathBuf>, Option<String>)> {
        let mut outputs = Vec::new();
        for wanted in &target.fetches {
            let staged = self.source(pod, wanted).stage(target, self.index, &self.notices).await;
            if self.is_lost_with_pod(staged.as_ref().err()).await {
                return None;
            }
            outputs.push(staged.map_err(|error| error.message));
        }
        let mut places = Vec::new();
        let mut problem = None;
        for output in outputs {
            match output.and_then(|staged| staged.put_in_place(&self.notices)) {
                Ok(place) => places.push(place),
                Err(cause) => problem = problem.or(Some(cause)),
            }
        }
        Some((places, problem))
    }

    async fn fetch_to_store(&self, pod: &str, request: &OutputRequest) -> Option<Option<String>> {
        let key = self.index.map_or_else(|| pod.to_owned(), StoredOutput::key_of_task);
        let mut problem = None;
        for (wanted, number) in request.fetches.iter().zip(0..) {
            let spooled = self.source(pod, wanted).spool(request, &self.notices).await;
            if self.is_lost_with_pod(spooled.as_ref().err()).await {
                return None;
            }
            problem = problem.or(spooled.as_ref().err().map(|error| error.message.clone()));
            request.keep(&key, self.index, number, spooled).await;
        }
        Some(problem)
    }
}
