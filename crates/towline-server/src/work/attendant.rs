//! Takes one job from its lease to its end.
//!
//! A lease cannot fence the API server. So the job is created suspended, its UID is recorded under the
//! lease, and only the recorded object is ever released. Each step can be repeated by the next holder.

use super::{cargo, tolerate};
use crate::app::App;
use crate::db::{Job, Lease, SegmentRow};
use crate::problem::Result;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;
use towline::hosting::{Following, Launch, Resumption, Segment, Step, Terms, carry_over};
use towline::{Error, ErrorKind, JobStatus, Reason};
use towline_core::status::{Report, Verdict};

const PAUSE: Duration = Duration::from_secs(2);

struct Attendant<'a> {
    app: &'a Arc<App>,
    lease: &'a Lease,
    job: Job,
    terms: Terms,
}

/// Whether the cluster has yet to give its answer.
fn is_passing(error: &Error) -> bool {
    matches!(error.kind(), ErrorKind::Unreachable | ErrorKind::Unknown | ErrorKind::TimedOut | ErrorKind::Store)
}

fn failure(error: &Error) -> Verdict {
    let by_kind = if error.kind() == ErrorKind::Invalid { Reason::Invalid } else { Reason::Forbidden };
    let verdict = Verdict::failed(error.reason().unwrap_or(by_kind), error.to_string());
    error.hint().into_iter().fold(verdict, Verdict::hint)
}

/// Returns once the job has ended, or is no longer this replica's.
pub async fn run(app: Arc<App>, lease: Lease, mut stopping: watch::Receiver<bool>) {
    let step = format!("attending to job {}", lease.job);
    while tolerate(&step, attend(&app, &lease, &mut stopping).await).is_none() {
        tokio::time::sleep(PAUSE).await;
    }
}

async fn attend(app: &Arc<App>, lease: &Lease, stopping: &mut watch::Receiver<bool>) -> Result<()> {
    let Some((job, payload)) = app.database.leased(lease).await? else { return Ok(()) };
    let mut attendant = Attendant { app, lease, terms: app.database.terms(&job.id).await?, job };
    let is_running = match payload {
        Some(payload) => attendant.start(payload).await?,
        None => true,
    };
    if is_running { attendant.follow(stopping).await } else { Ok(()) }
}

impl Attendant<'_> {
    async fn give_up(&self, verdict: Verdict) -> Result<bool> {
        self.app.end_unstarted(&self.job, Some(self.lease), verdict).await.map(|_| false)
    }

    /// Says whether there is then a job to follow.
    async fn start(&mut self, payload: Vec<u8>) -> Result<bool> {
        let Self { app, lease, .. } = *self;
        let Some(launch) = app.vault.open::<Launch>(&self.job.id, payload) else {
            return self.give_up(Verdict::failed(Reason::MissingConfig, "the submission cannot be decrypted")).await;
        };
        if self.job.uid.is_empty() {
            if self.job.is_stopping {
                return self.give_up(Verdict::cancelled()).await;
            }
            let held = match app.host.hold(&self.job.cluster, &launch).await {
                Ok(held) => held,
                Err(error) if !is_passing(&error) => return self.give_up(failure(&error)).await,
                // Whatever the request may have made is suspended, so any cluster may have the job next.
                Err(error) => {
                    app.signals.set_health(&self.job.cluster, Some(error.to_string()));
                    app.database.requeue(lease).await?;
                    return Ok(false);
                }
            };
            self.take_in(Report { status: held, ..Report::default() });
            if !app.database.record_uid(lease, &self.job.report).await? {
                return Ok(false);
            }
            app.signals.dispatcher.notify_one();
        }
        if !self.job.is_stopping {
            match app.host.release(&self.job.report.status, &launch).await {
                Ok(()) => {}
                Err(error) if is_passing(&error) => return Err(error.into()),
                Err(error) => {
                    app.host.remove(&self.job.report.status).await?;
                    return self.give_up(failure(&error)).await;
                }
            }
        }
        app.signals.job_changed(&self.job.id);
        Ok(app.database.erase_payload(lease).await?)
    }

    fn take_in(&mut self, mut report: Report) {
        carry_over(&self.job.report.status, &mut report.status);
        self.job.report = report;
    }

    /// Copies the stored journal back, so that following goes on from its last cursor.
    async fn resume(&self) -> Result<Following> {
        let (app, job) = (self.app, &self.job);
        let mut restoring = app.host.restore(&job.report.status).await?;
        while restoring.length() < job.stored as u64 {
            let rows = app.database.segments(&job.id, restoring.length() as i64).await?;
            rows.first().ok_or(sqlx::Error::RowNotFound)?;
            for row in rows.into_iter().filter(|row| row.start < job.stored) {
                restoring.append(&app.blobs.segment(&job.id, row).await?)?;
            }
        }
        let upload = match &self.terms.upload {
            Some((upload, _)) => cargo::spool(app, upload).await?,
            None => None,
        };
        let depot = Arc::new(cargo::JobDepot { app: app.clone(), job: job.id.clone() });
        let (stored, interval) = (job.stored as u64, app.blobs.interval);
        let resumption = Resumption { journal: restoring, stored, interval, upload, depot };
        Ok(app.host.follow(&job.report.status, &self.terms, resumption).await?)
    }

    async fn follow(&mut self, stopping: &mut watch::Receiver<bool>) -> Result<()> {
        let mut following = self.resume().await?;
        let mut is_stopped = false;
        loop {
            let step = tokio::select! {
                step = following.next() => step?,
                Ok(()) = async { stopping.wait_for(|stop| *stop).await.map(drop) }, if !is_stopped => {
                    following.cancel();
                    is_stopped = true;
                    continue;
                }
            };
            match step {
                Step::Grown(segment) if self.store(&segment).await? => {}
                Step::Grown(_) => return Ok(()),
                Step::Ended(status) => return self.conclude(*status).await,
            }
        }
    }

    /// Says whether the lease still held.
    async fn store(&mut self, segment: &Segment) -> Result<bool> {
        let Self { app, lease, .. } = *self;
        let (start, length) = (self.job.stored, segment.bytes.len() as i64);
        let row = SegmentRow { start, length, epoch: lease.epoch, has_notes: segment.has_notes };
        app.blobs.put_segment(&lease.job, row, segment.bytes.clone()).await?;
        // The end is told only once all output is stored.
        if let Some(report) = segment.report.clone().filter(|report| !report.status.state.is_final()) {
            self.take_in(report);
        }
        let holds = app.database.append(lease, row, &self.job.report, &segment.events).await?;
        self.job.stored += length;
        app.metrics.stored_bytes.inc_by(length as u64);
        app.signals.job_changed(&lease.job);
        Ok(holds)
    }

    async fn conclude(&mut self, status: JobStatus) -> Result<()> {
        self.take_in(Report { status, ..Report::default() });
        let (app, lease) = (self.app.clone(), self.lease.clone());
        let (status, terms) = (self.job.report.status.clone(), self.terms.clone());
        // The end takes the lease away, and this task with it, so a task of its own sees it through.
        let ending = tokio::spawn(async move {
            if app.end(Some(&lease), status.clone(), &[]).await? {
                app.signals.janitor.notify_one();
                app.host.let_go(&status, &terms).await;
            }
            Ok(())
        });
        ending.await.map_err(std::io::Error::other)?
    }
}
