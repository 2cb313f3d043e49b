//! One job, as its caller holds it.

use super::follow::Follow;
use super::job::Job;
use super::outcome::{Outcome, OwnedLine};
use super::transfer_task::TransferTask;
use super::updates::Updates;
use crate::connection::WakePermit;
use crate::error::{Error, ErrorKind, Result};
use crate::model::{Logs, Update};
use crate::notices::Notices;
use crate::store::frame::Note;
use crate::transfer::{FetchTarget, ProjectOutputs, TransferPlan};
use crate::wire::{TaskPage, TaskQuery};
use futures::future::{BoxFuture, OptionFuture};
use futures::{Stream, StreamExt, TryStreamExt, future, stream};
use std::collections::VecDeque;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use tokio::time::Instant;
use towline_core::event::Event;
use towline_core::output::{Source, is_sampled};
use towline_core::status::{JobStatus, Kind, Verdict, last_attempts};
use towline_core::tracker::JobRef;

const LAST_LINES: usize = 20;

/// A job. Dropping the handle leaves the job running, but stops the moving of its files.
#[derive(Clone)]
pub struct JobHandle {
    pub(super) job: Job,
    pub(super) is_history: bool,
    pub(super) first_status: Option<Arc<JobStatus>>,
}

impl JobHandle {
    /// What [`Client::handle_of`] makes another handle of.
    #[doc(hidden)]
    pub fn reference(&self) -> &JobRef {
        &self.job.reference
    }

    pub(crate) fn notices(&self) -> &Notices {
        self.job.notices()
    }

    /// The job's name.
    pub fn name(&self) -> &str {
        &self.job.reference.name
    }

    /// The job's namespace.
    pub fn namespace(&self) -> &str {
        &self.job.reference.namespace
    }

    /// Whether it is a Job or a Pod.
    pub fn kind(&self) -> Kind {
        self.job.reference.kind
    }

    /// What tells it from other jobs that had its name: its UID, or its id at a service.
    pub fn uid(&self) -> &str {
        self.job.reference.id()
    }

    /// Whether the cluster had deleted it when it was looked up, so that answers come from the store.
    pub fn is_history(&self) -> bool {
        self.is_history
    }

    /// Whether this handle's submission created it, and did not find it there already.
    pub fn is_new(&self) -> bool {
        self.job.ownership.is_some()
    }

    /// Its status as [`Client::apply`] saw it.
    #[doc(hidden)]
    pub fn first_status(&self) -> Option<&JobStatus> {
        self.first_status.as_deref()
    }

    /// Whether an interrupt should cancel it: this caller created it, and did not ask to detach.
    #[doc(hidden)]
    pub fn cancels_on_interrupt(&self) -> bool {
        self.job.ownership.as_ref().is_some_and(|ownership| !ownership.lifetime.detach_on_interrupt)
    }

    /// The configured cluster that it runs on, else the kubeconfig context; `local` for this machine.
    pub fn cluster(&self) -> &str {
        &self.job.reference.cluster
    }

    /// Its status now.
    pub async fn status(&self) -> Result<JobStatus> {
        let status = self.job.connection.query.report(self.reference()).await?.status;
        self.job.count(&status);
        Ok(status)
    }

    /// The latest Kubernetes Events about the job and its pods, as lines for people.
    #[doc(hidden)]
    pub async fn recent_events(&self) -> Result<Vec<String>> {
        self.job.connection.query.recent_events(&self.status().await?).await
    }

    /// The tasks of an array, each with its row in the file of `--each`.
    #[doc(hidden)]
    pub async fn tasks(&self, query: &TaskQuery) -> Result<TaskPage> {
        self.job.connection.query.tasks(self.reference(), query).await
    }

    /// Its output, events and changes of state, each once and in order.
    ///
    /// A job that can never start ends the updates as failed. If this handle created it, it is also
    /// removed, as it is when its start timeout runs out.
    pub fn updates(&self, mut follow: Follow) -> Updates {
        follow.log_fraction = self.log_fraction(&follow);
        Updates::start(self.job.clone(), follow)
    }

    fn log_fraction(&self, follow: &Follow) -> Option<f64> {
        follow.log_fraction.or_else(|| self.job.ownership.as_ref()?.lifetime.log_fraction)
    }

    /// Its output from the first line to the last. A gap goes to the client's notices.
    pub fn lines(&self) -> impl Stream<Item = Result<OwnedLine>> + Send + Unpin + use<> {
        let notices = self.notices().clone();
        let lines = self.updates(Follow::default()).map_ok(move |update| match update {
            Update::Output(output) => output.lines().map(OwnedLine::from).collect(),
            Update::Gap(gap) => {
                notices.warn(gap.to_string());
                Vec::new()
            }
            _ => Vec::new(),
        });
        lines.map_ok(|lines| stream::iter(lines).map(Ok)).try_flatten()
    }

    /// Its lifecycle events from the first to the last.
    pub fn events(&self) -> impl Stream<Item = Result<Event>> + Send + Unpin + use<> {
        let event = |update| if let Update::Event(event) = update { Some(*event) } else { None };
        self.updates(Follow::default().without_logs()).try_filter_map(move |update| future::ok(event(update)))
    }

    /// Waits for the job to end, through any outage, and stores its output meanwhile.
    pub fn wait(&self) -> impl Future<Output = Result<Outcome>> + Send {
        self.wait_with(Follow::default(), |_| {})
    }

