//! Observes one job: emits what the watches bring, and the answers to the tracker's questions.

use super::command_ends::CommandEnds;
use super::evictions::Evictions;
use super::idle::{IdleJobs, Woken};
use crate::backend::{Emission, Observer, Step};
use crate::error::{ErrorKind, Result};
use crate::kubernetes::http::{Api, Failure, Retry};
use crate::kubernetes::logs::LogReaders;
use crate::kubernetes::objects::removal;
use crate::kubernetes::objects::{lists, snapshot};
use crate::kubernetes::watch::{ClusterWatches, Scope, Subscriptions};
use crate::model::FollowScope;
use crate::task::until;
use async_trait::async_trait;
use futures::future::{BoxFuture, OptionFuture};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::Instant;
use towline_core::lifecycle::change::{self, Presence, WatchEvent};
use towline_core::status::Kind;
use towline_core::tracker::{JobRef, Observation, Question, Tracker};

/// How long a shared watch gets to bring a job that is newer than its last list.
const WATCH_LAG: Duration = Duration::from_secs(2);
const REFUSAL_PROBE_INTERVAL: Duration = Duration::from_secs(2);
/// After this long a job is not just ending, and makes room for others to wake.
const WAKE_PERMIT_TIME: Duration = Duration::from_secs(3);

/// Times in the API are whole seconds, and a deletion in the second of a pod's end would look like its cause.
const RELEASE_DELAY: Duration = Duration::from_secs(1);

/// What the observers of one cluster's jobs share.
pub struct Observers {
    api: Arc<Api>,
    watches: Arc<ClusterWatches>,
    idle_jobs: IdleJobs,
    evictions: Evictions,
}

impl Observers {
    pub fn new(api: Arc<Api>, watches: Arc<ClusterWatches>) -> Self {
        Self { api, watches, idle_jobs: IdleJobs::default(), evictions: Evictions::default() }
    }

    pub async fn wait_while_idle(&self, job: &JobRef, with_logs: bool, patience: Option<Duration>) -> Box<dyn Send> {
        self.idle_jobs.wait(&self.watches, job, with_logs, patience).await
    }

    pub fn observe(&self, tracker: &Tracker, scope: FollowScope) -> Box<dyn Observer + '_> {
        let logs = LogReaders::new(self.api.clone(), scope);
        if scope.to_end { Box::new(JobObserver::start(self, tracker, logs, scope)) } else { Box::new(logs) }
    }
}

/// What a request is out for. Only one of each is, at a time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum PendingRequest {
    Job,
    Pods,
    /// The second half of `Pods`, for a list that is held back until the watch has caught up.
    PodsAfterWatch,
    Evictions,
    Refusal,
    Release,
}

struct JobObserver<'a> {
    logs: LogReaders,
    /// Made when it is first needed, since few jobs do.
    command_ends: Option<Box<CommandEnds>>,
    /// Its place among the jobs that are waking, and when it gives that up.
    wake_permit: Option<(OwnedSemaphorePermit, Instant)>,
    shared: &'a Observers,
    job: JobRef,
    subscriptions: Subscriptions,
    /// How many of the tracker's pods have their Events subscribed to.
    subscribed_pods: usize,
    requests: FuturesUnordered<BoxFuture<'a, (PendingRequest, Vec<Observation>)>>,
    pending: Vec<PendingRequest>,
    /// When to ask for an object that a list did not have.
    ask_for_job_at: Option<Instant>,
    /// Whether it may delete the job's held pods, which takes their logs.
    releases_pods: bool,
    /// The UIDs of those that it has set out to delete.
    released: HashSet<String>,
}

