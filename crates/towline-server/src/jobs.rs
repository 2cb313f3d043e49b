//! What can be done to a job that the service has, whoever asks.

use crate::access::{Principal, Role};
use crate::app::App;
use crate::db::{Job, Lease, Phase, Removal};
use crate::metrics;
use crate::problem::{Problem, Result};
use jiff::{SignedDuration, Timestamp};
use towline::hosting::{LOCAL, end_status, service_event};
use towline::{JobStatus, Reason, State};
use towline_core::quoted;
use towline_core::status::{Report, Verdict};

/// A job that starts sooner than this needs no word about the queue.
const USUAL_WAIT: SignedDuration = SignedDuration::from_secs(1);

impl Job {
    /// Processes on the service's machine are for administrators alone.
    pub fn may_be_changed_by(&self, caller: &Principal) -> bool {
        self.target != LOCAL || caller.role == Role::Admin
    }
}

impl App {
    /// A job that the caller may not see is not there.
    pub async fn job_for(&self, caller: &Principal, id: &str) -> Result<Job> {
        let job = self.database.job(id).await?.filter(|job| caller.sees(&job.namespace));
        job.ok_or_else(|| Problem::not_found(format_args!("job with the id {}", quoted(id))))
    }

    pub async fn job_to_change(&self, caller: &Principal, id: &str) -> Result<Job> {
        let job = Some(self.job_for(caller, id).await?).filter(|job| job.may_be_changed_by(caller));
        job.ok_or_else(|| Problem::forbidden("only an administrator may change a local job"))
    }

    /// The job's status, with what the service knows about its wait.
    pub fn status_of(&self, job: &Job) -> JobStatus {
        let mut status = job.report.status.clone();
        let has_waited = status.created_at.is_some_and(|created| Timestamp::now().duration_since(created) > USUAL_WAIT);
        if job.phase == Phase::Queued {
            let outages: Option<Vec<_>> = self
                .places_for(&job.target)
                .map(|place| Some(format!("cluster {} is down ({})", place.name, self.signals.outage(&place.name)?)))
                .collect();
            match outages {
                Some(outages) if outages.is_empty() => {
                    status.message = Some(format!("the service no longer has the cluster {}", quoted(&job.target)));
                }
                Some(outages) => Verdict::new(State::Queued, Reason::Unreachable, outages.join("; "))
                    .hint("the job stays queued, and starts once the cluster answers")
                    .write_to(&mut status),
                None => status.message = has_waited.then(|| "the job waits for its turn in the queue".to_owned()),
            }
        } else if let Some(cause) = self.signals.outage(&job.cluster).filter(|_| job.phase == Phase::Active) {
            status.warnings.push(format!("cluster {} is down, so this may be out of date: {cause}", job.cluster));
        }
        status
    }

    /// The same with a queued job's position, which takes a count.
    pub async fn full_status_of(&self, job: &Job) -> Result<JobStatus> {
        let mut status = self.status_of(job);
        if job.phase == Phase::Queued {
            status.position = u32::try_from(self.database.position(job).await?).ok();
        }
        Ok(status)
    }

    /// Ends a job of which nothing ran: under its lease, or else if it is still queued.
    pub async fn end_unstarted(&self, job: &Job, lease: Option<&Lease>, verdict: Verdict) -> Result<bool> {
        let status = end_status(job.report.status.clone(), verdict);
        let event = service_event(&status, status.state);
        self.end(lease, status, &[event]).await
    }

    pub async fn end(&self, lease: Option<&Lease>, status: JobStatus, events: &[towline::Event]) -> Result<bool> {
        let report = Report { status, ..Report::default() };
        let has_ended = self.database.end(lease, &report, events).await?;
        if has_ended {
            metrics::count(&self.metrics.ended, "state", report.status.state);
            self.signals.job_changed(&report.status.id);
            self.signals.dispatcher.notify_one();
        }
        Ok(has_ended)
    }

    /// Orders a job's end, and with `removal` what then follows. Once this returns, it will happen.
    pub async fn stop(&self, job: &Job, removal: Option<Removal>) -> Result<()> {
        match removal {
            Some(removal) => self.database.order_removal(&job.id, removal).await?,
            None if job.phase == Phase::Ended => return Ok(()),
            None => self.database.order_stop(&job.id).await?,
        }
        if job.phase == Phase::Queued {
            self.end_unstarted(job, None, Verdict::cancelled()).await?;
        }
        self.signals.dispatcher.notify_one();
        removal.inspect(|_| self.signals.janitor.notify_one());
        Ok(())
    }

    /// Removes a job's output and then its record, so that a crash between leaves nothing unowned.
    pub async fn forget(&self, id: &str) -> Result<()> {
        let upload = self.database.terms(id).await.ok().and_then(|terms| terms.upload);
        self.blobs.forget(id).await?;
        self.database.forget(id).await?;
        match upload {
            Some((upload, _)) => self.forget_unless_used(&upload.name).await,
            None => Ok(()),
        }
    }

    pub async fn forget_unless_used(&self, upload: &str) -> Result<()> {
        if self.database.is_upload_used(upload).await? { Ok(()) } else { Ok(self.blobs.forget_upload(upload).await?) }
    }
}
