//! Reads the log of one container run, over as many connections as it takes.

use crate::backend::BATCH_BYTES;
use crate::descriptors::DESCRIPTORS;
use crate::kubernetes::http::{Api, Failure, Http2Connection, Request, Retry, request};
use crate::task::next_shared_tick;
use jiff::Timestamp;
use kube::client::Body;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{SemaphorePermit, mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until};
use towline_core::cursor::{Close, Cursor, Delivery, Next, Position};
use towline_core::lifecycle::log_reading::{Circumstances, LogReading, Outcome, POLL_INTERVAL, Step, out_of_reach};
use towline_core::output::Source;
use towline_core::tracker::Run;
use towline_core::view::{ApiPod, PodView};

/// Lines that come faster than this share a batch. Ten updates a second still look like a steady flow.
const BATCH_INTERVAL: Duration = Duration::from_millis(100);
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

/// Beyond this many, streams share connections.
const FEW_STREAMS: usize = 16;
/// A batch of less than this fits in its connection's buffers, so that letting it gather holds up no sender.
const GATHERS_IN_SOCKET: usize = 256 << 10;
/// The same on a shared connection, where each stream has only its window.
const GATHERS_IN_WINDOW: usize = 16 << 10;

/// 1 with a few streams, and more with each further few.
fn crowding() -> u32 {
    1 + (DESCRIPTORS.open_streams() / FEW_STREAMS) as u32
}

/// With hundreds of streams nobody reads along, and longer batches cost far less CPU. Longer ones than
/// these would cost memory, since each line that waits in a shared connection takes a slot there.
fn batch_interval() -> Duration {
    BATCH_INTERVAL * crowding().min(4)
}

