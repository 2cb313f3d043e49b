//! `towline tasks`.

use crate::console::spreadsheet::csv_of;
use crate::console::table::{Table, or_empty};
use crate::console::{time, usage};
use crate::exit;
use crate::format::Format;
use crate::session::Session;
use clap::Args;
use towline::Error;
use towline::internal::{TaskPage, TaskQuery};
use towline_core::task_rows::TaskRow;

/// What follows a task's own columns: its titles for people and for programs.
const TITLES: [&str; 5] = ["STATE", "EXIT", "REASON", "DURATION", "MEMORY"];
const CSV_TITLES: [&str; 5] = ["state", "exit_code", "reason", "duration_seconds", "peak_memory_bytes"];

#[derive(Debug, Args)]
pub struct Tasks {
    /// NAME, job/NAME or cronjob/NAME. The default is your latest job
    name: Option<String>,
}

impl Tasks {
    pub async fn execute(self, session: &Session) -> Result<i32, Error> {
        let console = &session.console;
        let client = session.client().await?;
        let job = session.find_job(&client, self.name.as_deref()).await?;
        let page = job.tasks(&TaskQuery::all()).await?;
        match console.format() {
            Some(Format::Json | Format::Yaml) => {
                for item in page.items() {
                    console.print_item(&item);
                }
            }
            Some(Format::Csv) => console.print(csv(&page)),
            Some(Format::Name) => {
                console.print(String::from_iter(page.tasks.iter().map(|task| format!("{}\n", task.index))))
            }
            Some(Format::Wide) | None => console.print(table(&page)),
        }
        Ok(exit::SUCCESS)
    }
}

fn heading(index: &str, page: &TaskPage, titles: [&str; 5]) -> Vec<String> {
    let mut heading = vec![index.to_owned()];
    heading.extend(page.columns.iter().cloned());
    heading.extend(titles.map(str::to_owned));
    // Programs find a column by its title, so Towline's own give way to the user's.
    for position in [0].into_iter().chain(page.columns.len() + 1..heading.len()) {
        while page.columns.contains(&heading[position]) {
            heading[position].insert_str(0, "task_");
        }
    }
    heading
}

fn row(page: &TaskPage, task: &TaskRow, duration: String, memory: String) -> Vec<String> {
    let mut row = vec![task.index.to_string()];
    row.extend(task.values.iter().cloned());
    row.resize(page.columns.len() + 1, String::new());
    row.extend([task.state.to_string(), or_empty(task.exit_code), or_empty(task.reason), duration, memory]);
    row
}

fn table(page: &TaskPage) -> String {
    let mut table = Table::default();
    table.add_row(&heading("INDEX", page, TITLES));
    for task in &page.tasks {
        let duration = or_empty(task.duration_seconds.and_then(time::brief_seconds));
        table.add_row(&row(page, task, duration, or_empty(task.peak_memory_bytes.map(usage::memory))));
    }
    table.render()
}

fn csv(page: &TaskPage) -> Vec<u8> {
    let rows = page
        .tasks
        .iter()
        .map(|task| row(page, task, or_empty(task.duration_seconds), or_empty(task.peak_memory_bytes)));
    csv_of([heading("index", page, CSV_TITLES)].into_iter().chain(rows))
}
