//! Turns what a backend sees into the frames of a job's journal.

use super::sender::FrameSender;
use crate::files::plain;
use crate::store::frame::{Frame, Note, Saved};
use crate::store::journal::Journal;
use crate::store::{Origin, Store};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use std::collections::HashMap;
use std::sync::Arc;
use towline_core::cursor::{Delivery, Position};
use towline_core::output::{Output, Source};
use towline_core::status::State;
use towline_core::tracker::{Changes, JobRef, Tracker};

/// What a journal's writer tells its readers, under the key `writer`.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WriterState {
    /// Whether it reads the job's output.
    pub with_logs: bool,
    /// Whether the job has ended and all that it set out to read is there.
    pub is_complete: bool,
    /// Why it cannot reach the cluster at present.
    pub outage: Option<String>,
}

impl WriterState {
    pub fn of(saved: &Saved) -> Option<Self> {
        Self::deserialize(saved.get("writer")?).ok()
    }
}

/// One job's tracker, and the place where all that follows from it is written.
pub struct Recorder {
    pub tracker: Tracker,
    /// Held with its lock; none once it cannot be written.
    journal: Option<Journal>,
    /// A journal that could not be written stays locked, so that no one takes the job for unwatched.
    given_up: Option<Journal>,
    store: Arc<Store>,
    address: String,
    origin: Option<Origin>,
    sender: FrameSender,
    saved: Saved,
    /// Those that have moved since `saved` was read, which are far smaller like this than as JSON.
    positions: HashMap<String, Position>,
    frames: Vec<Frame>,
    unflushed_output: usize,
    writer: WriterState,
}

impl Recorder {
    /// Continues from `saved`, writing to `journal` if there is one.
    pub fn new(
        job: JobRef,
        address: &str,
        store: Arc<Store>,
        mut saved: Saved,
        journal: Option<Journal>,
        sender: FrameSender,
    ) -> Self {
        let tracker = Tracker::new(job, &saved);
        saved.retain(|key, _| !key.starts_with("pod/"));
        Self {
            tracker,
            journal,
            given_up: None,
            store,
            address: address.to_owned(),
            origin: None,
            sender,
            saved,
            positions: HashMap::new(),
            frames: Vec::new(),
            unflushed_output: 0,
            writer: WriterState::default(),
        }
    }

    /// The same for a job that the index may know of.
    pub async fn resume(
        job: JobRef,
        address: &str,
        store: Arc<Store>,
        saved: Saved,
        journal: Option<Journal>,
        sender: FrameSender,
    ) -> Self {
        let record = store.record(&job.uid).await;
        let mut recorder = Self::new(job, address, store, saved, journal, sender);
        if let Some(record) = record {
            recorder.tracker.remember(record.status);
            recorder.tracker.set_cluster_id(record.origin.cluster_id);
        }
        recorder
    }

    /// Notes the cluster of a job that was not submitted from here.
    pub fn set_cluster_id(&mut self, cluster_id: Option<String>) {
        self.tracker.set_cluster_id(cluster_id.clone());
        self.origin = Some(Origin { cluster_id, ..Origin::default() });
    }

    fn frame(&mut self) -> &mut Frame {
        if self.frames.is_empty() {
            self.frames.push(Frame::default());
        }
        self.frames.last_mut().expect("there is one")
    }

    fn save(&mut self, key: &str, value: serde_json::Value) {
        if self.saved.get(key) != Some(&value) {
            self.saved.insert(key.to_owned(), value.clone());
            self.frame().saved.insert(key.to_owned(), value);
        }
    }

    pub fn set_origin(&mut self, origin: Origin) {
        self.origin = Some(origin);
    }

    pub fn update_writer(&mut self, change: impl FnOnce(&mut WriterState)) {
        change(&mut self.writer);
        self.save("writer", json!(self.writer));
    }

    /// Where the log with this key was read to.
    pub fn position(&self, key: &str) -> Position {
        let stored = || Position::deserialize(self.saved.get(key)?).ok();
        self.positions.get(key).cloned().or_else(stored).unwrap_or_default()
    }

