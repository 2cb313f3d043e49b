//! One job, as its caller holds it.

use super::counters::Ticket;
use super::courier::Courier;
use super::service::{Found, Service};
use super::{Client, Follow, Logs, Outcome, OwnedLine, Update, Updates};
use crate::backend::Started;
use crate::error::{Error, ErrorKind, Result};
use crate::notices::Notices;
use crate::store::frame::Note;
use crate::transfer::Errands;
use futures::{Stream, StreamExt, TryStreamExt, future, stream};
use std::collections::VecDeque;
use std::sync::Arc;
use tokio::time::Instant;
use towline_core::event::Event;
use towline_core::output::{Source, is_sampled};
use towline_core::render::Lifetime;
use towline_core::status::{JobStatus, Kind, Verdict};
use towline_core::tracker::JobRef;

const LAST_LINES: usize = 20;

/// What the caller that created a job has asked to be enforced.
pub(super) struct Ownership {
    pub lifetime: Lifetime,
    pub since: Instant,
    ticket: Option<Ticket>,
}

/// A job. Dropping the handle leaves the job running, but stops the moving of its files.
#[derive(Clone)]
pub struct JobHandle {
    pub(super) service: Arc<dyn Service>,
    pub(crate) notices: Notices,
    pub(crate) job: JobRef,
    pub(super) ownership: Option<Arc<Ownership>>,
    pub(super) courier: Option<Arc<Courier>>,
    is_history: bool,
    first_status: Option<Arc<JobStatus>>,
}

impl JobHandle {
    pub(super) fn found(client: &Client, Found { job, is_history }: Found) -> Self {
        Self {
            service: client.service.clone(),
            notices: client.notices.clone(),
            job,
            ownership: None,
            courier: None,
            is_history,
            first_status: None,
        }
    }

    pub(super) fn submitted(client: &Client, started: Started, lifetime: Lifetime, errands: Option<Errands>) -> Self {
        let job = JobRef::from(&started.status);
        let own = || Ownership { lifetime, since: Instant::now(), ticket: Some(Ticket::new(&client.tally)) };
        Self {
            ownership: started.is_new.then(own).map(Arc::new),
            courier: errands.map(|errands| Arc::new(Courier::start(client.service.clone(), job.clone(), errands))),
            first_status: Some(Arc::new(started.status)),
            ..Self::found(client, Found { job, is_history: false })
        }
    }

    /// The job's name.
    pub fn name(&self) -> &str {
        &self.job.name
    }

    /// The job's namespace.
    pub fn namespace(&self) -> &str {
        &self.job.namespace
    }

    /// Whether it is a Job or a Pod.
    pub fn kind(&self) -> Kind {
        self.job.kind
    }

    /// What tells it from other jobs that had its name: its UID, or its id at a service.
    pub fn uid(&self) -> &str {
        &self.job.uid
    }

    /// Whether the cluster had deleted it when it was looked up, so that answers come from the store.
    pub fn is_history(&self) -> bool {
        self.is_history
    }

    /// Whether this handle's submission created it, and did not find it there already.
    pub fn is_new(&self) -> bool {
        self.ownership.is_some()
    }

    /// Its status as [`Client::apply`] saw it.
    #[doc(hidden)]
    pub fn first_status(&self) -> Option<&JobStatus> {
        self.first_status.as_deref()
    }

    /// Whether an interrupt should cancel it: this caller created it, and did not ask to detach.
    #[doc(hidden)]
    pub fn cancels_on_interrupt(&self) -> bool {
        self.ownership.as_ref().is_some_and(|ownership| !ownership.lifetime.detach_on_interrupt)
    }

    /// The configured cluster that it runs on, else the kubeconfig context; `local` for this machine.
    pub fn cluster(&self) -> &str {
        &self.job.cluster
    }

    /// Its status now.
    pub async fn status(&self) -> Result<JobStatus> {
        Ok(self.service.report(&self.job).await?.status).inspect(|status| self.count(status))
    }

    pub(super) fn count(&self, status: &JobStatus) {
        self.ownership.iter().flat_map(|ownership| &ownership.ticket).for_each(|ticket| ticket.see(status));
    }

    /// The latest Kubernetes Events about the job and its pods, as lines for people.
    #[doc(hidden)]
    pub async fn recent_events(&self) -> Result<Vec<String>> {
        self.service.recent_events(&self.status().await?).await
    }

