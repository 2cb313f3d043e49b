//! Reads a job from the database and the log store, from any position and on any replica.
//!
//! Position 0 is before the event of its queueing, and 1 + N is byte N of its journal.

use crate::app::App;
use crate::db::{Job, Phase};
use crate::problem::Result;
use bytes::Bytes;
use futures::{Stream, StreamExt};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::Instant;
use towline::State;
use towline::hosting::{Piece, frames, service_event};
use towline_core::status::Report;

/// How often the database is asked, in case another replica holds the job.
const POLL: Duration = Duration::from_millis(400);
/// A silence of this length gets a heartbeat, so that readers can tell it from a dead connection.
const HEARTBEAT: Duration = Duration::from_secs(5);
const SEGMENTS_AT_ONCE: usize = 4;

pub struct Reading {
    pub job: String,
    /// The hash of the reader's token, whose revocation ends the stream.
    pub token: String,
    pub position: u64,
    pub follows: bool,
    pub with_output: bool,
}

struct Reader<Render> {
    app: Arc<App>,
    reading: Reading,
    render: Render,
    sender: mpsc::Sender<std::io::Result<Bytes>>,
    last_sent: Instant,
}

/// The body of a stream. `render` is given each piece with the position after it. A stream that cannot
/// be completed ends in an error, which breaks the connection, so that no reader takes it for whole.
pub fn open<Render>(app: Arc<App>, reading: Reading, render: Render) -> impl Stream<Item = std::io::Result<Bytes>>
where
    Render: FnMut(Piece<'_>, u64) -> std::io::Result<Vec<u8>> + Send + 'static,
{
    let (sender, mut receiver) = mpsc::channel(2);
    tokio::spawn(async move {
        let shutdown = app.signals.shutdown.clone();
        let mut reader = Reader { app, reading, render, sender: sender.clone(), last_sent: Instant::now() };
        let is_whole = tokio::select! {
            read = reader.run() => read.is_ok(),
            () = shutdown.cancelled() => false,
            () = sender.closed() => return,
        };
        if !is_whole {
            sender.send(Err(std::io::ErrorKind::Interrupted.into())).await.ok();
        }
    });
    futures::stream::poll_fn(move |context| receiver.poll_recv(context))
}

impl<Render: FnMut(Piece<'_>, u64) -> std::io::Result<Vec<u8>> + Send> Reader<Render> {
    async fn send(&mut self, piece: Piece<'_>) -> Result<()> {
        let bytes = (self.render)(piece, self.reading.position)?;
        if !bytes.is_empty() {
            self.sender.send(Ok(bytes.into())).await.ok();
            self.last_sent = Instant::now();
        }
        Ok(())
    }

    async fn run(&mut self) -> Result<()> {
        let app = self.app.clone();
        let (mut changes, mut told) = (app.signals.watch_job(&self.reading.job), None);
        loop {
            let reader = app.gate.identify(&self.reading.token).await?;
            let job = app.job_for(&reader, &self.reading.job).await?;
            if self.reading.position == 0 {
                self.reading.position = 1;
                self.send(Piece::Event(&service_event(&job.report.status, State::Queued))).await?;
            }
            self.send_journal(&job).await?;
            if job.phase == Phase::Ended && job.stored == 0 && self.reading.position == 1 {
                self.reading.position = 2;
                self.send(Piece::Event(&service_event(&job.report.status, job.report.status.state))).await?;
            }
            if told.is_none() {
                self.send(Piece::CaughtUp).await?;
            }
            let report = Report { status: app.status_of(&job), ..job.report };
            if told.as_ref() != Some(&report) {
                self.send(Piece::Report(&report)).await?;
                told = Some(report);
            }
            if job.phase == Phase::Ended || !self.reading.follows {
                return self.send(Piece::End).await;
            }
            if self.last_sent.elapsed() > HEARTBEAT {
                self.send(Piece::Heartbeat).await?;
            }
            tokio::time::timeout(POLL, changes.changed()).await.ok();
        }
    }

    /// Sends the frames up to the length that `job` has, which is what its status covers.
    async fn send_journal(&mut self, job: &Job) -> Result<()> {
        let (app, with_output) = (self.app.clone(), self.reading.with_output);
        while self.reading.position <= job.stored as u64 {
            let mut rows = app.database.segments(&job.id, self.reading.position as i64 - 1).await?;
            rows.retain(|row| row.start < job.stored);
            let Some(last) = rows.last().copied() else { return Err(sqlx::Error::RowNotFound.into()) };
            rows.retain(|row| with_output || row.has_notes);
            let blobs = &app.blobs;
            let fetch = |row| async move { blobs.segment(&job.id, row).await.map(|bytes| (row, bytes)) };
            let mut segments = futures::stream::iter(rows).map(fetch).buffered(SEGMENTS_AT_ONCE);
            while let Some((row, bytes)) = segments.next().await.transpose()? {
                let mut end = row.start as u64 + 1;
                for frame in frames(&bytes) {
                    end += frame.len() as u64;
                    if end > self.reading.position {
                        self.reading.position = end;
                        self.send(Piece::Frame(frame)).await?;
                    }
                }
            }
            self.reading.position = (last.start + last.length) as u64 + 1;
        }
        Ok(())
    }
}
