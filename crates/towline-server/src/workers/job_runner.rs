//! Takes one job from its lease to its end.
//!
//! A lease cannot fence the API server. So the job is created suspended, its UID is recorded under the
//! lease, and only the recorded object is ever released. Each step can be repeated by the next holder.

use super::task::{log_failure, panics, spawn};
use super::{job_files, sampling, warm_run};
use crate::app::{App, Work};
use crate::db::{Lease, SegmentRow};
use crate::error::Result;
use crate::jobs;
use crate::launch::{self, FollowStep, JobFiles, JobFollower, ScratchJournal, Segment};
use crate::model::{Job, KeptPod, Launch, StoredOptions};
use jiff::Timestamp;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;
use towline::internal::{Commission, LOCAL, Started};
use towline::{Error, ErrorKind, JobStatus, Reason, State};
use towline_core::lifecycle::service::{Rejection, carry_over, given_up_unseen};
use towline_core::quota::Shortage;
use towline_core::status::{Report, Verdict};

const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// A job that takes more bytes than this is created in its submitter's turn.
const LARGE_PAYLOAD: usize = 64 << 10;

struct JobRunner<'a> {
    app: &'a Arc<App>,
    lease: &'a Lease,
    job: Job,
    options: StoredOptions,
}

/// Whether the cluster has yet to give its answer.
fn is_transient(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Unreachable | ErrorKind::Unknown | ErrorKind::TimedOut | ErrorKind::Store)
}

/// Whether a job that could not be created may be later.
fn may_pass(error: &Error) -> bool {
    is_transient(error) || Shortage::parse(&error.to_string()).is_some_and(|shortage| shortage.may_pass())
}

fn rejected(error: &Error) -> Verdict {
    let is_invalid = error.kind() == ErrorKind::Invalid;
    Rejection { is_invalid, reason: error.reason(), message: error.to_string(), hint: error.hint() }.verdict()
}

/// Returns once the job has ended, or is no longer this replica's.
pub async fn run(app: Arc<App>, lease: Lease, mut stopping: watch::Receiver<bool>) {
    let step = format!("attending to job {}", lease.job);
    loop {
        let mut is_done = false;
        let attempt = async { is_done = log_failure(&step, run_once(&app, &lease, &mut stopping).await).is_some() };
        // One job's trouble says nothing of the replica, which stays ready.
        if !panics(&app, "job", attempt).await && is_done {
            return;
        }
        tokio::time::sleep(RETRY_PAUSE).await;
    }
}

async fn run_once(app: &Arc<App>, lease: &Lease, stopping: &mut watch::Receiver<bool>) -> Result<()> {
    let Some((job, payload)) = app.database.leased(lease).await? else { return Ok(()) };
    let mut runner = JobRunner { app, lease, options: app.database.stored_options(&job.id).await?, job };
    if !runner.await_own_cluster().await? {
        return Ok(());
    }
    let commission = match payload {
        Some(payload) if payload.len() > LARGE_PAYLOAD => {
            let JobRunner { job, options, .. } = runner;
            let submitter = job.submitter.clone();
            let starting = start_owned(app.clone(), lease.clone(), job, options, payload);
            let (commission, job, options) = app.shares.run(&submitter, Work::Launch, starting).await?;
            runner = JobRunner { app, lease, job, options };
            commission
        }
        Some(payload) => runner.start(payload).await?,
        None => Some(Commission::default()),
    };
    match commission {
        Some(commission) => runner.follow(commission, stopping).await,
        None => Ok(()),
    }
}

/// [`JobRunner::start`] in a form that another thread can run.
async fn start_owned(
    app: Arc<App>,
    lease: Lease,
    job: Job,
    options: StoredOptions,
    payload: Vec<u8>,
) -> Result<(Option<Commission>, Job, StoredOptions)> {
    let mut runner = JobRunner { app: &app, lease: &lease, job, options };
    Ok((runner.start(payload).await?, runner.job, runner.options))
}

