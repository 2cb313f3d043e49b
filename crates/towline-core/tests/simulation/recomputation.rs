//! Checks what a tracker keeps up to date change by change against the same worked out afresh.

use jiff::Timestamp;
use serde_json::Value;
use std::collections::BTreeMap;
use towline_core::status::{Attempt, JobStatus, Report, State};
use towline_core::tracker::{Observation, Question, Run, Tracker};
use towline_core::view::JobView;

/// What a driver knows if it uses only the tracker's incremental forms.
#[derive(Default)]
pub struct Driver {
    report: Option<Report>,
    runs: BTreeMap<usize, Vec<Run>>,
    pod_uids: Vec<String>,
}

impl Driver {
    pub fn catch_up(&mut self, tracker: &mut Tracker, report: Option<&Report>) {
        if let Some(report) = report {
            self.report = Some(report.clone());
        }
        for pod in tracker.take_changed_runs() {
            self.runs.insert(pod.position, pod.runs);
        }
        self.pod_uids.extend(tracker.pod_uids_since(self.pod_uids.len()).map(str::to_owned));
    }

    /// Compares all this with a tracker that is restored from `saved`. `tracker` was stepped at `now`.
    pub fn check(&self, tracker: &Tracker, saved: &BTreeMap<String, Value>, now: Timestamp) {
        let mut restored = Tracker::new(tracker.subject().clone(), saved);
        // This list is older than every pod, so it changes none of them.
        restored.observe(Observation::Pods(Vec::new(), Some(0)));
        let changes = restored.step(now);
        assert_eq!(changes.events, [], "a change had no event");
        assert_eq!(restored.changed_entries(), [], "a change was not saved");

        let mut report = changes.report.unwrap();
        if !report.status.state.is_final() {
            let attempts = &mut report.status.attempts;
            attempts.drain(..attempts.len().saturating_sub(100));
        }
        assert_eq!(self.report.as_ref(), Some(&report));

        let runs: Vec<_> = restored.runs().collect();
        assert_eq!(self.runs.values().flatten().cloned().collect::<Vec<_>>(), runs);
        assert_eq!(tracker.has_live_run(), runs.iter().any(|run| !run.is_over));
        assert_eq!(self.pod_uids, restored.pod_uids().collect::<Vec<_>>());
        assert_eq!(questions_about_evictions(tracker), questions_about_evictions(&restored));
    }
}

/// Whether the pods must be listed is not saved, so a restored tracker may ask that again.
fn questions_about_evictions(tracker: &Tracker) -> Vec<Question> {
    tracker.questions().into_iter().filter(|question| matches!(question, Question::Evictions(_))).collect()
}

/// Checks the counts of a status that has all its attempts by going over those, and over the Job's lists.
pub fn check_counts(status: &JobStatus, job: &JobView) {
    let count = |wanted: fn(State) -> bool| status.attempts.iter().filter(|attempt| wanted(attempt.state)).count();
    assert_eq!(status.active as usize, count(|state| !state.is_final()));
    let failed = count(|state| state.is_final() && state != State::Succeeded);
    assert_eq!(status.failed, job.failed.max(failed as u32));
    assert!(status.succeeded as usize >= count(|state| state == State::Succeeded));

    let Some(indexed) = &job.indexed else { return };
    let tasks = indexed.tasks_at(&format!("0-{}", job.completions - 1));
    let in_state = |wanted| -> Vec<u32> {
        tasks.iter().copied().filter(|index| task_state(*index, status, job) == wanted).collect()
    };
    let counts = status.tasks.unwrap();
    assert_eq!(status.failed_indexes, in_state(State::Failed));
    assert_eq!(counts.failed as usize, status.failed_indexes.len());
    assert_eq!(counts.succeeded as usize, in_state(State::Succeeded).len());
    if status.state.is_final() {
        assert_eq!(status.unfinished_indexes, towline_core::syntax::indexes::write(&in_state(State::Pending)));
    } else {
        assert_eq!(counts.running as usize, in_state(State::Running).len());
        assert_eq!(counts.waiting as usize, in_state(State::Pending).len());
    }
}

fn task_state(index: u32, status: &JobStatus, job: &JobView) -> State {
    let indexed = job.indexed.as_ref().unwrap();
    let attempts: Vec<&Attempt> = status.attempts.iter().filter(|attempt| attempt.index == Some(index)).collect();
    let success = attempts.iter().find(|attempt| attempt.state == State::Succeeded);
    let by_pods = success.or(attempts.last()).map(|attempt| attempt.state);
    let is_complete = indexed.tasks_at(&indexed.completed).contains(&index);
    let has_ended = status.state.is_final();
    if !is_complete && !indexed.tasks_at(&indexed.failed).contains(&index) {
        return match by_pods {
            Some(State::Succeeded) => State::Succeeded,
            Some(State::Running) if !has_ended => State::Running,
            Some(State::Failed) if has_ended && !indexed.counts_retries => State::Failed,
            _ => State::Pending,
        };
    }
    let was_stopped =
        job.meta.deleted.is_some() || job.failing.as_ref().is_some_and(|failing| failing.reason != "FailedIndexes");
    let any_pod_failed = status.attempts.iter().any(|attempt| attempt.state == State::Failed);
    match by_pods {
        Some(State::Cancelled) if was_stopped => State::Pending,
        Some(State::Failed | State::Cancelled) => State::Failed,
        _ if is_complete => State::Succeeded,
        None | Some(State::Succeeded) if was_stopped && any_pod_failed => State::Pending,
        _ => State::Failed,
    }
}
