//! `towline list`.

use crate::cli::{Format, parse_state};
use crate::console::job::{address, running_time};
use crate::console::table::{self, age, optional};
use crate::session::Session;
use clap::Args;
use towline::{Error, JobStatus, ListOptions, State};

#[derive(Debug, Args)]
pub struct Filter {
    /// Only jobs whose labels match
    #[arg(short = 'l', long)]
    pub selector: Option<String>,
    /// Only jobs in these states: queued, pending, running, succeeded, failed, cancelled or lost
    #[arg(long, value_delimiter = ',', value_parser = parse_state)]
    pub state: Vec<State>,
}

impl Filter {
    pub fn options(&self) -> ListOptions {
        let options = ListOptions::default().selector(self.selector.clone().unwrap_or_default());
        self.state.iter().copied().fold(options, ListOptions::state)
    }
}

#[derive(Debug, Args)]
pub struct List {
    #[command(flatten)]
    filter: Filter,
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

type Column = (&'static str, bool, fn(&JobStatus) -> String);

impl List {
    pub async fn execute(self, session: &Session) -> Result<i32, Error> {
        let options = self.filter.options().all_namespaces(self.all_namespaces).history(self.history);
        let client = session.client().await?;
        let (jobs, failures) = match self.all_clusters {
            true => client.list_all_clusters(options).await.map(|listing| (listing.jobs, listing.failures))?,
            false => (client.list(options).await?, Vec::new()),
        };
        match session.global.output {
            Some(Format::Json | Format::Yaml) => jobs.iter().for_each(|job| session.print_item(job)),
            Some(Format::Name) => {
                session.console.print(jobs.iter().map(|job| address(job.kind, &job.name) + "\n").collect::<String>())
            }
            _ if jobs.is_empty() => session.console.info("no jobs found"),
            format => session.console.print(self.table(&jobs, format == Some(Format::Wide))),
        }
        failures.iter().for_each(|error| session.console.error(error));
        Ok(if failures.is_empty() { 0 } else { crate::exit::FAILURE })
    }

    fn table(&self, jobs: &[JobStatus], is_wide: bool) -> String {
        let columns: [Column; 13] = [
            ("CLUSTER", is_wide || self.all_clusters || jobs.iter().any(|job| job.cluster != jobs[0].cluster), |job| {
                job.cluster.clone()
            }),
            ("NAMESPACE", self.all_namespaces, |job| job.namespace.clone()),
            ("NAME", true, |job| address(job.kind, &job.name)),
            ("STATE", true, |job| job.state.to_string()),
            ("REASON", true, |job| optional(job.reason)),
            ("DONE", true, |job| format!("{}/{}", job.succeeded, job.completions)),
            ("ACTIVE", true, |job| job.active.to_string()),
            ("FAILED", true, |job| job.failed.to_string()),
            ("DURATION", true, running_time),
            ("AGE", true, |job| age(job.created_at)),
            ("EXIT", is_wide, |job| optional(job.exit_code)),
            ("IMAGES", is_wide, |job| job.images.join(",")),
            ("MESSAGE", is_wide, |job| optional(job.message.as_ref())),
        ];
        let columns: Vec<_> = columns.into_iter().filter(|(_, is_shown, _)| *is_shown).collect();
        let heading = columns.iter().map(|(title, ..)| (*title).to_owned()).collect();
        table::render(
            [heading].into_iter().chain(jobs.iter().map(|job| columns.iter().map(|(.., cell)| cell(job)).collect())),
        )
    }
}