impl JobRunner<'_> {
    async fn give_up(&self, verdict: Verdict) -> Result<Option<Commission>> {
        jobs::end_unstarted(self.app, &self.job, Some(self.lease), verdict).await?;
        Ok(None)
    }

    /// Waits while the name of the job's cluster leads to another, and says whether to go on with the job.
    async fn await_own_cluster(&mut self) -> Result<bool> {
        let Self { app, lease, .. } = *self;
        let cluster = self.job.cluster.clone();
        let warning = format!("another cluster answers as {cluster} now, so this may be out of date");
        while app.backends.points_elsewhere(&cluster, self.options.cluster_id.as_deref()).await? {
            let Some((job, _)) = app.database.leased(lease).await? else { return Ok(false) };
            if job.removal.is_some() {
                return self.give_up(given_up_unseen(&cluster)).await.map(|_| false);
            }
            if !self.job.report.status.warnings.contains(&warning) {
                tracing::warn!("job {}: {warning}", job.id);
                self.job.report.status.warnings.push(warning.clone());
                app.database.record_uid(lease, &self.job.report, &self.options).await?;
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
        Ok(true)
    }

    /// Puts the job back in its place in the queue, where it holds up no other namespace.
    async fn requeue(&self, cause: String) -> Result<Option<Commission>> {
        self.app.signals.set_refusal(&self.job.cluster, &self.job.namespace, Some(cause));
        self.app.database.requeue(self.lease).await?;
        Ok(None)
    }

    /// What is left of its start timeout. A job that is taken at the last moment still gets a fair try.
    fn time_to_create(&self) -> Duration {
        let queued = self.job.report.status.created_at.unwrap_or_default();
        let waited = Timestamp::now().duration_since(queued).try_into().unwrap_or_default();
        let left = self
            .options
            .start_timeout
            .filter(|_| self.job.cluster != LOCAL)
            .map(|timeout| timeout.saturating_sub(waited));
        left.map_or(Duration::MAX, |left| left.max(RETRY_PAUSE))
    }

    async fn create(&mut self, launch: &Launch, commission: &mut Commission) -> Result<Started, Error> {
        match self.options.warm_host() {
            Some(_) => warm_run::place(self.app, &self.job, launch, &mut self.options, commission).await,
            None => launch::create_held(&self.app.backends, &self.job.cluster, launch).await,
        }
    }

    /// If there is then a job to follow, it gives what only the payload has for that job's dealer.
    async fn start(&mut self, payload: Vec<u8>) -> Result<Option<Commission>> {
        let Self { app, lease, .. } = *self;
        let Some(launch) = app.crypto.decrypt::<Launch>(&self.job.id, payload) else {
            return self.give_up(Verdict::failed(Reason::MissingConfig, "the submission cannot be decrypted")).await;
        };
        let mut commission = Commission { assignment: warm_run::assignment(&launch), ..Commission::default() };
        if self.job.uid.is_empty() {
            if self.job.is_stopping {
                return self.give_up(Verdict::cancelled()).await;
            }
            let allowed = self.time_to_create();
            let created = tokio::time::timeout(allowed, Box::pin(self.create(&launch, &mut commission))).await;
            // Whatever a request may have made is suspended, so any cluster may have the job next.
            let held = match created {
                Ok(Ok(held)) => held,
                Ok(Err(error)) if may_pass(&error) => return self.requeue(error.to_string()).await,
                Ok(Err(error)) => return self.give_up(rejected(&error)).await,
                Err(_) => {
                    return self.requeue("the cluster has not answered the request to create one".to_owned()).await;
                }
            };
            app.signals.set_refusal(&self.job.cluster, &self.job.namespace, None);
            self.update_report(held.status.into());
            self.options.cluster_id = held.origin.cluster_id;
            if !app.database.record_uid(lease, &self.job.report, &self.options).await? {
                return Ok(None);
            }
            app.signals.dispatcher.notify_one();
        }
        if !self.job.is_stopping && commission.claim.is_none() {
            let host = self.options.host(&self.job.report.status);
            match launch::release(&app.backends, &host, &launch).await {
                Ok(()) => {}
                Err(error) if is_transient(&error) => return Err(error.into()),
                Err(error) => {
                    app.backends.remove(&host).await?;
                    return self.give_up(rejected(&error)).await;
                }
            }
        }
        app.signals.job_changed(&self.job.id);
        jobs::keep_tasks(app, &launch).await?;
        // A warm run's variables are in no object, so the next holder needs them too.
        let holds_lease = commission.assignment.is_some() || app.database.erase_payload(lease).await?;
        Ok(holds_lease.then_some(commission))
    }

    fn update_report(&mut self, mut report: Report) {
        carry_over(&self.job.report.status, &mut report.status);
        self.job.report = report;
    }

    /// Copies the stored journal back, so that following goes on from its last cursor.
    async fn restore_journal(&self) -> Result<ScratchJournal> {
        let Self { app, job, .. } = self;
        let mut journal = ScratchJournal::open(&app.backends, &job.report.status, job.stored as u64).await?;
        while journal.length() < job.stored as u64 {
            let mut rows = app.database.segments(&job.id, journal.length() as i64).await?;
            rows.retain(|row| row.start < job.stored);
            if rows.is_empty() {
                journal.fill_to(job.stored as u64)?;
            }
            for row in rows {
                let stored = app.log_store.segment(&job.id, row).await?;
                journal.restore(row.start as u64, row.length as u64, &stored)?;
            }
        }
        Ok(journal)
    }

    async fn start_follower(&self, commission: Commission) -> Result<JobFollower> {
        let Self { app, job, options, .. } = self;
        let journal = self.restore_journal().await?;
        let upload = match &options.upload {
            Some((upload, _)) => job_files::download_upload(app, upload).await?,
            None => None,
        };
        let outputs = Arc::new(job_files::JobOutputs { app: Arc::clone(app), job: job.id.clone() });
        let files = JobFiles { upload, outputs };
        let interval = app.log_store.segment_interval;
        Ok(JobFollower::start(&app.backends, &job.report.status, options, journal, files, interval, commission).await?)
    }

    async fn follow(&mut self, commission: Commission, stopping: &mut watch::Receiver<bool>) -> Result<()> {
        let mut follower = self.start_follower(commission).await?;
        let host = self.options.host(&self.job.report.status);
        let _sampling = spawn(sampling::run(self.app.clone(), self.job.id.clone(), host));
        let mut is_stopped = false;
        loop {
            let step = tokio::select! {
                step = follower.next() => step?,
                Ok(()) = async { stopping.wait_for(|stop| *stop).await.map(drop) }, if !is_stopped => {
                    if !self.await_own_cluster().await? {
                        return Ok(());
                    }
                    follower.cancel();
                    is_stopped = true;
                    continue;
                }
            };
            match step {
                FollowStep::Segment(segment) => {
                    let holds_lease = self.store(&segment).await?;
                    if !holds_lease {
                        return Ok(());
                    }
                }
                FollowStep::Confirm(requests) => {
                    if !self.app.database.holds(self.lease).await? {
                        return Ok(());
                    }
                    for request in requests {
                        // Whoever asked may have stopped waiting.
                        request.send(()).ok();
                    }
                }
                FollowStep::Ended(status) => return self.finish(*status).await,
            }
        }
    }

    /// Says whether the lease still held.
    async fn store(&mut self, segment: &Segment) -> Result<bool> {
        let Self { app, lease, .. } = *self;
        let length = segment.bytes.len() as i64;
        let row = SegmentRow { start: self.job.stored, length, epoch: lease.epoch, has_notes: segment.has_notes };
        app.log_store.put_segment(&lease.job, row, segment.bytes.clone()).await?;
        // The end is told only once all output is stored.
        if let Some(report) = segment.report.clone().filter(|report| !report.status.state.is_final()) {
            self.update_report(report);
        }
        let holds = app.database.append(lease, row, &self.job.report, &segment.events).await?;
        self.job.stored += length;
        app.metrics.stored_bytes.inc_by(length as u64);
        app.signals.job_changed(&lease.job);
        Ok(holds)
    }

    async fn finish(&mut self, status: JobStatus) -> Result<()> {
        if self.options.keeps_failed && status.state == State::Failed && self.job.cluster != LOCAL {
            self.app.database.add_kept_pod(&KeptPod::of(&self.job, &status)).await?;
        }
        self.update_report(status.into());
        let app = self.app.clone();
        let lease = self.lease.clone();
        let status = self.job.report.status.clone();
        let ttl = self.options.ttl;
        // The end takes the lease away, and this task with it, so a task of its own sees it through.
        let ending = tokio::spawn(async move {
            if jobs::end(&app, Some(&lease), status.clone(), &[]).await? {
                app.signals.cleanup.notify_one();
                ScratchJournal::remove(&app.backends, &status).await;
                if let Some(ttl) = ttl {
                    launch::restore_ttl(&app.backends, &status, ttl).await;
                }
            }
            Ok(())
        });
        ending.await.map_err(std::io::Error::other)?
    }
}
