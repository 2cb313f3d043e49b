//! Reads a job from the database and the log store, from any position and on any replica.
//!
//! Position 0 is before the event of its queueing, and 1 + N is byte N of its journal.

use super::find::find;
use crate::app::{App, Work, signal_or_poll};
use crate::db::SegmentRow;
use crate::error::Result;
use crate::model::{Job, Phase};
use crate::sync::lock;
use bytes::Bytes;
use futures::{Stream, StreamExt};
use jiff::Timestamp;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::Instant;
use towline::internal::{StreamMessage, split_segment};
use towline::{Gap, State};
use towline_core::lifecycle::service;
use towline_core::status::Report;

/// How often the database is asked, in case another replica holds the job.
const POLL: Duration = Duration::from_millis(400);
/// A silence of this length gets a heartbeat, so that readers can tell it from a dead connection.
const HEARTBEAT: Duration = Duration::from_secs(5);
const SEGMENTS_AT_ONCE: usize = 4;

pub struct ReadOptions {
    pub job: String,
    /// The hash of the reader's token, whose revocation ends the stream.
    pub token_hash: String,
    pub position: u64,
    pub follows: bool,
    pub with_output: bool,
    /// Whether rendering a frame unpacks its output, which takes the reader's turn.
    pub unpacks: bool,
}

struct Reader<Render> {
    app: Arc<App>,
    options: ReadOptions,
    render: Arc<Mutex<Render>>,
    sender: mpsc::Sender<std::io::Result<Bytes>>,
    last_sent: Instant,
}

/// The body of a stream. `render` is given each message with the position after it. A stream that cannot
/// be completed ends in an error, which breaks the connection, so that no reader takes it for whole.
pub fn open<Render>(app: Arc<App>, options: ReadOptions, render: Render) -> impl Stream<Item = std::io::Result<Bytes>>
where
    Render: FnMut(StreamMessage<'_>, u64) -> std::io::Result<Vec<u8>> + Send + 'static,
{
    let (sender, mut receiver) = mpsc::channel(2);
    tokio::spawn(async move {
        let shutdown = app.signals.shutdown.clone();
        let render = Arc::new(Mutex::new(render));
        let mut reader = Reader { app, options, render, sender: sender.clone(), last_sent: Instant::now() };
        let is_whole = tokio::select! {
            read = reader.run() => read.is_ok(),
            () = shutdown.cancelled() => false,
            () = sender.closed() => return,
        };
        if !is_whole {
            // This fails only if the reader has gone.
            sender.send(Err(std::io::ErrorKind::Interrupted.into())).await.ok();
        }
    });
    futures::stream::poll_fn(move |context| receiver.poll_recv(context))
}

impl<Render: FnMut(StreamMessage<'_>, u64) -> std::io::Result<Vec<u8>> + Send + 'static> Reader<Render> {
    async fn send(&mut self, message: StreamMessage<'_>) -> Result<()> {
        let bytes = lock(&self.render)(message, self.options.position)?;
        self.send_bytes(bytes).await;
        Ok(())
    }

    async fn send_frame(&mut self, reader: &str, frame: Bytes) -> Result<()> {
        if !self.options.unpacks {
            return self.send(StreamMessage::Frame(&frame)).await;
        }
        let render = self.render.clone();
        let position = self.options.position;
        let rendering = async move { Ok(lock(&render)(StreamMessage::Frame(&frame), position)?) };
        let bytes = self.app.shares.run(reader, Work::Read, rendering).await?;
        self.send_bytes(bytes).await;
        Ok(())
    }

    /// Tells of the journal's bytes from the present position up to `end`, if there are any, and moves past them.
    async fn send_gap(&mut self, job: &Job, end: u64, fault: &str) -> Result<()> {
        let start = self.options.position - 1;
        if end <= start {
            return Ok(());
        }
        let status = &job.report.status;
        let cause = format!("the service's stored output is {fault}, at bytes {start} to {end} of its journal");
        let to = status.finished_at.unwrap_or_else(Timestamp::now);
        let gap = Gap::of_job(&status.name, status.created_at.unwrap_or(to), to, &cause);
        self.options.position = end + 1;
        self.send(StreamMessage::Gap(&gap)).await
    }

    async fn send_bytes(&mut self, bytes: Vec<u8>) {
        if !bytes.is_empty() {
            // This fails only if the reader has gone, which ends the task in `open`.
            self.sender.send(Ok(bytes.into())).await.ok();
            self.last_sent = Instant::now();
        }
    }

    async fn run(&mut self) -> Result<()> {
        let app = self.app.clone();
        let mut changes = app.signals.watch_job(&self.options.job);
        let mut last_report = None;
        loop {
            let caller = app.auth.identify(&self.options.token_hash).await?;
            let job = find(&app, &caller, &self.options.job).await?;
            if self.options.position == 0 {
                self.options.position = 1;
                self.send(StreamMessage::Event(&service::event(&job.report.status, State::Queued))).await?;
            }
            self.send_journal(&caller.name, &job).await?;
            if job.phase == Phase::Ended && job.stored == 0 && self.options.position == 1 {
                self.options.position = 2;
                self.send(StreamMessage::Event(&service::event(&job.report.status, job.report.status.state))).await?;
            }
            if last_report.is_none() {
                self.send(StreamMessage::CaughtUp).await?;
            }
            let report = Report { status: app.status_of(&job), ..job.report };
            if last_report.as_ref() != Some(&report) {
                self.send(StreamMessage::Report(&report)).await?;
                last_report = Some(report);
            }
            if job.phase == Phase::Ended || !self.options.follows {
                return self.send(StreamMessage::End).await;
            }
            if self.last_sent.elapsed() > HEARTBEAT {
                self.send(StreamMessage::Heartbeat).await?;
            }
            signal_or_poll(changes.changed(), POLL).await;
        }
    }

    /// Sends the frames up to the length that `job` has, which is what its status covers.
    async fn send_journal(&mut self, reader: &str, job: &Job) -> Result<()> {
        let app = self.app.clone();
        let with_output = self.options.with_output;
        while self.options.position <= job.stored as u64 {
            let mut rows = app.database.segments(&job.id, self.options.position as i64 - 1).await?;
            rows.retain(|row| row.start < job.stored);
            if rows.is_empty() {
                return self.send_gap(job, job.stored as u64, "missing").await;
            }
            let log_store = &app.log_store;
            let fetch = |row: SegmentRow| async move {
                if !with_output && !row.has_notes {
                    return Ok((row, None));
                }
                log_store.segment(&job.id, row).await.map(|stored| (row, Some(stored)))
            };
            let mut segments = futures::stream::iter(rows).map(fetch).buffered(SEGMENTS_AT_ONCE);
            while let Some((row, stored)) = segments.next().await.transpose()? {
                self.send_gap(job, row.start as u64, "missing").await?;
                if let Some(stored) = stored {
                    self.send_segment(reader, job, row, &stored).await?;
                }
                self.options.position = self.options.position.max((row.start + row.length) as u64 + 1);
            }
        }
        Ok(())
    }

    async fn send_segment(&mut self, reader: &str, job: &Job, row: SegmentRow, stored: &Bytes) -> Result<()> {
        for (frame, end) in split_segment(stored, row.length as u64) {
            let end = row.start as u64 + end;
            match frame {
                Some(_) if end < self.options.position => {}
                Some(frame) => {
                    self.options.position = end + 1;
                    self.send_frame(reader, stored.slice_ref(frame)).await?;
                }
                None => self.send_gap(job, end, if stored.is_empty() { "missing" } else { "damaged" }).await?,
            }
        }
        Ok(())
    }
}
