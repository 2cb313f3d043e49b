//! What has become of each task of an indexed Job.

use super::Tracker;
use crate::status::{Attempt, JobStatus, State, TaskCounts};
use crate::syntax::indexes;
use crate::view::JobView;
use std::collections::BTreeMap;

/// How far a task has got, from the least to the most settled.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Standing {
    Waiting,
    Running,
    Failed,
    Succeeded,
}

/// Each task that has had a pod, with its standing and the position of its last attempt.
fn standings(job: &JobView, attempts: &[Attempt], has_ended: bool) -> BTreeMap<u32, (Standing, Option<usize>)> {
    let mut tasks = BTreeMap::new();
    for (position, attempt) in attempts.iter().enumerate() {
        let standing = match attempt.state {
            State::Succeeded => Standing::Succeeded,
            State::Running => Standing::Running,
            State::Failed if has_ended && job.indexed.as_ref().is_none_or(|by| !by.counts_retries) => Standing::Failed,
            _ => Standing::Waiting,
        };
        let Some(index) = attempt.index else { continue };
        let task = tasks.entry(index).or_insert((standing, None));
        if task.0 != Standing::Succeeded {
            *task = (standing, Some(position));
        }
    }
    let Some(indexed) = &job.indexed else { return tasks };
    // When a Job is stopped early, Kubernetes also counts the pods that it stops.
    let was_stopped =
        job.meta.deleted.is_some() || job.failing.as_deref().is_some_and(|why| why.reason != "FailedIndexes");
    let has_a_cause = attempts.iter().any(|attempt| attempt.state == State::Failed);
    for (positions, counted) in [(&indexed.failed, Standing::Failed), (&indexed.completed, Standing::Succeeded)] {
        for index in indexed.tasks_at(positions) {
            let task = tasks.entry(index).or_insert((counted, None));
            task.0 = match task.1.map(|last| attempts[last].state) {
                Some(State::Cancelled) if was_stopped => Standing::Waiting,
                None if was_stopped && has_a_cause && counted == Standing::Failed => Standing::Waiting,
                // It counts a pod that was cut short and exited with 0 as complete.
                Some(State::Failed | State::Cancelled) => Standing::Failed,
                _ => counted,
            };
        }
    }
    tasks
}

impl Tracker {
    /// Counts the tasks, and lists those that did not succeed.
    pub(super) fn add_tasks(&self, status: &mut JobStatus) {
        let Some((job, indexed)) = self.job().and_then(|job| Some((job, job.indexed.as_ref()?))) else { return };
        let has_ended = status.state.is_final();
        let tasks = standings(job, &status.attempts, has_ended);
        let with = |wanted| tasks.iter().filter(move |(_, task)| task.0 == wanted).map(|(index, _)| *index);
        status.failed_indexes = with(Standing::Failed).collect();
        let (succeeded, failed) = (with(Standing::Succeeded).count() as u32, status.failed_indexes.len() as u32);
        let running = if has_ended { 0 } else { with(Standing::Running).count() as u32 };
        let waiting = job.completions.saturating_sub(succeeded + failed + running);
        status.tasks = Some(TaskCounts { waiting: if has_ended { 0 } else { waiting }, running, succeeded, failed });
        if has_ended && waiting > 0 {
            let all = indexed.tasks_at(&format!("0-{}", job.completions - 1));
            let is_open = |index: &u32| tasks.get(index).is_none_or(|task| task.0 < Standing::Failed);
            status.unfinished_indexes = indexes::write(&all.into_iter().filter(is_open).collect::<Vec<_>>());
        }
    }

    /// The failed tasks of a Job that has ended, lowest first, each with the position of its last pod.
    pub(super) fn failed_tasks(&self, job: &JobView) -> Vec<(u32, Option<usize>)> {
        let attempts: Vec<_> = self.pods.iter().map(super::report::attempt).collect();
        let tasks = standings(job, &attempts, true).into_iter();
        tasks.filter(|(_, task)| task.0 == Standing::Failed).map(|(index, task)| (index, task.1)).collect()
    }
}
