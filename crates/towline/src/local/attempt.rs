//! Runs one attempt of a local job's task, and tells the supervisor what it does.

use super::agent::{self, LocalAgent};
use super::config::LocalJobConfig;
use super::orphans;
use super::process::{Process, start_error};
use crate::backend::BATCH_BYTES;
use crate::files::{plain, root_cause};
use crate::task::until;
use jiff::Timestamp;
use rustix::process::Signal;
use std::ffi::OsStr;
use std::io;
use std::sync::Arc;
use std::time::Duration;
use tempfile::TempPath;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, MissedTickBehavior};
use towline_core::output::Records;
use towline_core::view::Ending;
use towline_protocol::launch::Launch;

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
    /// Whether no other comes after it if it fails.
    pub is_last: bool,
    pub events: mpsc::Sender<(Option<u32>, AttemptEvent)>,
    pub is_stopping: watch::Receiver<bool>,
}

impl Attempt {
    pub async fn run(mut self) {
        let (mut ending, timed_out) = match self.start().await {
            Ok((process, report)) => {
                let started = Some(Timestamp::now());
                self.tell(AttemptEvent::Started).await;
                let (code, timed_out) = self.watch(process).await;
                (self.with_report(Ending { code, started, ..Ending::default() }, report), timed_out)
            }
            Err(message) => (Ending { code: 128, reason: "StartError".into(), message, ..Ending::default() }, false),
        };
        ending.finished = Some(Timestamp::now());
        let is_kept = ending.code != 0 && self.keep_failed().is_some();
        if let Some(workspace) = self.config.workspace.as_ref().filter(|_| !is_kept) {
            workspace.finish_task(self.index);
        }
        self.tell(AttemptEvent::Ended { ending, timed_out }).await;
    }

    /// A task's attempts share their folder and their agent's address, so only the last can be kept.
    fn keep_failed(&self) -> Option<u64> {
        self.config.launch.as_ref()?.keep_failed.filter(|_| self.is_last)
    }

    fn with_report(&self, ending: Ending, report: Option<TempPath>) -> Ending {
        let Some(message) = report.and_then(|file| std::fs::read_to_string(file).ok()) else { return ending };
        let LocalJobConfig { command, shown_program, .. } = &*self.config;
        let mut ending = Ending { message, ..ending }.read_report();
        if let Some(problem) = ending.report.as_mut().and_then(|report| report.problem.as_mut())
            && *shown_program != command[0]
        {
            problem.text =
                format!("exec: \"{shown_program}\": {}", problem.text.rsplit("\": ").next().unwrap_or_default());
        }
        ending
    }

    /// Gives the agent's process, and the file for its report.
    fn start_agent(
        &self,
        launch: &Launch,
        folder: &OsStr,
        variables: &[(String, String)],
    ) -> io::Result<(Process, TempPath)> {
        let report = tempfile::Builder::new().prefix("towline-report-").tempfile()?.into_temp_path();
        let launch = Launch {
            report: Some(std::path::absolute(&report)?.to_string_lossy().into_owned()),
            local: Some(LocalAgent::of(&self.config.job.uid, self.index).name),
            keep_failed: self.keep_failed(),
            ..launch.clone()
        };
        let program = agent::executable()?.to_string_lossy().into_owned();
        let command = [&[program], &launch.words()[..], &self.config.command].concat();
        Ok((Process::start(&command, folder, variables)?, report))
    }

    async fn tell(&self, event: AttemptEvent) {
        // It fails only once the execution is gone, which ends this task too.
        self.events.send((self.index, event)).await.ok();
    }

    async fn start(&self) -> Result<(Process, Option<TempPath>), String> {
        let config = self.config.clone();
        let index = self.index;
        let folder = match config.workspace.clone() {
            None => config.folder.clone(),
            Some(workspace) => {
                let preparing = tokio::task::spawn_blocking(move || workspace.prepare(index, &config.fetches));
                let prepared = preparing.await.map_err(io::Error::other).flatten();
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
        let (process, report) =
            match self.config.launch.as_ref().map(|launch| self.start_agent(launch, &folder, &variables)) {
                Some(Ok((process, report))) => (process, Some(report)),
                Some(Err(error)) if self.config.needs_agent => {
                    return Err(format!("Towline's agent cannot be started: {}", plain(&error)));
                }
                Some(Err(_)) | None => {
                    let started = Process::start(command, &folder, &variables);
                    (started.map_err(|error| start_error(&self.config.shown_program, &error))?, None)
                }
            };
        if let (Some(file), Some(leader)) = (&self.config.pid_file, process.leader()) {
            orphans::note(file.as_ref(), leader, self.config.grace);
        }
        Ok((process, report))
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