    /// Its output, events and changes of state, each once and in order.
    ///
    /// A job that can never start ends the updates as failed. If this handle created it, it is also
    /// removed, as it is when its start timeout runs out.
    pub fn updates(&self, mut follow: Follow) -> Updates {
        follow.log_fraction = self.log_fraction(&follow);
        Updates::start(self.clone(), follow)
    }

    fn log_fraction(&self, follow: &Follow) -> Option<f64> {
        follow.log_fraction.or_else(|| self.ownership.as_ref()?.lifetime.log_fraction)
    }

    /// Its output from the first line to the last. A gap goes to the client's notices.
    pub fn lines(&self) -> impl Stream<Item = Result<OwnedLine>> + Send + Unpin + use<> {
        let notices = self.notices.clone();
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
            let _place = self.await_activity(&follow).await;
            follow.waited = start.elapsed();
            Box::pin(self.follow_to_end(*follow, progress)).await
        }
    }

    fn await_activity(&self, follow: &Follow) -> futures::future::BoxFuture<'_, Box<dyn Send>> {
        if !follow.sinks.is_empty() {
            return Box::pin(async { Box::new(()) as Box<dyn Send> });
        }
        let mut source = Source::default();
        source.job = self.job.name.clone();
        let with_logs =
            follow.logs != Logs::Skip && self.log_fraction(follow).is_none_or(|share| is_sampled(&source, share));
        let to_start =
            |owner: &Arc<Ownership>| Some(owner.lifetime.start_timeout?.saturating_sub(owner.since.elapsed()));
        let patience = follow.timeout.into_iter().chain(self.ownership.as_ref().and_then(to_start)).min();
        self.service.await_activity(&self.job, with_logs, patience)
    }

    async fn follow_to_end(&self, follow: Follow, mut progress: impl FnMut(&JobStatus) + Send) -> Result<Outcome> {
        let (mut updates, mut last_lines) = (self.updates(follow.present_only(false)), VecDeque::new());
        while let Some(update) = updates.try_next().await? {
            match update {
                Update::Output(output) => {
                    let surplus = output.lines().count().saturating_sub(LAST_LINES);
                    last_lines.extend(output.lines().skip(surplus).map(|line| line.text().into_owned()));
                    last_lines.drain(..last_lines.len().saturating_sub(LAST_LINES));
                }
                Update::Gap(gap) => self.notices.warn(gap.to_string()),
                Update::Status(status) => progress(&status),
                Update::Finished(status) => {
                    progress(&status);
                    return Ok(Outcome { status: *status, last_lines: last_lines.into() });
                }
                _ => {}
            }
        }
        Err(self.lost_track())
    }

    pub(super) fn taken_over(self) -> Self {
        let own = |lifetime| Arc::new(Ownership { lifetime, since: Instant::now(), ticket: None });
        Self { ownership: Lifetime::of(&Default::default()).ok().map(own), ..self }
    }

    pub(super) fn without_first_status(self) -> Self {
        Self { first_status: None, ..self }
    }

    pub(crate) async fn begin_cancel(&self) -> Result<()> {
        self.service.begin_stop(&self.job, &Verdict::cancelled()).await
    }

    pub(crate) async fn raw_object(&self) -> Option<serde_json::Value> {
        self.service.raw_object(&self.job).await
    }

    /// The events and the end that the store has.
    pub(crate) fn recorded_updates(&self) -> Vec<Update> {
        let update = |note| match note {
            Note::Event(event) => Some(Update::Event(event)),
            Note::Report(report) if report.status.state.is_final() => Some(Update::Finished(Box::new(report.status))),
            _ => None,
        };
        self.service.recorded_notes(&self.job).into_iter().filter_map(update).collect()
    }

    pub(super) fn lost_track(&self) -> Error {
        Error::new(ErrorKind::Unknown, format!("following job {} stopped before it ended", self.name()))
    }

    /// Ends the job for good, keeps its record and output, and waits for its pods to go.
    /// A job that has ended is left as it is.
    pub async fn cancel(&self) -> Result<()> {
        self.service.stop(&self.job, &Verdict::cancelled()).await
    }

    /// Removes the job with its pods. Its record and output stay in the store.
    pub async fn delete(&self) -> Result<()> {
        self.service.delete(&self.job, false).await
    }

    /// Removes the job with its pods, its record and its output.
    pub async fn purge(&self) -> Result<()> {
        self.service.delete(&self.job, true).await
    }
}

impl std::fmt::Debug for JobHandle {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("JobHandle").field(&self.job).finish()
    }
}
