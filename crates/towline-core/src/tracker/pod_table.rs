//! A job's pods, with the indexes and counts that spare a step from going over all of them.
//!
//! All that is indexed follows from the records alone. To change a record, [`PodTable::edit`] takes
//! it out of the indexes and puts it back, so no rule depends on what the change was.

use super::pod::PodRecord;
use super::tasks::TaskTable;
use crate::status::State;
use crate::view::{Indexed, Phase};
use jiff::Timestamp;
use std::collections::{BTreeSet, HashMap};

/// Pods by the state of their attempts.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct PodCounts {
    /// Those whose end is not certain yet.
    pub undecided: u32,
    pub succeeded: u32,
    pub failed: u32,
    pub cancelled: u32,
    pub lost: u32,
    /// Those that Kubernetes counts as a success, and that are not known to be one.
    pub unconfirmed_successes: u32,
}

impl PodCounts {
    fn of(&mut self, state: State) -> &mut u32 {
        match state {
            State::Queued | State::Pending | State::Running => &mut self.undecided,
            State::Succeeded => &mut self.succeeded,
            State::Failed => &mut self.failed,
            State::Cancelled => &mut self.cancelled,
            State::Lost => &mut self.lost,
        }
    }
}

/// A pod's position is its place in the order in which they were first seen. It never changes.
#[derive(Debug, Clone, Default)]
pub(super) struct PodTable {
    records: Vec<PodRecord>,
    by_uid: HashMap<String, usize>,
    newest_creation: Option<Timestamp>,

    // Kept by `add_to_indexes` and `remove_from_indexes`.
    active: BTreeSet<usize>,
    needing_eviction_check: BTreeSet<usize>,
    held: BTreeSet<usize>,
    with_injected_workers: usize,
    by_start: BTreeSet<(Timestamp, usize)>,
    counts: PodCounts,
    attempts_without_task: u64,
    tasks: TaskTable,

    // The pods that have changed since each of their three readers last asked.
    unsaved: BTreeSet<usize>,
    unreported: BTreeSet<usize>,
    with_changed_runs: BTreeSet<usize>,
}

impl PodTable {
    /// A table of records that are saved already.
    pub fn restore(mut records: Vec<PodRecord>) -> Self {
        records.sort_by_key(|pod| pod.order);
        let mut table = Self::default();
        for record in records {
            table.push(record);
        }
        table.unsaved.clear();
        table
    }

    pub fn push(&mut self, record: PodRecord) {
        let position = self.records.len();
        if position == 0 {
            // Most jobs have one pod, and a first push would make room for four.
            self.records.reserve_exact(1);
        }
        self.by_uid.insert(record.view.meta.uid.clone(), position);
        self.newest_creation = self.newest_creation.max(Some(record.view.meta.created));
        self.records.push(record);
        self.add_to_indexes(position);
        self.mark_changed(position);
    }

    /// Changes a record. `change` says whether it did anything.
    pub fn edit(&mut self, position: usize, change: impl FnOnce(&mut PodRecord) -> bool) {
        self.remove_from_indexes(position);
        let has_changed = change(&mut self.records[position]);
        self.add_to_indexes(position);
        if has_changed {
            self.mark_changed(position);
        }
    }

    fn add_to_indexes(&mut self, position: usize) {
        let pod = &self.records[position];
        let state = pod.state();
        if !pod.is_over() {
            self.active.insert(position);
        }
        if pod.needs_eviction_check() {
            self.needing_eviction_check.insert(position);
        }
        if pod.is_held() {
            self.held.insert(position);
        }
        self.with_injected_workers += pod.view.injected_workers().count();
        if let Some(started) = pod.view.started() {
            self.by_start.insert((started, position));
        }
        *self.counts.of(state) += 1;
        if pod.view.phase == Phase::Succeeded && state != State::Succeeded {
            self.counts.unconfirmed_successes += 1;
        }
        match pod.view.index {
            Some(index) => self.tasks.add_pod(index, position, state),
            None => self.attempts_without_task += u64::from(pod.attempts()),
        }
    }

