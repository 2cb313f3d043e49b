//! The summary of an array's tasks that did not succeed.

use std::collections::BTreeMap;
use towline::JobStatus;
use towline_core::status::{Attempt, last_attempts};
use towline_core::syntax::indexes;

/// Further causes share one line.
const MAX_CAUSES: usize = 10;
/// A list of indexes is cut off at this many bytes.
const MAX_LIST_LENGTH: usize = 200;

/// The tasks that failed in the same way.
struct Group {
    cause: String,
    tasks: Vec<u32>,
}

/// A line for each way that tasks failed, and one for those that did not finish, with their indexes.
pub fn summarize(status: &JobStatus) -> Vec<String> {
    let mut lines = Vec::new();
    for Group { cause, tasks } in merge_excess(group_by_cause(status)) {
        let list = shorten(&indexes::write(&tasks));
        lines.push(format!("{} failed ({cause}): {list}", tasks.len()));
    }
    // The list is empty when all have finished, and an empty list does not parse.
    if let Ok(tasks) = indexes::parse(&status.unfinished_indexes) {
        let list = shorten(&status.unfinished_indexes);
        lines.push(format!("{} did not finish: {list}", tasks.len()));
    }
    lines
}

/// The groups come in the order of their first tasks.
fn group_by_cause(status: &JobStatus) -> Vec<Group> {
    let attempts = last_attempts(status);
    let mut tasks_by_cause: BTreeMap<String, Vec<u32>> = BTreeMap::new();
    for &index in &status.failed_indexes {
        let attempt = attempts.get(&Some(index)).copied();
        let cause = attempt.and_then(cause_of).unwrap_or_else(|| "pod gone".to_owned());
        tasks_by_cause.entry(cause).or_default().push(index);
    }
    let mut groups: Vec<_> = tasks_by_cause.into_iter().map(|(cause, tasks)| Group { cause, tasks }).collect();
    groups.sort_by_key(|group| group.tasks[0]);
    groups
}

fn cause_of(attempt: &Attempt) -> Option<String> {
    let reason = attempt.reason?;
    match attempt.exit_code {
        Some(code) => Some(format!("{reason}, exit code {code}")),
        None => Some(reason.to_string()),
    }
}

fn merge_excess(mut groups: Vec<Group>) -> Vec<Group> {
    if groups.len() > MAX_CAUSES {
        let excess = groups.split_off(MAX_CAUSES);
        let mut tasks: Vec<_> = excess.into_iter().flat_map(|group| group.tasks).collect();
        tasks.sort_unstable();
        groups.push(Group { cause: "other reasons".to_owned(), tasks });
    }
    groups
}

fn shorten(list: &str) -> String {
    match list.get(..MAX_LIST_LENGTH).and_then(|start| start.rsplit_once(',')) {
        Some((start, _)) => format!("{start},…"),
        None => list.to_owned(),
    }
}