#[async_trait]
impl Observer for JobObserver<'_> {
    async fn next(&mut self, tracker: &Tracker) -> Result<Emission> {
        let inbox = self.subscriptions.inbox.clone();
        loop {
            tokio::select! {
                () = inbox.filled.notified() => return self.take_events(inbox.take(), tracker).map(Emission::Observations),
                Some((purpose, answer)) = self.requests.next() => {
                    return Ok(Emission::Observations(self.take_answer(purpose, answer, tracker)));
                }
                Some(ended) = OptionFuture::from(self.command_ends.as_mut().map(|ends| ends.next())) => {
                    return Ok(Emission::Observations(vec![ended]));
                }
                batch = self.logs.next_batch() => return Ok(batch),
                () = until(self.wake_permit.as_ref().map(|(_, expiry)| *expiry)) => self.wake_permit = None,
            }
        }
    }

    fn advance(&mut self, step: Step<'_>) -> bool {
        let tracker = step.tracker;
        self.subscribe(tracker);
        self.ask(tracker);
        if tracker.pods_that_may_end_unseen().next().is_some() {
            self.command_ends.get_or_insert_default().cover(&self.shared.api, tracker);
        }
        let has_read_all = self.logs.advance(step) && tracker.is_informed();
        self.release_held_pods(tracker);
        if has_read_all && tracker.result().is_some() {
            self.shared.api.outage.end();
            self.shared.watches.remove_own_job(&self.job.uid);
        }
        // Only a job that is about to end is worth keeping others from waking for.
        if self.wake_permit.is_some() && tracker.has_live_run() {
            self.wake_permit = None;
        }
        has_read_all
    }

    fn outage(&self) -> Option<String> {
        self.shared.api.outage.current()
    }
}

impl<'a> JobObserver<'a> {
    fn start(shared: &'a Observers, tracker: &Tracker, logs: LogReaders, wanted: FollowScope) -> Self {
        let job = tracker.subject().clone();
        let Woken { subscriptions, wake_permit } = shared.idle_jobs.take_over(&job).unwrap_or_else(|| {
            let scope = shared.watches.scope_of(&job);
            Woken { subscriptions: Subscriptions::start(&shared.watches, &job, scope), wake_permit: None }
        });
        let releases_pods = subscriptions.scope == Scope::Own || (wanted.reads_logs() && wanted.index.is_none());
        let mut observer = Self {
            releases_pods,
            released: HashSet::new(),
            shared,
            job,
            subscriptions,
            logs,
            command_ends: None,
            wake_permit: wake_permit.map(|permit| (permit, Instant::now() + WAKE_PERMIT_TIME)),
            requests: FuturesUnordered::new(),
            pending: Vec::new(),
            ask_for_job_at: None,
            subscribed_pods: 0,
        };
        observer.subscribe(tracker);
        observer
    }

    /// Subscribes to whatever has become known: the pods by the Job's selector, Events by each UID.
    fn subscribe(&mut self, tracker: &Tracker) {
        let topic = match (self.job.kind, tracker.meta()) {
            // A Job's pod, followed by itself, is filed under its Job.
            (Kind::Pod, meta) => meta.map(|meta| meta.owner.as_deref().unwrap_or(&meta.uid)),
            (_, meta) => (meta.is_some() || tracker.is_gone()).then_some(self.job.uid.as_str()),
        };
        match topic {
            _ if self.subscriptions.pods.is_some() => {}
            Some(topic) => self.subscriptions.add_pods(&self.shared.watches, &lists::pods_of(tracker), topic),
            None if self.job.kind == Kind::Pod && !tracker.is_informed() => self.fetch_pods(tracker),
            None => {}
        }
        for uid in tracker.pod_uids_since(self.subscribed_pods) {
            self.subscriptions.add_events(&self.shared.watches, &self.job, uid);
        }
        self.subscribed_pods = tracker.pod_count();
    }

    fn take_events(&mut self, events: Vec<WatchEvent>, tracker: &Tracker) -> Result<Vec<Observation>> {
        let news = change::interpret(events, tracker).map_err(|failure| {
            let action = format!("follow job {}, which may still be running", self.job.name);
            self.shared.api.error(&action, failure).with_kind(ErrorKind::Unknown)
        })?;
        if news.doubts_pods {
            self.fetch_pods(tracker);
        }
        match news.presence {
            Some(Presence::Seen) => self.ask_for_job_at = None,
            Some(Presence::Unlisted) => {
                let may_be_new = self.subscriptions.scope != Scope::Single && tracker.meta().is_none();
                let wait = if may_be_new { WATCH_LAG } else { Duration::ZERO };
                self.ask_for_job_at = Some(Instant::now() + wait);
            }
            None => {}
        }
        Ok(news.observations)
    }