    /// The same with a [`Follow::timeout`] or sinks, telling `progress` of each change of status.
    ///
    /// Of a client's waits, all but 64 sleep until their job has output to read, ends or gets stuck, and
    /// tell of no progress before. So they cost little, and suit thousands of jobs.
    pub fn wait_with(
        &self,
        follow: Follow,
        progress: impl FnMut(&JobStatus) + Send,
    ) -> impl Future<Output = Result<Outcome>> + Send {
        let mut follow = Box::new(follow);
        async move {
            let start = Instant::now();
            let _permit = OptionFuture::from(self.wait_for_activity(&follow)).await;
            follow.waited = start.elapsed();
            Box::pin(self.follow_to_end(*follow, progress)).await
        }
    }

    /// The cheap wait that comes before following, if there can be one.
    fn wait_for_activity(&self, follow: &Follow) -> Option<BoxFuture<'_, Option<WakePermit>>> {
        // A sink is owed each event as it happens.
        let idle_jobs = self.job.connection.idle_jobs.as_ref().filter(|_| follow.sinks.is_empty())?;
        let mut source = Source::default();
        source.job = self.job.reference.name.clone();
        let with_logs =
            follow.logs != Logs::Skip && self.log_fraction(follow).is_none_or(|share| is_sampled(&source, share));
        let ownership = self.job.ownership.as_ref();
        let time_to_start =
            ownership.and_then(|owner| Some(owner.lifetime.start_timeout?.saturating_sub(owner.since.elapsed())));
        let patience = follow.timeout.into_iter().chain(time_to_start).min();
        Some(idle_jobs.wait_for_activity(self.reference(), with_logs, patience))
    }

    async fn follow_to_end(&self, follow: Follow, mut progress: impl FnMut(&JobStatus) + Send) -> Result<Outcome> {
        let mut updates = self.updates(follow.present_only(false));
        let mut last_lines = VecDeque::new();
        while let Some(update) = updates.try_next().await? {
            match update {
                Update::Output(output) => {
                    let surplus = output.lines().count().saturating_sub(LAST_LINES);
                    last_lines.extend(output.lines().skip(surplus).map(|line| line.text().into_owned()));
                    last_lines.drain(..last_lines.len().saturating_sub(LAST_LINES));
                }
                Update::Gap(gap) => self.notices().warn(gap.to_string()),
                Update::Status(status) => progress(&status),
                Update::Finished(status) => {
                    progress(&status);
                    return Ok(Outcome { status: *status, last_lines: last_lines.into() });
                }
                _ => {}
            }
        }
        Err(self.job.lost_track())
    }

    /// Waits for the job's command to end, copies what its `fetch` options name into `folder`, and lets
    /// its pods go. It gives the paths that it wrote. Files that are there are an error unless `overwrite` is on.
    pub async fn fetch(&self, folder: impl AsRef<Path>, overwrite: bool) -> Result<Vec<PathBuf>> {
        let files = &self.job.connection.files;
        let missing =
            |cause: String| Error::new(ErrorKind::NotFound, format!("cannot fetch from job {}: {cause}", self.name()));
        let Some(target) = FetchTarget::new(files.fetches(self.reference()).await?, folder.as_ref(), overwrite) else {
            let error = missing("it has no outputs".into());
            return Err(error.with_hint("only a job that was started with --fetch keeps any"));
        };
        let target = target.in_project(ProjectOutputs::of(&self.job.connection.settings));
        let status = self.status().await?;
        let indexes: Option<Vec<_>> = status.tasks.map(|_| last_attempts(&status).into_keys().flatten().collect());
        target.check(indexes.as_deref()).map_err(|error| Error::from(error).with_kind(ErrorKind::Refused))?;

        let plan = TransferPlan { input_archive: None, fetch_target: Some(target) };
        let transfers = TransferTask::start(files.clone(), self.reference().clone(), plan);
        let outcome = self.wait_with(Follow::default().quietly(), |_| {}).await?;
        let report = transfers.finish(&outcome.status).await;
        if let Some(warning) = self.job.release(&outcome.status, true).await {
            self.notices().warn(warning);
        }
        match report.problem() {
            Some(problem) => Err(missing(problem)),
            None if report.places.is_empty() => Err(missing(outcome.status.message.unwrap_or_default())),
            None => Ok(report.places),
        }
    }

    pub(crate) async fn begin_cancel(&self) -> Result<()> {
        self.job.connection.control.begin_stop(self.reference(), &Verdict::cancelled()).await
    }

    pub(crate) async fn raw_object(&self) -> Option<serde_json::Value> {
        self.job.connection.raw_objects.as_ref()?.raw_object(self.reference()).await
    }

    /// The events and the end that the store has.
    pub(crate) fn recorded_updates(&self) -> Vec<Update> {
        let update = |note| match note {
            Note::Event(event) => Some(Update::Event(event)),
            Note::Report(report) if report.status.state.is_final() => Some(Update::Finished(Box::new(report.status))),
            _ => None,
        };
        let Some(journal) = self.job.connection.store.existing_journal(self.uid()) else { return Vec::new() };
        journal.reader().notes().into_iter().filter_map(update).collect()
    }

    /// Ends the job for good, keeps its record and output, and waits for its pods to go.
    /// A job that has ended is left as it is.
    pub async fn cancel(&self) -> Result<()> {
        self.job.connection.control.stop(self.reference(), &Verdict::cancelled()).await
    }

    /// Removes the job with its pods. Its record and output stay in the store.
    pub async fn delete(&self) -> Result<()> {
        self.job.connection.control.delete(self.reference(), false).await
    }

    /// Removes the job with its pods, its record and its output.
    pub async fn purge(&self) -> Result<()> {
        self.job.connection.control.delete(self.reference(), true).await
    }
}

impl std::fmt::Debug for JobHandle {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("JobHandle").field(self.reference()).finish()
    }
}
