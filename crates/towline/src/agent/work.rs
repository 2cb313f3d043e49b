//! A session in which a worker takes one job's orders, and tells of its attempts.

use super::connector::{Agent, SessionError};
use super::session::Session;
use std::task::Poll;
use towline_core::lifecycle::failure::Failure;
use towline_protocol::work::{Backlog, Event, Order};
use towline_protocol::{ProtocolError, Request, Stream, records};

/// What a worker has to say.
pub enum WorkNews {
    /// Its next events, and the position after them.
    Events(Vec<Event>, u64),
    /// Whether it takes tasks has changed.
    Ready(bool),
    /// It is done with the job, or another session has taken that over.
    Over,
}

pub struct WorkSession {
    session: Session,
    pub backlog: Backlog,
    streams: Streams,
}

#[derive(Default)]
struct Streams {
    events: records::Reader,
    unsent: Vec<u8>,
    was_ready: bool,
}

impl WorkSession {
    /// Asks for the job's events from `position` on. With `is_new`, a worker that is free takes the job.
    pub async fn open(agent: Agent, job: &str, position: u64, is_new: bool) -> Result<Self, SessionError> {
        let mut session = Session::new(agent, Request::Work { job: job.to_owned(), position, is_new });
        let backlog = session.until(|session, _| session.heard.backlog.map_or(Poll::Pending, Poll::Ready)).await?;
        Ok(Self { session, backlog, streams: Streams::default() })
    }

    /// It is sent while [`Self::next`] is waited for.
    pub fn order(&mut self, order: &Order) {
        records::encode(order, &mut self.streams.unsent);
    }

    /// It may be dropped and called again at any point.
    pub async fn next(&mut self) -> Result<WorkNews, SessionError> {
        let Self { session, backlog, streams } = self;
        let news = session.until(|session, _| streams.exchange(session, backlog.start)).await?;
        news.map_err(|error| {
            SessionError::Failed(Failure::status(400, format!("its agent cannot be understood: {error}")))
        })
    }

    /// Keeps it alive during `work`.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        self.session.during(work).await
    }

    pub async fn close(self) {
        self.session.close().await;
    }
}

impl Streams {
    fn exchange(&mut self, session: &mut Session, start: u64) -> Poll<Result<WorkNews, ProtocolError>> {
        let endpoint = &mut session.endpoint;
        let sent = endpoint.write(Stream::Stdin, &self.unsent);
        self.unsent.drain(..sent);
        let mut events = Vec::new();
        while let bytes @ [_, ..] = endpoint.peek(Stream::Stdout) {
            self.events.feed(bytes);
            endpoint.consume(Stream::Stdout, bytes.len());
            while let Some(event) = self.events.next_record()? {
                events.push(event);
            }
        }
        let is_ready = session.heard.worker.as_ref().is_some_and(|state| state.is_ready);
        let news = if !events.is_empty() {
            WorkNews::Events(events, start.saturating_add(self.events.position()))
        } else if endpoint.is_drained(Stream::Stdout) {
            WorkNews::Over
        } else if std::mem::replace(&mut self.was_ready, is_ready) != is_ready {
            WorkNews::Ready(is_ready)
        } else {
            return Poll::Pending;
        };
        Poll::Ready(Ok(news))
    }
}
