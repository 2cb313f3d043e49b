//! What a tracker knows, and how that is saved and restored.

use super::job::JobRecord;
use super::job_ref::JobRef;
use super::pod::PodRecord;
use super::pod_table::PodTable;
use super::presence::Presence;
use super::tasks::JobFacts;
use crate::status::{JobStatus, Kind, Report};
use crate::view::{JobView, Meta};
use jiff::Timestamp;
use serde::Deserialize;
use std::collections::BTreeMap;

const JOB_KEY: &str = "job";
const POD_KEY_PREFIX: &str = "pod/";

/// The last report that a step gave.
#[derive(Debug, Clone, Default)]
pub(super) enum LastReport {
    #[default]
    None,
    Interim(Box<Report>),
    Final,
}

/// Follows one job from observations of it.
#[derive(Debug, Clone, Default)]
pub struct Tracker {
    pub(super) subject: JobRef,
    pub(super) job: JobRecord,
    pub(super) pods: PodTable,
    pub(super) pods_listed: bool,
    /// Whether the pods were listed after the Job was seen to end or go.
    pub(super) pods_listed_after_end: bool,
    pub(super) gone_since: Option<Timestamp>,
    /// Whether the Job has been gone for so long that pods which still run were left on purpose.
    pub(super) suspects_orphans: bool,
    pub(super) events_forbidden: bool,
    pub(super) last_report: LastReport,
    /// See [`Self::remember`].
    pub(super) earlier_status: Option<Box<JobStatus>>,
    /// See [`Self::set_cluster_id`].
    cluster_id: Option<String>,
}

impl Tracker {
    /// A tracker that continues from the entries that [`Self::changed_entries`] gave, if any.
    pub fn new(subject: JobRef, saved: &BTreeMap<String, serde_json::Value>) -> Self {
        // An entry that cannot be read counts as never saved: the cluster is asked again in any case.
        let job = saved.get(JOB_KEY).and_then(|job| JobRecord::restore(job).ok()).unwrap_or_default();
        let pod_entries = saved.iter().filter(|(key, _)| key.starts_with(POD_KEY_PREFIX));
        let records = pod_entries.filter_map(|(_, pod)| PodRecord::deserialize(pod).ok());
        let mut pods = PodTable::restore(records.collect());
        pods.update_task_lists(job.view().and_then(|view| view.indexed.as_deref()));
        Self { subject, job, pods, ..Self::default() }
    }

    /// The parts of its memory that have changed since the last call, for storing.
    pub fn changed_entries(&mut self) -> Vec<(String, serde_json::Value)> {
        let mut entries = Vec::new();
        if let Some(job) = self.job.take_unsaved() {
            entries.push((JOB_KEY.to_owned(), job));
        }
        for position in self.pods.take_unsaved() {
            let pod = &self.pods.all()[position];
            entries.push((format!("{POD_KEY_PREFIX}{}", pod.view.meta.uid), serde_json::json!(pod)));
        }
        entries
    }

    /// The job that it follows.
    pub fn subject(&self) -> &JobRef {
        &self.subject
    }

    /// Says which cluster the job was seen on, where that is known. No other's word that it is gone counts.
    pub fn set_cluster_id(&mut self, id: Option<String>) {
        self.cluster_id = id;
    }

    /// The cluster that the job was seen on.
    pub fn cluster_id(&self) -> Option<&str> {
        self.cluster_id.as_deref()
    }

    /// The Job as last seen.
    pub fn job(&self) -> Option<&JobView> {
        self.job.view()
    }

    /// The identity of the Job, or of the bare Pod, as last seen.
    pub fn meta(&self) -> Option<&Meta> {
        match self.subject.kind {
            Kind::Job => self.job().map(|job| &job.meta),
            Kind::Pod => self.pods.all().first().map(|pod| &pod.view.meta),
        }
    }

    /// The UIDs of the job's pods, in the order in which they were first seen.
    pub fn pod_uids(&self) -> impl Iterator<Item = &str> {
        self.pod_uids_since(0)
    }

    /// The UIDs of the pods that are new since [`Self::pod_count`] gave `count`.
    pub fn pod_uids_since(&self, count: usize) -> impl Iterator<Item = &str> {
        self.pods.all().iter().skip(count).map(|pod| pod.view.meta.uid.as_str())
    }

    /// How many pods it has seen.
    pub fn pod_count(&self) -> usize {
        self.pods.all().len()
    }

    /// Pods that the Job has counted and that nobody saw, so that their output is out of reach.
    pub fn unseen_pods(&self) -> u32 {
        let counted = self.job().map_or(0, |job| job.succeeded.saturating_add(job.failed));
        counted.saturating_sub(self.pod_count() as u32)
    }

    /// Whether the Job, or the bare Pod, is known to have left the cluster.
    pub fn is_gone(&self) -> bool {
        match self.subject.kind {
            Kind::Job => self.job.presence() != Presence::Present,
            Kind::Pod => self.pods_listed && self.pods.all().iter().all(|pod| pod.presence != Presence::Present),
        }
    }

    /// Whether both the job and its pods have been looked at.
    pub fn is_informed(&self) -> bool {
        self.pods_listed && (self.meta().is_some() || self.is_gone())
    }

    /// The job's final status, once it is certain.
    pub fn result(&self) -> Option<&JobStatus> {
        self.job.result()
    }

    /// Whether one pod at a time does all the work, as far as is known.
    pub(super) fn is_sequential(&self) -> bool {
        self.job().is_none_or(JobView::is_single)
    }

    pub(super) fn job_facts(&self, job: &JobView, has_ended: bool) -> JobFacts {
        JobFacts::new(job, has_ended, self.pods.counts().failed > 0, self.pods.has_injected_workers())
    }
}
