//! Keeps a job's session with one worker going, and opens another whenever it has been given up.

use super::durability::Durability;
use crate::agent::{self, Agent, SentFiles, SessionError, WorkNews, WorkSession};
use crate::error::{Error, ErrorKind};
use crate::notices::Notices;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc;
use towline_protocol::Refusal;
use towline_protocol::work::{Backlog, Event, Order};

const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// What a link tells its dealer.
pub enum LinkNews {
    /// A session has begun, and takes orders this way. Those for any earlier one may have been lost.
    Opened(Backlog, mpsc::UnboundedSender<Order>),
    Ready(bool),
    Events(Vec<Event>, u64),
    /// The job's files could not be sent, for this reason.
    Unprepared(String),
    /// The worker is out of reach for now, for this reason.
    Trouble(String),
    /// The worker has the job no more, and goes on without it.
    Over,
    /// The worker has ended, or is about to.
    Gone,
}

/// The files that a warm pod must have before it is ready, and the folder that they go to.
pub type Preparation = (SentFiles, Option<String>);

pub struct Link {
    pub agent: Agent,
    /// The UIDs of the job and of the pod.
    pub job: String,
    pub pod: Arc<str>,
    /// How far the events have been passed on; none while the worker may not have heard of the job.
    pub position: Option<u64>,
    pub preparation: Option<Preparation>,
    pub news: mpsc::Sender<(Arc<str>, LinkNews)>,
    pub notices: Notices,
    pub durability: Option<Durability>,
}

impl Link {
    async fn tell(&self, news: LinkNews) {
        // A dealer that has ended drops this task too.
        self.news.send((self.pod.clone(), news)).await.ok();
    }

    /// Goes on with `session`, if one is open already.
    pub async fn run(mut self, mut session: Option<WorkSession>) {
        let last = loop {
            let opened = match session.take() {
                Some(session) => Ok(session),
                None => {
                    // A new session takes the job from any other, which a replica that has lost its lease must not do.
                    if let Some(durability) = &self.durability {
                        durability.confirm().await;
                    }
                    let (position, is_new) = (self.position.unwrap_or(0), self.position.is_none());
                    WorkSession::open(self.agent.clone(), &self.job, position, is_new).await
                }
            };
            let error = match opened {
                Err(SessionError::Refused(Refusal::Expired)) if self.position.is_some() => break LinkNews::Over,
                Err(error) => error,
                Ok(session) => match self.serve(session).await {
                    Ok(()) => break LinkNews::Over,
                    Err(error) => error,
                },
            };
            match error {
                SessionError::Ended | SessionError::Refused(Refusal::NotNow) => break LinkNews::Gone,
                SessionError::Refused(_) => {}
                SessionError::Failed(_) | SessionError::Denied(_) => {
                    self.tell(LinkNews::Trouble(Error::from(error).to_string())).await;
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
            }
        };
        self.tell(last).await;
    }

    async fn serve(&mut self, mut session: WorkSession) -> Result<(), SessionError> {
        let (sender, mut orders) = mpsc::unbounded_channel();
        self.position = Some(session.backlog.start);
        self.tell(LinkNews::Opened(session.backlog, sender)).await;
        let mut preparing = None;
        loop {
            let news = tokio::select! {
                biased;
                Some(order) = orders.recv() => {
                    session.order(&order);
                    continue;
                }
                news = session.next() => match news? {
                    WorkNews::Over => break,
                    WorkNews::Events(events, position) => {
                        self.position = Some(position);
                        LinkNews::Events(events, position)
                    }
                    WorkNews::Ready(true) if self.preparation.is_some() => {
                        let (agent, notices) = (self.agent.clone(), self.notices.clone());
                        preparing = self.preparation.clone().map(|(files, folder)| {
                            Box::pin(async move { agent::update_files(agent, folder, files, &notices).await })
                        });
                        continue;
                    }
                    WorkNews::Ready(is_ready) => LinkNews::Ready(is_ready),
                },
                Some(prepared) = futures::future::OptionFuture::from(preparing.as_mut()) => {
                    preparing = None;
                    match prepared {
                        Ok(()) => {
                            self.preparation = None;
                            LinkNews::Ready(true)
                        }
                        // The session finds that too.
                        Err(error) if error.kind() == ErrorKind::NotFound => continue,
                        Err(error) => LinkNews::Unprepared(error.to_string()),
                    }
                }
            };
            session.during(self.tell(news)).await;
        }
        session.close().await;
        Ok(())
    }
}
