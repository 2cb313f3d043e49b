//! Follows one job: feeds the tracker from the watches, and answers its questions.

use super::logs::Logs;
use super::request::{self, Failure, Request};
use super::retry::Retry;
use super::watch::{Change, Subscription};
use super::{Kubernetes, look};
use crate::error::{ErrorKind, Result};
use crate::recorder::Recorder;
use crate::task::lock;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use std::collections::HashMap;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::{Instant, MissedTickBehavior};
use towline_core::marks;
use towline_core::status::Kind;
use towline_core::tracker::{JobRef, Observation, Question, Tracker};
use towline_core::view::{EventView, JobView, PodView};

/// How long a shared watch gets to bring a job that is newer than its last list.
const WATCH_LAG: Duration = Duration::from_secs(2);
const REFUSAL_PROBE_INTERVAL: Duration = Duration::from_secs(2);

enum Seen {
    Job(Change<JobView>),
    Pod(Change<PodView>),
    Event(Change<EventView>),
}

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
    /// Whether the job is in the watches that all of this process's jobs share.
    is_own: bool,
    sender: mpsc::UnboundedSender<Seen>,
    _job_watch: Option<Subscription<JobView>>,
    pod_watch: Option<Subscription<PodView>>,
    event_watches: HashMap<String, Subscription<EventView>>,
    errands: FuturesUnordered<BoxFuture<'a, (Errand, Vec<Observation>)>>,
    out: Vec<Errand>,
    /// When to ask for an object that a list did not have.
    missing_since: Option<Instant>,
}

/// Records the job as it is now, which the tracker has been shown.
pub async fn to_present(cluster: &Kubernetes, recorder: &mut Recorder, with_logs: bool) -> Result<()> {
    let mut logs = Logs::new(cluster.api.clone(), with_logs, false);
    recorder.commit().await;
    while !logs.advance(recorder) {
        logs.receive(recorder).await.map_err(|failure| cluster.api.error("read the job's output", failure))?;
        recorder.heartbeat();
    }
    if recorder.tracker.result().is_some() {
        logs.report_unread(recorder);
        recorder.complete().await;
    }
    Ok(())
}

pub async fn to_end(cluster: &Kubernetes, recorder: &mut Recorder, with_logs: bool) -> Result<()> {
    let (sender, mut seen) = mpsc::unbounded_channel();
    let mut follower = Follower::new(cluster, recorder.tracker.subject().clone(), sender);
    let mut logs = Logs::new(cluster.api.clone(), with_logs, true);
    let mut tick = tokio::time::interval(Duration::from_secs(1).min(cluster.api.timeouts.stall / 3));
    tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
    follower.subscribe(&recorder.tracker);
    loop {
        tokio::select! {
            Some(first) = seen.recv() => {
                for change in std::iter::once(first).chain(std::iter::from_fn(|| seen.try_recv().ok())) {
                    follower.take_in(change, &mut recorder.tracker)?;
                }
            }
            Some((errand, observations)) = follower.errands.next() => follower.take_answer(errand, observations, &mut recorder.tracker),
            batch = logs.next_batch() => {
                if !logs.record(batch, recorder).await.unwrap_or(true) {
                    continue;
                }
            }
            _ = tick.tick() => {
                recorder.heartbeat();
                recorder.update_writer(|writer| writer.outage = cluster.api.outage.current());
            }
        }
        follower.subscribe(&recorder.tracker);
        recorder.commit().await;
        follower.ask(&recorder.tracker);
        if recorder.tracker.is_informed() && logs.advance(recorder) && recorder.tracker.result().is_some() {
            cluster.api.outage.end();
            logs.report_unread(recorder);
            recorder.complete().await;
            return Ok(());
        }
    }
}

impl<'a> Follower<'a> {
    fn new(cluster: &'a Kubernetes, job: JobRef, sender: mpsc::UnboundedSender<Seen>) -> Self {
        let is_own = lock(&cluster.own_jobs).contains(&job.uid);
        let list = if is_own { own_list(&job, "jobs") } else { look::named(&job) };
        let job_watch = (job.kind == Kind::Job)
            .then(|| cluster.jobs.subscribe(&cluster.api, &list, &job.uid, listener(&sender, Seen::Job)));
        let (errands, out, event_watches) = Default::default();
        Self {
            cluster,
            job,
            is_own,
            sender,
            _job_watch: job_watch,
            pod_watch: None,
            event_watches,
            errands,
            out,
            missing_since: None,
        }
    }

