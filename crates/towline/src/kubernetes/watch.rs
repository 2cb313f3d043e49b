//! Watches that outlast outages, each shared by all the followers that want the same objects.

use super::api::{Api, Status, parse};
use super::request::{Failure, Request};
use super::retry::Retry;
use crate::task::{Task, lock};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use tokio::time::{Instant, timeout_at};
use towline_core::view::{ApiEvent, ApiJob, ApiPod, EventView, JobView, PodView};

/// How often objects are listed for a user who may not watch them.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How often a refusal is put to the test again.
const REFUSAL_INTERVAL: Duration = Duration::from_secs(30);

/// A watch sends its backlog at once, but marks no end to it.
const REPLAY_TIME: Duration = Duration::from_secs(1);

pub trait Watched: From<Self::Raw> + Clone + Send + Sync + 'static {
    type Raw: DeserializeOwned + Send;
    fn uid(&self) -> &str;
    /// The UID that followers ask for it by.
    fn topic(&self) -> &str;
}

impl Watched for JobView {
    type Raw = ApiJob;
    fn uid(&self) -> &str {
        &self.meta.uid
    }
    fn topic(&self) -> &str {
        self.uid()
    }
}

impl Watched for PodView {
    type Raw = ApiPod;
    fn uid(&self) -> &str {
        &self.meta.uid
    }
    fn topic(&self) -> &str {
        self.meta.owner.as_deref().unwrap_or(self.uid())
    }
}

impl Watched for EventView {
    type Raw = ApiEvent;
    fn uid(&self) -> &str {
        &self.uid
    }
    fn topic(&self) -> &str {
        &self.about
    }
}

#[derive(Clone)]
pub enum Change<T> {
    Applied(Arc<T>),
    Deleted(Arc<T>),
    /// All of the topic's objects as of a resource version, which may be from before the subscription.
    Listed(Vec<Arc<T>>, Option<u64>),
    /// The objects have never been allowed to be listed.
    Forbidden(Box<Failure>),
}

type Listener<T> = Arc<dyn Fn(Change<T>) + Send + Sync>;

struct Shared<T> {
    topics: HashMap<Arc<str>, Topic<T>>,
    /// The version of `objects`, or the refusal; none before the first answer.
    state: Option<Result<Option<u64>, Failure>>,
    freshness: Arc<Freshness>,
}

/// There may be tens of thousands, most with one object and one listener.
struct Topic<T> {
    /// Sorted by UID.
    objects: Vec<Arc<T>>,
    listeners: Vec<Listener<T>>,
}

/// Lets a follower make sure that a watch is not lagging on a dead connection.
#[derive(Default)]
struct Freshness {
    reconnect: tokio::sync::Notify,
    /// Changes whenever the server has answered a new request.
    connections: tokio::sync::watch::Sender<()>,
}

impl<T> Topic<T> {
    fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.listeners.is_empty()
    }
}

impl<T: Watched> Topic<T> {
    fn put(&mut self, object: Arc<T>, is_deleted: bool) {
        match (self.objects.binary_search_by(|known| known.uid().cmp(object.uid())), is_deleted) {
            (Ok(position), true) => drop(self.objects.remove(position)),
            (Ok(position), false) => self.objects[position] = object,
            (Err(_), true) => {}
            (Err(position), false) => {
                self.objects.reserve_exact(usize::from(self.objects.is_empty()));
                self.objects.insert(position, object);
            }
        }
    }
}

impl<T: Watched> Shared<T> {
    fn topic(&mut self, name: &str) -> &mut Topic<T> {
        if !self.topics.contains_key(name) {
            self.topics.insert(name.into(), Topic { objects: Vec::new(), listeners: Vec::new() });
        }
        self.topics.get_mut(name).expect("it was just added")
    }

    fn snapshot(&self, topic: &Topic<T>) -> Option<Change<T>> {
        Some(match self.state.clone()? {
            Ok(version) => Change::Listed(topic.objects.clone(), version),
            Err(refusal) => Change::Forbidden(Box::new(refusal)),
        })
    }

