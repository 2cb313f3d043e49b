//! The one state machine that decides what is true of a job.
//!
//! It is level-triggered: observations only replace what is known, and [`Tracker::step`] derives
//! everything from that. So a live watch, a relist and a restart take the same path.

mod announce;
mod ending;
mod outcome;
mod pod;
mod report;
mod runs;
mod tasks;
mod waiting;

pub use runs::Run;

use crate::event::Event;
use crate::status::{JobStatus, Kind, Notice, Report, Transition};
use crate::view::{EventView, JobView, Meta, PodView};
use jiff::Timestamp;
use pod::PodMemo;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// Which job, on which cluster.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct JobRef {
    /// The cluster's name.
    pub cluster: String,
    /// The cluster's region.
    pub region: Option<String>,
    /// The namespace.
    pub namespace: String,
    /// Whether it is a Job or a Pod.
    pub kind: Kind,
    /// The name.
    pub name: String,
    /// The UID; for a job of a service, its id there.
    pub uid: String,
}

impl From<&JobStatus> for JobRef {
    fn from(status: &JobStatus) -> Self {
        let JobStatus { cluster, region, namespace, kind, name, uid, id, .. } = status;
        let uid = if id.is_empty() { uid } else { id };
        let (cluster, region, namespace) = (cluster.clone(), region.clone(), namespace.clone());
        Self { cluster, region, namespace, kind: *kind, name: name.clone(), uid: uid.clone() }
    }
}

/// Something that the backend has seen. "Could not ask" is never one.
#[derive(Debug, Clone)]
pub enum Observation {
    /// The Job as it is.
    Job(JobView),
    /// The Job as it was when it was deleted.
    JobDeleted(JobView),
    /// The cluster answered that the Job is not there.
    JobMissing,
    /// A pod as it is.
    Pod(PodView),
    /// A pod as it was when it was deleted.
    PodDeleted(PodView),
    /// All the pods that there are, as of a resource version.
    Pods(Vec<PodView>, Option<u64>),
    /// A warning about the Job or one of its pods.
    Warning(EventView),
    /// The Events of evictions have been read since these pods ended.
    EvictionsChecked(Vec<String>),
    /// Events may not be read.
    EventsForbidden,
}

/// Something that the tracker needs to know before it can decide.
#[derive(Debug, Clone, PartialEq)]
pub enum Question {
    /// Answer with [`Observation::Pods`], freshly listed.
    Pods,
    /// Answer with the Events of evictions, then [`Observation::EvictionsChecked`].
    Evictions(Vec<String>),
    /// Try to create the Job's pod as a dry run, and answer a refusal with a `FailedCreate` warning.
    Refusal,
}

/// Whether an object is still in the cluster.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
enum Presence {
    #[default]
    Present,
    /// Its deletion was seen, with its last state.
    Deleted,
    /// It went unseen.
    Missing,
}

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
struct JobMemo {
    view: Option<JobView>,
    presence: Presence,
    /// The latest refusal to create a pod.
    refusal: Option<EventView>,
    history: Vec<Transition>,
    last_event: Option<String>,
    /// Once set, it never changes.
    result: Option<JobStatus>,
}

/// What a step brought to light.
#[derive(Debug, Default)]
pub struct Changes {
    /// Lifecycle events, in order.
    pub events: Vec<Event>,
    /// Things to tell the user.
    pub notices: Vec<Notice>,
    /// The job's status, if it has changed.
    pub report: Option<Report>,
    skips_events: bool,
}

/// Follows one job from observations of it.
#[derive(Debug, Clone, Default)]
pub struct Tracker {
    subject: JobRef,
    job: JobMemo,
    /// In order of creation.
    pods: Vec<PodMemo>,
    pods_listed: bool,
    /// Whether the pods were listed after the Job was seen to end or go.
    pods_confirmed: bool,
    gone_since: Option<Timestamp>,
    suspects_orphans: bool,
    events_forbidden: bool,
    saved_job: Option<JobMemo>,
    reported: Option<Report>,
    remembered: Option<JobStatus>,
}

impl Tracker {
    /// A tracker that continues from the entries that [`Self::changed_entries`] gave, if any.
    pub fn new(subject: JobRef, saved: &BTreeMap<String, serde_json::Value>) -> Self {
        let job = saved.get("job").and_then(|job| JobMemo::deserialize(job).ok());
        let pods = saved.iter().filter(|(key, _)| key.starts_with("pod/"));
        let mut pods: Vec<_> = pods.filter_map(|(_, pod)| PodMemo::deserialize(pod).ok()).collect();
        pods.sort_by_key(|pod| pod.order);
        Self { subject, saved_job: job.clone(), job: job.unwrap_or_default(), pods, ..Self::default() }
    }

