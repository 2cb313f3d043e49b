//! Watches that outlast outages, each shared by all the followers that want the same objects.

use crate::kubernetes::http::{Api, Failure, Request, Retry, Status, parse, served_by};
use crate::task::{Task, lock};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;
use tokio::time::{Instant, timeout_at};
use towline_core::lifecycle::change::Change;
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
                if self.objects.is_empty() {
                    self.objects.reserve_exact(1);
                }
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

    fn send_snapshot(&self, topic: &Topic<T>, listener: &Listener<T>) {
        match &self.state {
            Some(Ok(version)) => listener(Change::Listed(topic.objects.clone(), *version)),
            Some(Err(refusal)) => listener(Change::Forbidden(Box::new(refusal.clone()))),
            None => {}
        }
    }

    fn reset(&mut self, objects: Vec<Arc<T>>, state: Result<Option<u64>, Failure>) {
        for topic in self.topics.values_mut() {
            topic.objects.clear();
        }
        for object in objects {
            self.topic(object.topic()).put(object.clone(), false);
        }
        self.topics.retain(|_, topic| !topic.is_empty());
        self.state = Some(state);
        self.freshness.connections.send_replace(());
        for topic in self.topics.values() {
            for listener in &topic.listeners {
                self.send_snapshot(topic, listener);
            }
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
            let task = Task::spawn(keep_current(api.clone(), list.clone(), shared.clone()));
            let watch = Arc::new(Watch { shared, _task: task });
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
        shared.send_snapshot(topic, &listener);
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
            // It fails only if the watch has ended, and then there is nothing to wait for.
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
        let version = match api.list_as(&list, false, |raw: T::Raw| Arc::new(T::from(raw))).await {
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
        let mut position = Position { version, served_by: None };
        while Instant::now() >= may_watch_from {
            let watched = tokio::select! {
                watched = watch_once(&api, &list, &mut position, &shared, &mut retry) => watched,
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
        if Instant::now() < may_watch_from {
            tokio::time::sleep(POLL_INTERVAL).await;
        } else {
            retry.pause(Duration::ZERO).await;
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

/// Where a watch goes on from.
struct Position {
    version: String,
    /// What has served the watch so far.
    served_by: Option<String>,
}

/// The server is asked to end each watch after the idle timeout, so one that outlasts it is dead.
async fn watch_once<T: Watched>(
    api: &Api,
    list: &Request,
    position: &mut Position,
    shared: &Mutex<Shared<T>>,
    retry: &mut Retry<'_>,
) -> Result<(), Failure> {
    let seconds = api.timeouts.idle.as_secs().max(1);
    let request = list.clone().with("watch", true).with("allowWatchBookmarks", true).with("timeoutSeconds", seconds);
    let (head, mut body) = api.open(&request.with("resourceVersion", &position.version)).await?.into_parts();
    // Another cluster takes a version that it has yet to reach, and then sends nothing.
    if let Some(answering) = served_by(&head.headers)
        && *position.served_by.get_or_insert_with(|| answering.clone()) != answering
    {
        return Err(Failure::status(410, "the version may be another cluster's"));
    }
    retry.reached();
    lock(shared).freshness.connections.send_replace(());
    let opened = Instant::now();
    let deadline = opened + Duration::from_secs(seconds) + api.timeouts.request.min(Duration::from_secs(3));
    let mut buffer = Vec::new();
    let silent = |_| Failure::broken("the connection went silent");
    while let Some(chunk) = timeout_at(deadline, Api::chunk(&mut body)).await.map_err(silent)?? {
        buffer.extend_from_slice(&chunk);
        let Some(end) = memchr::memrchr(b'\n', &buffer) else { continue };
        for line in buffer[..end].split(|byte| *byte == b'\n').filter(|line| !line.is_empty()) {
            let message: Message<'_> =
                serde_json::from_slice(line).map_err(|_| Failure::broken("a watch sent what is not JSON"))?;
            let object = message.object.get().as_bytes();
            if message.r#type == "ERROR" {
                let Status { code, message } = parse(object)?;
                return Err(Failure::status(code, message));
            }
            let reached = parse::<Versioned>(object)?.metadata.resource_version;
            if message.r#type != "BOOKMARK" {
                let view = T::from(parse::<T::Raw>(object)?);
                lock(shared).update(view, message.r#type == "DELETED", &reached);
            }
            position.version = reached;
            retry.succeeded();
        }
        buffer.drain(..=end);
    }
    // A watch that is ended at once must not be opened again in a tight loop.
    if opened.elapsed() < Duration::from_millis(500) {
        retry.pause(Duration::ZERO).await;
    } else {
        retry.succeeded();
    }
    Ok(())
}