    fn take_answer(
        &mut self,
        purpose: PendingRequest,
        observations: Vec<Observation>,
        tracker: &Tracker,
    ) -> Vec<Observation> {
        if let (PendingRequest::Pods, [Observation::Pods(pods, _)], Some(watch)) =
            (purpose, &observations[..], &self.subscriptions.pods)
            && tracker.misses_a_pod(pods)
        {
            self.requests.push(watch.caught_up().map(|()| (PendingRequest::PodsAfterWatch, observations)).boxed());
            return Vec::new();
        }
        let answered = if purpose == PendingRequest::PodsAfterWatch { PendingRequest::Pods } else { purpose };
        self.pending.retain(|pending| *pending != answered);
        observations
    }

    fn ask(&mut self, tracker: &Tracker) {
        let Observers { api, evictions, .. } = self.shared;
        let job = self.job.clone();
        if !tracker.is_gone() && self.ask_for_job_at.is_some_and(|due| due <= Instant::now()) {
            // If it is there after all, the watch does not cover it, and only asking tells of it.
            self.ask_for_job_at = Some(Instant::now() + WATCH_LAG);
            match job.kind {
                Kind::Pod => self.fetch_pods(tracker),
                _ => {
                    let input = (job.clone(), tracker.cluster_id().map(str::to_owned));
                    self.send(PendingRequest::Job, input, move |(job, cluster_id)| async move {
                        Ok(vec![snapshot::job(api, &job, cluster_id.as_deref()).await?])
                    });
                }
            }
        }
        for question in tracker.questions() {
            match question {
                Question::Pods => self.fetch_pods(tracker),
                Question::Evictions(uids) => {
                    self.send(PendingRequest::Evictions, (job.clone(), uids), move |(job, uids)| async move {
                        let mut seen = evictions.observe(api, &job.namespace, &uids).await?;
                        seen.push(Observation::EvictionsChecked(uids));
                        Ok(seen)
                    })
                }
                Question::Refusal => self.send(PendingRequest::Refusal, job.clone(), move |job| async move {
                    tokio::time::sleep(REFUSAL_PROBE_INTERVAL).await;
                    Ok(snapshot::refusal(api, &job).await?.into_iter().collect())
                }),
            }
        }
    }

    /// Deletes the pods that injected containers hold, once their output has been read.
    fn release_held_pods(&mut self, tracker: &Tracker) {
        if !self.releases_pods || self.pending.contains(&PendingRequest::Release) {
            return;
        }
        let mut pods = tracker.pods_to_release();
        pods.retain(|pod| !self.logs.is_reading(&pod.uid) && self.released.insert(pod.uid.clone()));
        if pods.is_empty() {
            return;
        }
        let api = &self.shared.api;
        self.send(PendingRequest::Release, (self.job.namespace.clone(), pods), move |(namespace, pods)| async move {
            tokio::time::sleep(RELEASE_DELAY).await;
            for pod in pods {
                removal::release_pod(api, &namespace, &pod).await?;
            }
            Ok(Vec::new())
        });
    }

    fn fetch_pods(&mut self, tracker: &Tracker) {
        let api = &self.shared.api;
        let input = (lists::pods_of(tracker), tracker.cluster_id().map(str::to_owned));
        self.send(PendingRequest::Pods, input, move |(list, cluster_id)| async move {
            Ok(vec![snapshot::pods(api, &list, cluster_id.as_deref()).await?])
        });
    }

    /// Makes a request until it is answered, however long that takes.
    fn send<Input, Answer>(
        &mut self,
        purpose: PendingRequest,
        input: Input,
        request: impl Fn(Input) -> Answer + Send + 'a,
    ) where
        Input: Clone + Send + 'a,
        Answer: Future<Output = Result<Vec<Observation>, Failure>> + Send,
    {
        if self.pending.contains(&purpose) {
            return;
        }
        self.pending.push(purpose);
        let mut retry = Retry::new(&self.shared.api.outage);
        let answered = async move {
            loop {
                match request(input.clone()).await {
                    Ok(observations) => {
                        retry.succeeded();
                        return (purpose, observations);
                    }
                    Err(failure) => retry.after(&failure).await,
                }
            }
        };
        self.requests.push(answered.boxed());
    }
}
