//! Keeps one session with an agent going, over as many connections as it takes.
//!
//! Whatever runs in the pod may answer in the agent's place. So nothing that it says makes a session grow, and
//! only progress keeps one from giving up.

use super::connector::{Agent, Channel, SessionError};
use crate::task::random_number;
use futures::future::{BoxFuture, poll_fn};
use futures::{FutureExt, SinkExt, StreamExt};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;
use tokio::time::{Instant, Sleep};
use towline_core::lifecycle::failure::Failure;
use towline_core::lifecycle::transfer::TransferTries;
use towline_core::syntax::duration;
use towline_protocol::work::{Backlog, WorkerState};
use towline_protocol::{Decoder, Endpoint, Exit, Message, Refusal, Report, Request, Side, UsageNow};

/// How many silences long a node may be out of reach, or a transfer stand still.
const PATIENCE_IN_SILENCES: u32 = 4;

/// What the agent has said so far.
#[derive(Default)]
pub struct Heard {
    pub exit: Option<Exit>,
    /// The end of the job's command, with that command's own termination message.
    pub ended: Option<(Report, String)>,
    pub usage: Option<UsageNow>,
    pub worker: Option<WorkerState>,
    pub backlog: Option<Backlog>,
    is_accepted: bool,
    is_closed: bool,
    refusal: Option<Refusal>,
}

impl Heard {
    fn take_in(&mut self, message: Message) {
        match message {
            Message::Accepted => self.is_accepted = true,
            Message::Refused(refusal) => self.refusal = Some(refusal),
            Message::Exit(exit) => self.exit = Some(exit),
            Message::Ended { report, message } => self.ended = Some((report, message)),
            Message::Usage(usage) => self.usage = Some(usage),
            Message::Worker(state) => self.worker = Some(state),
            Message::Backlog(backlog) => self.backlog = Some(backlog),
            Message::Closed => self.is_closed = true,
            // The rest are a client's words.
            _ => {}
        }
    }
}

enum Link {
    Connecting(BoxFuture<'static, Result<(Channel, TransferTries), SessionError>>),
    Open(Channel, TransferTries),
    Failed(SessionError),
}

pub struct Session {
    pub endpoint: Endpoint,
    pub heard: Heard,
    agent: Agent,
    id: u128,
    request: Request,
    link: Link,
    /// When the link last changed.
    link_since: Instant,
    start: Instant,
    timer: Pin<Box<Sleep>>,
    progress: u64,
    /// When that last grew, leaving out the times with no connection.
    progress_at: Instant,
    has_progressed_on_link: bool,
    is_done: bool,
}

fn connect(agent: Agent, mut tries: TransferTries, last: Option<Failure>) -> Link {
    Link::Connecting(async move { Ok((agent.connect(&mut tries, last).await?, tries)) }.boxed())
}

fn first_tries(agent: &Agent) -> TransferTries {
    TransferTries::new(agent.silence() * PATIENCE_IN_SILENCES)
}

impl Session {
    /// It connects once it is waited on.
    pub fn new(agent: Agent, request: Request) -> Self {
        let now = Instant::now();
        let mut session = Self {
            endpoint: Endpoint::new(Side::Client),
            heard: Heard::default(),
            link: connect(agent.clone(), first_tries(&agent), None),
            agent,
            id: random_number(),
            request,
            link_since: now,
            start: now,
            timer: Box::pin(tokio::time::sleep_until(now)),
            progress: 0,
            progress_at: now,
            has_progressed_on_link: false,
            is_done: false,
        };
        // It must come before anything else that is said.
        session.say_open();
        session
    }

    fn say_open(&mut self) {
        let request = self.request.clone();
        self.endpoint.say(Message::Open { session: self.id, is_resumed: self.heard.is_accepted, request });
    }

    /// Drives the session until `step` is ready, which is asked again after any news. It may be dropped and called
    /// again at any point.
    pub async fn until<T>(
        &mut self,
        mut step: impl FnMut(&mut Self, &mut Context<'_>) -> Poll<T>,
    ) -> Result<T, SessionError> {
        poll_fn(|context| {
            loop {
                if let Poll::Ready(done) = step(self, context) {
                    return Poll::Ready(Ok(done));
                }
                let turn = std::task::ready!(tokio::task::coop::poll_proceed(context));
                std::task::ready!(self.poll_link(context))?;
                turn.made_progress();
            }
        })
        .await
    }

    /// Keeps the session alive during `work`, which finds out for itself if the agent goes.
    pub async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let mut work = std::pin::pin!(work);
        tokio::select! {
            biased;
            done = &mut work => done,
            _ = self.until(|_, _| Poll::<()>::Pending) => work.await,
        }
    }

    /// Lets the agent forget the session. If that does not get through, it does so after a while by itself.
    pub async fn close(mut self) {
        self.is_done = true;
        self.endpoint.say(Message::Done);
        let patience = self.agent.silence();
        let closing = self.until(|session, _| if session.heard.is_closed { Poll::Ready(()) } else { Poll::Pending });
        tokio::time::timeout(patience, closing).await.ok();
    }

