//! Follows one job: feeds the tracker from the watches, and answers its questions.

use super::logs::Logs;
use super::request::Failure;
use super::retry::Retry;
use super::watch::Change;
use super::watching::{Scope, Seen, Watching};
use super::{Kubernetes, look};
use crate::backend::Reach;
use crate::error::{ErrorKind, Result};
use crate::recorder::Recorder;
use crate::task::{lock, until};
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use std::sync::{Arc, LazyLock};
use std::time::Duration;
use tokio::time::{Instant, MissedTickBehavior};
use towline_core::status::Kind;
use towline_core::tracker::{JobRef, Observation, Question, Tracker};

/// How long a shared watch gets to bring a job that is newer than its last list.
const WATCH_LAG: Duration = Duration::from_secs(2);
const REFUSAL_PROBE_INTERVAL: Duration = Duration::from_secs(2);
/// A step looks at every pod, so for each it is followed by this much rest, in which changes gather.
const REST_FOR_A_POD: Duration = Duration::from_millis(2);
const LONGEST_REST: Duration = Duration::from_secs(1);
const FEW_PODS: usize = 32;
/// How long the output of many pods gathers for one frame.
const FRAME_INTERVAL: Duration = Duration::from_millis(100);
/// Only the clock has moved, which among many pods or jobs is not worth a look every second.
const IDLE_STEP: Duration = Duration::from_secs(5);
/// After this long a job is not just ending, and makes room for others to leave the lobby.
const DOORWAY_TIME: Duration = Duration::from_secs(3);

/// What a request is out for. Only one of each is, at a time.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Errand {
    Job,
    Pods,
    /// The second half of `Pods`, for a list that is held back until the watch has caught up.
    PodsAfterWatch,
    Evictions,
    Refusal,
}

struct Follower<'a> {
    cluster: &'a Kubernetes,
    job: JobRef,
    watching: Watching,
    errands: FuturesUnordered<BoxFuture<'a, (Errand, Vec<Observation>)>>,
    out: Vec<Errand>,
    /// When to ask for an object that a list did not have.
    missing_since: Option<Instant>,
}

/// Records the job as it is now, which the tracker has been shown.
pub async fn to_present(cluster: &Kubernetes, recorder: &mut Recorder, reach: Reach) -> Result<()> {
    let mut logs = Logs::new(cluster.api.clone(), reach);
    recorder.commit().await;
    while !logs.advance(recorder) {
        let unread = |failure| cluster.api.error("read the job's output", failure);
        while !logs.receive(recorder).await.map_err(unread)? {
            recorder.heartbeat();
        }
    }
    if recorder.tracker.result().is_some() {
        logs.report_unread(recorder);
        recorder.complete().await;
    }
    Ok(())
}