    /// The job that it follows.
    pub fn subject(&self) -> &JobRef {
        &self.subject
    }

    /// The Job as last seen.
    pub fn job(&self) -> Option<&JobView> {
        self.job.view.as_ref()
    }

    /// The identity of the Job, or of the bare Pod, as last seen.
    pub fn meta(&self) -> Option<&Meta> {
        match self.subject.kind {
            Kind::Job => self.job().map(|job| &job.meta),
            Kind::Pod => self.pods.first().map(|pod| &pod.view.meta),
        }
    }

    /// The UIDs of the job's pods.
    pub fn pod_uids(&self) -> impl Iterator<Item = &str> {
        self.pods.iter().map(|pod| pod.view.meta.uid.as_str())
    }

    /// How many pods it has seen.
    pub fn pod_count(&self) -> usize {
        self.pods.len()
    }

    /// Whether the Job, or the bare Pod, is known to have left the cluster.
    pub fn is_gone(&self) -> bool {
        match self.subject.kind {
            Kind::Job => self.job.presence != Presence::Present,
            Kind::Pod => self.pods_listed && self.pods.iter().all(|pod| pod.presence != Presence::Present),
        }
    }

    /// Whether both the job and its pods have been looked at.
    pub fn is_informed(&self) -> bool {
        self.pods_listed && (self.meta().is_some() || self.is_gone())
    }

    /// The job's final status, once it is certain.
    pub fn result(&self) -> Option<&JobStatus> {
        self.job.result.as_ref()
    }

    /// Takes in a status that was seen earlier, for what the cluster may no longer show.
    pub fn remember(&mut self, status: JobStatus) {
        self.remembered = Some(status);
    }

    /// Takes in what the backend has seen.
    pub fn observe(&mut self, observation: Observation) {
        match observation {
            Observation::Job(view) => self.update_job(view),
            Observation::JobDeleted(view) if view.meta.uid == self.subject.uid => {
                self.update_job(view);
                self.job.presence = Presence::Deleted;
            }
            Observation::JobMissing if self.job.presence == Presence::Present => self.job.presence = Presence::Missing,
            Observation::JobDeleted(_) | Observation::JobMissing => {}
            Observation::Pod(view) => self.update_pod(view, Presence::Present),
            Observation::PodDeleted(view) => self.update_pod(view, Presence::Deleted),
            Observation::Pods(views, version) => self.replace_pods(views, version),
            Observation::Warning(event) => self.note_warning(event),
            Observation::EvictionsChecked(uids) => {
                let uids: std::collections::HashSet<_> = uids.into_iter().collect();
                self.pods.iter_mut().filter(|pod| uids.contains(&pod.view.meta.uid)).for_each(PodMemo::clear);
            }
            Observation::EventsForbidden => self.events_forbidden = true,
        }
    }

    fn update_job(&mut self, view: JobView) {
        let is_stale = self.job().is_some_and(|known| view.meta.is_older_than(&known.meta));
        if view.meta.uid == self.subject.uid && !is_stale {
            self.job.view = Some(view);
        }
    }

    fn update_pod(&mut self, view: PodView, presence: Presence) {
        let belongs = match self.subject.kind {
            Kind::Job => view.meta.owner.as_ref() == Some(&self.subject.uid),
            Kind::Pod => view.meta.uid == self.subject.uid,
        };
        if let Some(pod) = self.pods.iter_mut().rev().find(|pod| pod.view.meta.uid == view.meta.uid) {
            pod.update(view, presence);
        } else if belongs {
            let earlier = self.pods.iter().filter(|pod| pod.view.index == view.index);
            let is_retry = view.index.is_some() || self.job().is_none_or(JobView::is_single);
            let attempts_before = if is_retry { earlier.map(PodMemo::attempts).sum() } else { 0 };
            self.pods.push(PodMemo::new(view, presence, self.pods.len(), attempts_before));
        }
    }

    fn replace_pods(&mut self, mut views: Vec<PodView>, version: Option<u64>) {
        let listed: std::collections::HashSet<_> = views.iter().map(|view| view.meta.uid.as_str()).collect();
        for pod in self.pods.iter_mut().filter(|pod| !listed.contains(pod.view.meta.uid.as_str())) {
            // A list that is older than the pod says nothing about it.
            if version.zip(pod.view.meta.version).is_none_or(|(list, pod)| list >= pod) {
                pod.go_missing();
            }
        }
        views.sort_by_key(|a| (a.meta.created, a.meta.version));
        for view in views {
            self.update_pod(view, Presence::Present);
        }
        self.pods_listed = true;
        let is_over =
            self.job.presence != Presence::Present || self.job().is_some_and(|job| job.conclusion().is_some());
        let job_version = self.job().and_then(|job| job.meta.version);
        self.pods_confirmed |= is_over && version.zip(job_version).is_none_or(|(list, job)| list >= job);
    }