    /// Subscribes to whatever has become known: the pods by the Job's selector, Events by each UID.
    fn subscribe(&mut self, tracker: &Tracker) {
        let Kubernetes { api, pods, events, .. } = self.cluster;
        let topic = match (self.job.kind, tracker.meta()) {
            // A Job's pod, followed by itself, is filed under its Job.
            (Kind::Pod, Some(meta)) => Some(meta.owner.as_deref().unwrap_or(&meta.uid)),
            (Kind::Pod, None) => self.is_own.then_some(self.job.uid.as_str()),
            (_, meta) => (self.is_own || meta.is_some() || tracker.is_gone()).then_some(self.job.uid.as_str()),
        };
        match topic.filter(|_| self.pod_watch.is_none()) {
            Some(topic) => {
                let list = if self.is_own { own_list(&self.job, "pods") } else { look::pods_of(tracker) };
                self.pod_watch = Some(pods.subscribe(api, &list, topic, listener(&self.sender, Seen::Pod)));
            }
            None if self.job.kind == Kind::Pod && self.pod_watch.is_none() && !tracker.is_informed() => {
                self.fetch_pods(tracker)
            }
            None => {}
        }
        let list = look::warnings(Some(&self.job.namespace), "");
        for uid in tracker.pod_uids().chain([self.job.uid.as_str()]) {
            if !self.event_watches.contains_key(uid) {
                self.event_watches
                    .insert(uid.to_owned(), events.subscribe(api, &list, uid, listener(&self.sender, Seen::Event)));
            }
        }
    }

    fn take_in(&mut self, seen: Seen, tracker: &mut Tracker) -> Result<()> {
        let is_bare = self.job.kind == Kind::Pod;
        let observations = match seen {
            Seen::Job(Change::Applied(job)) => vec![Observation::Job(job)],
            Seen::Job(Change::Deleted(job)) => vec![Observation::JobDeleted(job)],
            Seen::Job(Change::Listed(jobs, _)) if jobs.is_empty() => {
                self.doubt(tracker);
                Vec::new()
            }
            Seen::Job(Change::Listed(jobs, _)) => jobs.into_iter().map(Observation::Job).collect(),
            Seen::Pod(Change::Listed(pods, _)) if pods.is_empty() && is_bare => {
                self.doubt(tracker);
                Vec::new()
            }
            Seen::Pod(Change::Listed(pods, version)) => vec![Observation::Pods(pods, version)],
            Seen::Pod(Change::Applied(pod)) if is_bare && !tracker.is_informed() => {
                vec![Observation::Pods(vec![pod], None)]
            }
            Seen::Pod(Change::Applied(pod)) => vec![Observation::Pod(pod)],
            Seen::Pod(Change::Deleted(pod)) => vec![Observation::PodDeleted(pod)],
            Seen::Event(Change::Applied(event)) => vec![Observation::Warning(event)],
            Seen::Event(Change::Listed(events, _)) => events.into_iter().map(Observation::Warning).collect(),
            Seen::Event(Change::Deleted(_)) => Vec::new(),
            Seen::Event(Change::Forbidden(_)) => vec![Observation::EventsForbidden],
            Seen::Job(Change::Forbidden(failure)) | Seen::Pod(Change::Forbidden(failure)) => {
                let action = format!("follow job {}, which may still be running", self.job.name);
                return Err(self.cluster.api.error(&action, failure).with_kind(ErrorKind::Unknown));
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
        if let (Errand::Pods, [Observation::Pods(pods, _)], Some(watch)) = (errand, &observations[..], &self.pod_watch)
            && tracker.misses_a_pod(pods)
        {
            return self.errands.push(watch.caught_up().map(|()| (Errand::PodsAfterWatch, observations)).boxed());
        }
        self.out.retain(|out| *out != if errand == Errand::PodsAfterWatch { Errand::Pods } else { errand });
        observations.into_iter().for_each(|observation| tracker.observe(observation));
    }

    /// A list lacks the job. It may be older than the job, or the job may have lost a label.
    fn doubt(&mut self, tracker: &Tracker) {
        let may_be_new = self.is_own && tracker.meta().is_none();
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
                        let mut seen =
                            cluster.observe_warnings(&look::warnings(Some(&job.namespace), ",reason=Evicted")).await?;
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

fn own_list(job: &JobRef, plural: &str) -> Request {
    Request::get(request::collection(Some(&job.namespace), plural))
        .with("labelSelector", format!("{}={}", marks::RUNNER, crate::plan::runner()))
}

fn listener<T>(
    sender: &mpsc::UnboundedSender<Seen>,
    wrap: fn(Change<T>) -> Seen,
) -> impl Fn(Change<T>) + Send + Sync + use<T> {
    let sender = sender.clone();
    move |change| drop(sender.send(wrap(change)))
}
