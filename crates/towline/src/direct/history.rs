//! Joins what a backend has now with what the store remembers.

use super::backends::Direct;
use crate::backend::Backend;
use crate::connection::Found;
use crate::error::{Error, ErrorKind, Result};
use crate::model::{JobName, LOCAL, ListOptions};
use crate::notices::Notices;
use crate::store::{Record, Store};
use crate::workers::{DealtJob, is_warm_run};
use jiff::{SignedDuration, Timestamp};
use std::collections::HashMap;
use towline_core::status::{JobStatus, Report, State};
use towline_core::syntax::selector::Selector;
use towline_core::tracker::JobRef;

/// One backend's jobs, present and past.
pub struct History<'a> {
    backend: &'a dyn Backend,
    direct: &'a Direct,
    store: &'a Store,
}

/// A warm run is no object on its cluster, and counts as being there for as long as a finished Job is by default.
const WARM_RUN_LIFETIME: SignedDuration = SignedDuration::from_hours(72);

fn is_present_warm_run(record: &Record) -> bool {
    let is_recent = |end| Timestamp::now().duration_since(end) < WARM_RUN_LIFETIME;
    is_warm_run(&record.status.uid) && !record.is_deleted && record.status.finished_at.is_none_or(is_recent)
}

impl<'a> History<'a> {
    pub fn of(backend: &'a dyn Backend, direct: &'a Direct) -> Self {
        Self { backend, direct, store: &direct.store }
    }

    /// A context may get a new address. Only the same address can show that a job is gone, though.
    fn owns(&self, record: &Record) -> bool {
        let info = self.backend.info();
        let has_moved = record.status.cluster == info.cluster && record.address != LOCAL && info.address != LOCAL;
        record.address == info.address || (has_moved && record.status.state.is_final())
    }

    /// The latest stored job of this name. A store that cannot be read has none.
    pub async fn newest_record(&self, name: &JobName) -> Option<Record> {
        let JobName::Of(kind, name) = name else { return None };
        let records = self.store.records(Some(&self.backend.info().namespace), Some((*kind, name))).await.ok()?;
        records.into_iter().rfind(|record| self.owns(record))
    }

    /// Looks in the backend, then in the store.
    pub async fn find(&self, name: &JobName, notices: &Notices) -> Result<Found> {
        let answer = self.backend.find(name).await;
        if let Ok(Some(job)) = answer {
            return Ok(Found { job, is_history: false });
        }
        let info = self.backend.info();
        let stored = self.newest_record(name).await;
        let is_warm = stored.as_ref().is_some_and(is_present_warm_run);
        let stored = stored.map(|record| record.status);
        let is_unfinished = stored.as_ref().is_some_and(|status| !status.state.is_final());
        let stored = stored.map(|status| info.job(status.kind, &info.namespace, &status.name, &status.uid));
        match (answer, stored) {
            (Ok(_), Some(job)) if is_warm => Ok(Found { job, is_history: false }),
            // It counts as deleted only on the word of its own cluster.
            (Ok(_), Some(job)) if is_unfinished && self.is_elsewhere(&job).await => {
                Ok(Found { job, is_history: false })
            }
            (Ok(_), Some(job)) => Ok(Found { job, is_history: true }),
            (Err(error), Some(job)) if error.kind() == ErrorKind::Unreachable => {
                notices.warn_once("unreachable", format!("{error}; going by the store's latest job of that name"));
                Ok(Found { job, is_history: false })
            }
            (Err(error), _) => Err(error),
            (Ok(_), None) if self.store.repair().await => Box::pin(self.find(name, notices)).await,
            (Ok(_), None) => {
                let message = format!("there is no {name} {}, and none in the store", self.backend.place());
                Err(Error::new(ErrorKind::NotFound, message).with_hint("see `towline list -A --history`"))
            }
        }
    }

    async fn is_elsewhere(&self, job: &JobRef) -> bool {
        self.report(job).await.is_err_and(|error| error.kind() == ErrorKind::Unknown)
    }

