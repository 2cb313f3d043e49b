//! An array's status as one row for each task.

use crate::status::{Attempt, Reason, Report, State};
use crate::syntax::indexes;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;

/// How far a task has got.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TaskState {
    /// It has not started, or is about to be tried again.
    Waiting,
    /// It runs now.
    Running,
    /// It has succeeded.
    Succeeded,
    /// It has failed, with no retry left.
    Failed,
    /// The job's end has cut it short, or left it unstarted.
    Unfinished,
}

impl std::fmt::Display for TaskState {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// One task, with what is known of its deciding attempt.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskRow {
    /// Its index.
    pub index: u32,
    /// Its row in the file of `--each`.
    pub values: Vec<String>,
    /// How far it has got.
    pub state: TaskState,
    /// How many of its attempts the status lists.
    pub attempts: u32,
    /// As in [`Attempt`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// As in [`Attempt`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,
    /// As in [`Attempt`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// As in [`Attempt`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration_seconds: Option<f64>,
    /// As in [`crate::status::Usage`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_memory_bytes: Option<u64>,
}

/// The rows of the tasks with these sorted indexes, which are all of the job's. They have no values yet.
pub fn task_rows(report: &Report, all_indexes: &[u32]) -> Vec<TaskRow> {
    let status = &report.status;
    let mut by_index = HashMap::<u32, Vec<&Attempt>>::new();
    for attempt in &status.attempts {
        if let Some(index) = attempt.index {
            by_index.entry(index).or_default().push(attempt);
        }
    }
    // An empty list of ranges is no list to the parser.
    let unfinished = indexes::parse(&status.unfinished_indexes).unwrap_or_default();
    let open = report.open_tasks.as_deref().map(|ranges| indexes::parse(ranges).unwrap_or_default());
    let is_in = |sorted: &[u32], number: u32| sorted.binary_search(&number).is_ok();
    let row = |(&index, position): (&u32, u32)| {
        let attempts = by_index.remove(&index).unwrap_or_default();
        let deciding = attempts.iter().find(|attempt| attempt.state == State::Succeeded).or(attempts.last());
        let state = match deciding.map(|attempt| attempt.state) {
            _ if is_in(&status.failed_indexes, index) => TaskState::Failed,
            // A job that ended before it was created has no account of its tasks.
            _ if status.state.is_final() && (status.tasks.is_none() || is_in(&unfinished, index)) => {
                TaskState::Unfinished
            }
            _ if status.state.is_final() => TaskState::Succeeded,
            Some(State::Succeeded) => TaskState::Succeeded,
            Some(State::Running) => TaskState::Running,
            _ if open.as_deref().is_some_and(|open| !is_in(open, position)) => TaskState::Succeeded,
            _ => TaskState::Waiting,
        };
        // The attempt that succeeded may be among those that a status leaves out.
        let deciding = deciding.filter(|attempt| state != TaskState::Succeeded || attempt.state == State::Succeeded);
        TaskRow {
            index,
            values: Vec::new(),
            state,
            attempts: attempts.len() as u32,
            exit_code: deciding.map_or((state == TaskState::Succeeded).then_some(0), |attempt| attempt.exit_code),
            reason: deciding.and_then(|attempt| attempt.reason),
            message: deciding.and_then(|attempt| attempt.message.clone()),
            duration_seconds: deciding.and_then(|attempt| attempt.duration_seconds),
            peak_memory_bytes: deciding.and_then(|attempt| Some(attempt.usage?.peak_memory_bytes)),
        }
    };
    all_indexes.iter().zip(0..).map(row).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use TaskState::{Failed, Running, Succeeded, Unfinished, Waiting};
    use serde_json::{Value, json};

    fn states(status: Value, open_tasks: Option<&str>) -> Vec<TaskState> {
        let report = serde_json::from_value(json!({"status": status, "open_tasks": open_tasks})).unwrap();
        task_rows(&report, &[0, 5, 10, 15, 20]).iter().map(|row| row.state).collect()
    }

    #[test]
    fn a_task_counts_as_a_success_only_on_evidence() {
        let attempts = json!([
            {"pod": "a", "index": 5, "state": "failed"},
            {"pod": "b", "index": 10, "state": "failed"},
            {"pod": "c", "index": 15, "state": "running"},
        ]);
        let running = json!({"state": "running", "failedIndexes": [5], "attempts": attempts, "tasks": {}});
        assert_eq!(states(running.clone(), None), [Waiting, Failed, Waiting, Running, Waiting]);
        assert_eq!(states(running, Some("2-4")), [Succeeded, Failed, Waiting, Running, Waiting]);
        let ended = json!({"state": "cancelled", "failedIndexes": [5], "unfinishedIndexes": "15,20", "tasks": {}});
        assert_eq!(states(ended, None), [Succeeded, Failed, Succeeded, Unfinished, Unfinished]);
        assert_eq!(states(json!({"state": "cancelled"}), None), [Unfinished; 5]);
    }
}
