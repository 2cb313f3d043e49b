//! Brings the outputs of a dealt job's attempts: each one's at its end, and with `--sync` before that.

use super::config::Outputs;
use crate::agent::{self, Agent, SessionError, Syncer};
use crate::notices::Notices;
use crate::task::Task;
use crate::transfer::FetchTarget;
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

pub struct Fetching {
    job: String,
    target: FetchTarget,
    /// The same for the attempts that an earlier dealer has begun to bring the outputs of.
    second_try: (FetchTarget, Vec<Ticket>),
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
        job: &str,
        outputs: &Outputs,
        earlier: impl Iterator<Item = RunningAttempt>,
        notices: Notices,
    ) -> Option<Self> {
        let begun = earlier.filter(|attempt| attempt.has_exited || outputs.sync.is_some());
        Some(Self {
            job: job.to_owned(),
            target: outputs.target(false)?,
            second_try: (outputs.target(true)?, begun.map(|attempt| attempt.ticket).collect()),
            notices,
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
            target: if tickets.contains(&attempt.ticket) { overwriting } else { &self.target }.clone(),
            notices: self.notices.clone(),
        }
    }

    /// Copies what a running attempt writes, if the job asks for that.
    pub fn sync(&mut self, attempt: &RunningAttempt, agent: &Agent) {
        if self.target.sync.is_some() && !self.syncing.contains_key(&attempt.ticket) {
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
    target: FetchTarget,
    notices: Notices,
}

impl AttemptOutputs {
    async fn sync(self) {
        let syncer = Syncer::new(&self.target, self.index, &self.notices);
        match syncer.located_by(|wanted| locate(&self.folder, wanted)).run(&self.agent).await {}
    }

    /// The places that were written, and the first problem. None if the pod has gone, whose end then decides.
    async fn fetch(self, pod: &str) -> Option<(Vec<PathBuf>, Option<String>)> {
        let Self { agent, folder, index, target, notices } = &self;
        let mut outputs = Vec::new();
        for wanted in &target.fetches {
            let staged =
                agent::fetch(agent, (pod, *index), Some(locate(folder, wanted)), target, wanted, notices).await;
            let has_broken = staged.as_ref().is_err_and(|error| !error.is_missing);
            if has_broken && matches!(agent::worker_state(agent.clone()).await, Err(SessionError::Ended)) {
                return None;
            }
            outputs.push(staged.map_err(|error| error.message));
        }
        let mut places = Vec::new();
        let mut problem = None;
        for output in outputs {
            match output.and_then(|staged| staged.put_in_place(notices)) {
                Ok(place) => places.push(place),
                Err(cause) => problem = problem.or(Some(cause)),
            }
        }
        Some((places, problem))
    }
}