    fn note_warning(&mut self, event: EventView) {
        if let Some(pod) = self.pods.iter_mut().find(|pod| pod.view.meta.uid == event.about) {
            pod.note_warning(event);
        } else if event.about == self.subject.uid
            && event.reason == "FailedCreate"
            && self.job.refusal.as_ref().is_none_or(|known| known.last <= event.last)
        {
            self.job.refusal = Some(event);
        }
    }

    /// Whether `listed` lacks a pod whose end is unknown. A watch that lags may yet bring that end, so
    /// let it catch up before showing such a list.
    pub fn misses_a_pod(&self, listed: &[PodView]) -> bool {
        let known: std::collections::HashSet<_> = self.pod_uids().collect();
        let new = listed.iter().filter(|pod| !known.contains(pod.meta.uid.as_str())).count();
        let listed: std::collections::HashSet<_> = listed.iter().map(|pod| &pod.meta.uid).collect();
        let is_listed = |pod: &PodMemo| listed.contains(&pod.view.meta.uid);
        self.unseen_pods() as usize > new || self.pods.iter().any(|pod| !pod.is_over() && !is_listed(pod))
    }

    /// What the backend should find out next.
    pub fn questions(&self) -> Vec<Question> {
        if self.job.result.is_some() || !self.is_informed() {
            return Vec::new();
        }
        let unchecked = self.pods.iter().filter(|pod| pod.needs_clearing());
        let unchecked: Vec<_> = unchecked.map(|pod| pod.view.meta.uid.clone()).collect();
        let has_no_pod = self.pods.is_empty() && !self.is_gone() && self.job().is_some_and(|job| !job.suspended);
        let questions = [
            self.needs_pod_list().then_some(Question::Pods),
            (!unchecked.is_empty()).then_some(Question::Evictions(unchecked)),
            (self.events_forbidden && has_no_pod).then_some(Question::Refusal),
        ];
        questions.into_iter().flatten().collect()
    }

    /// Works out what follows from all observations so far.
    pub fn step(&mut self, now: Timestamp) -> Changes {
        let mut changes = Changes::default();
        if !self.is_informed() {
            return changes;
        }
        self.look_out_for_orphans(now);
        let report = match &self.job.result {
            Some(status) => Report { status: status.clone(), standstill: None },
            None => self.advance(now, &mut changes),
        };
        if self.reported.as_ref() != Some(&report) {
            self.reported = Some(report.clone());
            changes.report = Some(report);
        }
        changes
    }

    fn advance(&mut self, now: Timestamp, changes: &mut Changes) -> Report {
        let (verdict, standstill) = match self.outcome() {
            Some(outcome) => (outcome, None),
            None => self.progress(now),
        };
        let mut status = self.status(verdict, now);
        match self.remembered.take_if(|_| status.state.is_final()) {
            Some(earlier) if earlier.state.is_final() => status = earlier,
            Some(earlier) if status.created_at.is_none() => {
                (status.created_at, status.labels, status.images) =
                    (earlier.created_at, earlier.labels, earlier.images);
            }
            _ => {}
        }
        self.announce(&mut status, now, changes);
        if status.state.is_final() && !changes.skips_events {
            self.job.result = Some(status.clone());
        }
        Report { status, standstill }
    }

    /// The status that [`Self::step`] would report, at far less cost, for a tracker that is needed no more.
    pub fn into_status(mut self, now: Timestamp) -> Option<JobStatus> {
        let mut changes = Changes { skips_events: true, ..Changes::default() };
        self.job.result.take().or_else(|| self.is_informed().then(|| self.advance(now, &mut changes).status))
    }

    /// The parts of its memory that have changed since the last call, for storing.
    pub fn changed_entries(&mut self) -> Vec<(String, serde_json::Value)> {
        let mut entries = Vec::new();
        if self.saved_job.as_ref() != Some(&self.job) {
            self.saved_job = Some(self.job.clone());
            entries.push(("job".to_owned(), serde_json::json!(self.job)));
        }
        for pod in self.pods.iter_mut().filter(|pod| pod.is_unsaved) {
            pod.is_unsaved = false;
            entries.push((format!("pod/{}", pod.view.meta.uid), serde_json::json!(pod)));
        }
        entries
    }
}
