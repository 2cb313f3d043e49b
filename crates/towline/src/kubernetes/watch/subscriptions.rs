//! Which of a cluster's watches a job is in, and the inbox that they fill.

use super::shared::{Subscription, Watches};
use crate::kubernetes::http::{Api, Request, request};
use crate::kubernetes::objects::lists;
use crate::task::lock;
use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use tokio::sync::Notify;
use towline_core::lifecycle::change::{Change, WatchEvent};
use towline_core::marks;
use towline_core::status::Kind;
use towline_core::tracker::JobRef;
use towline_core::view::{EventView, JobView, PodView};

/// With this many watches of Jobs open, others' jobs share one of their whole namespace.
const FEW_WATCHES: usize = 4;

#[derive(Default)]
pub struct Inbox {
    events: Mutex<Vec<WatchEvent>>,
    pub filled: Notify,
}

impl Inbox {
    pub fn take(&self) -> Vec<WatchEvent> {
        std::mem::take(&mut lock(&self.events))
    }

    /// Puts events ahead of those that have come meanwhile.
    pub fn put_back(&self, events: impl IntoIterator<Item = WatchEvent>) {
        lock(&self.events).splice(..0, events);
        self.filled.notify_one();
    }

    fn listener<T>(self: &Arc<Self>, wrap: fn(Change<T>) -> WatchEvent) -> impl Fn(Change<T>) + Send + Sync + use<T> {
        let inbox = self.clone();
        move |change| {
            lock(&inbox.events).push(wrap(change));
            inbox.filled.notify_one();
        }
    }
}

/// Which watches a job is in.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Those of all the jobs that this process built.
    Own,
    /// Those of its whole namespace.
    Namespace,
    /// Ones of its own.
    Single,
}

impl Scope {
    /// The list that a shared watch is of.
    pub fn list(self, job: &JobRef, plural: &str) -> Option<Request> {
        let all = Request::get(request::collection(Some(&job.namespace), plural));
        match self {
            Self::Own => Some(all.with("labelSelector", format!("{}={}", marks::RUNNER, crate::plan::runner()))),
            Self::Namespace => Some(all),
            Self::Single => None,
        }
    }
}

/// All the watches of one cluster.
pub struct ClusterWatches {
    api: Arc<Api>,
    /// The UIDs of the jobs that this process built, which share their watches.
    own_jobs: Mutex<HashSet<String>>,
    jobs: Watches<JobView>,
    pods: Watches<PodView>,
    events: Watches<EventView>,
}

impl ClusterWatches {
    pub fn new(api: Arc<Api>) -> Self {
        Self {
            api,
            own_jobs: Mutex::default(),
            jobs: Watches::default(),
            pods: Watches::default(),
            events: Watches::default(),
        }
    }

    pub fn add_own_job(&self, uid: &str) {
        lock(&self.own_jobs).insert(uid.to_owned());
    }

    pub fn remove_own_job(&self, uid: &str) {
        lock(&self.own_jobs).remove(uid);
    }

    pub fn scope_of(&self, job: &JobRef) -> Scope {
        match job.kind {
            _ if lock(&self.own_jobs).contains(&job.uid) => Scope::Own,
            Kind::Job if self.jobs.count() >= FEW_WATCHES => Scope::Namespace,
            _ => Scope::Single,
        }
    }

    /// Fills `inbox` with the changes to those pods of `list` that belong to the UID `topic`.
    pub fn subscribe_to_pods(&self, list: &Request, topic: &str, inbox: &Arc<Inbox>) -> Subscription<PodView> {
        self.pods.subscribe(&self.api, list, topic, inbox.listener(WatchEvent::Pod))
    }
}

/// One job's places in the watches.
pub struct Subscriptions {
    pub scope: Scope,
    pub inbox: Arc<Inbox>,
    _job: Option<Subscription<JobView>>,
    pub pods: Option<Subscription<PodView>>,
    /// Sorted by topic.
    events: Vec<Subscription<EventView>>,
}

impl Subscriptions {
    /// Subscribes to the Job and its Events, and to its pods if their watch is a shared one.
    pub fn start(watches: &ClusterWatches, job: &JobRef, scope: Scope) -> Self {
        let inbox = Arc::<Inbox>::default();
        let mut to_job = None;
        if job.kind == Kind::Job {
            let list = scope.list(job, "jobs").unwrap_or_else(|| lists::named(job));
            to_job = Some(watches.jobs.subscribe(&watches.api, &list, &job.uid, inbox.listener(WatchEvent::Job)));
        }
        let pods = scope.list(job, "pods").map(|list| watches.subscribe_to_pods(&list, &job.uid, &inbox));
        let mut subscriptions = Self { scope, inbox, _job: to_job, pods, events: Vec::with_capacity(2) };
        subscriptions.add_events(watches, job, &job.uid);
        subscriptions
    }

    pub fn add_pods(&mut self, watches: &ClusterWatches, list: &Request, topic: &str) {
        self.pods = Some(watches.subscribe_to_pods(list, topic, &self.inbox));
    }

    /// Subscribes to the warnings about one object, unless that has been done.
    pub fn add_events(&mut self, watches: &ClusterWatches, job: &JobRef, uid: &str) {
        if let Err(place) = self.events.binary_search_by(|known| known.topic().cmp(uid)) {
            let list = lists::warnings(Some(&job.namespace), "");
            let listener = self.inbox.listener(WatchEvent::Warning);
            self.events.insert(place, watches.events.subscribe(&watches.api, &list, uid, listener));
        }
    }
}
