//! Takes in observations, and says which ones are still needed.

use super::observation::{Observation, Question};
use super::pod::PodRecord;
use super::presence::Presence;
use super::state::Tracker;
use crate::status::{JobStatus, Kind};
use crate::view::{EventView, JobView, PodView};
use std::collections::HashSet;

impl Tracker {
    /// Takes in a status that was seen earlier, for what the cluster may no longer show.
    pub fn remember(&mut self, status: JobStatus) {
        self.earlier_status = Some(Box::new(status));
    }

    /// Takes in what the backend has seen.
    pub fn observe(&mut self, observation: Observation) {
        match observation {
            Observation::Job(view) => self.update_job(view),
            Observation::JobDeleted(view) if view.meta.uid == self.subject.uid => {
                self.update_job(view);
                self.job.set_presence(Presence::Deleted);
            }
            Observation::JobMissing if self.job.presence() == Presence::Present => {
                self.job.set_presence(Presence::Missing);
            }
            Observation::JobDeleted(_) | Observation::JobMissing => {}
            Observation::Pod(view) => self.update_pod(view, Presence::Present),
            Observation::PodDeleted(view) => self.update_pod(view, Presence::Deleted),
            Observation::Pods(views, version) => self.replace_pods(views, version),
            Observation::CommandEnded(uid, ending) => {
                if let Some(position) = self.pods.position_of(&uid) {
                    self.pods.edit(position, |pod| pod.end_command(ending));
                }
            }
            Observation::Warning(event) => self.note_warning(event),
            Observation::EvictionsChecked(uids) => {
                for uid in uids {
                    if let Some(position) = self.pods.position_of(&uid) {
                        self.pods.edit(position, PodRecord::mark_eviction_checked);
                    }
                }
            }
            Observation::EventsForbidden => self.events_forbidden = true,
        }
    }

    fn update_job(&mut self, view: JobView) {
        let is_new = self.job().is_none_or(|known| !view.meta.is_older_than(&known.meta) && *known != view);
        if view.meta.uid != self.subject.uid || !is_new {
            return;
        }
        // This is all that a run takes from the Job.
        if view.is_single() != self.is_sequential()
            || view.has_workers() != self.job().is_some_and(JobView::has_workers)
        {
            self.pods.mark_all_runs_changed();
        }
        self.pods.update_task_lists(view.indexed.as_deref());
        let names_are_new = self.job().is_none_or(|known| known.containers != view.containers);
        self.job.set_view(view);
        if names_are_new {
            // The pods that came before their Job could not tell their own containers from injected ones.
            for position in 0..self.pod_count() {
                let pod = &self.pods.all()[position];
                self.update_pod(pod.view.clone(), pod.presence);
            }
        }
    }

    fn update_pod(&mut self, mut view: PodView, presence: Presence) {
        if let Some(job) = self.job() {
            view.assign_roles(&job.containers);
        }
        if let Some(position) = self.pods.position_of(&view.meta.uid) {
            self.pods.edit(position, |pod| pod.update(view, presence));
            return;
        }
        let belongs = match self.subject.kind {
            Kind::Job => view.meta.owner.as_ref() == Some(&self.subject.uid),
            Kind::Pod => view.meta.uid == self.subject.uid,
        };
        if belongs {
            let may_be_retry = view.index.is_some() || self.is_sequential();
            let attempts_before = if may_be_retry { self.pods.attempts_at(view.index) } else { 0 };
            self.pods.push(PodRecord::new(view, presence, self.pod_count(), attempts_before));
        }
    }

    fn replace_pods(&mut self, mut views: Vec<PodView>, version: Option<u64>) {
        // A list that is older than an object says nothing about it.
        let is_current_for = |object: Option<u64>| version.zip(object).is_none_or(|(list, object)| list >= object);
        let listed = uids_of(&views);
        for position in 0..self.pod_count() {
            let pod = &self.pods.all()[position];
            let is_unlisted = pod.presence == Presence::Present && !listed.contains(pod.view.meta.uid.as_str());
            if is_unlisted && is_current_for(pod.view.meta.version) {
                self.pods.edit(position, PodRecord::mark_missing);
            }
        }
        views.sort_by_key(|view| (view.meta.created, view.meta.version));
        for view in views {
            self.update_pod(view, Presence::Present);
        }
        self.pods_listed = true;
        let has_concluded = self.job().is_some_and(|job| job.conclusion().is_some());
        let is_over = has_concluded || self.job.presence() != Presence::Present;
        if is_over && is_current_for(self.job().and_then(|job| job.meta.version)) {
            self.pods_listed_after_end = true;
        }
    }

    fn note_warning(&mut self, event: EventView) {
        if let Some(position) = self.pods.position_of(&event.about) {
            self.pods.edit(position, |pod| pod.note_warning(event));
        } else if event.about == self.subject.uid && event.reason == "FailedCreate" {
            self.job.note_refusal(event);
        }
    }

    /// Whether `listed` lacks a pod whose end is unknown. A watch that lags may yet bring that end, so
    /// let it catch up before showing such a list.
    pub fn misses_a_pod(&self, listed: &[PodView]) -> bool {
        let new = listed.iter().filter(|pod| self.pods.position_of(&pod.meta.uid).is_none()).count();
        self.misses_an_active_pod(listed) || self.unseen_pods() as usize > new
    }

    /// Whether `listed` lacks a pod that was last seen at work.
    pub fn misses_an_active_pod(&self, listed: &[PodView]) -> bool {
        let listed = uids_of(listed);
        self.pods.active().any(|pod| !listed.contains(pod.view.meta.uid.as_str()))
    }

    /// The pods whose agents must be asked for [`Observation::CommandEnded`], since no status would show it.
    pub fn pods_that_may_end_unseen(&self) -> impl Iterator<Item = &PodView> {
        self.pods.active().map(|pod| &pod.view).filter(|pod| pod.may_end_unseen())
    }

    /// What the backend should find out next.
    pub fn questions(&self) -> Vec<Question> {
        let mut questions = Vec::new();
        if self.result().is_some() || !self.is_informed() {
            return questions;
        }
        if self.needs_pod_list() {
            questions.push(Question::Pods);
        }
        let unchecked: Vec<_> = self.pods.needing_eviction_check().map(|pod| pod.view.meta.uid.clone()).collect();
        if !unchecked.is_empty() {
            questions.push(Question::Evictions(unchecked));
        }
        let expects_a_pod = !self.is_gone() && self.job().is_some_and(|job| !job.suspended);
        if self.events_forbidden && expects_a_pod && self.pod_count() == 0 {
            questions.push(Question::Refusal);
        }
        questions
    }
}

fn uids_of(pods: &[PodView]) -> HashSet<&str> {
    pods.iter().map(|pod| pod.meta.uid.as_str()).collect()
}
