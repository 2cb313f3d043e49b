//! Reads the log of one container run, over as many connections as it takes.

use super::api::{Api, is_absence};
use super::lanes::Lane;
use super::request::{self, Failure, Request};
use super::retry::Retry;
use crate::descriptors::DESCRIPTORS;
use crate::recorder::BATCH_BYTES;
use jiff::Timestamp;
use kube::client::Body;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{SemaphorePermit, mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};
use towline_core::cursor::{Close, Cursor, Delivery, Next, Position};
use towline_core::output::Source;
use towline_core::tracker::Run;
use towline_core::view::{ApiPod, PodView};

/// Lines that come faster than this share a batch.
const BATCH_INTERVAL: Duration = Duration::from_millis(50);
/// How long a line waits for others that were written with it.
const LINGER: Duration = Duration::from_millis(2);
/// A follower can stall when the log rotates, so a busy stream is checked soon after it falls silent.
const BUSY_VOLUME: u64 = 256 << 10;
const BUSY_SILENCE: Duration = Duration::from_millis(1500);
/// A stream that is only slow brings, in this time, the line that a check found it to lack.
const LAST_CHANCE: Duration = Duration::from_millis(500);
/// How long a stream may go on in silence after its container has ended.
const LAST_SILENCE: Duration = Duration::from_millis(1500);
/// How long the API may lag behind the kubelet's knowledge of a restart.
const STATUS_LAG: Duration = Duration::from_millis(300);
/// How often the node may deny having a finished run's log before that is believed.
const MOST_DENIALS: u32 = 3;
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Beyond this many, streams share connections.
const FEW_STREAMS: usize = 16;
/// A batch of less than this leaves its stream's window on a lane nearly empty.
const TRICKLE: usize = 16 << 10;
/// A log of fewer lines is unlikely to have been rotated.
const FEW_LINES: u64 = 1000;

/// 1 with a few streams, and more with each further few.
fn crowding() -> u32 {
    1 + (DESCRIPTORS.open_streams() / FEW_STREAMS) as u32
}

/// With hundreds of streams nobody reads along, and longer batches cost far less CPU. Longer ones than
/// these would cost memory, since each line that waits in a lane takes a slot there.
fn batch_interval() -> Duration {
    BATCH_INTERVAL * crowding().min(8)
}

pub struct Batch {
    pub key: String,
    pub source: Source,
    pub deliveries: Vec<Delivery>,
    pub position: Position,
    /// Set on the reader's last batch.
    pub ending: Option<Result<(), Failure>>,
}

/// How one connection went.
enum Reading {
    /// It ran to its end, or was dropped for another.
    Closed(Close, Next),
    /// The node says that it has no such log, for now or for good.
    Denied(String),
    Failed(Failure),
}

pub struct LogReader {
    path: String,
    /// A bare Pod's name can pass to another pod.
    is_bare: bool,
    run: watch::Receiver<Run>,
    cursor: Cursor,
    batches: mpsc::Sender<Box<Batch>>,
    /// Its place among the open streams. Without one it reads in turns.
    stream: Option<SemaphorePermit<'static>>,
    lane: Option<Arc<Lane>>,
    last_batch: Instant,
    /// Whether the last stream ended well and nothing has gone wrong since, so that none was missed.
    is_drained: bool,
    connections: u32,
}

impl LogReader {
    pub fn new(
        namespace: &str,
        is_bare: bool,
        run: watch::Receiver<Run>,
        position: Position,
        batches: mpsc::Sender<Box<Batch>>,
    ) -> Self {
        let Run { source, started, .. } = run.borrow().clone();
        let path = request::object(namespace, "pods", &source.pod);
        let last_batch = Instant::now().checked_sub(BATCH_INTERVAL).unwrap_or_else(Instant::now);
        Self {
            path,
            is_bare,
            run,
            cursor: Cursor::new(source, started, position),
            batches,
            stream: None,
            lane: None,
            last_batch,
            is_drained: false,
            connections: 0,
        }
    }

