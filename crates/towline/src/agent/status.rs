//! Asks an agent about the job's own command.

use super::connector::{Agent, SessionError};
use super::session::Session;
use jiff::Timestamp;
use std::task::Poll;
use towline_core::view::Ending;
use towline_protocol::work::WorkerState;
use towline_protocol::{Message, Request, UsageNow};

fn ending(session: &Session) -> Option<Ending> {
    let (report, message) = session.heard.ended.clone()?;
    Some(Ending::foretold(report, message, Timestamp::now()))
}

/// What the container uses now, and its command's end if that has come.
pub async fn status(agent: Agent) -> Result<(UsageNow, Option<Ending>), SessionError> {
    let mut session = Session::new(agent, Request::Status);
    let usage = session.until(|session, _| session.heard.usage.map_or(Poll::Pending, Poll::Ready)).await?;
    let ending = ending(&session);
    session.close().await;
    Ok((usage, ending))
}

/// What a worker is doing.
pub async fn worker_state(agent: Agent) -> Result<WorkerState, SessionError> {
    let mut session = Session::new(agent, Request::Status);
    let state = session.until(|session, _| session.heard.worker.take().map_or(Poll::Pending, Poll::Ready)).await?;
    session.close().await;
    Ok(state)
}

/// A wait for the command's end.
pub struct Watch(Session);

impl Watch {
    /// With `fetches`, the container stays for as long as this is kept alive, until it is released.
    pub fn new(agent: Agent, fetches: bool) -> Self {
        Self(Session::new(agent, Request::Watch { fetches }))
    }

    pub async fn ended(&mut self) -> Result<Ending, SessionError> {
        self.0.until(|session, _| ending(session).map_or(Poll::Pending, Poll::Ready)).await
    }

    /// Keeps it alive during `work`, which finds out for itself if the agent goes.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        self.0.during(work).await
    }

    /// Says that the outputs are safe.
    pub async fn release(mut self) {
        self.0.endpoint.say(Message::Release);
        self.0.close().await;
    }

    pub async fn close(self) {
        self.0.close().await;
    }
}
