//! Follows a job into a journal in the scratch folder, and hands that over in segments of whole frames.

use super::{Depot, Host, LOCAL, Terms, frames, in_cluster};
use crate::backend::Started;
use crate::client::{Follow, JobHandle, Update, Updates};
use crate::error::{Error, ErrorKind, Result};
use crate::files::plain;
use crate::recorder::WriterState;
use crate::store::frame::{self, Frame, Note};
use crate::task::Task;
use crate::transfer::{Consignment, Errands, Parcel};
use futures::StreamExt;
use serde_json::json;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;
use tokio::time::Instant;
use towline_core::event::Event;
use towline_core::render::Lifetime;
use towline_core::status::{JobStatus, Reason, Report, State, Verdict};
use towline_core::syntax::route::Fetch;

const LARGEST_SEGMENT: u64 = 4 << 20;
/// So long may a watch still show the job as it was before its release.
const RELEASE_LAG: Duration = Duration::from_secs(10);

/// A journal that is being put together again from its segments.
pub struct Restoring {
    file: File,
    length: u64,
}

/// How following goes on.
pub struct Resumption {
    /// The journal so far.
    pub journal: Restoring,
    /// How much of it the service has stored.
    pub stored: u64,
    /// How long output is gathered for one segment.
    pub interval: Duration,
    /// The archive that each pod waits for.
    pub upload: Option<File>,
    /// Where outputs go.
    pub depot: Arc<dyn Depot>,
}

/// The next frames of a journal.
#[derive(Default)]
pub struct Segment {
    /// The frames.
    pub bytes: Vec<u8>,
    /// Whether they have more than output and statuses.
    pub has_notes: bool,
    /// Their events.
    pub events: Vec<Event>,
    /// The last status in them.
    pub report: Option<Report>,
}

/// What following has come to.
pub enum Step {
    /// The journal is longer by this.
    Grown(Box<Segment>),
    /// The job has ended, and all of its journal has been handed over.
    Ended(Box<JobStatus>),
}

/// A job that is being followed, for as long as this lives.
pub struct Following {
    handle: JobHandle,
    updates: Updates,
    file: File,
    offset: u64,
    interval: Duration,
    due: Instant,
    /// Until then a suspension is the service's own, and not worth a word.
    settled: Instant,
    is_complete: bool,
    ending: Option<Box<JobStatus>>,
    cancelling: Option<(Task, watch::Receiver<()>)>,
    _consignment: Arc<Consignment>,
}

fn unusable(error: io::Error) -> Error {
    Error::new(ErrorKind::Store, format!("the service's scratch folder cannot be used: {}", plain(&error)))
}

impl Restoring {
    /// How much of the journal is there.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// Adds the next segment.
    pub fn append(&mut self, segment: &[u8]) -> io::Result<()> {
        self.length += segment.len() as u64;
        self.file.write_all(segment)
    }
}

impl Host {
    /// Starts the job's journal afresh, since only what the service has stored counts. A local job's
    /// supervisor writes on in its own.
    pub async fn restore(&self, job: &JobStatus) -> Result<Restoring> {
        let store = self.embedded.store();
        if job.cluster != LOCAL {
            store.purge(&job.uid).await?;
        }
        let mut options = File::options();
        let file = options.read(true).append(true).create(true).mode(0o600).open(store.journal_path(&job.uid, "log"));
        file.and_then(|file| Ok(Restoring { length: file.metadata()?.len(), file })).map_err(unusable)
    }

    /// Follows the job as its submitter would, from where its journal ends.
    pub async fn follow(&self, job: &JobStatus, terms: &Terms, resumption: Resumption) -> Result<Following> {
        let Resumption { journal, stored, interval, upload, depot } = resumption;
        let mut lifetime = Lifetime::of(&Default::default())?;
        lifetime.start_timeout = terms.start_timeout.filter(|_| job.started_at.is_none());
        (lifetime.stop_sidecars, lifetime.log_fraction) = (terms.stops_sidecars, terms.log_fraction);
        let fetches: Vec<_> = terms.fetch.iter().filter_map(|text| Fetch::parse(text).ok()).collect();
        let parcel = upload.map(Parcel::new).transpose().map_err(unusable)?;
        let errands = (parcel.is_some() || !fetches.is_empty()).then_some(Errands { parcel, landing: None });
        let consignment = Arc::new(Consignment { depot, fetches });
        if errands.is_some() {
            self.backend(&job.cluster).await?.consign(&job.uid, &consignment);
        }
        let age = job.created_at.and_then(|created| jiff::Timestamp::now().duration_since(created).try_into().ok());
        let mut status = job.clone();
        status.id.clear();
        let started = Started { status, origin: Default::default(), is_new: true };
        let (handle, now) = (self.client.adopt(started, lifetime, errands, age.unwrap_or_default()), Instant::now());
        Ok(Following {
            updates: handle.updates(Follow::default().quietly()),
            handle,
            file: journal.file,
            offset: stored,
            interval,
            due: now,
            settled: if terms.is_suspended { now } else { now + RELEASE_LAG },
            is_complete: journal.length > 0,
            ending: None,
            cancelling: None,
            _consignment: consignment,
        })
    }

