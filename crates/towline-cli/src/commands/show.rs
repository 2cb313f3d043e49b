//! `towline show`.

use crate::cli::Format;
use crate::console::job::{address, running_time};
use crate::console::progress;
use crate::console::table::{self, age, optional, row};
use crate::session::Session;
use clap::Args;
use towline::{Error, JobStatus};

#[derive(Debug, Args)]
pub struct Show {
    /// NAME, job/NAME, pod/NAME or cronjob/NAME
    name: String,
}

impl Show {
    pub async fn execute(self, session: &Session) -> Result<(), Error> {
        let job = session.find(&session.client().await?, &self.name).await?;
        let status = job.status().await?;
        match session.global.output {
            Some(Format::Json | Format::Yaml) => session.print_item(&status),
            Some(Format::Name) => session.console.print(format!("{}\n", address(status.kind, &status.name))),
            Some(Format::Wide) | None => {
                session.console.print(describe(&status));
                let events = if job.is_history() { Ok(Vec::new()) } else { job.recent_events().await };
                match events {
                    Ok(events) => session
                        .console
                        .print(section("Events", &events.iter().map(|line| format!("{line}\n")).collect::<String>())),
                    Err(error) => session.console.info(error.to_string()),
                }
            }
        }
        Ok(())
    }
}

fn section(title: &str, body: &str) -> String {
    let indented: String = body.lines().map(|line| format!("  {line}\n")).collect();
    if body.is_empty() { indented } else { format!("\n{title}:\n{indented}") }
}

fn describe(status: &JobStatus) -> String {
    let moment =
        |time: Option<jiff::Timestamp>| optional(time.map(|time| format!("{time:.0} ({} ago)", age(Some(time)))));
    let labels: Vec<_> = status.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let region = optional(status.region.as_ref().map(|region| format!(" ({region})")));
    let pods = format!(
        "{} active, {} of {} succeeded, {} failed",
        status.active, status.succeeded, status.completions, status.failed
    );
    let fields = [
        ("Name:", address(status.kind, &status.name)),
        ("Namespace:", status.namespace.clone()),
        ("Cluster:", format!("{}{region}", status.cluster)),
        ("State:", status.state.to_string()),
        ("Position:", optional(status.position)),
        ("Exit code:", optional(status.exit_code)),
        ("Reason:", optional(status.reason)),
        ("Message:", optional(status.message.as_ref())),
        ("Hint:", optional(status.hint.as_ref())),
        ("Warnings:", status.warnings.join("\n")),
        ("Submitter:", status.submitter.clone()),
        ("Priority:", optional(status.priority)),
        ("Id:", status.id.clone()),
        ("Created:", moment(status.created_at)),
        ("Started:", moment(status.started_at)),
        ("Finished:", moment(status.finished_at)),
        ("Duration:", running_time(status)),
        ("Pods:", pods),
        ("Tasks:", optional(status.tasks.map(progress::tasks))),
        ("Failures:", progress::failures(status).join("\n")),
        ("Images:", status.images.join("\n")),
        ("Labels:", labels.join("\n")),
    ];
    let fields =
        fields.into_iter().filter(|(_, value)| !value.is_empty()).map(|(name, value)| vec![name.to_owned(), value]);
    let attempts = status.attempts.iter().map(|attempt| {
        let node = optional(attempt.node.as_ref());
        vec![
            attempt.pod.clone(),
            node,
            attempt.state.to_string(),
            optional(attempt.exit_code),
            optional(attempt.reason),
        ]
    });
    let heading = (!status.attempts.is_empty()).then(|| row(["POD", "NODE", "STATE", "EXIT", "REASON"]));
    let history = status.history.iter().map(|change| vec![format!("{:.0}", change.at), change.state.to_string()]);
    [
        table::render(fields),
        section("Attempts", &table::render(heading.into_iter().chain(attempts))),
        section("History", &table::render(history)),
    ]
    .concat()
}