    fn remove_from_indexes(&mut self, position: usize) {
        let pod = &self.records[position];
        let state = pod.state();
        self.active.remove(&position);
        self.needing_eviction_check.remove(&position);
        self.held.remove(&position);
        self.with_injected_workers -= pod.view.injected_workers().count();
        if let Some(started) = pod.view.started() {
            self.by_start.remove(&(started, position));
        }
        *self.counts.of(state) -= 1;
        if pod.view.phase == Phase::Succeeded && state != State::Succeeded {
            self.counts.unconfirmed_successes -= 1;
        }
        match pod.view.index {
            Some(index) => self.tasks.remove_pod(index, position),
            None => self.attempts_without_task -= u64::from(pod.attempts()),
        }
    }

    fn mark_changed(&mut self, position: usize) {
        self.unsaved.insert(position);
        self.unreported.insert(position);
        self.with_changed_runs.insert(position);
    }

    /// Notes that there has been an event for this phase. No index depends on that.
    pub fn add_reported_phase(&mut self, position: usize, phase: &str) {
        self.records[position].reported_phases.push(phase.to_owned());
        self.unsaved.insert(position);
    }

    /// Takes in what the Job says of its tasks.
    pub fn update_task_lists(&mut self, indexed: Option<&Indexed>) {
        self.tasks.update_lists(indexed);
    }

    pub fn mark_all_runs_changed(&mut self) {
        self.with_changed_runs = (0..self.records.len()).collect();
    }

    pub fn take_unsaved(&mut self) -> BTreeSet<usize> {
        std::mem::take(&mut self.unsaved)
    }

    pub fn take_unreported(&mut self) -> BTreeSet<usize> {
        std::mem::take(&mut self.unreported)
    }

    pub fn take_with_changed_runs(&mut self) -> BTreeSet<usize> {
        std::mem::take(&mut self.with_changed_runs)
    }

    /// Every pod, by position. While an array runs, a step must not go over these.
    pub fn all(&self) -> &[PodRecord] {
        &self.records
    }

    pub fn position_of(&self, uid: &str) -> Option<usize> {
        self.by_uid.get(uid).copied()
    }

    /// The pods that are not over, oldest first.
    pub fn active(&self) -> impl ExactSizeIterator<Item = &PodRecord> {
        self.active.iter().map(|position| &self.records[*position])
    }

    pub fn needing_eviction_check(&self) -> impl ExactSizeIterator<Item = &PodRecord> {
        self.needing_eviction_check.iter().map(|position| &self.records[*position])
    }

    /// The pods that only injected containers or their agents keep from ending, oldest first.
    pub fn held(&self) -> impl Iterator<Item = &PodRecord> {
        self.held.iter().map(|position| &self.records[*position])
    }

    /// Whether Kubernetes has counted, or will count, any container that is not the job's own.
    pub fn has_injected_workers(&self) -> bool {
        self.with_injected_workers > 0
    }

    /// When the first container of any pod started.
    pub fn first_start(&self) -> Option<Timestamp> {
        self.by_start.first().map(|(started, _)| *started)
    }

    pub fn newest_creation(&self) -> Option<Timestamp> {
        self.newest_creation
    }

    pub fn counts(&self) -> PodCounts {
        self.counts
    }

    pub fn tasks(&self) -> &TaskTable {
        &self.tasks
    }

    /// How many attempts there have been at this task, or by the pods that have no task.
    pub fn attempts_at(&self, task: Option<u32>) -> u32 {
        let attempts = match task {
            Some(index) => self.tasks.pods_of(index).map(|position| u64::from(self.records[position].attempts())).sum(),
            None => self.attempts_without_task,
        };
        u32::try_from(attempts).unwrap_or(u32::MAX)
    }
}
