//! What is said of an array's failed tasks: their rows, and how to run them again.

use crate::console::{Console, ERROR};
use std::time::Duration;
use towline::internal::{LOCAL, TaskQuery};
use towline::{JobHandle, JobSpec, JobStatus};
use towline_core::task_rows::{TaskRow, TaskState};

const MOST_ROWS: u32 = 10;
const LONGEST_VALUE: usize = 60;
const MOST_COLUMNS: usize = 12;
/// The outcome is known already, so its report does not wait long for more.
const ROWS_TIMEOUT: Duration = Duration::from_secs(5);

/// Names the values of the first rows that failed. The indexes have been told, so it leaves out what it cannot read.
pub async fn report_rows(console: &Console, job: &JobHandle, status: &JobStatus) {
    if status.failed_indexes.is_empty() {
        return;
    }
    let query = TaskQuery { state: Some(TaskState::Failed), offset: 0, limit: Some(MOST_ROWS) };
    let Ok(Ok(page)) = tokio::time::timeout(ROWS_TIMEOUT, job.tasks(&query)).await else { return };
    if page.columns.is_empty() {
        return;
    }
    for task in &page.tasks {
        console.labelled(ERROR, &format!("task {}", task.index), &describe_row(&page.columns, task));
    }
    if page.total > page.tasks.len() {
        console.hint(&format!("see all rows with `towline tasks {}`", status.name));
    }
}

/// Such as `rate=0.1 model="large v2"`.
fn describe_row(columns: &[String], task: &TaskRow) -> String {
    let mut pairs = Vec::new();
    for (column, value) in columns.iter().zip(&task.values).take(MOST_COLUMNS) {
        let mut shown: String = value.chars().take(LONGEST_VALUE).collect();
        if shown.len() < value.len() {
            shown.push('…');
        }
        let is_plain = !shown.is_empty() && !shown.contains(|c: char| c.is_whitespace() || c.is_control());
        pairs.push(if is_plain { format!("{column}={shown}") } else { format!("{column}={shown:?}") });
    }
    if columns.len() > MOST_COLUMNS {
        pairs.push("…".to_owned());
    }
    pairs.join(" ")
}

/// The variables that a job was given. Only its object in a cluster has their values.
#[derive(Default)]
pub struct GivenVariables {
    /// The flags that read values from the caller, and so can be repeated.
    flags: Vec<String>,
    /// The names of those whose values were typed. A message never repeats a value.
    typed: Vec<String>,
}

impl GivenVariables {
    pub fn of(spec: &JobSpec) -> Self {
        let mut given = Self::default();
        for text in &spec.env {
            match text.split_once('=') {
                Some((name, _)) => given.typed.push(format!("-e {name}")),
                None => given.flags.extend(["-e".to_owned(), text.clone()]),
            }
        }
        for (flag, values) in [("--env-file", &spec.env_file), ("--secret", &spec.secret)] {
            given.flags.extend(values.iter().flat_map(|value| [flag.to_owned(), value.clone()]));
        }
        given
    }
}

pub fn suggest_rerun(console: &Console, status: &JobStatus, variables: &GivenVariables) {
    if status.failed_indexes.is_empty() && status.unfinished_indexes.is_empty() {
        return;
    }
    let is_local = status.cluster == LOCAL;
    let mut words = vec!["towline", "rerun", &status.name, "--failed"];
    words.extend(is_local.then_some("--local"));
    let mut reminder = String::new();
    // A job that injected containers held has been removed.
    if is_local || !status.held_by.is_empty() {
        words.extend(variables.flags.iter().map(String::as_str));
        if !variables.typed.is_empty() {
            reminder = format!(", and give the values of {} again, which were not stored", variables.typed.join(" "));
        }
    }
    // Only a NUL character cannot be quoted, and no argument has one.
    let command = shlex::try_join(words).unwrap_or_default();
    console.hint(&format!("run only these again with `{command}`{reminder}"));
}
