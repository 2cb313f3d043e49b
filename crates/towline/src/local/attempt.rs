//! Runs one attempt of a local job's task, and tells the supervisor what it does.

use super::config::LocalJobConfig;
use super::orphans;
use super::process::{Process, start_error};
use crate::backend::BATCH_BYTES;
use crate::files::root_cause;
use crate::task::until;
use jiff::Timestamp;
use rustix::process::Signal;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, MissedTickBehavior};
use towline_core::output::Records;
use towline_core::view::Ending;

/// How often output is stored, and a request to stop looked for.
pub const TICK: Duration = Duration::from_millis(25);

pub enum AttemptEvent {
    Started,
    Lines(Records),
    Ended {
        ending: Ending,
        /// Whether its own deadline ended it.
        timed_out: bool,
    },
}

pub struct Attempt {
    pub config: Arc<LocalJobConfig>,
    pub index: Option<u32>,
    pub events: mpsc::Sender<(Option<u32>, AttemptEvent)>,
    pub is_stopping: watch::Receiver<bool>,
}

impl Attempt {
    pub async fn run(mut self) {
        let (mut ending, timed_out) = match self.start().await {
            Ok(process) => {
                let started = Some(Timestamp::now());
                self.tell(AttemptEvent::Started).await;
                let (code, timed_out) = self.watch(process).await;
                (Ending { code, started, ..Ending::default() }, timed_out)
            }
            Err(message) => (Ending { code: 128, reason: "StartError".into(), message, ..Ending::default() }, false),
        };
        ending.finished = Some(Timestamp::now());
        if let Some(workspace) = &self.config.workspace {
            workspace.finish_task(self.index);
        }
        self.tell(AttemptEvent::Ended { ending, timed_out }).await;
    }

    async fn tell(&self, event: AttemptEvent) {
        // It fails only once the execution is gone, which ends this task too.
        self.events.send((self.index, event)).await.ok();
    }

    async fn start(&self) -> Result<Process, String> {
        let config = self.config.clone();
        let index = self.index;
        let folder = match config.workspace.clone() {
            None => config.folder.clone(),
            Some(workspace) => {
                let preparing = tokio::task::spawn_blocking(move || workspace.prepare(index, &config.fetches));
                let prepared = preparing.await.map_err(std::io::Error::other).flatten();
                prepared.map_err(|error| format!("its files cannot be put in place: {}", root_cause(&error)))?.into()
            }
        };
        let LocalJobConfig { command, variables, items, .. } = &*self.config;
        let mut variables = variables.clone();
        if let Some(index) = index {
            variables.push(("TOWLINE_INDEX".to_owned(), index.to_string()));
            let fields = items.iter().flat_map(|items| items.variables(index));
            variables.extend(fields.map(|(name, value)| (name.clone(), value.clone())));
        }
        let started = Process::start(command, &folder, &variables);
        let process = started.map_err(|error| start_error(&self.config.shown_program, &error))?;
        if let (Some(file), Some(leader)) = (&self.config.pid_file, process.leader()) {
            orphans::note(file.as_ref(), leader, self.config.grace);
        }
        Ok(process)
    }

    async fn watch(&mut self, mut process: Process) -> (i32, bool) {
        let mut tick = tokio::time::interval(TICK);
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let deadline = self.config.task_deadline.map(|seconds| Instant::now() + Duration::from_secs(seconds));
        let mut kill_at = None;
        let mut was_told = false;
        let mut timed_out = false;
        loop {
            let (code, is_due) = tokio::select! {
                code = process.progress() => (code, false),
                _ = tick.tick() => (None, true),
                () = until(kill_at) => {
                    process.signal(Signal::KILL);
                    kill_at = None;
                    continue;
                }
            };
            if !process.lines.0.is_empty() && (is_due || code.is_some() || process.lines.0.len() >= BATCH_BYTES) {
                self.tell(AttemptEvent::Lines(std::mem::take(&mut process.lines))).await;
            }
            if let Some(code) = code {
                return (code, timed_out);
            }
            let is_late = deadline.is_some_and(|deadline| deadline <= Instant::now());
            if !was_told && (is_late || *self.is_stopping.borrow()) {
                process.signal(Signal::TERM);
                process.signal(Signal::CONT);
                kill_at = Some(Instant::now() + Duration::from_secs(self.config.grace));
                was_told = true;
                timed_out = is_late;
            }
        }
    }
}
