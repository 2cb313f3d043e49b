//! Moves a job's files for as long as its handle lives.

use super::service::Service;
use super::{Follow, JobHandle};
use crate::error::{Error, ErrorKind, Result};
use crate::task::Task;
use crate::transfer::{Carried, Errands, Landing};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::sync::watch;
use towline_core::status::{JobStatus, last_attempts};
use towline_core::tracker::JobRef;

pub struct Courier {
    ended: watch::Sender<Option<Box<JobStatus>>>,
    carried: watch::Receiver<Option<Carried>>,
    _task: Task,
}

impl Courier {
    pub fn start(service: Arc<dyn Service>, job: JobRef, errands: Errands) -> Self {
        let ((ended, ending), (report, carried)) = (watch::channel(None), watch::channel(None));
        let carrying = async move {
            let failed = |error: Error| Carried { problems: vec![error.to_string()], ..Carried::default() };
            report.send_replace(Some(service.carry(&job, errands, ending).await.unwrap_or_else(failed)));
        };
        Self { ended, carried, _task: Task::spawn(carrying) }
    }

    /// Tells it that the job has ended, and waits for the last outputs.
    pub async fn finish(&self, status: &JobStatus) -> Carried {
        self.ended.send_replace(Some(Box::new(status.clone())));
        let mut carried = self.carried.clone();
        let carried = carried.wait_for(Option::is_some).await.ok().and_then(|carried| carried.clone());
        carried.unwrap_or_else(|| Carried { problems: vec!["fetching stopped".into()], ..Carried::default() })
    }
}

impl JobHandle {
    /// Waits for the job's command to end, copies what its `fetch` options name into `folder`, and lets
    /// its pods go. It gives the paths that it wrote. Files that are there are an error unless `overwrite` is on.
    pub async fn fetch(&self, folder: impl AsRef<Path>, overwrite: bool) -> Result<Vec<PathBuf>> {
        let missing =
            |cause: String| Error::new(ErrorKind::NotFound, format!("cannot fetch from job {}: {cause}", self.name()));
        let landing =
            Landing::new(self.service.fetches(&self.job).await?, folder.as_ref(), overwrite).ok_or_else(|| {
                missing("it has no outputs".into()).with_hint("only a job that was started with --fetch keeps any")
            })?;
        let status = self.status().await?;
        let indexes: Option<Vec<_>> = status.tasks.map(|_| last_attempts(&status).into_keys().flatten().collect());
        landing.check(indexes.as_deref()).map_err(|error| Error::from(error).with_kind(ErrorKind::Refused))?;
        let courier =
            Courier::start(self.service.clone(), self.job.clone(), Errands { parcel: None, landing: Some(landing) });
        let outcome = self.wait_with(Follow::default().quietly(), |_| {}).await?;
        let carried = courier.finish(&outcome.status).await;
        match carried.trouble() {
            Some(trouble) => Err(missing(trouble)),
            None if carried.places.is_empty() => Err(missing(outcome.status.message.unwrap_or_default())),
            None => Ok(carried.places),
        }
    }
}