    pub async fn read(mut self, api: Arc<Api>, to_end: bool) {
        let ending = self.read_all(&api, to_end).await;
        self.send(Some(ending)).await;
    }

    async fn read_all(&mut self, api: &Api, to_end: bool) -> Result<(), Failure> {
        let mut retry = if to_end { Retry::new(&api.outage) } else { Retry::brief(&api.outage) };
        let (start, mut denials, mut can_follow) = (Instant::now(), 0, to_end);
        loop {
            let run = self.run.borrow_and_update().clone();
            if run.is_gone || run.superseded_by > 1 {
                let cause = if run.is_gone {
                    "the pod was deleted before its log was read to the end"
                } else {
                    "the node keeps the log of only one earlier run"
                };
                self.abandon(&run, cause);
                return Ok(());
            }
            let lines = self.cursor.position().lines;
            let follows = can_follow && !run.is_over && self.gets_a_stream(api);
            // Pods that end together must not all bring the ends of their logs at once.
            let takes_turns = self.stream.is_none() || (!follows && self.lane.is_some());
            let turn = if takes_turns { DESCRIPTORS.turns.acquire().await.ok() } else { None };
            if self.lane.is_none() && self.stream.is_some() && DESCRIPTORS.open_streams() > FEW_STREAMS {
                self.lane = Box::pin(api.lane()).await;
            }
            let reading = self.read_once(api, &run, follows, &mut retry).await;
            let is_suspect = matches!(
                reading,
                Reading::Failed(Failure::Connection { .. }) | Reading::Closed(Close::Cut, Next::Continue)
            );
            self.lane.take_if(|_| is_suspect).iter().for_each(|lane| lane.retire());
            drop(turn);
            self.send(None).await;
            if self.cursor.position().lines > lines {
                retry.succeeded();
            }
            let denial = match reading {
                Reading::Closed(_, Next::NodeError(error)) if error.contains("fsnotify") => {
                    can_follow = false;
                    continue;
                }
                Reading::Closed(_, Next::NodeError(error)) | Reading::Denied(error) => error,
                Reading::Closed(Close::Complete, Next::Continue) => return Ok(()),
                Reading::Closed(Close::Ended, Next::Continue) if !to_end => return Ok(()),
                Reading::Closed(Close::Ended, Next::Continue) => {
                    // The container has probably ended, and the watch is about to say so.
                    // Hundreds that end together must not all ask again while that news is on its way.
                    self.is_drained = follows;
                    self.next_change(POLL_INTERVAL * if follows { crowding().min(15) } else { 1 }).await;
                    continue;
                }
                Reading::Closed(..) => continue,
                Reading::Failed(failure) if failure.code() == Some(403) && (to_end || denials == 0) => {
                    api.notices.warn_once("logs", format!("the job's output cannot be read: {failure}"));
                    self.is_drained = false;
                    failure.to_string()
                }
                Reading::Failed(failure) if !to_end && !api.is_worth_retrying(&failure, start) => return Err(failure),
                Reading::Failed(failure) => {
                    self.is_drained = false;
                    retry.after(&failure).await;
                    continue;
                }
            };
            retry.reached();
            denials += u32::from(run.is_over || !to_end);
            // A kubelet that has just started knows no pods for a while.
            let is_lasting = !denial.contains("could not find the requested resource") || denials >= 10 * MOST_DENIALS;
            match (denials >= MOST_DENIALS && is_lasting, run.is_over) {
                (true, true) if denial.contains("forbidden") => {
                    return Err(Failure::Status { code: 403, message: denial, retry_after: None });
                }
                (true, true) => {
                    self.abandon(&run, "the node removed the log before it was read to the end");
                    return Ok(());
                }
                (true, false) => return Err(Failure::Status { code: 400, message: denial, retry_after: None }),
                (false, _) => {
                    self.next_change(if run.is_over && is_lasting { POLL_INTERVAL / 5 } else { POLL_INTERVAL }).await
                }
            }
        }
    }