    fn reset(&mut self, objects: Vec<Arc<T>>, state: Result<Option<u64>, Failure>) {
        self.topics.values_mut().for_each(|topic| topic.objects.clear());
        for object in objects {
            self.topic(object.topic()).put(object.clone(), false);
        }
        self.topics.retain(|_, topic| !topic.is_empty());
        self.state = Some(state);
        self.freshness.connections.send_replace(());
        for topic in self.topics.values() {
            topic.listeners.iter().for_each(|listener| self.snapshot(topic).into_iter().for_each(&**listener));
        }
    }

    fn update(&mut self, object: T, is_deleted: bool, version: &str) {
        self.state = Some(Ok(version.parse().ok()));
        let object = Arc::new(object);
        let topic = self.topic(object.topic());
        for listener in &topic.listeners {
            listener(if is_deleted { Change::Deleted(object.clone()) } else { Change::Applied(object.clone()) });
        }
        topic.put(object.clone(), is_deleted);
        if topic.is_empty() {
            self.topics.remove(object.topic());
        }
    }
}

struct Watch<T> {
    shared: Arc<Mutex<Shared<T>>>,
    _task: Task,
}

/// The running watches of one kind, by request. A watch ends with its last subscription.
pub struct Watches<T>(Mutex<HashMap<String, Weak<Watch<T>>>>);

impl<T> Default for Watches<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

pub struct Subscription<T> {
    watch: Arc<Watch<T>>,
    topic: Arc<str>,
    listener: Listener<T>,
}

impl<T: Watched> Watches<T> {
    pub fn subscribe(
        &self,
        api: &Arc<Api>,
        list: &Request,
        topic: &str,
        listener: impl Fn(Change<T>) + Send + Sync + 'static,
    ) -> Subscription<T> {
        let mut running = lock(&self.0);
        let watch = running.get(&list.target()).and_then(Weak::upgrade).unwrap_or_else(|| {
            let shared =
                Arc::new(Mutex::new(Shared { topics: HashMap::new(), state: None, freshness: Arc::default() }));
            let watch =
                Arc::new(Watch { _task: Task::spawn(keep_current(api.clone(), list.clone(), shared.clone())), shared });
            running.retain(|_, watch| watch.strong_count() > 0);
            running.insert(list.target(), Arc::downgrade(&watch));
            watch
        });
        let listener: Listener<T> = Arc::new(listener);
        let mut shared = lock(&watch.shared);
        let listeners = &mut shared.topic(topic).listeners;
        listeners.reserve_exact(1);
        listeners.push(listener.clone());
        let (name, topic) = shared.topics.get_key_value(topic).expect("it was just added");
        shared.snapshot(topic).into_iter().for_each(&*listener);
        let topic = name.clone();
        drop(shared);
        Subscription { watch, topic, listener }
    }

    /// How many are running.
    pub fn count(&self) -> usize {
        lock(&self.0).values().filter(|watch| watch.strong_count() > 0).count()
    }
}

impl<T> Subscription<T> {
    pub fn topic(&self) -> &str {
        &self.topic
    }

    /// Completes once the watch has reconnected and had time to replay what it missed.
    pub fn caught_up(&self) -> impl Future<Output = ()> + use<T> {
        let freshness = lock(&self.watch.shared).freshness.clone();
        let mut connections = freshness.connections.subscribe();
        freshness.reconnect.notify_one();
        async move {
            connections.changed().await.ok();
            tokio::time::sleep(REPLAY_TIME).await;
        }
    }
}

impl<T> Drop for Subscription<T> {
    fn drop(&mut self) {
        let mut shared = lock(&self.watch.shared);
        let Some(topic) = shared.topics.get_mut(&self.topic) else { return };
        topic.listeners.retain(|listener| !Arc::ptr_eq(listener, &self.listener));
        if topic.is_empty() {
            shared.topics.remove(&self.topic);
        }
    }
}

