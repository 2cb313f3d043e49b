//! Reaches a pod's agent, through an exec of its relay.

use crate::agent::{self, Agent, Channel, Connector, SessionError};
use crate::kubernetes::http::exec::{ExecOutput, STDIN, Streams, exec};
use crate::kubernetes::http::{Api, Failure, Request, Retry, request};
use async_trait::async_trait;
use futures::{FutureExt, SinkExt, StreamExt, future, stream};
use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};
use towline_core::lifecycle::transfer::{Step, TransferTries};
use towline_core::marks::AGENT_PATH;
use towline_core::view::{ApiPod, Ending, Meta, PodView};
use towline_protocol::launch::{MULTIPLEX, NO_AGENT_CODE, RELAY};

/// The status for an attempt whose worker is still there.
const GONE: u16 = 410;
const QUESTIONS_AT_ONCE: usize = 16;
/// A pod's status lags behind its container, so a failure in the pod is given this long to show there.
const STATUS_LAG: Duration = Duration::from_millis(300);

struct PodAgent {
    api: Arc<Api>,
    pod: Meta,
    container: String,
    restarts: u32,
    /// The relay's arguments.
    words: Vec<String>,
}

/// The agent of a pod that has one, in its container's present run.
pub fn of(api: &Arc<Api>, pod: &PodView) -> Agent {
    through(api, pod, &[RELAY])
}

/// The same for a worker, with one connection for all sessions.
pub fn of_worker(api: &Arc<Api>, pod: &PodView) -> Agent {
    agent::multiplexed(through(api, pod, &[MULTIPLEX]))
}

/// The agent of the worker's attempt that has this socket.
pub fn of_attempt(api: &Arc<Api>, pod: &PodView, socket: &str) -> Agent {
    through(api, pod, &[RELAY, socket])
}

fn through(api: &Arc<Api>, pod: &PodView, words: &[&str]) -> Agent {
    let words = [AGENT_PATH].iter().chain(words).map(|word| (*word).to_owned()).collect();
    let (container, restarts) = pod.agent_container().map(|own| (own.name.clone(), own.restarts)).unwrap_or_default();
    Arc::new(PodAgent { api: api.clone(), pod: pod.meta.clone(), container, restarts, words })
}

/// How the commands have ended that only their agents know to be over, by the pod's UID. A pod whose agent does
/// not answer in time counts as running, as its status says.
pub async fn unseen_endings(api: &Arc<Api>, pods: &[PodView]) -> HashMap<String, Ending> {
    let mut questions = Vec::new();
    for pod in pods {
        let (uid, asking) = (pod.meta.uid.clone(), agent::status(of(api, pod)));
        let patience = api.timeouts.connect;
        let question = async move { Some((uid, tokio::time::timeout(patience, asking).await.ok()?.ok()?.1?)) };
        questions.push(question.boxed());
    }
    let answers: Vec<_> = stream::iter(questions).buffer_unordered(QUESTIONS_AT_ONCE).boxed().collect().await;
    answers.into_iter().flatten().collect()
}

/// The relay's stdout. Its end is the end of a connection, and never of a session.
async fn relayed(mut output: ExecOutput) -> Result<Option<(bytes::Bytes, ExecOutput)>, Failure> {
    match output.read().await? {
        Some(bytes) => Ok(Some((bytes, output))),
        None if output.ending().0 == i32::from(NO_AGENT_CODE) => Err(Failure::status(GONE, "its command has ended")),
        None if output.ending().1.is_empty() => Ok(None),
        None => Err(Failure::status(400, output.ending().1)),
    }
}

impl PodAgent {
    /// Says whether the API server answers, and fails if it says that the agent is gone.
    async fn look_at_pod(&self) -> Result<bool, SessionError> {
        let path = request::object(&self.pod.namespace, "pods", &self.pod.name);
        let pod = match self.api.try_once::<ApiPod>(&Request::get(path)).await {
            Ok((pod, _)) => PodView::from(pod),
            Err(failure) if failure.is_absence() => return Err(SessionError::Ended),
            Err(failure) => return Ok(!failure.is_transient()),
        };
        let is_same_run = pod.agent_container().is_some_and(|container| container.restarts == self.restarts);
        let is_there = pod.meta.uid == self.pod.uid && is_same_run && pod.runs_agent();
        if is_there { Ok(true) } else { Err(SessionError::Ended) }
    }

    async fn open(&self) -> Result<Channel, Failure> {
        let (input, output) = exec(&self.api, &self.pod, &self.container, &self.words, Streams::StdinAndStderr).await?;
        Ok(Channel {
            incoming: stream::try_unfold(output, relayed).fuse().boxed(),
            outgoing: Box::pin(input.outgoing.with(|frames| future::ok((STDIN, frames)))),
        })
    }
}

#[async_trait]
impl Connector for PodAgent {
    fn silence(&self) -> Duration {
        self.api.timeouts.request.max(2 * towline_protocol::HEARTBEAT_INTERVAL)
    }

    async fn connect(&self, tries: &mut TransferTries, mut last: Option<Failure>) -> Result<Channel, SessionError> {
        let mut retry = Retry::new(&self.api.outage);
        loop {
            if let Some(failure) = last {
                if failure.code() == Some(403) {
                    return Err(SessionError::Failed(failure));
                }
                if failure.code() == Some(GONE) {
                    return Err(SessionError::Ended);
                }
                match tries.failed(&failure, self.look_at_pod().await?, Instant::now()) {
                    Step::RideOut => retry.after(&failure).await,
                    Step::Pause => retry.pause(failure.code().map_or(Duration::ZERO, |_| STATUS_LAG)).await,
                    Step::GiveUp => return Err(SessionError::Failed(failure)),
                }
            }
            match self.open().await {
                Ok(channel) => {
                    retry.succeeded();
                    return Ok(channel);
                }
                Err(failure) => last = Some(failure),
            }
        }
    }
}
