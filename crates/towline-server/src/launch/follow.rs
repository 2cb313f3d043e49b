//! Follows a job as its submitter would, and hands its journal over in segments.

use super::backends::Backends;
use super::journal::{ScratchJournal, Segment, scratch_error};
use crate::model::StoredOptions;
use futures::StreamExt;
use std::fs::File;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;
use towline::internal::{
    Commission, Confirmation, Dealer, Durability, InputArchive, InspectJobs, Origin, OutputRequest, OutputStore,
    ServiceSettings, Started, TransferPlan, WarmFiles,
};
use towline::{Error, ErrorKind, Follow, JobHandle, JobStatus, Update, Updates};
use towline_core::lifecycle::service::OwnSuspension;
use towline_core::render::Lifetime;
use towline_core::syntax::paths::Fetch;

const CANCEL_RETRY_PAUSE: Duration = Duration::from_secs(2);

/// Where a job's files come from and go to.
pub struct JobFiles {
    /// The archive that each pod waits for.
    pub upload: Option<File>,
    pub outputs: Arc<dyn OutputStore>,
}

pub enum FollowStep {
    /// The journal is longer by this.
    Segment(Box<Segment>),
    /// All of the journal has been handed over. These are to be answered if the lease still holds.
    Confirm(Vec<Confirmation>),
    /// The job has ended, and all of its journal has been handed over.
    Ended(Box<JobStatus>),
}

/// Follows a job for as long as it lives.
pub struct JobFollower {
    handle: JobHandle,
    updates: Updates,
    journal: ScratchJournal,
    settings: ServiceSettings,
    /// How long output is gathered for one segment.
    interval: Duration,
    next_read: Instant,
    own_suspension: OwnSuspension,
    final_status: Option<Box<JobStatus>>,
    cancelling: Option<AbortOnDropHandle<()>>,
    _outputs: Arc<OutputRequest>,
    /// What the job's dealer asks before it gives orders, if it has one.
    requests: mpsc::UnboundedReceiver<Confirmation>,
    unconfirmed: Vec<Confirmation>,
    _dealer: Option<Dealer>,
}

impl JobFollower {
    /// Goes on from where the journal ends. `commission` is for the dealer of a warm run.
    pub async fn start(
        backends: &Backends,
        job: &JobStatus,
        options: &StoredOptions,
        journal: ScratchJournal,
        files: JobFiles,
        interval: Duration,
        mut commission: Commission,
    ) -> Result<Self, Error> {
        let lifetime = Lifetime {
            start_timeout: options.start_timeout.filter(|_| job.started_at.is_none()),
            stop_sidecars: options.stops_sidecars,
            log_fraction: options.log_fraction,
            ..Lifetime::default()
        };
        // These come from an annotation, which a caller's own manifest may have filled with anything.
        let fetches = options.fetch.iter().filter_map(|text| Fetch::parse(text).ok()).collect();
        let outputs = Arc::new(OutputRequest { store: files.outputs, fetches });
        let mut input_archive = files.upload.map(InputArchive::new).transpose().map_err(scratch_error)?;
        if let Some(assignment) = commission.assignment.as_ref().filter(|_| options.upload.is_some()) {
            // If the upload is lost, an empty one fails the run, which would otherwise get the files of an earlier one.
            let empty = || tempfile::tempfile_in(backends.scratch()).and_then(InputArchive::new);
            let archive = input_archive.take().map_or_else(empty, Ok).map_err(scratch_error)?;
            commission.preparation = Some((WarmFiles::Packed(archive), assignment.folder.clone()));
        }
        // A dealer fetches from its tasks itself.
        let fetches_from_pods = !outputs.fetches.is_empty() && options.dealt.is_none();
        if fetches_from_pods {
            backends.kubernetes(&job.cluster).await?.store_outputs(&job.uid, &outputs);
        }
        let has_transfers = fetches_from_pods || input_archive.is_some();
        let transfers = has_transfers.then_some(TransferPlan { input_archive, fetch_target: None });
        // Another replica's clock may be ahead, and the age is then zero.
        let age = job.created_at.map(|created| jiff::Timestamp::now().duration_since(created));
        let age = age.and_then(|age| Duration::try_from(age).ok()).unwrap_or_default();
        let origin = Origin { cluster_id: options.cluster_id.clone(), ..Origin::default() };
        if origin.cluster_id.is_some() || options.dealt.is_some() {
            let address = backends.kubernetes(&job.cluster).await?.info().address.clone();
            backends.direct.store().add(&address, job, &origin).await;
        }
        let (durability, requests) = Durability::channel();
        let mut dealer = None;
        if let Some(config) = options.dealt.clone() {
            commission.durability = Some(durability);
            commission.output_request = Some(outputs.clone());
            let cluster = backends.kubernetes(&job.cluster).await?;
            dealer = Some(backends.direct.deal(cluster, job.into(), *config, commission).await?);
        }
        let started = Started { status: job.clone(), origin, is_new: true };
        let handle = backends.client.adopt(started, lifetime, transfers, age);
        let now = Instant::now();
        Ok(Self {
            updates: handle.updates(Follow::default().quietly()),
            handle,
            journal,
            settings: backends.settings.clone(),
            interval,
            next_read: now,
            own_suspension: OwnSuspension::new(options.is_suspended, now.into_std()),
            final_status: None,
            cancelling: None,
            _outputs: outputs,
            requests,
            unconfirmed: Vec::new(),
            _dealer: dealer,
        })
    }