pub struct Batch {
    pub key: String,
    pub source: Source,
    pub deliveries: Vec<Delivery>,
    pub position: Position,
    /// Set on the reader's last batch.
    pub ending: Option<Result<(), Failure>>,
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
    shared: Option<Arc<Http2Connection>>,
    last_batch: Instant,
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
            shared: None,
            last_batch,
            connections: 0,
        }
    }

    pub async fn read(mut self, api: Arc<Api>, to_end: bool) {
        let ending = self.read_all(&api, to_end).await;
        self.send(Some(ending)).await;
    }

    async fn read_all(&mut self, api: &Api, to_end: bool) -> Result<(), Failure> {
        let mut retry = if to_end { Retry::new(&api.outage) } else { Retry::brief(&api.outage) };
        let mut reading = LogReading::new(to_end, api.patience());
        let start = Instant::now();
        loop {
            let run = self.run.borrow_and_update().clone();
            if let Some(cause) = out_of_reach(&run) {
                reading.abandon(&mut self.cursor, &run, cause, Timestamp::now());
                return Ok(());
            }
            let lines = self.cursor.position().lines;
            let follows = reading.should_follow(&run) && self.gets_a_stream(api);
            // Pods that end together must not all bring the ends of their logs at once.
            let takes_turns = self.stream.is_none() || (!follows && self.shared.is_some());
            let turn = if takes_turns { Some(DESCRIPTORS.turns.acquire().await) } else { None };
            if self.shared.is_none() && self.stream.is_some() && DESCRIPTORS.open_streams() > FEW_STREAMS {
                self.shared = Box::pin(api.shared_connection()).await;
            }
            let mut outcome = self.read_once(api, &mut reading, &run, follows, &mut retry).await;
            self.retire_if_suspect(&outcome);
            if let Outcome::Failed(failure @ Failure::Connection { .. }) = &outcome
                && run.is_over
                && api.answers().await
            {
                // The API server answers, so it is the way from there to the node that is dead.
                outcome = Outcome::Failed(Failure::status(504, failure.to_string()));
            }
            drop(turn);
            self.send(None).await;
            if self.cursor.position().lines > lines {
                retry.succeeded();
            }
            match &outcome {
                Outcome::Failed(failure) if reading.tolerates_refusal(failure) => {
                    api.notices.warn_once("logs", format!("the job's output cannot be read: {failure}"));
                    retry.reached();
                }
                Outcome::Denied(_) => retry.reached(),
                Outcome::Failed(_) | Outcome::Closed(..) => {}
            }
            let circumstances = Circumstances { followed: follows, elapsed: start.elapsed(), crowding: crowding() };
            match reading.step(outcome, &run, circumstances) {
                Step::Reconnect => {}
                Step::AwaitChange(at_most) => self.next_change(at_most).await,
                Step::BackOff(failure) => retry.after(&failure).await,
                Step::Done => return Ok(()),
                Step::Fail(failure) => return Err(failure),
                Step::Abandon(cause) => {
                    reading.abandon(&mut self.cursor, &run, cause, Timestamp::now());
                    return Ok(());
                }
            }
        }
    }

    /// A shared connection on which a stream broke or went silent may be dead.
    fn retire_if_suspect(&mut self, outcome: &Outcome) {
        let is_suspect = matches!(
            outcome,
            Outcome::Failed(Failure::Connection { .. }) | Outcome::Closed(Close::Cut, Next::Continue)
        );
        if is_suspect && let Some(connection) = self.shared.take() {
            connection.retire();
        }
    }

    fn gets_a_stream(&mut self, api: &Api) -> bool {
        if self.stream.is_none() {
            self.stream = DESCRIPTORS.streams.try_acquire().ok();
        }
        if self.stream.is_none() {
            let most = DESCRIPTORS.stream_limit;
            api.notices.warn_once("streams", format!("there is room for {most} log streams, so further pods are read in turns; a log that rotates meanwhile is reported"));
        }
        self.stream.is_some()
    }

    async fn next_change(&mut self, at_most: Duration) {
        // Whether the run changed or the time ran out, the log is asked for again.
        tokio::time::timeout(at_most, self.run.changed()).await.ok();
    }

    fn request(&self, run: &Run) -> Request {
        let request = Request::get(format!("{}/log", self.path))
            .with("container", &run.source.container)
            .with("timestamps", true);
        if run.superseded_by > 0 { request.with("previous", true) } else { request }
    }

    async fn read_once(
        &mut self,
        api: &Api,
        reading: &mut LogReading,
        run: &Run,
        follows: bool,
        retry: &mut Retry<'_>,
    ) -> Outcome {
        let mut request = self.request(run);
        if let Some(lines) = reading.open(&mut self.cursor, run, Timestamp::now()) {
            request = request.with("tailLines", lines);
        }
        if follows {
            request = request.with("follow", true);
        }
        let body = match Box::pin(api.open_on(&request, self.shared.as_deref())).await {
            Ok(response) if response.status() == http::StatusCode::NO_CONTENT => {
                return Outcome::Denied("the pod has no node".into());
            }
            Ok(response) => response.into_body(),
            Err(Failure::Status { code: 400 | 404, message, .. }) => return Outcome::Denied(message),
            Err(failure) => return Outcome::Failed(failure),
        };
        retry.reached();
        self.connections += 1;
        if run.may_restart || (self.is_bare && self.connections > 1) {
            match Box::pin(self.is_same_run(api, run)).await {
                Ok(true) => {}
                Ok(false) => {
                    self.next_change(POLL_INTERVAL).await;
                    return Outcome::Closed(Close::Cut, Next::Reopen);
                }
                Err(failure) => return Outcome::Failed(failure),
            }
        }
        let streamed = self.stream(api, body, run, follows).await;
        reading.close(&mut self.cursor, run, streamed, Timestamp::now())
    }

    /// A log is asked for by name, so check that the name still meant this run when it was opened.
    async fn is_same_run(&self, api: &Api, run: &Run) -> Result<bool, Failure> {
        if run.may_restart {
            sleep(STATUS_LAG).await;
        }
        let pod = match api.try_once::<ApiPod>(&Request::get(self.path.clone())).await {
            Err(failure) if failure.is_absence() || failure.code() == Some(403) => return Ok(true),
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
        let mut unsent = 0;
        let mut checked_at_volume = 0;
        let mut last_sign = Instant::now();
        let mut seems_behind = false;
        let mut is_trickling = false;
        loop {
            let (is_over, is_staying) = {
                let run = self.run.borrow_and_update();
                (run.is_over, run.is_staying)
            };
            let is_busy = self.cursor.volume() - checked_at_volume >= BUSY_VOLUME;
            let is_gathering = unsent > 0;
            let wake = match (follows, is_over) {
                _ if is_gathering => self.next_batch().max(last_sign + LINGER),
                _ if seems_behind => last_sign + LAST_CHANCE,
                (false, _) => last_sign + api.timeouts.request,
                (true, true) if is_staying => last_sign,
                (true, true) => last_sign + LAST_SILENCE,
                (true, false) if is_busy => last_sign + BUSY_SILENCE.min(api.timeouts.idle),
                (true, false) => last_sign + api.timeouts.idle,
            };
            if is_gathering && follows && is_trickling {
                // The kubelet sends each line by itself, and reading them one by one costs several times more.
                sleep_until(wake).await;
                // A shared connection has its lines ready. One of its own must first be read.
                if self.shared.is_none()
                    && let Some(has_ended) = feed_buffered(&mut self.cursor, &mut body, &mut unsent).await?
                {
                    return Ok(has_ended);
                }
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
                is_trickling = unsent < if self.shared.is_some() { GATHERS_IN_WINDOW } else { GATHERS_IN_SOCKET };
                unsent = 0;
            }
            last_sign = Instant::now();
        }
    }

    /// The streams of shared connections end their batches together, so that the process wakes once for them all.
    fn next_batch(&self) -> Instant {
        let interval = batch_interval();
        if self.shared.is_some() { next_shared_tick(self.last_batch, interval) } else { self.last_batch + interval }
    }

    /// Asks for the log's last line on another connection, since this one may be dead.
    async fn is_behind(&mut self, api: &Api, run: &Run) -> Result<bool, Failure> {
        let _turn = DESCRIPTORS.turns.acquire().await;
        let probe = self.request(run).with("tailLines", 1).with("limitBytes", BATCH_BYTES);
        let last_line = match api.open(&probe).await {
            Err(failure) if !failure.is_transient() => return Ok(true),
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
        let batch = Batch { key, source, deliveries, position: self.cursor.position().clone(), ending };
        // It fails only if the follower has gone, which ends this task too.
        self.batches.send(Box::new(batch)).await.ok();
        self.last_batch = Instant::now();
    }
}

/// Feeds what has already arrived, up to a full batch, and gives what [`feed`] gives.
async fn feed_buffered(cursor: &mut Cursor, body: &mut Body, unsent: &mut usize) -> Result<Option<bool>, Failure> {
    while *unsent < BATCH_BYTES {
        // The connection's own task hands over one chunk at a time, and has had its turn after a yield or two.
        let is_empty = async {
            tokio::task::yield_now().await;
            tokio::task::yield_now().await;
        };
        tokio::select! {
            biased;
            flow = feed(cursor, body, unsent, true) => if let Some(has_ended) = flow? {
                return Ok(Some(has_ended));
            },
            () = is_empty => break,
        }
    }
    Ok(None)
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
