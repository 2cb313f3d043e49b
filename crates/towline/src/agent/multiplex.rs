//! Carries all the sessions with one worker over one connection, since each new exec takes tens of milliseconds.

use super::connector::{Agent, Channel, Connector, SessionError};
use crate::task::{Task, lock};
use async_trait::async_trait;
use bytes::Bytes;
use futures::channel::mpsc;
use futures::{SinkExt, StreamExt};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::time::Instant;
use towline_core::lifecycle::failure::Failure;
use towline_core::lifecycle::transfer::{Step, TransferTries};
use towline_protocol::records;
use towline_protocol::work::Packet;

/// How many packets wait for a session before the others have to wait too.
const QUEUED_PACKETS: usize = 64;
const RETRY_PAUSE: Duration = Duration::from_millis(100);

type Incoming = mpsc::Sender<Result<Bytes, Failure>>;

/// `relay` connects to the agent's relay that takes packets.
pub fn multiplexed(relay: Agent) -> Agent {
    Arc::new(Multiplexer { relay, carrier: Default::default() })
}

struct Multiplexer {
    relay: Agent,
    carrier: tokio::sync::Mutex<Option<Carrier>>,
}

/// One connection to the relay.
struct Carrier {
    routes: Arc<Mutex<Routes>>,
    outgoing: mpsc::UnboundedSender<Vec<u8>>,
    last_number: u32,
    _task: Task,
}

struct Routes {
    by_number: HashMap<u32, Incoming>,
    last_heard: Instant,
    /// Why the connection has ended, once it has.
    failure: Option<Failure>,
}

/// The sending end of one of the connections that it carries. Dropping it closes that.
struct Route {
    number: u32,
    outgoing: mpsc::UnboundedSender<Vec<u8>>,
}

impl Route {
    fn send(&self, bytes: &[u8]) {
        let mut record = Vec::with_capacity(bytes.len() + 16);
        records::encode(&Packet { connection: self.number, bytes }, &mut record);
        // The receiving end tells of a carrier that has ended.
        self.outgoing.unbounded_send(record).ok();
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        self.send(&[]);
    }
}

/// Hands each packet to its session, and gives the failure that ends the connection.
async fn distribute(
    mut incoming: futures::stream::BoxStream<'_, Result<Bytes, Failure>>,
    routes: &Mutex<Routes>,
) -> Result<(), Failure> {
    let mut reader = records::Reader::default();
    let unreadable = |error| Failure::status(400, format!("its agent cannot be understood: {error}"));
    while let Some(bytes) = incoming.next().await {
        reader.feed(&bytes?);
        while let Some(Packet { connection, bytes }) = reader.next_record().map_err(unreadable)? {
            let route = {
                let mut routes = lock(routes);
                routes.last_heard = Instant::now();
                routes.by_number.remove(&connection).filter(|_| !bytes.is_empty())
            };
            if let Some(mut route) = route
                && route.feed(Ok(Bytes::copy_from_slice(bytes))).await.is_ok()
            {
                lock(routes).by_number.insert(connection, route);
            }
        }
    }
    Ok(())
}

impl Carrier {
    fn start(Channel { incoming, outgoing: mut sink }: Channel) -> Self {
        let routes =
            Arc::new(Mutex::new(Routes { by_number: HashMap::new(), last_heard: Instant::now(), failure: None }));
        let (outgoing, packets) = mpsc::unbounded::<Vec<u8>>();
        let shared = routes.clone();
        let task = Task::spawn(async move {
            let sending = async {
                // The receiving side finds a failure too, and may first have the agent's last words.
                sink.send_all(&mut packets.map(Ok)).await.ok();
                std::future::pending().await
            };
            let ended = tokio::select! {
                ended = distribute(incoming, &shared) => ended,
                ended = sending => ended,
            };
            let failure = ended.err().unwrap_or_else(|| Failure::status(400, "its agent closed the connection"));
            let mut routes = lock(&shared);
            for (_, route) in routes.by_number.drain() {
                // A new sender always has room for one.
                route.clone().try_send(Err(failure.clone())).ok();
            }
            routes.failure = Some(failure);
        });
        Self { routes, outgoing, last_number: 0, _task: task }
    }

    /// Why it is of no more use. A session that has just failed does not trust one that has been silent.
    fn defect(&self, last: Option<&Failure>, silence: Duration) -> Option<Failure> {
        let routes = lock(&self.routes);
        routes.failure.clone().or_else(|| last.filter(|_| routes.last_heard.elapsed() > silence / 2).cloned())
    }

    fn open(&mut self) -> Channel {
        self.last_number += 1;
        let (sender, incoming) = mpsc::channel(QUEUED_PACKETS);
        let mut routes = lock(&self.routes);
        routes.by_number.retain(|_, route| !route.is_closed());
        if routes.failure.is_none() {
            routes.by_number.insert(self.last_number, sender);
        }
        let route = Route { number: self.last_number, outgoing: self.outgoing.clone() };
        route.send(&[]);
        let send = |route: Route, frames: Vec<u8>| {
            route.send(&frames);
            std::future::ready(Ok(route))
        };
        Channel { incoming: incoming.boxed(), outgoing: Box::pin(futures::sink::unfold(route, send)) }
    }
}

#[async_trait]
impl Connector for Multiplexer {
    fn silence(&self) -> Duration {
        self.relay.silence()
    }

    async fn connect(&self, tries: &mut TransferTries, last: Option<Failure>) -> Result<Channel, SessionError> {
        let mut slot = self.carrier.lock().await;
        let defect = slot.as_ref().and_then(|carrier| carrier.defect(last.as_ref(), self.silence()));
        let carrier = match (slot.take().filter(|_| defect.is_none()), last) {
            (Some(carrier), None) => slot.insert(carrier),
            (Some(carrier), Some(failure)) => {
                let carrier = slot.insert(carrier);
                if tries.failed(&failure, true, std::time::Instant::now()) == Step::GiveUp {
                    return Err(SessionError::Failed(failure));
                }
                tokio::time::sleep(RETRY_PAUSE).await;
                carrier
            }
            (None, last) => slot.insert(Carrier::start(self.relay.connect(tries, last.or(defect)).await?)),
        };
        Ok(carrier.open())
    }
}