    /// Cancels the job, through any outage.
    pub fn cancel(&mut self) {
        let handle = self.handle.clone();
        let settings = self.settings.clone();
        let cancelling = tokio::spawn(async move {
            while let Err(error) = handle.cancel().await {
                settings.warn(format!("job {} is not cancelled yet: {error}", handle.name()));
                tokio::time::sleep(CANCEL_RETRY_PAUSE).await;
            }
        });
        self.cancelling = Some(AbortOnDropHandle::new(cancelling));
    }

    /// It may be dropped and called again at any point.
    pub async fn next(&mut self) -> Result<FollowStep, Error> {
        loop {
            let is_due =
                self.final_status.is_some() || !self.unconfirmed.is_empty() || self.next_read <= Instant::now();
            if is_due && let Some(segment) = self.read_segment()? {
                return Ok(FollowStep::Segment(Box::new(segment)));
            }
            if !self.unconfirmed.is_empty() {
                return Ok(FollowStep::Confirm(std::mem::take(&mut self.unconfirmed)));
            }
            if let Some(mut status) = self.final_status.clone() {
                self.wait_for_cancellation().await;
                if !self.journal.is_complete() {
                    let warning = "the service could not store all of the job's output: there is a gap at its end";
                    status.warnings.push(warning.to_owned());
                }
                return Ok(FollowStep::Ended(status));
            }
            let update = tokio::select! {
                Some(request) = self.requests.recv() => {
                    self.unconfirmed.push(request);
                    continue;
                }
                update = tokio::time::timeout_at(self.next_read, self.updates.next()) => update,
            };
            match update {
                Ok(Some(Ok(Update::Finished(status)))) => self.final_status = Some(status),
                Ok(Some(Err(error))) => return Err(error),
                Ok(None) => return Err(Error::new(ErrorKind::Unknown, "following stopped before the job ended")),
                Ok(Some(Ok(_))) | Err(_) => {}
            }
        }
    }

    fn read_segment(&mut self) -> Result<Option<Segment>, Error> {
        let now = Instant::now();
        self.next_read = now + self.interval;
        let Some(mut segment) = self.journal.read_segment().map_err(scratch_error)? else { return Ok(None) };
        if segment.is_full {
            self.next_read = now;
        }
        if let Some(report) = &mut segment.report {
            self.own_suspension.hide(&mut report.status, now.into_std());
        }
        Ok(Some(segment))
    }

    async fn wait_for_cancellation(&mut self) {
        if let Some(cancelling) = &mut self.cancelling
            && let Err(error) = cancelling.await
        {
            tracing::warn!("cancelling job {} was cut short: {error}", self.handle.name());
        }
        self.cancelling = None;
    }
}
