//! Sends files to each of a job's pods as it waits for them, and fetches from each as its command ends.

use super::through_agent::{self, PodFetch};
use super::{helper, outputs};
use crate::kubernetes::objects::{ClusterClient, agent, lists};
use crate::kubernetes::watch::{ClusterWatches, Inbox};
use crate::task::lock;
use crate::transfer::{FinalStatus, OutputCollector, OutputRequest, TransferPlan, TransferReport, final_status};
use futures::future::{AbortHandle, Abortable, BoxFuture};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;
use tokio::sync::Semaphore;
use towline_core::lifecycle::change::{Change, WatchEvent};
use towline_core::marks::{HOLD_CONTAINER, SETUP_CONTAINER};
use towline_core::status::{JobStatus, Kind};
use towline_core::tracker::JobRef;
use towline_core::view::{ApiPod, Phase, PodView};

const FETCHES_AT_ONCE: usize = 8;
/// How long a command may take to end in a job that its follower has given up on.
const LAST_CALL: Duration = Duration::from_secs(5);

pub struct Files {
    cluster: Arc<ClusterClient>,
    watches: Arc<ClusterWatches>,
    /// Where the outputs of a service's jobs go, by the job's UID.
    output_requests: Mutex<HashMap<String, Weak<OutputRequest>>>,
}

impl Files {
    pub fn new(cluster: Arc<ClusterClient>, watches: Arc<ClusterWatches>) -> Self {
        Self { cluster, watches, output_requests: Mutex::default() }
    }

    /// Has the job's outputs taken to a store, for as long as `request` lives.
    pub fn store_outputs(&self, uid: &str, request: &Arc<OutputRequest>) {
        let mut output_requests = lock(&self.output_requests);
        output_requests.retain(|_, other| other.strong_count() > 0);
        output_requests.insert(uid.to_owned(), Arc::downgrade(request));
    }

    fn output_request(&self, pod: &PodView) -> Option<Arc<OutputRequest>> {
        let job = pod.meta.owner.as_ref().unwrap_or(&pod.meta.uid);
        lock(&self.output_requests).get(job)?.upgrade()
    }

    /// Sends and fetches the job's files, until it has ended and all of them have come.
    pub async fn transfer(&self, job: &JobRef, plan: &TransferPlan, ended: FinalStatus) -> TransferReport {
        let collector = Mutex::new(OutputCollector::new(self.cluster.api.notices.clone()));
        let turns = Semaphore::new(FETCHES_AT_ONCE);
        let transfers = PodTransfers {
            files: self,
            plan,
            retries: self.retries_of(job).await,
            turns: &turns,
            collector: &collector,
            ended,
            started: HashMap::new(),
            agents: HashSet::new(),
            attempts: HashMap::new(),
            running: FuturesUnordered::new(),
        };
        let status = transfers.run(job).await;
        if plan.fetch_target.is_none() {
            return TransferReport::default();
        }
        collector.into_inner().unwrap_or_else(PoisonError::into_inner).close(&status)
    }

    async fn retries_of(&self, job: &JobRef) -> u64 {
        // If the Job cannot be read, any attempt may have another after it.
        let unknown = if job.kind == Kind::Pod { 0 } else { u64::MAX };
        let Ok(Some(object)) = self.cluster.read(job).await else { return unknown };
        let spec = &object["spec"];
        spec["backoffLimitPerIndex"].as_u64().or(spec["backoffLimit"].as_u64()).unwrap_or(unknown)
    }
}

/// The transfers of one job's pods.
struct PodTransfers<'a> {
    files: &'a Files,
    plan: &'a TransferPlan,
    retries: u64,
    turns: &'a Semaphore,
    collector: &'a Mutex<OutputCollector>,
    ended: FinalStatus,
    /// The agents that have been served, by the pod's UID and the container's restarts.
    agents: HashSet<(String, u32)>,
    /// Each transfer that has been started, by the pod's UID and the helper.
    started: HashMap<(String, &'static str), AbortHandle>,
    /// How many attempts of each task have been seen.
    attempts: HashMap<Option<u32>, u64>,
    running: FuturesUnordered<BoxFuture<'a, ()>>,
}

impl<'a> PodTransfers<'a> {
    /// Gives the job's final status.
    async fn run(mut self, job: &JobRef) -> Box<JobStatus> {
        let mut ended = self.ended.clone();
        let Files { cluster, watches, .. } = self.files;
        let own_pods = lists::pods(job, None);
        let list = watches.scope_of(job).list(job, "pods").unwrap_or(own_pods.clone());
        let inbox = Arc::<Inbox>::default();
        let _subscription = watches.subscribe_to_pods(&list, &job.uid, &inbox);
        let mut status = None;
        while status.is_none() || !self.running.is_empty() {
            tokio::select! {
                () = inbox.filled.notified() => self.take_in(inbox.take()),
                Some(()) = self.running.next() => {}
                last = final_status(&mut ended), if status.is_none() => {
                    status = Some(last.unwrap_or_default());
                    // The follower may have had a watch of its own, which was ahead of this one.
                    // If this list fails, the report names the outputs that did not come.
                    let (pods, _) = cluster.api.list::<ApiPod, PodView>(&own_pods, true).await.unwrap_or_default();
                    for pod in &pods {
                        self.see(pod, true);
                    }
                }
            }
        }
        status.unwrap_or_default()
    }

