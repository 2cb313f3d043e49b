//! Moves a job's files for as long as its handle lives.

use crate::backend::TransferFiles;
use crate::task::Task;
use crate::transfer::{TransferPlan, TransferReport};
use std::sync::Arc;
use tokio::sync::watch;
use towline_core::status::JobStatus;
use towline_core::tracker::JobRef;

pub struct TransferTask {
    final_status: watch::Sender<Option<Box<JobStatus>>>,
    report: watch::Receiver<Option<TransferReport>>,
    _task: Task,
}

fn failure(problem: String) -> TransferReport {
    TransferReport { problems: vec![problem], ..TransferReport::default() }
}

impl TransferTask {
    pub fn start(files: Arc<dyn TransferFiles>, job: JobRef, plan: TransferPlan) -> Self {
        let (final_status, ended) = watch::channel(None);
        let (publish, report) = watch::channel(None);
        let task = Task::spawn(async move {
            let report = files.transfer(&job, plan, ended).await;
            publish.send_replace(Some(report.unwrap_or_else(|error| failure(error.to_string()))));
        });
        Self { final_status, report, _task: task }
    }

    /// Tells it that the job has ended, and waits for the last outputs.
    pub async fn finish(&self, status: &JobStatus) -> TransferReport {
        self.final_status.send_replace(Some(Box::new(status.clone())));
        match self.report.clone().wait_for(Option::is_some).await.as_deref() {
            Ok(Some(report)) => report.clone(),
            _ => failure("fetching stopped".to_owned()),
        }
    }
}
