//! Records a new dealt job, and starts its dealer. A warm run is first given a pod.

use super::config::DealtConfig;
use super::dealer::Commission;
use super::follow::status_scope;
use super::job::DealtJob;
use super::links::Claim;
use super::own::OwnDealers;
use super::warm_pods::{OwnPods, gone_notice, host_of, kept_notice};
use crate::agent::SentFiles;
use crate::backend::{InspectJobs, ObserveJobs, StartJobs, Started, Submitted};
use crate::error::Result;
use crate::kubernetes::Kubernetes;
use crate::model::WARM_UID_PREFIX;
use crate::plan::{Plan, WarmHost};
use crate::settings::Settings;
use crate::store::frame::{Entry, Note};
use crate::store::{Hints, Origin, Store};
use crate::task::unique_id;
use futures::TryStreamExt;
use jiff::Timestamp;
use std::fs::File;
use std::sync::Arc;
use towline_core::render::agent::NO_RETRIES;
use towline_core::status::{Kind, Standstill, State};
use towline_core::tracker::JobRef;

/// Starts dealt jobs on one cluster.
pub struct Starter<'a> {
    pub cluster: Arc<Kubernetes>,
    pub store: &'a Arc<Store>,
    pub settings: &'a Settings,
    pub own: &'a OwnDealers,
}

impl Starter<'_> {
    fn record(&self, reference: JobRef, config: DealtConfig) -> Result<DealtJob> {
        DealtJob::record(reference, config, self.cluster.clone(), self.store.clone(), self.settings.clone())
    }

    /// Deals the tasks of the new jobs that have workers, unless those are a pool's.
    pub async fn deal_to_workers(&self, plan: &Plan, submitted: &mut Submitted) -> Result<()> {
        for Started { status, origin, .. } in submitted.jobs.iter().filter(|job| job.is_new) {
            let Some(object) = &origin.recipe else { continue };
            let Some(config) = DealtConfig::for_workers(plan, object)? else { continue };
            submitted.slots = Some(config.rules.slots);
            if plan.call.is_pool {
                continue;
            }
            let job = self.record(status.into(), config)?;
            submitted.dealers.push(self.own.start(job, Commission::default()).await?);
        }
        Ok(())
    }

    /// Has one of the caller's warm pods take the run with this UID, or starts one for it. Gives that pod's Job.
    async fn find_pod(&self, mut host: Plan, uid: &str, submitted: &mut Submitted) -> Result<(JobRef, Option<Claim>)> {
        let cluster = &*self.cluster;
        let warm = host.context.warm.get_or_insert_default();
        let hints = Hints::<String>::new(self.store.folder(), "warm-pods.json");
        let key = format!("{} {}", cluster.info().address, warm.digest);
        let last = hints.get(&key);
        let claiming = async {
            let pods = OwnPods::find(cluster, Some(&warm.digest)).await?;
            Ok((pods.owner.clone(), pods.claim(cluster, uid, last.as_deref(), self.settings.timeouts.request).await))
        };
        let (owner, claimed) = host.call.unless_interrupted(claiming).await?;
        let has_last = match claimed {
            Ok(claim) => {
                let job = host_of(cluster, &claim.pod);
                hints.note(&key, job.name.clone());
                return Ok((job, Some(claim)));
            }
            Err(has_last) => has_last,
        };
        let notices = &self.settings.notices;
        if let Some(last) = last.filter(|_| !has_last) {
            notices.info(gone_notice(&last));
        }
        (warm.owner, warm.first_job) = (owner, uid.to_owned());
        let Submitted { jobs, warnings, waited, .. } = cluster.submit(&host).await?;
        submitted.warnings.extend(warnings);
        submitted.waited = waited;
        let job = JobRef::from(&jobs[0].status);
        hints.note(&key, job.name.clone());
        notices.info(kept_notice(&job.name, &host.options));
        Ok((job, None))
    }

    /// Starts a warm run with this name and origin. `name_lock` is held until the store has the run.
    pub async fn start_warm_run(
        &self,
        plan: &Plan,
        name: &str,
        mut origin: Origin,
        name_lock: Option<File>,
    ) -> Result<Submitted> {
        let info = self.cluster.info();
        let reference = info.job(Kind::Job, &info.namespace, name, &format!("{WARM_UID_PREFIX}{}", unique_id()));
        let WarmHost { plan: host, assignment } = plan.warm_host(name).await?;
        let mut submitted = Submitted { awaits_client: assignment.attached, ..Submitted::default() };
        let now = Timestamp::now();
        let finding = Box::pin(self.find_pod(host, &reference.uid, &mut submitted));
        let (found, cluster_id) = tokio::join!(finding, self.cluster.cluster_id());
        let (host, claim) = found.map_err(|error| plan.redact(error))?;
        origin.cluster_id = cluster_id;

        let mut config = DealtConfig::for_warm_run(plan, &assignment, now);
        let status = config.place_run(&reference, host, claim.is_none());
        submitted.warnings.extend((Some(config.rules.retries) < plan.options.retries).then(|| NO_RETRIES.to_owned()));
        let job = self.record(reference, config)?;
        self.store.add(&info.address, &status, &origin).await;
        drop(name_lock);

        let preparation = plan.file_list.clone().map(|files| (SentFiles::Listed(files), assignment.folder.clone()));
        let commission = Commission { assignment: Some(assignment), preparation, claim, ..Commission::default() };
        submitted.dealers.push(self.own.start(job.clone(), commission).await?);
        if plan.call.is_detached {
            self.await_command(&job).await?;
        }
        submitted.resources.push(format!("job/{name}"));
        submitted.jobs.push(Started { status, origin, is_new: true });
        Ok(submitted)
    }

    /// Only its submitter can send a warm run's command, so even one that does not stay waits for that to start.
    async fn await_command(&self, job: &DealtJob) -> Result<()> {
        let mut entries = job.entries(self.own, status_scope(true));
        let mut told = None;
        while let Some(entry) = entries.try_next().await? {
            let Entry::Note(Note::Report(report)) = entry else { continue };
            if report.status.attempts.iter().any(|attempt| attempt.state != State::Pending) {
                break;
            }
            if let Some(Standstill::CannotStart(verdict)) = &report.standstill {
                job.request_stop(verdict)?;
            }
            if let Some(message) = report.status.message.filter(|message| told.as_ref() != Some(message)) {
                self.settings.notices.info(told.insert(message).clone());
            }
        }
        Ok(())
    }
}