    fn take_in(&mut self, events: Vec<WatchEvent>) {
        for event in events {
            match event {
                WatchEvent::Pod(Change::Applied(pod)) => self.see(&pod, true),
                WatchEvent::Pod(Change::Deleted(pod)) => self.see(&pod, false),
                WatchEvent::Pod(Change::Listed(pods, _)) => {
                    for pod in &pods {
                        self.see(pod, true);
                    }
                }
                _ => {}
            }
        }
    }

    fn see(&mut self, pod: &PodView, is_there: bool) {
        match pod.agent_container() {
            None => self.see_helpers(pod, is_there),
            Some(container) => {
                if is_there && pod.runs_agent() && self.agents.insert((pod.meta.uid.clone(), container.restarts)) {
                    self.serve_agent(pod.clone());
                }
            }
        }
    }

    /// Its sessions end by themselves once the container has.
    fn serve_agent(&mut self, pod: PodView) {
        let Self { files, plan, turns, collector, .. } = *self;
        let notices = &files.cluster.api.notices;
        let agent = agent::of(&files.cluster.api, &pod);
        if let Some(archive) = &plan.input_archive {
            let (agent, pod) = (agent.clone(), pod.clone());
            self.running.push(async move { through_agent::upload(agent, &pod, archive, notices).await }.boxed());
        }
        let mut ended = self.ended.clone();
        let give_up = async move {
            if final_status(&mut ended).await.is_some_and(|status| status.state.is_final()) {
                std::future::pending::<()>().await;
            }
            tokio::time::sleep(LAST_CALL).await;
        };
        if let Some(request) = files.output_request(&pod) {
            let storing = async move { through_agent::store(agent, pod, &request, turns, notices, give_up).await };
            return self.running.push(storing.boxed());
        }
        let Some(target) = &plan.fetch_target else { return };
        let has_retries_left = self.count_attempt(pod.index);
        let fetch = PodFetch { agent, pod, target, collector, turns, notices, has_retries_left };
        self.running.push(fetch.run(give_up).boxed());
    }

    /// Says whether the task has retries left after this attempt.
    fn count_attempt(&mut self, index: Option<u32>) -> bool {
        let attempts = self.attempts.entry(index).or_default();
        *attempts += 1;
        *attempts <= self.retries
    }

    fn see_helpers(&mut self, pod: &PodView, is_there: bool) {
        let has_ended = pod.main_container().is_some_and(|main| main.ending().is_some());
        for (helper, is_due) in [(SETUP_CONTAINER, true), (HOLD_CONTAINER, has_ended)] {
            let key = (pod.meta.uid.clone(), helper);
            let is_over = !is_there || pod.containers.iter().any(|own| own.name == helper && own.ending().is_some());
            match self.started.get(&key) {
                Some(transfer) if is_over => transfer.abort(),
                None if is_there && is_due && pod.runs_helper(helper) => {
                    let transfer =
                        if helper == SETUP_CONTAINER { self.upload(pod.clone()) } else { self.download(pod.clone()) };
                    let Some(transfer) = transfer else { continue };
                    let (handle, registration) = AbortHandle::new_pair();
                    self.started.insert(key, handle);
                    // A transfer is aborted once its helper has ended, which is no failure.
                    self.running.push(Abortable::new(transfer, registration).map(drop).boxed());
                }
                _ => {}
            }
        }
    }

    fn upload(&self, pod: PodView) -> Option<BoxFuture<'a, ()>> {
        let api = &*self.files.cluster.api;
        let archive = self.plan.input_archive.as_ref()?;
        Some(Box::pin(async move {
            if let Err(cause) = helper::upload(api, &pod.meta, archive).await {
                api.notices.warn(format!("cannot send the files to pod {}: {cause}", pod.meta.name));
            }
        }))
    }

    fn download(&mut self, pod: PodView) -> Option<BoxFuture<'a, ()>> {
        let Self { files, turns, collector, .. } = *self;
        let api = &*files.cluster.api;
        if let Some(request) = files.output_request(&pod) {
            return Some(Box::pin(async move {
                let _turn = turns.acquire().await;
                outputs::store(api, &pod, &request).await;
            }));
        }
        let target = self.plan.fetch_target.as_ref()?;
        let is_last = !self.count_attempt(pod.index) || pod.phase == Phase::Succeeded;
        Some(Box::pin(async move {
            let _turn = turns.acquire().await;
            outputs::fetch(api, &pod, target, collector, is_last).await;
        }))
    }
}
