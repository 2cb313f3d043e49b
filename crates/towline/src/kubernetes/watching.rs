//! One job's subscriptions, and the inbox that they fill.

use super::request::{self, Request};
use super::watch::{Change, Subscription};
use super::{Kubernetes, look};
use crate::task::lock;
use std::sync::{Arc, Mutex};
use tokio::sync::Notify;
use towline_core::marks;
use towline_core::status::Kind;
use towline_core::tracker::JobRef;
use towline_core::view::{EventView, JobView, PodView};

/// With this many watches of Jobs open, others' jobs share one of their whole namespace.
const FEW_WATCHES: usize = 4;

pub enum Seen {
    Job(Change<JobView>),
    Pod(Change<PodView>),
    Event(Change<EventView>),
}

#[derive(Default)]
pub struct Inbox {
    pub changes: Mutex<Vec<Seen>>,
    pub filled: Notify,
}

impl Inbox {
    pub fn take(&self) -> Vec<Seen> {
        std::mem::take(&mut lock(&self.changes))
    }

    pub fn listener<T>(self: &Arc<Self>, wrap: fn(Change<T>) -> Seen) -> impl Fn(Change<T>) + Send + Sync + use<T> {
        let inbox = self.clone();
        move |change| {
            lock(&inbox.changes).push(wrap(change));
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
    pub fn of(cluster: &Kubernetes, job: &JobRef) -> Self {
        match job.kind {
            _ if lock(&cluster.own_jobs).contains(&job.uid) => Self::Own,
            Kind::Job if cluster.jobs.count() >= FEW_WATCHES => Self::Namespace,
            _ => Self::Single,
        }
    }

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

pub struct Watching {
    pub scope: Scope,
    pub inbox: Arc<Inbox>,
    _job: Option<Subscription<JobView>>,
    pub pods: Option<Subscription<PodView>>,
    /// Sorted by topic.
    events: Vec<Subscription<EventView>>,
}

impl Watching {
    /// Subscribes to the Job and its Events, and to its pods if their watch is a shared one.
    pub fn start(cluster: &Kubernetes, job: &JobRef, scope: Scope) -> Self {
        let inbox = Arc::<Inbox>::default();
        let list = scope.list(job, "jobs").unwrap_or_else(|| look::named(job));
        let subscribe = || cluster.jobs.subscribe(&cluster.api, &list, &job.uid, inbox.listener(Seen::Job));
        let mut watching = Self {
            scope,
            _job: (job.kind == Kind::Job).then(subscribe),
            inbox,
            pods: None,
            events: Vec::with_capacity(2),
        };
        scope.list(job, "pods").into_iter().for_each(|list| watching.add_pods(cluster, &list, &job.uid));
        watching.add_events(cluster, job, &job.uid);
        watching
    }

    pub fn add_pods(&mut self, cluster: &Kubernetes, list: &Request, topic: &str) {
        self.pods = Some(cluster.pods.subscribe(&cluster.api, list, topic, self.inbox.listener(Seen::Pod)));
    }

    /// Subscribes to the warnings about one object, unless that has been done.
    pub fn add_events(&mut self, cluster: &Kubernetes, job: &JobRef, uid: &str) {
        if let Err(place) = self.events.binary_search_by(|known| known.topic().cmp(uid)) {
            let (list, listener) = (look::warnings(Some(&job.namespace), ""), self.inbox.listener(Seen::Event));
            self.events.insert(place, cluster.events.subscribe(&cluster.api, &list, uid, listener));
        }
    }
}