pub async fn to_end(cluster: &Kubernetes, recorder: &mut Recorder, reach: Reach) -> Result<()> {
    let job = recorder.tracker.subject().clone();
    let (watching, mut doorway) = cluster
        .lobby
        .take_over(&job)
        .unwrap_or_else(|| (Watching::start(cluster, &job, Scope::of(cluster, &job)), None));
    let (inbox, (errands, out)) = (watching.inbox.clone(), Default::default());
    let mut follower = Follower { cluster, job, watching, errands, out, missing_since: None };
    let mut logs = Logs::new(cluster.api.clone(), reach);
    // All followers tick together, so that the process wakes once for them all.
    static FIRST_TICK: LazyLock<Instant> = LazyLock::new(Instant::now);
    let mut tick = tokio::time::interval_at(*FIRST_TICK, Duration::from_secs(1).min(cluster.api.timeouts.stall / 3));
    tick.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let (start, mut rested, mut step_at, mut flush_at) = (Instant::now(), Instant::now(), None, None);
    follower.subscribe(&recorder.tracker);
    loop {
        tokio::select! {
            () = inbox.filled.notified() => {
                inbox.take().into_iter().try_for_each(|change| follower.take_in(change, &mut recorder.tracker))?;
            }
            Some((errand, observations)) = follower.errands.next() => follower.take_answer(errand, observations, &mut recorder.tracker),
            batch = logs.next_batch() => {
                if !logs.record(batch, recorder).await.unwrap_or(true) {
                    flush_at = (recorder.unflushed_output() > 0).then(|| flush_at.unwrap_or(Instant::now() + FRAME_INTERVAL));
                    continue;
                }
            }
            () = until(flush_at) => {
                flush_at = None;
                recorder.flush().await;
                continue;
            }
            () = until(step_at) => {}
            _ = tick.tick() => {
                recorder.heartbeat();
                recorder.update_writer(|writer| writer.outage = cluster.api.outage.current());
                doorway.take_if(|_| start.elapsed() >= DOORWAY_TIME);
                let is_crowded = recorder.tracker.pod_count().max(lock(&cluster.own_jobs).len()) > FEW_PODS;
                if is_crowded && rested.elapsed() < IDLE_STEP {
                    continue;
                }
            }
        }
        step_at = Some(rested).filter(|rested| *rested > Instant::now());
        if step_at.is_some() {
            continue;
        }
        follower.subscribe(&recorder.tracker);
        recorder.commit().await;
        follower.ask(&recorder.tracker);
        if recorder.tracker.is_informed() && logs.advance(recorder) && recorder.tracker.result().is_some() {
            cluster.api.outage.end();
            logs.report_unread(recorder);
            recorder.complete().await;
            lock(&cluster.own_jobs).remove(&follower.job.uid);
            return Ok(());
        }
        // Only a job that is about to end is worth keeping others in the lobby for.
        doorway.take_if(|_| recorder.tracker.runs().any(|run| !run.is_over));
        let pods = recorder.tracker.pod_count().saturating_sub(FEW_PODS);
        rested = Instant::now() + REST_FOR_A_POD.saturating_mul(pods as u32).min(LONGEST_REST);
    }
}

impl<'a> Follower<'a> {
    /// Subscribes to whatever has become known: the pods by the Job's selector, Events by each UID.
    fn subscribe(&mut self, tracker: &Tracker) {
        let topic = match (self.job.kind, tracker.meta()) {
            // A Job's pod, followed by itself, is filed under its Job.
            (Kind::Pod, meta) => meta.map(|meta| meta.owner.as_deref().unwrap_or(&meta.uid)),
            (_, meta) => (meta.is_some() || tracker.is_gone()).then_some(self.job.uid.as_str()),
        };
        match topic {
            _ if self.watching.pods.is_some() => {}
            Some(topic) => self.watching.add_pods(self.cluster, &look::pods_of(tracker), topic),
            None if self.job.kind == Kind::Pod && !tracker.is_informed() => self.fetch_pods(tracker),
            None => {}
        }
        tracker.pod_uids().for_each(|uid| self.watching.add_events(self.cluster, &self.job, uid));
    }

    fn take_in(&mut self, seen: Seen, tracker: &mut Tracker) -> Result<()> {
        fn owned<T: Clone>(views: Vec<Arc<T>>) -> impl Iterator<Item = T> {
            views.into_iter().map(Arc::unwrap_or_clone)
        }
        let is_bare = self.job.kind == Kind::Pod;
        let observations = match seen {
            Seen::Job(Change::Applied(job)) => vec![Observation::Job(Arc::unwrap_or_clone(job))],
            Seen::Job(Change::Deleted(job)) => vec![Observation::JobDeleted(Arc::unwrap_or_clone(job))],
            Seen::Job(Change::Listed(jobs, _)) if jobs.is_empty() => {
                self.doubt(tracker);
                Vec::new()
            }
            Seen::Job(Change::Listed(jobs, _)) => owned(jobs).map(Observation::Job).collect(),
            Seen::Pod(Change::Listed(pods, _)) if pods.is_empty() && is_bare => {
                self.doubt(tracker);
                Vec::new()
            }
            Seen::Pod(Change::Listed(pods, version)) => vec![Observation::Pods(owned(pods).collect(), version)],
            Seen::Pod(Change::Applied(pod)) if is_bare && !tracker.is_informed() => {
                vec![Observation::Pods(vec![Arc::unwrap_or_clone(pod)], None)]
            }
            Seen::Pod(Change::Applied(pod)) => vec![Observation::Pod(Arc::unwrap_or_clone(pod))],
            Seen::Pod(Change::Deleted(pod)) => vec![Observation::PodDeleted(Arc::unwrap_or_clone(pod))],
            Seen::Event(Change::Applied(event)) => vec![Observation::Warning(Arc::unwrap_or_clone(event))],
            Seen::Event(Change::Listed(events, _)) => owned(events).map(Observation::Warning).collect(),
            Seen::Event(Change::Deleted(_)) => Vec::new(),
            Seen::Event(Change::Forbidden(_)) => vec![Observation::EventsForbidden],
            Seen::Job(Change::Forbidden(failure)) | Seen::Pod(Change::Forbidden(failure)) => {
                let action = format!("follow job {}, which may still be running", self.job.name);
                return Err(self.cluster.api.error(&action, *failure).with_kind(ErrorKind::Unknown));
            }
        };
        if observations.iter().any(|seen| {
            matches!(seen, Observation::Job(_))
                || (is_bare && matches!(seen, Observation::Pods(..) | Observation::Pod(_)))
        }) {
            self.missing_since = None;
        }
        observations.into_iter().for_each(|observation| tracker.observe(observation));
        Ok(())
    }