async fn keep_current<T: Watched>(api: Arc<Api>, list: Request, shared: Arc<Mutex<Shared<T>>>) {
    let mut retry = Retry::new(&api.outage);
    let mut may_watch_from = Instant::now();
    let mut was_allowed = false;
    let freshness = lock(&shared).freshness.clone();
    loop {
        let mut version = match api.list_as(&list, false, |raw: T::Raw| Arc::new(T::from(raw))).await {
            Ok((objects, version)) => {
                lock(&shared).reset(objects, Ok(version.parse().ok()));
                was_allowed = true;
                version
            }
            // A server that has just restarted refuses everyone for a moment, which is an outage.
            Err(failure) if failure.code() == Some(403) && !was_allowed => {
                retry.succeeded();
                lock(&shared).reset(Vec::new(), Err(failure));
                tokio::time::sleep(REFUSAL_INTERVAL).await;
                continue;
            }
            Err(failure) => {
                retry.after(&failure).await;
                continue;
            }
        };
        retry.reached();
        while Instant::now() >= may_watch_from {
            let watched = tokio::select! {
                watched = watch_once(&api, &list, &mut version, &shared, &mut retry) => watched,
                () = freshness.reconnect.notified() => Ok(()),
            };
            match watched {
                Ok(()) => {}
                Err(failure) if failure.code() == Some(403) => may_watch_from = Instant::now() + REFUSAL_INTERVAL,
                Err(Failure::Status { code, message, .. })
                    if code == 410 || message.contains("oo large resource version") =>
                {
                    break;
                }
                Err(failure) => retry.after(&failure).await,
            }
        }
        match Instant::now() < may_watch_from {
            true => tokio::time::sleep(POLL_INTERVAL).await,
            false => retry.pause(Duration::ZERO).await,
        }
    }
}

#[derive(Deserialize)]
struct Message<'a> {
    r#type: &'a str,
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct Versioned {
    metadata: Version,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Version {
    resource_version: String,
}

/// The server is asked to end each watch after the idle timeout, so one that outlasts it is dead.
async fn watch_once<T: Watched>(
    api: &Api,
    list: &Request,
    version: &mut String,
    shared: &Mutex<Shared<T>>,
    retry: &mut Retry<'_>,
) -> Result<(), Failure> {
    let seconds = api.timeouts.idle.as_secs().max(1);
    let request = list.clone().with("watch", true).with("allowWatchBookmarks", true).with("timeoutSeconds", seconds);
    let mut body = api.open(&request.with("resourceVersion", &*version)).await?.into_body();
    retry.reached();
    lock(shared).freshness.connections.send_replace(());
    let opened = Instant::now();
    let deadline = opened + Duration::from_secs(seconds) + api.timeouts.request.min(Duration::from_secs(3));
    let mut buffer = Vec::new();
    while let Some(chunk) = timeout_at(deadline, Api::chunk(&mut body))
        .await
        .map_err(|_| Failure::broken("the connection went silent"))??
    {
        buffer.extend_from_slice(&chunk);
        let Some(end) = memchr::memrchr(b'\n', &buffer) else { continue };
        for line in buffer[..end].split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
            let message: Message<'_> =
                serde_json::from_slice(line).map_err(|_| Failure::broken("a watch sent what is not JSON"))?;
            let object = message.object.get().as_bytes();
            if message.r#type == "ERROR" {
                let Status { code, message } = parse(object)?;
                return Err(Failure::Status { code, message, retry_after: None });
            }
            let reached = parse::<Versioned>(object)?.metadata.resource_version;
            if message.r#type != "BOOKMARK" {
                lock(shared).update(parse::<T::Raw>(object)?.into(), message.r#type == "DELETED", &reached);
            }
            *version = reached;
            retry.succeeded();
        }
        buffer.drain(..=end);
    }
    match opened.elapsed() < Duration::from_millis(500) {
        true => retry.pause(Duration::ZERO).await,
        false => retry.succeeded(),
    }
    Ok(())
}