    /// Once the job's end is on record: gives it its own TTL, and clears its journal from the scratch folder.
    pub async fn let_go(&self, job: &JobStatus, terms: &Terms) {
        self.embedded.store().purge(&job.uid).await.ok();
        let (Some(ttl), Ok(backend)) = (terms.ttl, self.backend(&job.cluster).await) else { return };
        let patch = json!({"metadata": {"uid": job.uid}, "spec": {"ttlSecondsAfterFinished": ttl}});
        if let Err(error) = backend.amend(&in_cluster(job), &patch).await {
            self.settings
                .notices
                .warn(format!("job {} is kept for an hour, and not for its own TTL: {error}", job.name));
        }
    }
}

impl Following {
    /// Cancels the job, through any outage.
    pub fn cancel(&mut self) {
        let (handle, (done, is_done)) = (self.handle.clone(), watch::channel(()));
        let cancelling = async move {
            while let Err(error) = handle.cancel().await {
                handle.notices.warn(format!("job {} is not cancelled yet: {error}", handle.name()));
                tokio::time::sleep(Duration::from_secs(2)).await;
            }
            drop(done);
        };
        self.cancelling = Some((Task::spawn(cancelling), is_done));
    }

    /// It may be dropped and called again at any point.
    pub async fn next(&mut self) -> Result<Step> {
        loop {
            if self.ending.is_some() || self.due <= Instant::now() {
                self.due = Instant::now() + self.interval;
                if let Some(segment) = self.read().map_err(unusable)? {
                    return Ok(Step::Grown(Box::new(segment)));
                }
            }
            if let Some(mut status) = self.ending.clone() {
                if let Some((_, is_done)) = &mut self.cancelling {
                    is_done.changed().await.ok();
                }
                if !self.is_complete {
                    status
                        .warnings
                        .push("the service could not store all of the job's output: there is a gap at its end".into());
                }
                return Ok(Step::Ended(status));
            }
            match tokio::time::timeout_at(self.due, self.updates.next()).await {
                Ok(Some(Ok(Update::Finished(status)))) => self.ending = Some(status),
                Ok(Some(Err(error))) => return Err(error),
                Ok(None) => return Err(Error::new(ErrorKind::Unknown, "following stopped before the job ended")),
                Ok(Some(Ok(_))) | Err(_) => {}
            }
        }
    }

    fn read(&mut self) -> io::Result<Option<Segment>> {
        let (mut header, available) = ([0; frame::HEADER], self.file.metadata()?.len().saturating_sub(self.offset));
        if available < header.len() as u64 {
            return Ok(None);
        }
        self.file.read_exact_at(&mut header, self.offset)?;
        let wanted = LARGEST_SEGMENT.max(frame::length(&header).unwrap_or_default() as u64);
        let mut bytes = vec![0; available.min(wanted) as usize];
        self.file.read_exact_at(&mut bytes, self.offset)?;
        let (mut segment, mut whole) = (Segment::default(), 0);
        for bytes in frames(&bytes) {
            let (Ok(frame), Ok(saved)) = (Frame::decode(bytes, false), Frame::decode_saved(bytes)) else { break };
            whole += bytes.len();
            self.is_complete = WriterState::of(&saved).map_or(self.is_complete, |writer| writer.is_complete);
            frame.notes.into_iter().for_each(|note| self.take_note(note, &mut segment));
        }
        if available > wanted {
            self.due = Instant::now();
        }
        bytes.truncate(whole);
        self.offset += whole as u64;
        Ok((whole > 0).then_some(Segment { bytes, ..segment }))
    }

    fn take_note(&self, note: Note, segment: &mut Segment) {
        segment.has_notes |= !matches!(note, Note::Report(_));
        match note {
            Note::Event(event) => segment.events.push(*event),
            Note::Report(mut report) => {
                let status = &mut report.status;
                if status.reason == Some(Reason::Suspended)
                    && status.started_at.is_none()
                    && Instant::now() < self.settled
                {
                    Verdict::plain(State::Pending).write_to(status);
                }
                segment.report = Some(*report);
            }
            _ => {}
        }
    }
}