    fn take_answer(&mut self, errand: Errand, observations: Vec<Observation>, tracker: &mut Tracker) {
        if let (Errand::Pods, [Observation::Pods(pods, _)], Some(watch)) =
            (errand, &observations[..], &self.watching.pods)
            && tracker.misses_a_pod(pods)
        {
            return self.errands.push(watch.caught_up().map(|()| (Errand::PodsAfterWatch, observations)).boxed());
        }
        self.out.retain(|out| *out != if errand == Errand::PodsAfterWatch { Errand::Pods } else { errand });
        observations.into_iter().for_each(|observation| tracker.observe(observation));
    }

    /// A list lacks the job. It may be older than the job, or the job may have lost a label.
    fn doubt(&mut self, tracker: &Tracker) {
        let may_be_new = self.watching.scope != Scope::Single && tracker.meta().is_none();
        self.missing_since = Some(if may_be_new { Instant::now() + WATCH_LAG } else { Instant::now() });
    }

    fn ask(&mut self, tracker: &Tracker) {
        let (cluster, job) = (self.cluster, self.job.clone());
        if !tracker.is_gone() && self.missing_since.is_some_and(|due| due <= Instant::now()) {
            // If it is there after all, the watch does not cover it, and only asking tells of it.
            self.missing_since = Some(Instant::now() + WATCH_LAG);
            match job.kind {
                Kind::Pod => self.fetch_pods(tracker),
                _ => {
                    self.send(
                        Errand::Job,
                        job.clone(),
                        move |job| async move { Ok(vec![cluster.observe_job(&job).await?]) },
                    )
                }
            }
        }
        for question in tracker.questions() {
            match question {
                Question::Pods => self.fetch_pods(tracker),
                Question::Evictions(uids) => {
                    self.send(Errand::Evictions, (job.clone(), uids), move |(job, uids)| async move {
                        let mut seen = cluster.observe_evictions(&job.namespace, &uids).await?;
                        seen.push(Observation::EvictionsChecked(uids));
                        Ok(seen)
                    })
                }
                Question::Refusal => self.send(Errand::Refusal, job.clone(), move |job| async move {
                    tokio::time::sleep(REFUSAL_PROBE_INTERVAL).await;
                    Ok(cluster.observe_refusal(&job).await?.into_iter().collect())
                }),
            }
        }
    }

    fn fetch_pods(&mut self, tracker: &Tracker) {
        let cluster = self.cluster;
        self.send(Errand::Pods, look::pods_of(tracker), move |list| async move {
            Ok(vec![cluster.observe_pods(&list).await?])
        });
    }

    /// Makes a request until it is answered, however long that takes.
    fn send<Input, Answer>(&mut self, errand: Errand, input: Input, request: impl Fn(Input) -> Answer + Send + 'a)
    where
        Input: Clone + Send + 'a,
        Answer: Future<Output = Result<Vec<Observation>, Failure>> + Send,
    {
        if self.out.contains(&errand) {
            return;
        }
        self.out.push(errand);
        let mut retry = Retry::new(&self.cluster.api.outage);
        let answered = async move {
            loop {
                match request(input.clone()).await {
                    Ok(observations) => {
                        retry.succeeded();
                        return (errand, observations);
                    }
                    Err(failure) => retry.after(&failure).await,
                }
            }
        };
        self.errands.push(answered.boxed());
    }
}