    fn gets_a_stream(&mut self, api: &Api) -> bool {
        self.stream = self.stream.take().or_else(|| DESCRIPTORS.streams.try_acquire().ok());
        if self.stream.is_none() {
            let most = DESCRIPTORS.stream_limit;
            api.notices.warn_once("streams", format!("there is room for {most} log streams, so further pods are read in turns; a log that rotates meanwhile is reported"));
        }
        self.stream.is_some()
    }

    fn abandon(&mut self, run: &Run, cause: &str) {
        self.cursor.abandon((!self.is_drained).then_some(cause), run.finished.unwrap_or_else(Timestamp::now));
    }

    async fn next_change(&mut self, at_most: Duration) {
        tokio::time::timeout(at_most, self.run.changed()).await.ok();
    }

    fn request(&self, run: &Run) -> Request {
        let request = Request::get(format!("{}/log", self.path))
            .with("container", &run.source.container)
            .with("timestamps", true);
        if run.superseded_by > 0 { request.with("previous", true) } else { request }
    }

    async fn read_once(&mut self, api: &Api, run: &Run, follows: bool, retry: &mut Retry<'_>) -> Reading {
        let tail = self.cursor.open(Timestamp::now()).map(|lines| lines.to_string()).unwrap_or_default();
        if run.may_restart && run.is_over && (self.is_drained || self.cursor.position().lines < FEW_LINES) {
            // The kubelet may be further along than the API shows, and the name then means a later run.
            self.cursor.expect_same_file();
        }
        let request = self.request(run).with("tailLines", tail).with("follow", if follows { "true" } else { "" });
        let body = match Box::pin(api.open_on(&request, self.lane.as_deref())).await {
            Ok(response) if response.status() == http::StatusCode::NO_CONTENT => {
                return Reading::Denied("the pod has no node".into());
            }
            Ok(response) => response.into_body(),
            Err(Failure::Status { code: 400 | 404, message, .. }) => return Reading::Denied(message),
            Err(failure) => return Reading::Failed(failure),
        };
        retry.reached();
        self.connections += 1;
        if run.may_restart || (self.is_bare && self.connections > 1) {
            match Box::pin(self.is_still(api, run)).await {
                Ok(true) => {}
                Ok(false) => {
                    self.next_change(POLL_INTERVAL).await;
                    return Reading::Closed(Close::Cut, Next::Reopen);
                }
                Err(failure) => return Reading::Failed(failure),
            }
        }
        let lines = self.cursor.position().lines;
        let streamed = self.stream(api, body, run, follows).await;
        self.is_drained &= self.cursor.position().lines == lines;
        let how = match &streamed {
            Ok(true) if run.is_over => Close::Complete,
            Ok(true) => Close::Ended,
            _ => Close::Cut,
        };
        let next = self.cursor.close(how, Timestamp::now());
        streamed.map_or_else(Reading::Failed, |_| Reading::Closed(how, next))
    }

    /// A log is asked for by name, so check that the name still meant this run when it was opened.
    async fn is_still(&self, api: &Api, run: &Run) -> Result<bool, Failure> {
        if run.may_restart {
            sleep(STATUS_LAG).await;
        }
        let pod = match api.try_once::<ApiPod>(&Request::get(self.path.clone())).await {
            Err(failure) if is_absence(&failure) || failure.code() == Some(403) => return Ok(true),
            answer => PodView::from(answer?.0),
        };
        let restarts = pod
            .containers
            .iter()
            .find(|container| container.name == run.source.container)
            .filter(|container| run.superseded_by == 0 || !container.is_backing_off())
            .map(|container| container.restarts);
        Ok(pod.meta.uid == run.pod_uid && restarts == Some(run.restart + run.superseded_by))
    }

