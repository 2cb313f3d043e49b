//! What has become of each task of an indexed Job.
//!
//! A task's state follows from its own [`Evidence`] and from a few facts about the whole Job. Tasks
//! are grouped by their evidence, so counting them takes one judgement for each group.

use super::ranges::Ranges;
use crate::status::State;
use crate::syntax::indexes;
use crate::view::{Indexed, JobView};
use std::collections::{BTreeMap, BTreeSet};

/// How far a task has got. One that is to be tried again waits.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum TaskState {
    Waiting,
    Running,
    Failed,
    Succeeded,
}

/// All that is known of one task and bears on its state.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Evidence {
    /// The state of its deciding pod.
    attempt: Option<State>,
    /// What the Job's status lists it as.
    listed_as: Option<TaskState>,
}

/// The facts about the whole Job that bear on a task's state.
#[derive(Clone, Copy)]
pub(super) struct JobFacts {
    /// Whether a failed pod means a failed task, although the Job does not list it.
    failed_pods_are_final: bool,
    /// When a Job is stopped early, Kubernetes also counts the pods that it stops.
    was_stopped: bool,
    has_failed_pod: bool,
    /// Whether Kubernetes counts injected containers, so that its lists can be wrong or never come.
    has_injected_workers: bool,
}

impl JobFacts {
    pub fn new(job: &JobView, has_ended: bool, has_failed_pod: bool, has_injected_workers: bool) -> Self {
        let counts_retries = job.indexed.as_ref().is_some_and(|indexed| indexed.counts_retries);
        let fails_early = job.failing.as_deref().is_some_and(|failing| failing.reason != "FailedIndexes");
        let was_stopped = job.meta.deleted.is_some() || fails_early;
        Self {
            failed_pods_are_final: has_ended && (!counts_retries || (has_injected_workers && !was_stopped)),
            was_stopped,
            has_failed_pod,
            has_injected_workers,
        }
    }
}

impl Evidence {
    fn task_state(self, job: JobFacts) -> TaskState {
        match (self.listed_as, self.attempt) {
            (None, Some(State::Succeeded)) => TaskState::Succeeded,
            (Some(_), Some(State::Succeeded)) if job.has_injected_workers => TaskState::Succeeded,
            (None, Some(State::Running)) => TaskState::Running,
            (None, Some(State::Failed)) if job.failed_pods_are_final => TaskState::Failed,
            (None, _) => TaskState::Waiting,
            (Some(_), Some(State::Cancelled)) if job.was_stopped => TaskState::Waiting,
            (Some(TaskState::Failed), None | Some(State::Succeeded)) if job.was_stopped && job.has_failed_pod => {
                TaskState::Waiting
            }
            // Kubernetes lists a pod that was cut short and exited with 0 as complete.
            (Some(_), Some(State::Failed | State::Cancelled)) => TaskState::Failed,
            (Some(listed_as), _) => listed_as,
        }
    }
}

#[derive(Debug, Clone, Default)]
struct Task {
    /// The position and state of each of its pods, oldest first.
    pods: Vec<(usize, State)>,
    is_listed_complete: bool,
    is_listed_failed: bool,
}

impl Task {
    /// The pod that succeeded, else the latest.
    fn deciding_pod(&self) -> Option<(usize, State)> {
        let success = self.pods.iter().find(|(_, state)| *state == State::Succeeded);
        success.or(self.pods.last()).copied()
    }

    fn evidence(&self) -> Evidence {
        let listed_as = match (self.is_listed_complete, self.is_listed_failed) {
            (true, _) => Some(TaskState::Succeeded),
            (false, true) => Some(TaskState::Failed),
            (false, false) => None,
        };
        Evidence { attempt: self.deciding_pod().map(|(_, state)| state), listed_as }
    }
}

/// The tasks that have had a pod, or that the Job has listed.
#[derive(Debug, Clone, Default)]
pub(super) struct TaskTable {
    by_index: BTreeMap<u32, Task>,
    by_evidence: Vec<(Evidence, BTreeSet<u32>)>,
    /// The Job's lists as last seen. Kubernetes numbers the tasks from 0, whatever their indexes.
    completed: Ranges,
    failed: Ranges,
    /// The array's own indexes, if it has any: as the Job gives them, and spelled out.
    own_indexes_text: Option<String>,
    own_indexes: Option<Vec<u32>>,
}