    /// Ready if anything has happened.
    fn poll_link(&mut self, context: &mut Context<'_>) -> Poll<Result<(), SessionError>> {
        match &mut self.link {
            Link::Failed(error) => return Poll::Ready(Err(error.clone())),
            Link::Connecting(connecting) => {
                let connected = std::task::ready!(connecting.poll_unpin(context));
                self.link = connected.map_or_else(Link::Failed, |(channel, tries)| Link::Open(channel, tries));
                self.progress_at += self.link_since.elapsed();
                self.link_since = Instant::now();
                self.has_progressed_on_link = false;
                self.say_open();
                self.endpoint.connect(Decoder::default(), self.link_since - self.start);
            }
            Link::Open(..) => {
                let exchanged = self.exchange(context);
                self.note_progress();
                match (self.heard.refusal.take(), exchanged) {
                    (Some(refusal), _) => self.refused(refusal),
                    (None, Err(failure)) => self.reconnect(failure),
                    _ if self.has_stalled() => {
                        let waited = duration::brief(self.progress_at.elapsed());
                        let failure = Failure::status(400, format!("its agent has got no further for {waited}"));
                        self.link = Link::Failed(SessionError::Failed(failure));
                    }
                    (None, Ok(true)) => {}
                    (None, Ok(false)) => return Poll::Pending,
                }
            }
        }
        Poll::Ready(Ok(()))
    }

    /// Receives and sends what can be without waiting, and says whether there was any.
    fn exchange(&mut self, context: &mut Context<'_>) -> Result<bool, Failure> {
        let Link::Open(Channel { incoming, outgoing }, _) = &mut self.link else { return Ok(false) };
        let now = self.start.elapsed();
        let mut has_received = false;
        if let Poll::Ready(bytes) = incoming.poll_next_unpin(context) {
            let bytes = bytes.unwrap_or_else(|| Err(Failure::status(400, "its agent closed the connection")))?;
            let received = self.endpoint.receive(&bytes, now, |message| self.heard.take_in(message));
            received.map_err(|error| Failure::status(400, format!("its agent cannot be understood: {error}")))?;
            has_received = true;
        }
        let mut wake_at = self.endpoint.last_heard() + self.agent.silence();
        if now >= wake_at {
            // Bytes that make no frame are the pod's doing, and not the network's.
            let cause = "the connection went silent";
            return Err(if has_received { Failure::status(400, cause) } else { Failure::broken(cause) });
        }
        let mut frames = Vec::new();
        let ready = outgoing.as_mut().poll_ready(context);
        if let Poll::Ready(Ok(())) = ready {
            self.endpoint.transmit(&mut frames, now);
            wake_at = wake_at.min(self.endpoint.next_heartbeat());
        }
        let has_sent = !frames.is_empty();
        let has_failed = matches!(ready, Poll::Ready(Err(_)))
            || (has_sent && outgoing.as_mut().start_send(frames).is_err())
            || matches!(outgoing.as_mut().poll_flush(context), Poll::Ready(Err(_)));
        if has_failed {
            // The receiving side finds that too, and may first have the agent's last words.
            *outgoing = Box::pin(futures::sink::drain().sink_map_err(|never| match never {}));
        }
        if has_received || has_sent {
            return Ok(true);
        }
        self.timer.as_mut().reset(self.start + wake_at);
        Ok(self.timer.poll_unpin(context).is_ready())
    }

    fn note_progress(&mut self) {
        if std::mem::replace(&mut self.progress, self.endpoint.progress()) != self.progress {
            self.progress_at = Instant::now();
            self.has_progressed_on_link = true;
        }
    }

    /// A command may be quiet for as long as it likes, and a transfer may not.
    fn has_stalled(&self) -> bool {
        use Request::{Attach, Exec, Serve, Watch, Work};
        let may_be_quiet = matches!(self.request, Attach { .. } | Exec { .. } | Watch { .. } | Work { .. } | Serve);
        !may_be_quiet && self.progress_at.elapsed() >= self.agent.silence() * PATIENCE_IN_SILENCES
    }

    fn refused(&mut self, refusal: Refusal) {
        match refusal {
            Refusal::Busy => self.reconnect(Failure::status(429, "its agent has too many sessions")),
            // A watch has no bytes that could be repeated, so another can take its place.
            Refusal::Expired if matches!(self.request, Request::Watch { .. }) && !self.is_done => {
                self.id = random_number();
                self.heard.is_accepted = false;
                self.reconnect(Failure::status(400, "its agent keeps forgetting the session"));
            }
            refusal => self.link = Link::Failed(SessionError::Refused(refusal)),
        }
    }

    fn reconnect(&mut self, failure: Failure) {
        let Link::Open(_, tries) = std::mem::replace(&mut self.link, Link::Failed(SessionError::Ended)) else { return };
        let heard_for = (self.start + self.endpoint.last_heard()).saturating_duration_since(self.link_since);
        let has_worked = self.has_progressed_on_link
            || heard_for >= self.agent.silence()
            || (heard_for > Duration::ZERO && failure.code().is_none());
        let tries = if has_worked { first_tries(&self.agent) } else { tries };
        self.link = connect(self.agent.clone(), tries, Some(failure));
        self.link_since = Instant::now();
    }
}
