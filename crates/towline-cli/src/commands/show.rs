//! `towline show`.

use crate::console::job::running_time;
use crate::console::table::{Table, or_empty};
use crate::console::time::age;
use crate::console::{Console, progress, task_failures, usage};
use crate::exit;
use crate::format::Format;
use crate::session::Session;
use clap::Args;
use jiff::Timestamp;
use towline::{Error, JobHandle, JobStatus};

#[derive(Debug, Args)]
pub struct Show {
    /// NAME, job/NAME, pod/NAME or cronjob/NAME. The default is your latest job
    name: Option<String>,
}

impl Show {
    pub async fn execute(self, session: &Session) -> Result<i32, Error> {
        let console = &session.console;
        let client = session.client().await?;
        let job = session.find_job(&client, self.name.as_deref()).await?;
        let status = job.status().await?;
        match console.format() {
            Some(Format::Json | Format::Yaml) => console.print_item(&status),
            Some(Format::Name) => console.print_line(status.kind.qualify(&status.name)),
            _ => {
                console.print(fields(console, &status));
                console.print(section("Attempts", &attempts(&status)));
                console.print(section("History", &history(&status)));
                if !job.is_history() {
                    print_recent_events(console, &job).await;
                }
            }
        }
        Ok(exit::SUCCESS)
    }
}

/// The cluster's events are an extra, so the command does not fail without them.
async fn print_recent_events(console: &Console, job: &JobHandle) {
    match job.recent_events().await {
        Ok(events) => {
            let lines: String = events.iter().map(|event| format!("{event}\n")).collect();
            console.print(section("Events", &lines));
        }
        Err(error) => console.info(error.to_string()),
    }
}

/// A section with nothing in it is left out.
fn section(title: &str, body: &str) -> String {
    if body.is_empty() {
        return String::new();
    }
    let indented: String = body.lines().map(|line| format!("  {line}\n")).collect();
    format!("\n{title}:\n{indented}")
}

/// A row for each field that has a value.
fn fields(console: &Console, status: &JobStatus) -> String {
    let cluster = match &status.region {
        Some(region) => format!("{} ({region})", status.cluster),
        None => status.cluster.clone(),
    };
    let pods = format!(
        "{} active, {} of {} succeeded, {} failed",
        status.active, status.succeeded, status.completions, status.failed
    );
    let labels: Vec<_> = status.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let fields = [
        ("Name:", status.kind.qualify(&status.name)),
        ("Namespace:", status.namespace.clone()),
        ("Cluster:", cluster),
        ("State:", status.state.to_string()),
        ("Position:", or_empty(status.position)),
        ("Exit code:", or_empty(status.exit_code)),
        ("Reason:", or_empty(status.reason)),
        ("Message:", or_empty(status.message.as_ref())),
        ("Hint:", or_empty(status.hint.as_ref().map(|hint| console.location().complete(hint)))),
        ("Warnings:", status.warnings.join("\n")),
        ("Submitter:", status.submitter.clone()),
        ("Priority:", or_empty(status.priority)),
        ("Id:", status.id.clone()),
        ("Created:", or_empty(status.created_at.map(time_with_age))),
        ("Started:", or_empty(status.started_at.map(time_with_age))),
        ("Finished:", or_empty(status.finished_at.map(time_with_age))),
        ("Duration:", running_time(status)),
        ("Peak memory:", or_empty(status.usage.map(usage::peak_memory))),
        ("CPU time:", or_empty(status.usage.map(usage::cpu_time))),
        ("Pods:", pods),
        ("Tasks:", or_empty(status.tasks.map(progress::of_tasks))),
        ("Failures:", task_failures::summarize(status).join("\n")),
        // Only a NUL character cannot be quoted, and no command has one.
        ("Command:", shlex::try_join(status.command.iter().map(String::as_str)).unwrap_or_default()),
        ("Images:", status.images.join("\n")),
        ("Labels:", labels.join("\n")),
    ];
    let mut table = Table::default();
    for (name, value) in fields {
        if !value.is_empty() {
            table.add_row(&[name, &value]);
        }
    }
    table.render()
}

fn time_with_age(time: Timestamp) -> String {
    format!("{time:.0} ({} ago)", age(Some(time)))
}

fn attempts(status: &JobStatus) -> String {
    if status.attempts.is_empty() {
        return String::new();
    }
    let mut table = Table::with_heading(&["POD", "NODE", "STATE", "EXIT", "REASON", "MEMORY", "CPU"]);
    for attempt in &status.attempts {
        table.add_row(&[
            attempt.pod.clone(),
            or_empty(attempt.node.as_ref()),
            attempt.state.to_string(),
            or_empty(attempt.exit_code),
            or_empty(attempt.reason),
            or_empty(attempt.usage.map(usage::peak_memory)),
            or_empty(attempt.usage.map(usage::cpu_time)),
        ]);
    }
    table.render()
}

fn history(status: &JobStatus) -> String {
    let mut table = Table::default();
    for change in &status.history {
        table.add_row(&[format!("{:.0}", change.at), change.state.to_string()]);
    }
    table.render()
}
