//! Sends lifecycle events on: at least once, in order for each job, and never at the job's cost.

mod destination;
mod prefect;
mod webhook;

pub use webhook::Webhook;

use crate::error::Result;
use crate::notices::Notices;
use crate::settings::Settings;
use crate::store::{PendingEvent, Store};
use crate::task::{Task, lock};
use backon::{BackoffBuilder, ExponentialBuilder};
use destination::Destination;
use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tokio::sync::{Notify, watch};
use towline_core::event::Event;
use towline_core::syntax::names;

/// How long [`Sink::flush`] waits for a sink that takes no event.
const PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// A place that events are sent to. They wait in the store until it takes them, across restarts too.
#[derive(Clone)]
pub struct Sink {
    worker: Arc<SinkWorker>,
    _task: Arc<Task>,
}

struct SinkWorker {
    destination: Destination,
    /// A digest of its address, which may hold a token.
    key: String,
    store: Arc<Store>,
    notices: Notices,
    /// The events that the store could not take.
    unstored: Mutex<Vec<PendingEvent>>,
    last_posted: Mutex<LastPosted>,
    /// How many events it has rejected since the last flush.
    rejected: AtomicUsize,
    wake: Notify,
    /// Changes at each try: to its error, or to none.
    tried: watch::Sender<Option<String>>,
}

/// For each job, the last event that was posted for Prefect.
type LastPosted = HashMap<String, String>;

/// The event as the destination takes it, if it takes it at all.
fn pending_event(destination: &Destination, last_posted: &mut LastPosted, event: &Event) -> Option<PendingEvent> {
    let body = if matches!(destination, Destination::Prefect { .. }) {
        // A job's first event starts a new chain, even if an earlier job had its name.
        if event.follows.is_none() || (event.data.is_final && event.kind.starts_with("towline.job.")) {
            last_posted.remove(&event.source);
        }
        let body = prefect::translate(event, last_posted.get(&event.source))?;
        last_posted.insert(event.source.clone(), event.id.clone());
        body
    } else {
        serde_json::json!(event)
    };
    Some(PendingEvent { job: event.source.clone(), id: event.id.clone(), body: body.to_string() })
}

impl Sink {
    pub(crate) fn open(url: &str, settings: &Settings, store: Arc<Store>) -> Result<Self> {
        let destination = Destination::parse(url, settings)?;
        let key = names::derived_id(&destination.address().0);
        let notices = settings.notices.clone();

        let worker = Arc::new(SinkWorker {
            destination,
            key,
            store,
            notices,
            unstored: Mutex::default(),
            last_posted: Mutex::default(),
            rejected: AtomicUsize::new(0),
            wake: Notify::new(),
            tried: watch::Sender::default(),
        });
        Ok(Self { _task: Arc::new(Task::spawn(worker.clone().run())), worker })
    }

    /// Stores an event for delivery, without waiting for that.
    pub async fn send(&self, event: &Event) {
        let worker = &self.worker;
        let Some(pending) = pending_event(&worker.destination, &mut lock(&worker.last_posted), event) else { return };
        let keeps_order = lock(&worker.unstored).is_empty();
        if !keeps_order || worker.store.queue_event(&worker.key, &pending).await.is_err() {
            lock(&worker.unstored).push(pending);
        }
        worker.wake.notify_one();
    }

    /// Waits for as long as the sink keeps taking events, then warns of those that are left, and counts them.
    pub async fn flush(&self) -> usize {
        let worker = &self.worker;
        let mut tried = worker.tried.subscribe();
        let mut failure = None;
        worker.wake.notify_one();
        let mut left = worker.waiting().await.len();
        while left > 0 && failure.is_none() {
            let is_silent = tokio::time::timeout(PATIENCE, tried.changed()).await.is_err();
            let before = std::mem::replace(&mut left, worker.waiting().await.len());
            failure = if is_silent && left >= before {
                Some("it does not answer".to_owned())
            } else {
                tried.borrow_and_update().clone()
            };
        }
        let rejected = worker.rejected.swap(0, Ordering::Relaxed);
        if rejected > 1 {
            worker.notices.warn(format!("{} rejected {rejected} events in all", worker.destination.address().1));
        }
        if let Some(cause) = failure.filter(|_| left > 0) {
            let fate = if lock(&worker.unstored).is_empty() {
                "they are kept, and sent when this sink is next used"
            } else {
                "the store cannot keep them"
            };
            worker.notices.warn(format!(
                "{left} events were not delivered to {} ({cause}); {fate}",
                worker.destination.address().1
            ));
        }
        left
    }
}

impl SinkWorker {
    async fn waiting(&self) -> Vec<PendingEvent> {
        let stored = self.store.pending_events(&self.key).await.unwrap_or_default();
        [stored, lock(&self.unstored).clone()].concat()
    }

    /// Names the first event that is rejected. [`Sink::flush`] counts them all.
    fn report_rejection(&self, pending: &PendingEvent, cause: &str) {
        if self.rejected.fetch_add(1, Ordering::Relaxed) == 0 {
            let address = self.destination.address().1;
            self.notices
                .warn(format!("{address} rejected the event {} ({cause}), so it is not sent again", pending.id));
        }
    }

    async fn run(self: Arc<Self>) {
        let pauses = || {
            ExponentialBuilder::new()
                .with_min_delay(Duration::from_millis(200))
                .with_max_delay(LONGEST_PAUSE)
                .with_jitter()
                .without_max_times()
                .build()
        };
        let mut backoff = pauses();
        loop {
            if self.deliver_all().await {
                backoff = pauses();
                self.wake.notified().await;
            } else {
                // Either the pause or a new event leads to the next try.
                tokio::time::timeout(backoff.next().unwrap_or(LONGEST_PAUSE), self.wake.notified()).await.ok();
            }
        }
    }

    /// Tries each job's events in order, and says whether all went.
    async fn deliver_all(&self) -> bool {
        // Processes that share a sink take turns, or their events would overtake each other.
        let _turn = match self.store.folder() {
            Some(folder) => {
                crate::store::lock_file(&folder.join(format!("sink-{}.lock", self.key)), LONGEST_PAUSE).await.ok()
            }
            None => None,
        };
        let mut held_up = HashSet::new();
        for pending in self.waiting().await {
            if held_up.contains(&pending.job) {
                continue;
            }
            let failure = match self.destination.deliver(&pending).await {
                Ok(()) => None,
                Err(error) if error.is_rejection => {
                    self.report_rejection(&pending, &error.cause);
                    None
                }
                Err(error) => Some(error.cause),
            };
            if failure.is_some() {
                held_up.insert(pending.job);
            } else {
                lock(&self.unstored).retain(|unstored| unstored.id != pending.id);
                // An event that stays in the store is sent again, which delivery at least once allows.
                self.store.mark_delivered(&self.key, &pending.id).await.ok();
            }
            self.tried.send_replace(failure);
        }
        held_up.is_empty()
    }
}

impl std::fmt::Debug for Sink {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Sink").field(&self.worker.destination.address().1).finish()
    }
}