    /// Feeds the cursor until the stream ends (true) or is to be dropped (false).
    async fn stream(&mut self, api: &Api, mut body: Body, run: &Run, follows: bool) -> Result<bool, Failure> {
        let (mut unsent, mut checked_at_volume) = (0, 0);
        let (mut last_sign, mut seems_behind, mut is_trickling) = (Instant::now(), false, false);
        loop {
            let is_over = self.run.borrow_and_update().is_over;
            let is_busy = self.cursor.volume() - checked_at_volume >= BUSY_VOLUME;
            let is_gathering = unsent > 0;
            let wake = match (follows, is_over) {
                _ if is_gathering => (self.last_batch + batch_interval()).max(last_sign + LINGER),
                _ if seems_behind => last_sign + LAST_CHANCE,
                (false, _) => last_sign + api.timeouts.request,
                (true, true) => last_sign + LAST_SILENCE,
                (true, false) if is_busy => last_sign + BUSY_SILENCE.min(api.timeouts.idle),
                (true, false) => last_sign + api.timeouts.idle,
            };
            if is_gathering && follows && is_trickling && self.lane.is_some() {
                // The lane keeps what comes meanwhile, and waking for each line would cost more than reading it.
                sleep_until(wake).await;
            }
            tokio::select! {
                biased;
                flow = feed(&mut self.cursor, &mut body, &mut unsent, !is_gathering) => if let Some(has_ended) = flow? {
                    return Ok(has_ended);
                },
                () = sleep_until(wake) => if !is_gathering {
                    if !follows {
                        return Err(Failure::broken("the connection went silent"));
                    }
                    if is_over || seems_behind {
                        return Ok(false);
                    }
                    seems_behind = Box::pin(self.is_behind(api, run)).await?;
                    checked_at_volume = self.cursor.volume();
                },
                Ok(()) = self.run.changed(), if !is_gathering => {}
            }
            seems_behind &= unsent == 0;
            if is_gathering {
                self.send(None).await;
                is_trickling = std::mem::take(&mut unsent) < TRICKLE;
            }
            last_sign = Instant::now();
        }
    }

    /// Asks for the log's last line on another connection, since this one may be dead.
    async fn is_behind(&mut self, api: &Api, run: &Run) -> Result<bool, Failure> {
        let _turn = DESCRIPTORS.turns.acquire().await;
        let probe = self.request(run).with("tailLines", 1).with("limitBytes", BATCH_BYTES);
        let last_line = match api.open(&probe).await {
            Err(failure) if !failure.is_passing() => return Ok(true),
            opened => api.read_all(opened?.into_body()).await?,
        };
        Ok(self.cursor.probe(&last_line) != Next::Continue)
    }

    async fn send(&mut self, ending: Option<Result<(), Failure>>) {
        let deliveries = self.cursor.take();
        if deliveries.is_empty() && ending.is_none() {
            return;
        }
        let Run { key, source, .. } = self.run.borrow().clone();
        self.batches
            .send(Box::new(Batch { key, source, deliveries, position: self.cursor.position().clone(), ending }))
            .await
            .ok();
        self.last_batch = Instant::now();
    }
}

/// Feeds chunks until a batch is full, or just one. With a value, the stream is over: true if it ended.
async fn feed(
    cursor: &mut Cursor,
    body: &mut Body,
    unsent: &mut usize,
    only_one: bool,
) -> Result<Option<bool>, Failure> {
    let mut now = None;
    while let Some(chunk) = Api::chunk(body).await? {
        *unsent += chunk.len();
        if cursor.feed(&chunk, *now.get_or_insert_with(Timestamp::now)) != Next::Continue {
            return Ok(Some(false));
        }
        if only_one || *unsent >= BATCH_BYTES {
            return Ok(None);
        }
    }
    Ok(Some(true))
}