    /// Adds output, in the same frame as the position that covers it.
    pub fn add_output(&mut self, source: &Source, deliveries: Vec<Delivery>, position: Option<(String, Position)>) {
        let has_gap = deliveries.iter().any(|delivery| matches!(delivery, Delivery::Gap(_)));
        if has_gap || !self.frame().notes.is_empty() {
            self.frames.push(Frame::default());
        }
        for delivery in deliveries {
            match delivery {
                Delivery::Lines(records) => {
                    self.unflushed_output += records.0.len();
                    self.frame().output.push(Output::new(source.clone(), records));
                }
                Delivery::Gap(gap) => self.frame().notes.push(Note::Gap(gap)),
            }
        }
        if let Some((key, position)) = position {
            self.frame().saved.insert(key.clone(), json!(position));
            self.positions.insert(key, position);
        }
    }

    /// The size of the output that has been added and not yet written.
    pub fn unflushed_output(&self) -> usize {
        self.unflushed_output
    }

    /// Adds a note, unless one with this key is in the journal.
    pub fn note_once(&mut self, key: &str, note: Note) {
        if !self.saved.contains_key(key) {
            self.save(key, json!(true));
            self.frame().notes.push(note);
        }
    }

    /// Adds a frame that is written as one.
    pub fn add_frame(&mut self, frame: Frame) {
        self.frames.push(frame);
    }

    /// Whether it had a journal, and could not write to it.
    pub fn has_given_up(&self) -> bool {
        self.given_up.is_some()
    }

    /// Steps the tracker, and writes all that has been added.
    pub async fn commit(&mut self) {
        let changes = self.tracker.step_with_latest_attempts(Timestamp::now());
        self.commit_step(changes).await;
    }

    /// The same after a step that the caller has taken.
    pub async fn commit_step(&mut self, changes: Changes) {
        let entries = if self.tracker.is_informed() { self.tracker.changed_entries() } else { Vec::new() };
        let frame = self.frame();
        frame.saved.extend(entries);
        frame.notes.extend(changes.notices.into_iter().map(Note::Notice));
        frame.notes.extend(changes.events.into_iter().map(|event| Note::Event(Box::new(event))));
        frame.notes.extend(changes.report.clone().map(|report| Note::Report(Box::new(report))));
        let is_writer = self.journal.is_some() || self.given_up.is_some();
        let is_certain = |state: State| state.is_final() && state != State::Lost;
        self.flush().await;
        if let Some(report) = changes.report.filter(|report| is_writer || is_certain(report.status.state)) {
            self.store.save(&self.address, &report.status, self.origin.as_ref()).await;
        }
    }

    /// Writes what has been added, without stepping the tracker.
    pub async fn flush(&mut self) {
        self.unflushed_output = 0;
        for frame in std::mem::take(&mut self.frames).into_iter().filter(|frame| !frame.is_empty()) {
            if !self.store_frame(&frame) {
                self.sender.send_unstored(frame).await;
            }
        }
    }

    fn store_frame(&mut self, frame: &Frame) -> bool {
        let Some(journal) = &mut self.journal else { return false };
        let written = match journal.length > self.store.retention.bytes {
            true => Err("this job's output alone is larger than the setting keep-size".to_owned()),
            false => frame.encode().and_then(|bytes| journal.append(&bytes)).map_err(|error| plain(&error)),
        };
        match &written {
            Ok(()) => self.sender.stored(journal.length),
            Err(cause) => {
                self.store.warn(cause);
                self.given_up = self.journal.take();
            }
        }
        written.is_ok()
    }

    /// Tells the consumer that all that existed when following began has come.
    pub async fn mark_caught_up(&mut self) {
        match &self.journal {
            Some(journal) => self.sender.caught_up_at(journal.length),
            None => self.sender.send_unstored(Frame { notes: vec![Note::CaughtUp], ..Frame::default() }).await,
        }
    }

    /// Shows the journal's readers that its writer is alive. Call it every second.
    pub fn heartbeat(&self) {
        if let Some(journal) = &self.journal {
            journal.touch();
        }
    }

    /// Marks the journal as complete, and trims the store if that is due.
    pub async fn complete(&mut self) {
        self.commit().await;
        self.update_writer(|writer| {
            writer.is_complete = true;
            writer.outage = None;
        });
        self.flush().await;
        if let Some(journal) = self.journal.as_ref().or(self.given_up.as_ref()) {
            self.store.prune_if_due(journal.length).await;
        }
    }
}
