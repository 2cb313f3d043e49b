//! Joins what a backend has now with what the store remembers.

use super::Embedded;
use crate::backend::{Backend, Home, JobName, Started, Submitted};
use crate::client::{Found, ListOptions};
use crate::error::{Error, ErrorKind, Result};
use crate::plan::Plan;
use crate::store::Record;
use jiff::Timestamp;
use std::collections::HashSet;
use std::sync::Arc;
use towline_core::status::{JobStatus, Kind, Report, State};
use towline_core::syntax::names;
use towline_core::tracker::{JobRef, Tracker};

/// A context may get a new address. Only the same address can show that a job is gone, though.
fn is_from(home: &Home, record: &Record) -> bool {
    let is_namesake = record.status.cluster == home.cluster && record.status.state.is_final();
    record.address == home.address
        || (is_namesake && ![&record.address, &home.address].contains(&&crate::local::ADDRESS.to_owned()))
}

impl Embedded {
    async fn newest_record(&self, home: &Home, name: &JobName) -> Option<Record> {
        let JobName::Of(kind, name) = name else { return None };
        let records = self.store.records(Some(&home.namespace), Some((*kind, name))).await.ok()?;
        records.into_iter().rfind(|record| is_from(home, record))
    }

    /// Looks in the backend, then in the store, then among local jobs.
    pub(super) async fn find_anywhere(&self, name: &JobName) -> Result<Found> {
        let failure = match self.backend().await {
            Err(error) => error,
            Ok(backend) => {
                let answer = backend.find(name).await;
                if let Ok(Some(job)) = answer {
                    return Ok(Found { job, is_history: false });
                }
                let home = backend.home();
                match (answer, self.newest_record(home, name).await) {
                    (Ok(_), Some(record)) => return Ok(Found { job: (&record.status).into(), is_history: true }),
                    (Err(error), Some(record)) if error.kind() == ErrorKind::Unreachable => {
                        self.settings
                            .notices
                            .warn_once("unreachable", format!("{error}; going by the store's latest job of that name"));
                        return Ok(Found { job: (&record.status).into(), is_history: false });
                    }
                    (Err(error), _) => return Err(error),
                    (Ok(_), None) => {
                        let place = if backend.records_itself() {
                            "on this machine".to_owned()
                        } else {
                            format!("in namespace {} of {}", home.namespace, home.cluster)
                        };
                        Error::new(ErrorKind::NotFound, format!("there is no {name} {place}, and none in the store"))
                            .with_hint("see `towline list -A --history`")
                    }
                }
            }
        };
        match self.local.find(name).await {
            Ok(Some(job)) if failure.kind() != ErrorKind::Invalid => {
                self.settings.notices.info(format!("{name} is a local job"));
                Ok(Found { job, is_history: false })
            }
            _ => Err(failure),
        }
    }

    /// With no kubeconfig at all, the jobs that there are to list are the local ones.
    pub(super) async fn local_instead(&self, error: Error, options: &ListOptions) -> Result<Arc<dyn Backend>> {
        if !self.local.list(options).await.is_ok_and(|jobs| !jobs.is_empty()) {
            return Err(error);
        }
        self.settings.notices.info("no cluster is set up, so these are the local jobs");
        Ok(self.local.clone())
    }

    fn stored_tracker(&self, job: &JobRef) -> Tracker {
        let journal =
            self.store.existing_journal(&job.uid).and_then(|mut journal| journal.catch_up().ok().map(|()| journal));
        Tracker::new(job.clone(), &journal.map(|mut journal| std::mem::take(&mut journal.saved)).unwrap_or_default())
    }

    /// The job's status now: the stored outcome if there is one, else what the backend shows.
    pub(super) async fn look_at(&self, backend: &dyn Backend, job: &JobRef) -> Result<Report> {
        let record = self.store.record(&job.uid).await;
        if let Some(record) = record.as_ref().filter(|record| record.status.state.is_final()) {
            return Ok(Report { status: record.status.clone(), standstill: None });
        }
        let mut tracker = self.stored_tracker(job);
        if tracker.result().is_none() {
            backend.look(&mut tracker).await?;
        }
        if backend.records_itself() && !tracker.is_informed() {
            // Its supervisor is alive, and has written all that is known; or it has ended since.
            let status = self.store.record(&job.uid).await.map(|record| record.status);
            let unknown = || Error::new(ErrorKind::Store, format!("the store has no record of job {}", job.name));
            return Ok(Report { status: tracker.result().cloned().or(status).ok_or_else(unknown)?, standstill: None });
        }
        if let Some(record) = &record {
            tracker.remember(record.status.clone());
        }
        let ended = tracker.result().map(|status| Report { status: status.clone(), standstill: None });
        let report = ended.or_else(|| tracker.step(Timestamp::now()).report).unwrap_or_default();
        // A follower may yet know better than `lost`.
        if record.is_some() && report.status.state.is_final() && report.status.state != State::Lost {
            self.store.save(&backend.home().address, &report.status, None).await;
        }
        Ok(report)
    }

    /// Corrects listed jobs by their stored outcomes, and adds those that are gone if asked to.
    pub(super) async fn join_history(
        &self,
        backend: &dyn Backend,
        jobs: &mut Vec<JobStatus>,
        options: &ListOptions,
    ) -> Result<()> {
        let home = backend.home();
        let records = match self.store.records((!options.all_namespaces).then_some(&home.namespace), None).await {
            Err(_) if !options.history => return Ok(()),
            records => records?,
        };
        let positions: std::collections::HashMap<_, _> =
            jobs.iter().enumerate().map(|(position, job)| (job.uid.clone(), position)).collect();
        let mut gone = HashSet::new();
        for record in records.into_iter().filter(|record| is_from(home, record)) {
            let position = positions.get(&record.status.uid).copied();
            let status = match position {
                // An Event that told of an eviction lasts an hour; the stored outcome lasts.
                _ if record.status.state.is_final() => record.status,
                Some(position) if !backend.records_itself() => {
                    if jobs[position].state.is_final() {
                        self.store.save(&home.address, &jobs[position], None).await;
                    }
                    continue;
                }
                None if !options.history => continue,
                _ => self.look_at(backend, &(&record.status).into()).await?.status,
            };
            match position {
                Some(position) => jobs[position] = status,
                None if options.history && gone.insert(status.uid.clone()) => jobs.push(status),
                None => {}
            }
        }
        Ok(())
    }

    /// The job that this key gave before, if the cluster has since deleted it.
    pub(super) async fn earlier_with_key(&self, backend: &dyn Backend, plan: &Plan) -> Result<Option<Submitted>> {
        let Some(key) = plan.spec.key.as_deref().map(names::derived_id) else { return Ok(None) };
        let name = JobName::Of(if plan.spec.pod == Some(true) { Kind::Pod } else { Kind::Job }, plan.name.clone());
        let Some(Record { status, origin, .. }) = self.newest_record(backend.home(), &name).await else {
            return Ok(None);
        };
        if origin.key != Some(key) || backend.find(&name).await?.is_some() {
            return Ok(None);
        }
        let warning = format!(
            "this key already gave {name}, which is now only in the store; `towline delete --purge` frees the key"
        );
        Ok(Some(Submitted {
            jobs: vec![Started { status, origin, is_new: false }],
            resources: Vec::new(),
            warnings: vec![warning],
        }))
    }
}
