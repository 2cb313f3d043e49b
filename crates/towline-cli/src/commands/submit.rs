//! `towline submit`.

use super::result_file::ResultFile;
use super::run::Run;
use crate::console::job::address;
use crate::session::Session;
use clap::Args;
use serde_json::json;
use towline::{Error, Submission};

#[derive(Debug, Args)]
#[group(skip)]
pub struct Submit {
    #[command(flatten)]
    run: Run,
    /// Send the job to this SQS queue, and print its id and the message's
    #[arg(long, value_name = "QUEUE_URL", conflicts_with = "result_file")]
    sqs: Option<String>,
}

impl Submit {
    /// Says whether the flag or the cluster's settings named a queue.
    async fn send_to_queue(&self, session: &Session) -> Result<bool, Error> {
        let settings = session.flags().on_notice(|_| {}).load()?;
        let sent = towline::hosting::enqueue(&settings, self.sqs.as_deref(), self.run.job.0.clone()).await?;
        let Some(sent) = sent else { return Ok(false) };
        sent.warnings.iter().for_each(|warning| session.console.warn(warning));
        match session.is_structured() {
            true => session.print_item(&sent),
            false => session.console.print(format!("{} {}\n", sent.job_id, sent.message_id)),
        }
        Ok(true)
    }

    pub async fn execute(self, session: &Session) -> Result<(), Error> {
        if self.run.dry_run.is_none() && self.send_to_queue(session).await? {
            return Ok(());
        }
        let result_file = ResultFile::prepare(self.run.wait.result_file.as_deref())?;
        let Some((Submission { jobs, resources, warnings, .. }, _)) = self.run.start(session, false).await? else {
            return Ok(());
        };
        let has_service = jobs.iter().filter_map(|job| job.first_status()).any(|job| !job.id.is_empty());
        let unenforced = self.run.needs_a_follower(has_service).filter(|_| !jobs.is_empty());
        let unenforced: Vec<_> = unenforced
            .map(|flag| format!("{flag} has no effect with submit, since only `towline run` stays with the job"))
            .collect();
        unenforced.iter().for_each(|warning| session.console.warn(warning));
        for job in &jobs {
            if !self.run.job.0.fetch.is_empty() {
                session
                    .console
                    .info(format!("collect its outputs with `towline fetch {}`", address(job.kind(), job.name())));
            }
            if session.is_structured() {
                let mut item = json!(job.first_status());
                item["resources"] = json!(resources);
                item["warnings"] = json!([&warnings[..], &unenforced].concat());
                session.print_item(&item);
            } else {
                session.console.print(format!("{}\n", address(job.kind(), job.name())));
            }
        }
        if jobs.is_empty() && session.is_structured() {
            session.print_item(&json!({"resources": resources, "warnings": warnings}));
        }
        if !jobs.is_empty() {
            result_file.write(
                session,
                &jobs.iter().filter_map(|job| job.first_status().cloned()).collect::<Vec<_>>(),
                0,
            );
        }
        Ok(())
    }
}
