//! Runs one attempt of a local job's task, and tells the supervisor what it does.

use super::attempt::{Attempt, start_error};
use super::supervisor::Orders;
use crate::files::root_cause;
use crate::recorder::BATCH_BYTES;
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

pub enum News {
    Started,
    Lines(Records),
    /// With whether its own deadline ended it.
    Ended(Ending, bool),
}

pub struct Runner {
    pub orders: Arc<Orders>,
    pub index: Option<u32>,
    pub news: mpsc::Sender<(Option<u32>, News)>,
    pub is_stopping: watch::Receiver<bool>,
}

impl Runner {
    pub async fn run(mut self) {
        let (mut ending, timed_out) = match self.start().await {
            Ok(attempt) => {
                let started = Some(Timestamp::now());
                self.tell(News::Started).await;
                let (code, timed_out) = self.watch(attempt).await;
                (Ending { code, started, ..Ending::default() }, timed_out)
            }
            Err(message) => (Ending { code: 128, reason: "StartError".into(), message, ..Ending::default() }, false),
        };
        ending.finished = Some(Timestamp::now());
        self.orders.workspace.iter().for_each(|workspace| workspace.finish_task(self.index));
        self.tell(News::Ended(ending, timed_out)).await;
    }

    async fn tell(&self, news: News) {
        self.news.send((self.index, news)).await.ok();
    }

    async fn start(&self) -> Result<Attempt, String> {
        let (orders, index) = (self.orders.clone(), self.index);
        let folder = match orders.workspace.clone() {
            None => orders.folder.clone(),
            Some(workspace) => {
                let preparing = tokio::task::spawn_blocking(move || workspace.prepare(index, &orders.fetches));
                let prepared = preparing.await.map_err(std::io::Error::other).flatten();
                prepared.map_err(|error| format!("its files cannot be put in place: {}", root_cause(&error)))?.into()
            }
        };
        let Orders { command, variables, items, .. } = &*self.orders;
        let mut variables = variables.clone();
        if let Some(index) = index {
            variables.push(("TOWLINE_INDEX".to_owned(), index.to_string()));
            let fields = items.iter().flat_map(|items| items.variables(index));
            variables.extend(fields.map(|(name, value)| (name.clone(), value.clone())));
        }
        Attempt::start(command, &folder, &variables).map_err(|error| start_error(&command[0], &error))
    }

    async fn watch(&mut self, mut attempt: Attempt) -> (i32, bool) {
        let mut tick = tokio::time::interval(TICK);
        tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let deadline = self.orders.task_deadline.map(|seconds| Instant::now() + Duration::from_secs(seconds));
        let (mut kill_at, mut was_told, mut timed_out) = (None, false, false);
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
                self.tell(News::Lines(std::mem::take(&mut attempt.lines))).await;
            }
            if let Some(code) = code {
                return (code, timed_out);
            }
            let is_late = deadline.is_some_and(|deadline| deadline <= Instant::now());
            if !was_told && (is_late || *self.is_stopping.borrow()) {
                attempt.signal(Signal::TERM);
                attempt.signal(Signal::CONT);
                (kill_at, was_told, timed_out) =
                    (Some(Instant::now() + Duration::from_secs(self.orders.grace)), true, is_late);
            }
        }
    }
}
