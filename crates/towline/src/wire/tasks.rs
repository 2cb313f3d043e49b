//! The tasks of an array, a page at a time.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use towline_core::InputError;
use towline_core::job_files::TaskTable;
use towline_core::status::Report;
use towline_core::syntax::indexes::{self, MOST_TASKS};
use towline_core::task_rows::{TaskRow, TaskState, task_rows};

const DEFAULT_PAGE_SIZE: u32 = 1000;

#[derive(Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(default)]
pub struct TaskQuery {
    /// Only the tasks that are waiting, running, succeeded, failed or unfinished.
    #[cfg_attr(feature = "openapi", param(value_type = Option<String>))]
    pub state: Option<TaskState>,
    /// How many of those to skip.
    pub offset: u32,
    /// The default is 1000.
    #[cfg_attr(feature = "openapi", param(minimum = 1, maximum = 100_000))]
    pub limit: Option<u32>,
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Tasks))]
pub struct TaskPage {
    /// The names of the variables of `--each`.
    pub columns: Vec<String>,
    /// How many tasks match.
    pub total: usize,
    /// Each has its `index`, its `values` and its `state`, and what is known of its last attempt.
    #[cfg_attr(feature = "openapi", schema(value_type = Vec<Object>))]
    pub tasks: Vec<TaskRow>,
}

impl TaskQuery {
    pub fn all() -> Self {
        Self { limit: Some(MOST_TASKS as u32), ..Self::default() }
    }
}

impl TaskPage {
    /// `ranges` are all the job's indexes, where they are known, and `table` is the packed file of its `--each`.
    pub fn new(
        report: &Report,
        ranges: Option<String>,
        table: Option<&[u8]>,
        query: &TaskQuery,
    ) -> Result<Self, InputError> {
        let limit = query.limit.unwrap_or(DEFAULT_PAGE_SIZE) as usize;
        if !(1..=MOST_TASKS).contains(&limit) {
            return Err(InputError::new(format!("limit must be from 1 to {MOST_TASKS}")));
        }
        let status = &report.status;
        let of_status = || Some(status.indexes.clone()).filter(|ranges| !ranges.is_empty());
        let counted = || status.tasks.map(|_| format!("0-{}", status.completions.saturating_sub(1)));
        let Some(ranges) = ranges.or_else(of_status).or_else(counted) else {
            return Err(InputError::new(format!("job {} is no array, so it has no tasks", status.name)));
        };
        let mut tasks = task_rows(report, &indexes::parse(&ranges)?);
        tasks.retain(|task| query.state.is_none_or(|state| task.state == state));
        let total = tasks.len();
        let mut tasks: Vec<_> = tasks.into_iter().skip(query.offset as usize).take(limit).collect();
        let columns = table.map(|packed| TaskTable::fill_in(packed, &mut tasks)).unwrap_or_default();
        Ok(Self { columns, total, tasks })
    }

    /// Each task as `towline tasks -o json` prints it, with its values under the names of their columns.
    pub fn items(&self) -> impl Iterator<Item = Value> {
        self.tasks.iter().map(|task| {
            let columns: Value = self.columns.iter().cloned().zip(task.values.iter().cloned()).collect();
            let mut item = json!({"index": task.index, "columns": columns});
            if let (Value::Object(item), Value::Object(mut rest)) = (&mut item, json!(task)) {
                rest.shift_remove("values");
                item.extend(rest);
            }
            item
        })
    }
}