impl TaskTable {
    pub fn add_pod(&mut self, index: u32, position: usize, state: State) {
        self.edit(index, |task| {
            let place = task.pods.partition_point(|(other, _)| *other < position);
            task.pods.insert(place, (position, state));
        });
    }

    pub fn remove_pod(&mut self, index: u32, position: usize) {
        self.edit(index, |task| task.pods.retain(|(other, _)| *other != position));
    }

    /// Takes in the Job's lists, and touches only the tasks that have joined or left one.
    pub fn update_lists(&mut self, indexed: Option<&Indexed>) {
        let none = Indexed::default();
        let indexed = indexed.unwrap_or(&none);
        if indexed.indexes != self.own_indexes_text {
            self.replace_lists(Ranges::default(), Ranges::default());
            self.own_indexes_text = indexed.indexes.clone();
            // Without readable indexes of their own, tasks go by Kubernetes' numbers.
            self.own_indexes = indexed.indexes.as_deref().and_then(|text| indexes::parse(text).ok());
        }
        // Without a readable list, the pods alone tell what became of the tasks.
        let completed = Ranges::parse(&indexed.completed).unwrap_or_default();
        let failed = Ranges::parse(&indexed.failed).unwrap_or_default();
        self.replace_lists(completed, failed);
    }

    fn replace_lists(&mut self, completed: Ranges, failed: Ranges) {
        self.edit_numbered(self.completed.without(&completed), |task| task.is_listed_complete = false);
        self.edit_numbered(completed.without(&self.completed), |task| task.is_listed_complete = true);
        self.edit_numbered(self.failed.without(&failed), |task| task.is_listed_failed = false);
        self.edit_numbered(failed.without(&self.failed), |task| task.is_listed_failed = true);
        self.completed = completed;
        self.failed = failed;
    }

    fn edit_numbered(&mut self, numbers: Vec<u32>, change: fn(&mut Task)) {
        for number in numbers {
            let index = match &self.own_indexes {
                Some(own) => own.get(number as usize).copied(),
                None => Some(number),
            };
            if let Some(index) = index {
                self.edit(index, change);
            }
        }
    }

    /// Changes a task, and moves it to the group that it then belongs to.
    fn edit(&mut self, index: u32, change: impl FnOnce(&mut Task)) {
        let task = self.by_index.entry(index).or_default();
        let before = task.evidence();
        change(task);
        let after = task.evidence();
        self.group(before).remove(&index);
        self.group(after).insert(index);
    }

    fn group(&mut self, evidence: Evidence) -> &mut BTreeSet<u32> {
        let found = self.by_evidence.iter().position(|(other, _)| *other == evidence);
        let place = found.unwrap_or(self.by_evidence.len());
        if found.is_none() {
            self.by_evidence.push((evidence, BTreeSet::new()));
        }
        &mut self.by_evidence[place].1
    }

    fn groups_in(&self, state: TaskState, job: JobFacts) -> impl Iterator<Item = &BTreeSet<u32>> {
        let groups = self.by_evidence.iter().filter(move |(evidence, _)| evidence.task_state(job) == state);
        groups.map(|(_, indexes)| indexes)
    }

    pub fn count(&self, state: TaskState, job: JobFacts) -> u32 {
        self.groups_in(state, job).map(|indexes| indexes.len() as u32).sum()
    }

    /// The tasks that have failed for good, lowest first.
    pub fn failed_indexes(&self, job: JobFacts) -> Vec<u32> {
        let mut failed: Vec<_> = self.groups_in(TaskState::Failed, job).flatten().copied().collect();
        failed.sort();
        failed
    }

    /// Whether the task has succeeded, or failed for good.
    pub fn is_finished(&self, index: u32, job: JobFacts) -> bool {
        let state = self.by_index.get(&index).map(|task| task.evidence().task_state(job));
        matches!(state, Some(TaskState::Succeeded | TaskState::Failed))
    }

    /// The positions of the task's pods.
    pub fn pods_of(&self, index: u32) -> impl Iterator<Item = usize> {
        let pods = self.by_index.get(&index).map(|task| task.pods.as_slice()).unwrap_or_default();
        pods.iter().map(|(position, _)| *position)
    }

    /// The position of the pod that can tell why the task failed: its latest, unless one succeeded.
    pub fn failed_pod(&self, index: u32) -> Option<usize> {
        let (position, state) = self.by_index.get(&index)?.deciding_pod()?;
        (state != State::Succeeded).then_some(position)
    }
}