    /// The job's status now: the stored outcome if there is one, else what the backend shows.
    pub async fn report(&self, job: &JobRef) -> Result<Report> {
        let info = self.backend.info();
        let (stored, origin) = self.store.record(&job.uid).await.map(|record| (record.status, record.origin)).unzip();
        if let Some(status) = stored.as_ref().filter(|status| status.state.is_final()) {
            return Ok(info.relabel(status.clone()).into());
        }
        if let Some(dealt) = self.direct.dealt(job).await? {
            return Box::pin(dealt.report(&self.direct.dealers)).await;
        }
        let mut tracker = self.store.tracker(job.clone());
        tracker.set_cluster_id(origin.and_then(|origin| origin.cluster_id));
        if tracker.result().is_none() {
            self.backend.snapshot(&mut tracker).await?;
        }
        let is_stored = stored.is_some();
        if let Some(status) = stored {
            tracker.remember(status);
        }
        let report = match tracker.result().cloned() {
            Some(status) => status.into(),
            None if tracker.is_informed() => tracker.step(Timestamp::now()).report.unwrap_or_default(),
            // The backend has nothing to add to the store, which may have the job's end by now.
            None => return self.stored_status(job).await.map(Report::from),
        };
        // A follower may yet know better than `lost`.
        if is_stored && report.status.state.is_final() && report.status.state != State::Lost {
            self.store.save(&info.address, &report.status, None).await;
        }
        Ok(report)
    }

    async fn stored_status(&self, job: &JobRef) -> Result<JobStatus> {
        let missing = || Error::new(ErrorKind::Store, format!("the store has no record of job {}", job.name));
        self.store.record(&job.uid).await.map(|record| record.status).ok_or_else(missing)
    }

    /// The backend's jobs with their stored outcomes, and if asked for, those that only the store has.
    pub async fn list(&self, options: &ListOptions, selector: &Selector) -> Result<Vec<JobStatus>> {
        let info = self.backend.info();
        let mut jobs = self.backend.list(options).await?;
        let positions: HashMap<_, _> =
            jobs.iter().enumerate().map(|(position, job)| (job.uid.clone(), position)).collect();
        let mut newly_ended = Vec::new();
        let mut to_ask = Vec::new();
        let mut dealt = Vec::new();
        let join = |record: Record| {
            if !self.owns(&record) {
                return;
            }
            let is_final = record.status.state.is_final();
            match positions.get(&record.status.uid).copied() {
                // An Event that told of an eviction lasts an hour; the stored outcome lasts.
                Some(position) if is_final => jobs[position] = info.relabel(record.status),
                Some(position) if DealtJob::is_in(self.store, &record.status.uid) => {
                    dealt.push(position);
                    to_ask.push(record.status);
                }
                Some(position) if jobs[position].state.is_final() => newly_ended.push(position),
                Some(_) => {}
                None if !(options.history || is_present_warm_run(&record)) => {}
                None if !selector.matches(&record.status.labels) => {}
                None if is_final => jobs.push(info.relabel(record.status)),
                None => to_ask.push(record.status),
            }
        };
        let namespace = (!options.all_namespaces).then_some(info.namespace.as_str());
        // Only the history cannot be listed without the store.
        if let Err(error) = self.store.visit_records(namespace, join).await
            && options.history
        {
            return Err(error);
        }
        for position in newly_ended {
            if jobs[position].state != State::Lost {
                self.store.save(&info.address, &jobs[position], None).await;
            }
        }
        // The cluster has shown only the workers of these.
        dealt.sort_unstable();
        for position in dealt.into_iter().rev() {
            jobs.remove(position);
        }
        for mut stored in to_ask {
            match self.report(&JobRef::from(&stored)).await {
                Ok(report) => jobs.push(report.status),
                Err(error) if error.kind() == ErrorKind::Unknown => {
                    stored.warnings.push(format!("this may be out of date: {error}"));
                    jobs.push(stored);
                }
                Err(error) => return Err(error),
            }
        }
        jobs.retain(|job| options.states.is_empty() || options.states.contains(&job.state));
        Ok(jobs)
    }
}
