//! Sends lifecycle events on: at least once, in order for each job, and never at the job's cost.

mod destination;
mod prefect;
mod webhook;

pub use destination::{choose_tls_provider, http_builder};
pub use webhook::{Address, Webhook};

use crate::error::Result;
use crate::notices::Notices;
use crate::settings::Settings;
use crate::store::{Letter, Store};
use crate::task::{Task, lock};
use backon::{BackoffBuilder, ExponentialBuilder};
use destination::Destination;
use std::collections::{HashMap, HashSet};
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
    courier: Arc<Courier>,
    _task: Arc<Task>,
}

struct Courier {
    destination: Destination,
    /// A digest of its address, which may hold a token.
    key: String,
    store: Arc<Store>,
    notices: Notices,
    /// The letters that the store could not take.
    unstored: Mutex<Vec<Letter>>,
    last_posted: Mutex<LastPosted>,
    wake: Notify,
    /// Changes at each try: to its error, or to none.
    tried: watch::Sender<Option<String>>,
}

/// For each job, the last event that was posted for Prefect.
type LastPosted = HashMap<String, String>;

/// The event as the destination takes it, if it takes it at all.
fn letter(destination: &Destination, last_posted: &mut LastPosted, event: &Event) -> Option<Letter> {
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
    Some(Letter { job: event.source.clone(), id: event.id.clone(), body: body.to_string() })
}

impl Sink {
    pub(crate) fn open(url: &str, settings: &Settings, store: Arc<Store>) -> Result<Self> {
        let destination = Destination::parse(url, settings)?;
        let (key, notices) = (names::derived_id(&destination.address().0), settings.notices.clone());
        let (unstored, last_posted, wake, tried) = Default::default();
        let courier = Arc::new(Courier { destination, key, store, notices, unstored, last_posted, wake, tried });
        Ok(Self { _task: Arc::new(Task::spawn(courier.clone().run())), courier })
    }

    /// Stores an event for delivery, without waiting for that.
    pub async fn send(&self, event: &Event) {
        let courier = &self.courier;
        let Some(letter) = letter(&courier.destination, &mut lock(&courier.last_posted), event) else { return };
        let keeps_order = lock(&courier.unstored).is_empty();
        if !keeps_order || courier.store.post(&courier.key, &letter).await.is_err() {
            lock(&courier.unstored).push(letter);
        }
        courier.wake.notify_one();
    }

    /// Waits for as long as the sink keeps taking events, then warns of those that are left, and counts them.
    pub async fn flush(&self) -> usize {
        let courier = &self.courier;
        let (mut tried, mut failure) = (courier.tried.subscribe(), None);
        courier.wake.notify_one();
        let mut left = courier.waiting().await.len();
        while left > 0 && failure.is_none() {
            let is_silent = tokio::time::timeout(PATIENCE, tried.changed()).await.is_err();
            let before = std::mem::replace(&mut left, courier.waiting().await.len());
            failure = if is_silent && left >= before {
                Some("it does not answer".to_owned())
            } else {
                tried.borrow_and_update().clone()
            };
        }
        if let Some(cause) = failure.filter(|_| left > 0) {
            let fate = if lock(&courier.unstored).is_empty() {
                "they are kept, and sent when this sink is next used"
            } else {
                "the store cannot keep them"
            };
            courier.notices.warn(format!(
                "{left} events were not delivered to {} ({cause}); {fate}",
                courier.destination.address().1
            ));
        }
        left
    }
}

impl Courier {
    async fn waiting(&self) -> Vec<Letter> {
        let stored = self.store.letters(&self.key).await.unwrap_or_default();
        [stored, lock(&self.unstored).clone()].concat()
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
                tokio::time::timeout(backoff.next().unwrap_or(LONGEST_PAUSE), self.wake.notified()).await.ok();
            }
        }
    }

    /// Tries each job's letters in order, and says whether all went.
    async fn deliver_all(&self) -> bool {
        // Processes that share a sink take turns, or their events would overtake each other.
        let _turn = match self.store.folder() {
            Some(folder) => {
                crate::store::take_turn(&folder.join(format!("sink-{}.lock", self.key)), LONGEST_PAUSE).await.ok()
            }
            None => None,
        };
        let mut held_up = HashSet::new();
        for letter in self.waiting().await {
            if held_up.contains(&letter.job) {
                continue;
            }
            let failure = self.destination.deliver(&letter).await.err();
            if failure.is_some() {
                held_up.insert(letter.job);
            } else {
                lock(&self.unstored).retain(|unstored| unstored.id != letter.id);
                self.store.mark_delivered(&self.key, &letter.id).await.ok();
            }
            self.tried.send_replace(failure);
        }
        held_up.is_empty()
    }
}

impl std::fmt::Debug for Sink {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Sink").field(&self.courier.destination.address().1).finish()
    }
}
