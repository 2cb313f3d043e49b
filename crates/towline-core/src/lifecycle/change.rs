//! What watches bring, and what that tells a tracker.

use super::failure::Failure;
use crate::status::Kind;
use crate::tracker::{Observation, Tracker};
use crate::view::{EventView, JobView, PodView};
use std::sync::Arc;

/// A change to the watched objects of one kind that concern one job.
#[derive(Debug, Clone)]
pub enum Change<T> {
    /// The object was created or changed.
    Applied(Arc<T>),
    /// The object was deleted.
    Deleted(Arc<T>),
    /// All of the objects as of a resource version, which may be from before the subscription.
    Listed(Vec<Arc<T>>, Option<u64>),
    /// The objects have never been allowed to be listed.
    Forbidden(Box<Failure>),
}

/// A change from any of a job's watches.
#[derive(Debug, Clone)]
pub enum WatchEvent {
    /// From the watch of Jobs.
    Job(Change<JobView>),
    /// From the watch of pods.
    Pod(Change<PodView>),
    /// From the watch of Events that are warnings.
    Warning(Change<EventView>),
}

/// What a watch says about the Job, or the bare Pod, itself.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Presence {
    /// It is there.
    Seen,
    /// A list lacks it. The list may be older than the job, or the job may have lost a label, so ask for it.
    Unlisted,
}

/// What some [`WatchEvent`]s come to.
#[derive(Debug, Default)]
pub struct News {
    /// What to show the tracker, in order.
    pub observations: Vec<Observation>,
    /// Their last word on the job itself.
    pub presence: Option<Presence>,
    /// Whether a list lacked a running pod. It may be another cluster's, so ask the job's own.
    pub doubts_pods: bool,
}

/// Puts events into the tracker's terms. It fails if the job or its pods may not be listed.
pub fn interpret(events: Vec<WatchEvent>, tracker: &Tracker) -> Result<News, Failure> {
    let mut news = News::default();
    for event in events {
        match event {
            WatchEvent::Job(change) => news.add_job(change)?,
            WatchEvent::Pod(change) => news.add_pod(change, tracker)?,
            WatchEvent::Warning(change) => news.add_warning(change),
        }
    }
    Ok(news)
}

fn owned<T: Clone>(views: Vec<Arc<T>>) -> impl Iterator<Item = T> {
    views.into_iter().map(Arc::unwrap_or_clone)
}

impl News {
    fn add_job(&mut self, change: Change<JobView>) -> Result<(), Failure> {
        match change {
            Change::Forbidden(failure) => return Err(*failure),
            Change::Deleted(job) => self.observations.push(Observation::JobDeleted(Arc::unwrap_or_clone(job))),
            Change::Applied(job) => {
                self.observations.push(Observation::Job(Arc::unwrap_or_clone(job)));
                self.presence = Some(Presence::Seen);
            }
            Change::Listed(jobs, _) => {
                self.presence = Some(if jobs.is_empty() { Presence::Unlisted } else { Presence::Seen });
                self.observations.extend(owned(jobs).map(Observation::Job));
            }
        }
        Ok(())
    }

    fn add_pod(&mut self, change: Change<PodView>, tracker: &Tracker) -> Result<(), Failure> {
        let is_bare = tracker.subject().kind == Kind::Pod;
        let observation = match change {
            Change::Forbidden(failure) => return Err(*failure),
            Change::Listed(pods, _) if pods.is_empty() && is_bare => {
                self.presence = Some(Presence::Unlisted);
                return Ok(());
            }
            Change::Listed(pods, version) => {
                let pods: Vec<_> = owned(pods).collect();
                if tracker.cluster_id().is_some() && tracker.misses_an_active_pod(&pods) {
                    self.doubts_pods = true;
                    self.observations.extend(pods.into_iter().map(Observation::Pod));
                    return Ok(());
                }
                Observation::Pods(pods, version)
            }
            // A bare Pod is all the pods that there are, and the tracker waits for a list.
            Change::Applied(pod) if is_bare && !tracker.is_informed() && !self.has_pod_list() => {
                Observation::Pods(vec![Arc::unwrap_or_clone(pod)], None)
            }
            Change::Applied(pod) => Observation::Pod(Arc::unwrap_or_clone(pod)),
            Change::Deleted(pod) => Observation::PodDeleted(Arc::unwrap_or_clone(pod)),
        };
        if is_bare && !matches!(observation, Observation::PodDeleted(_)) {
            self.presence = Some(Presence::Seen);
        }
        self.observations.push(observation);
        Ok(())
    }

    fn has_pod_list(&self) -> bool {
        self.observations.iter().any(|observation| matches!(observation, Observation::Pods(..)))
    }

    fn add_warning(&mut self, change: Change<EventView>) {
        match change {
            Change::Applied(event) => self.observations.push(Observation::Warning(Arc::unwrap_or_clone(event))),
            Change::Listed(events, _) => self.observations.extend(owned(events).map(Observation::Warning)),
            Change::Deleted(_) => {}
            Change::Forbidden(_) => self.observations.push(Observation::EventsForbidden),
        }
    }
}
