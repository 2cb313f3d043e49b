//! `towline list`.

use crate::args::FilterFlags;
use crate::console::job::running_time;
use crate::console::table::{Table, or_empty};
use crate::console::time::age;
use crate::exit;
use crate::format::Format;
use crate::session::Session;
use clap::Args;
use towline::{Error, JobStatus};

#[derive(Debug, Args)]
pub struct List {
    #[command(flatten)]
    filter: FilterFlags,
    /// Look in every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Ask all the clusters of the config file
    #[arg(long)]
    all_clusters: bool,
    /// Add the jobs that only the store still has
    #[arg(long)]
    history: bool,
}

/// A column's title, and how to get its cell for a job.
type Column = (&'static str, fn(&JobStatus) -> String);

const CLUSTER_COLUMN: Column = ("CLUSTER", |job| job.cluster.clone());
const NAMESPACE_COLUMN: Column = ("NAMESPACE", |job| job.namespace.clone());
const USUAL_COLUMNS: [Column; 6] = [
    ("NAME", |job| job.kind.qualify(&job.name)),
    ("STATE", |job| job.state.to_string()),
    ("REASON", |job| or_empty(job.reason)),
    ("DONE", |job| format!("{}/{}", job.succeeded, job.completions)),
    ("DURATION", running_time),
    ("AGE", |job| age(job.created_at)),
];
const WIDE_COLUMNS: [Column; 5] = [
    ("ACTIVE", |job| job.active.to_string()),
    ("FAILED", |job| job.failed.to_string()),
    ("EXIT", |job| or_empty(job.exit_code)),
    ("IMAGES", |job| job.images.join(",")),
    ("MESSAGE", |job| or_empty(job.message.as_ref())),
];
const NARROWEST_TERMINAL: usize = 80;
/// These make room for long names, in this order. A name is never cut, since it is there to be copied.
const DISPENSABLE_COLUMNS: [&str; 4] = ["DURATION", "DONE", "AGE", "REASON"];

impl List {
    pub async fn execute(self, session: &Session) -> Result<i32, Error> {
        let console = &session.console;
        let options = self.filter.list_options().all_namespaces(self.all_namespaces).history(self.history);
        let client = session.client().await?;
        let (jobs, failures) = if self.all_clusters {
            let listing = client.list_all_clusters(options).await?;
            (listing.jobs, listing.failures)
        } else {
            (client.list(options).await?, Vec::new())
        };
        match console.format() {
            Some(Format::Json | Format::Yaml) => console.print_items(&jobs),
            Some(Format::Name) => console.print(names(&jobs)),
            _ if jobs.is_empty() => console.info("no jobs found"),
            format => console.print(self.table(&jobs, format == Some(Format::Wide))),
        }
        for error in &failures {
            console.error(error);
        }
        Ok(if failures.is_empty() { exit::SUCCESS } else { exit::FAILURE })
    }

    fn table(&self, jobs: &[JobStatus], is_wide: bool) -> String {
        let mut columns = self.columns(jobs, is_wide);
        let terminal = terminal_size::terminal_size_of(std::io::stdout());
        let room = terminal.map_or(0, |(width, _)| usize::from(width.0)).max(NARROWEST_TERMINAL);
        let mut table = table_of(jobs, &columns);
        for dispensable in DISPENSABLE_COLUMNS {
            if is_wide || table.width() <= room {
                break;
            }
            columns.retain(|(title, _)| *title != dispensable);
            table = table_of(jobs, &columns);
        }
        table.render()
    }

    fn columns(&self, jobs: &[JobStatus], is_wide: bool) -> Vec<Column> {
        let spans_clusters = jobs.iter().any(|job| job.cluster != jobs[0].cluster);
        let mut columns = Vec::new();
        if is_wide || self.all_clusters || spans_clusters {
            columns.push(CLUSTER_COLUMN);
        }
        if self.all_namespaces {
            columns.push(NAMESPACE_COLUMN);
        }
        columns.extend(USUAL_COLUMNS);
        if is_wide {
            columns.extend(WIDE_COLUMNS);
        }
        columns
    }
}

fn table_of(jobs: &[JobStatus], columns: &[Column]) -> Table {
    let titles: Vec<_> = columns.iter().map(|(title, _)| *title).collect();
    let mut table = Table::with_heading(&titles);
    for job in jobs {
        let row: Vec<_> = columns.iter().map(|(_, cell_for)| cell_for(job)).collect();
        table.add_row(&row);
    }
    table
}

fn names(jobs: &[JobStatus]) -> String {
    jobs.iter().map(|job| job.kind.qualify(&job.name) + "\n").collect()
}
