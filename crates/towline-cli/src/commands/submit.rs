//! `towline submit`.

use crate::args::RunFlags;
use crate::console::Console;
use crate::console::job::name_of;
use crate::follow::ResultFile;
use crate::session::Session;
use crate::{exit, launch, lookup};
use clap::Args;
use serde_json::json;
use towline::{Error, Submission};

#[derive(Debug, Args)]
#[group(skip)]
pub struct Submit {
    #[command(flatten)]
    flags: RunFlags,
    /// Send the job to this SQS queue, and print its id and the message's
    #[arg(long, value_name = "QUEUE_URL", conflicts_with = "result_file")]
    sqs: Option<String>,
}

impl Submit {
    pub async fn execute(self, session: &Session) -> Result<i32, Error> {
        let console = &session.console;
        let result_file = self.flags.wait.result_file.as_deref().filter(|_| self.flags.dry_run.is_none());
        let result_file = result_file.map(ResultFile::prepare).transpose()?;
        if self.flags.dry_run.is_none() && self.send_to_queue(session).await? {
            return Ok(exit::SUCCESS);
        }
        let client = session.client().await?;
        let spec = self.flags.job.spec.clone();
        if let Some(mode) = self.flags.dry_run {
            launch::dry_run(&client, console, spec, mode).await?;
            return Ok(exit::SUCCESS);
        }

        // Nothing is sent to the sinks, but one that `run` would refuse is refused here too.
        self.flags.sinks.open(&client)?;
        let submission = client.apply_detached(spec).await;
        let submission = lookup::suggesting(&client, self.flags.job.spec.from.as_deref(), submission).await?;
        launch::report_resources(console, &self.flags.job.spec, &submission);
        if submission.jobs.is_empty() {
            if console.is_structured() {
                console.print_item(&json!({"resources": submission.resources, "warnings": submission.warnings}));
            }
            return Ok(exit::SUCCESS);
        }
        self.print_jobs(console, &submission);
        if let Some(file) = result_file {
            let statuses: Vec<_> = submission.jobs.iter().filter_map(|job| job.first_status().cloned()).collect();
            // The jobs exist, so the exit code stays 0: a failure would invite a second submission.
            if let Err(error) = file.write(&statuses) {
                console.error(&error);
            }
        }
        Ok(exit::SUCCESS)
    }

    /// Sends the job to SQS if the flag or the cluster's settings name a queue, and says whether they do.
    async fn send_to_queue(&self, session: &Session) -> Result<bool, Error> {
        let console = &session.console;
        // Without a queue the settings are loaded again, and their notices must not come twice.
        let settings = session.global.settings().on_notice(|_| {}).load()?;
        let sent = towline::internal::enqueue(&settings, self.sqs.as_deref(), self.flags.job.spec.clone()).await?;
        let Some(sent) = sent else { return Ok(false) };
        for warning in &sent.warnings {
            console.warn(warning);
        }
        if console.is_structured() {
            console.print_item(&sent);
        } else {
            console.print_line(format!("{} {}", sent.job_id, sent.message_id));
        }
        Ok(true)
    }

    fn print_jobs(&self, console: &Console, submission: &Submission) {
        let has_service = submission.jobs.iter().any(launch::is_from_service);
        let mut warnings = submission.warnings.clone();
        for flag in self.flags_without_effect(has_service) {
            let warning = format!("{flag} has no effect with submit, since only towline run stays with the job");
            console.warn(&warning);
            warnings.push(warning);
        }
        for job in &submission.jobs {
            if !self.flags.job.spec.fetch.is_empty() {
                console.info(format!("collect its outputs with `towline fetch {}`", name_of(job)));
            }
            if job.deals_tasks() {
                let name = name_of(job);
                console
                    .info(format!("its pod has its outcome only until --idle ends that, so run `towline wait {name}`"));
            }
            if console.is_structured() {
                let mut item = json!(job.first_status());
                item["resources"] = json!(submission.resources);
                item["warnings"] = json!(warnings);
                console.print_item(&item);
            } else {
                console.print_line(name_of(job));
            }
        }
    }

    /// The given flags that need someone to follow the job. A service does that for all but `--sink`.
    fn flags_without_effect(&self, has_service: bool) -> Vec<&'static str> {
        let spec = &self.flags.job.spec;
        let mut flags = Vec::new();
        if spec.start_timeout.is_some() && !has_service {
            flags.push("--start-timeout");
        }
        if spec.log_fraction.is_some() && !has_service {
            flags.push("--log-fraction");
        }
        if !self.flags.sinks.sink.is_empty() {
            flags.push("--sink");
        }
        if spec.sidecars.as_deref() == Some("stop") && !has_service {
            flags.push("--sidecars stop");
        }
        flags
    }
}
