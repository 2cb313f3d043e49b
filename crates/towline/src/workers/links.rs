//! A dealer's links to its workers, and what state each is in.

use super::durability::Durability;
use super::job::DealtJob;
use super::link::{Link, LinkNews, Preparation};
use crate::agent::{Agent, WorkSession};
use crate::task::Task;
use std::collections::HashMap;
use std::sync::Arc;
use tokio::sync::mpsc;
use towline_core::dealing::{WorkerId, WorkerPod};
use towline_core::view::PodView;
use towline_protocol::work::Order;

/// A slow store holds the workers back once this many batches of events wait.
const QUEUED_NEWS: usize = 16;

/// A warm pod that has taken a run.
pub struct Claim {
    pub pod: PodView,
    pub agent: Agent,
    pub session: WorkSession,
}

pub struct Linked {
    pub pod: WorkerPod,
    /// Its index in its Job.
    pub index: Option<u32>,
    pub agent: Agent,
    pub worker: Option<WorkerId>,
    orders: Option<mpsc::UnboundedSender<Order>>,
    /// Where the events end that were there when its session began; none once they have come, or are not going to.
    pub backlog_end: Option<u64>,
    is_alive: bool,
    _task: Task,
}

impl Linked {
    pub fn send(&self, order: Order) {
        if let Some(orders) = &self.orders {
            // Its session has ended then, and the next one is given the order again.
            orders.send(order).ok();
        }
    }
}

pub struct Links {
    by_uid: HashMap<Arc<str>, Linked>,
    by_worker: HashMap<WorkerId, Arc<str>>,
    preparation: Option<Preparation>,
    durability: Option<Durability>,
    sender: mpsc::Sender<(Arc<str>, LinkNews)>,
    pub news: mpsc::Receiver<(Arc<str>, LinkNews)>,
}

fn worker_pod(pod: &PodView) -> WorkerPod {
    let container = pod.agent_container();
    WorkerPod {
        uid: pod.meta.uid.clone(),
        name: pod.meta.name.clone(),
        node: pod.node.clone(),
        container: container.map(|container| container.name.clone()).unwrap_or_default(),
        memory_limit: container.and_then(|container| container.memory_limit.clone()),
    }
}

impl Links {
    pub fn new(preparation: Option<Preparation>, durability: Option<Durability>) -> Self {
        let (sender, news) = mpsc::channel(QUEUED_NEWS);
        Self { by_uid: HashMap::new(), by_worker: HashMap::new(), preparation, durability, sender, news }
    }

    pub fn has(&self, uid: &str) -> bool {
        self.by_uid.contains_key(uid)
    }

    /// `position` is how far the worker's events have been taken in, if it has joined.
    pub fn open(&mut self, job: &DealtJob, pod: &PodView, position: Option<u64>, has_had_work: bool) {
        // Sending the files again would undo what a command has done to them.
        let preparation = self.preparation.clone().filter(|_| !has_had_work);
        self.add(job, pod, job.cluster.worker(pod), (position, preparation), None);
    }

    pub fn adopt(&mut self, job: &DealtJob, Claim { pod, agent, session }: Claim) {
        self.add(job, &pod, agent, (None, self.preparation.clone()), Some(session));
    }

    fn add(
        &mut self,
        job: &DealtJob,
        pod: &PodView,
        agent: Agent,
        (position, preparation): (Option<u64>, Option<Preparation>),
        session: Option<WorkSession>,
    ) {
        let uid: Arc<str> = pod.meta.uid.as_str().into();
        let link = Link {
            agent: agent.clone(),
            job: job.reference.uid.clone(),
            pod: uid.clone(),
            position,
            preparation,
            news: self.sender.clone(),
            notices: job.settings.notices.clone(),
            durability: self.durability.clone(),
        };
        let linked = Linked {
            pod: worker_pod(pod),
            index: pod.index,
            agent,
            worker: None,
            orders: None,
            backlog_end: Some(u64::MAX),
            is_alive: true,
            _task: Task::spawn(link.run(session)),
        };
        self.by_uid.insert(uid, linked);
    }

    pub fn remove(&mut self, uid: &str) {
        self.by_uid.remove(uid);
    }

    /// Notes what the news says of its link, and gives that. None if its pod has ended since.
    pub fn note(&mut self, uid: &str, news: &LinkNews) -> Option<&Linked> {
        let link = self.by_uid.get_mut(uid)?;
        match news {
            LinkNews::Opened(backlog, orders) => {
                link.orders = Some(orders.clone());
                link.backlog_end = (backlog.start < backlog.end).then_some(backlog.end);
            }
            LinkNews::Events(_, position) => link.backlog_end = link.backlog_end.filter(|end| end > position),
            LinkNews::Trouble(_) => link.backlog_end = None,
            LinkNews::Over | LinkNews::Gone => {
                (link.orders, link.backlog_end, link.is_alive) = (None, None, false);
            }
            LinkNews::Ready(_) | LinkNews::Unprepared(_) => {}
        }
        Some(link)
    }

    pub fn name_worker(&mut self, uid: Arc<str>, worker: WorkerId) {
        self.by_uid.entry(uid.clone()).and_modify(|link| link.worker = Some(worker));
        self.by_worker.insert(worker, uid);
    }

    pub fn of_worker(&self, worker: WorkerId) -> Option<&Linked> {
        self.by_uid.get(self.by_worker.get(&worker)?)
    }

    pub fn send_to_all(&self, order: &Order) {
        self.by_uid.values().for_each(|link| link.send(order.clone()));
    }

    pub fn have_caught_up(&self) -> bool {
        self.by_uid.values().all(|link| link.backlog_end.is_none())
    }

    pub fn is_any_alive(&self) -> bool {
        self.by_uid.values().any(|link| link.is_alive)
    }
}
