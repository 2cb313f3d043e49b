//! What the dealing of tasks needs to know of the Job that has its workers.

use super::state::Tracker;
use crate::status::Verdict;
use crate::view::PodView;

impl Tracker {
    /// Each pod that it has seen, and how that has ended if it has.
    pub fn pods_with_endings(&self) -> impl Iterator<Item = (&PodView, Option<Verdict>)> {
        self.pods.all().iter().map(|pod| (&pod.view, pod.ending()))
    }

    /// Whether any pod waits or runs.
    pub fn has_active_pods(&self) -> bool {
        self.pods.active().next().is_some()
    }

    /// Whether the Job's own deletion or deadline is what stops its pods.
    pub fn is_stopping_its_pods(&self) -> bool {
        let is_failing =
            self.job().and_then(|job| job.failing.as_deref()).is_some_and(|it| it.reason != "FailedIndexes");
        is_failing || self.is_gone() || self.meta().is_some_and(|meta| meta.deleted.is_some())
    }

    /// How the Job has ended by its pods, once that is certain.
    pub fn outcome_of_pods(&self) -> Option<Verdict> {
        self.is_informed().then(|| self.outcome()).flatten()
    }
}
