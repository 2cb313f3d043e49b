//! Joins what a backend has now with what the store remembers.

use super::Embedded;
use crate::backend::{Backend, Home, JobName, Started, Submitted};
use crate::client::{Found, ListOptions};
use crate::error::{Error, ErrorKind, Result};
use crate::plan::Plan;
use crate::store::Record;
use jiff::Timestamp;
use std::collections::HashMap;
use std::sync::Arc;
use towline_core::status::{JobStatus, Kind, Report, State};
use towline_core::syntax::names;
use towline_core::tracker::{JobRef, Tracker};
use towline_core::{manifest, render};

/// A context may get a new address. Only the same address can show that a job is gone, though.
fn is_from(home: &Home, record: &Record) -> bool {
    let is_namesake = record.status.cluster == home.cluster && record.status.state.is_final();
    record.address == home.address
        || (is_namesake && ![&record.address, &home.address].contains(&&crate::local::ADDRESS.to_owned()))
}

/// The cluster may have had another name or region when the status was stored.
fn named_as_now(home: &Home, mut status: JobStatus) -> JobStatus {
    (status.cluster, status.region) = (home.cluster.clone(), home.region.clone());
    status
}

impl Embedded {
    pub(super) async fn newest_record(&self, home: &Home, name: &JobName) -> Option<Record> {
        let JobName::Of(kind, name) = name else { return None };
        let records = self.store.records(Some(&home.namespace), Some((*kind, name))).await.ok()?;
        records.into_iter().rfind(|record| is_from(home, record))
    }

    /// Looks in one backend, then in the store.
    pub(super) async fn find_in(&self, backend: &dyn Backend, name: &JobName) -> Result<Found> {
        let answer = backend.find(name).await;
        if let Ok(Some(job)) = answer {
            return Ok(Found { job, is_history: false });
        }
        let home = backend.home();
        let stored = |record: Record, is_history| Found {
            job: home.job(record.status.kind, &home.namespace, &record.status.name, &record.status.uid),
            is_history,
        };
        match (answer, self.newest_record(home, name).await) {
            (Ok(_), Some(record)) => Ok(stored(record, true)),
            (Err(error), Some(record)) if error.kind() == ErrorKind::Unreachable => {
                self.settings
                    .notices
                    .warn_once("unreachable", format!("{error}; going by the store's latest job of that name"));
                Ok(stored(record, false))
            }
            (Err(error), _) => Err(error),
            (Ok(_), None) => {
                let place = if backend.records_itself() {
                    "on this machine".to_owned()
                } else {
                    format!("in namespace {} of {}", home.namespace, home.cluster)
                };
                Err(Error::new(ErrorKind::NotFound, format!("there is no {name} {place}, and none in the store"))
                    .with_hint("see `towline list -A --history`"))
            }
        }
    }

    /// Looks in each cluster that the settings point at, then among local jobs.
    pub(super) async fn find_anywhere(&self, name: &JobName) -> Result<Found> {
        let clusters = self.candidates(false)?;
        let looks =
            clusters.iter().map(|cluster| async move { self.find_in(&*self.connect(cluster).await?, name).await });
        let mut answers = futures::future::join_all(looks).await;
        let live: Vec<_> = answers
            .iter()
            .flatten()
            .filter(|found| !found.is_history)
            .map(|found| found.job.cluster.as_str())
            .collect();
        if live.len() > 1 {
            return Err(Error::invalid(format!("there is a {name} in each of {}", live.join(", ")))
                .with_hint("choose one with --cluster"));
        }
        answers.sort_by_key(|answer| {
            answer.as_ref().map(|found| found.is_history).map_err(|error| error.kind() == ErrorKind::NotFound)
        });
        let failure = match answers.into_iter().next() {
            None => return self.find_in(&*self.local, name).await,
            Some(Ok(found)) => return Ok(found),
            Some(Err(error)) if self.settings.names_a_cluster() => return Err(error),
            Some(Err(error)) => error,
        };
        match self.local.find(name).await {
            // A cluster that does not answer may have a job of that name too.
            Ok(Some(job)) if failure.kind() == ErrorKind::NotFound || self.clusters.lock().await.is_empty() => {
                self.settings.notices.info(format!("{name} is a local job"));
                Ok(Found { job, is_history: false })
            }
            _ => Err(failure),
        }
    }

    /// With no kubeconfig at all, the jobs that there are to list are the local ones.
    pub(super) async fn local_instead(&self, error: Error, options: &ListOptions) -> Result<Arc<dyn Backend>> {
        if self.settings.names_a_cluster() || !self.local.list(options).await.is_ok_and(|jobs| !jobs.is_empty()) {
            return Err(error);
        }
        self.settings.notices.info("no cluster is set up, so these are the local jobs");
        Ok(self.local.clone())
    }

    /// The job's status now: the stored outcome if there is one, else what the backend shows.
    pub(super) async fn look_at(&self, backend: &dyn Backend, job: &JobRef) -> Result<Report> {
        let record = self.store.record(&job.uid).await;
        if let Some(record) = record.as_ref().filter(|record| record.status.state.is_final()) {
            return Ok(Report { status: named_as_now(backend.home(), record.status.clone()), standstill: None });
        }
        let mut tracker = Tracker::new(job.clone(), &self.store.saved(&job.uid).unwrap_or_default());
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
        let positions: HashMap<_, _> =
            jobs.iter().enumerate().map(|(position, job)| (job.uid.clone(), position)).collect();
        let mut unfinished = Vec::new();
        let join = |record: Record| match (positions.get(&record.status.uid).copied(), record.status.state.is_final()) {
            _ if !is_from(home, &record) => {}
            (None, _) if !options.history => {}
            // An Event that told of an eviction lasts an hour; the stored outcome lasts.
            (Some(position), true) => jobs[position] = named_as_now(home, record.status),
            (None, true) => jobs.push(named_as_now(home, record.status)),
            (position, false) => unfinished.push((position, JobRef::from(&record.status))),
        };
        match self.store.visit_records((!options.all_namespaces).then_some(&home.namespace), join).await {
            Err(_) if !options.history => return Ok(()),
            visited => visited?,
        }
        for (position, job) in unfinished {
            match position {
                Some(position) if backend.records_itself() => {
                    jobs[position] = self.look_at(backend, &job).await?.status
                }
                Some(position) if jobs[position].state.is_final() => {
                    self.store.save(&home.address, &jobs[position], None).await
                }
                Some(_) => {}
                None => jobs.push(self.look_at(backend, &job).await?.status),
            }
        }
        Ok(())
    }

    /// The job that this key gave before, if the cluster has since deleted it.
    pub(super) async fn earlier_with_key(&self, backend: &dyn Backend, plan: &Plan) -> Result<Option<Submitted>> {
        let Some(key) = plan.spec.key.as_deref().map(names::derived_id) else { return Ok(None) };
        let name = match plan
            .documents
            .is_some()
            .then(|| plan.bundle())
            .transpose()?
            .map(|bundle| bundle.workloads)
            .as_deref()
        {
            None => JobName::Of(
                if plan.spec.pod == Some(true) { Kind::Pod } else { Kind::Job },
                render::job_name(&plan.spec, "")?,
            ),
            Some([only]) => JobName::parse(&manifest::title(&only.document.object))?,
            Some(_) => return Ok(None),
        };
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
            warnings: vec![warning],
            ..Submitted::default()
        }))
    }
}
