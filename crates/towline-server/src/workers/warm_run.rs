//! Gives a warm run its pod: the one that came with its lease, or else a new one.

use crate::app::App;
use crate::jobs::warm_pods;
use crate::launch::{self, warm_run_uid};
use crate::model::{Job, JobDefinition, KeptPod, Launch, StoredOptions};
use towline::internal::{Claim, Commission, InspectJobs, ObserveJobs, Origin, Started, claim_host, gone_notice};
use towline::{Error, ErrorKind, Kind, Notice};
use towline_core::tracker::JobRef;
use towline_protocol::work::Assignment;

fn database_error(error: sqlx::Error) -> Error {
    tracing::warn!("the database failed: {error}");
    Error::new(ErrorKind::Store, "the service's database cannot be used at present")
}

/// What the pod is told, under the name that the run has in the end. None for any other job.
pub fn assignment(launch: &Launch) -> Option<Assignment> {
    let JobDefinition::Warm { assignment, .. } = &launch.definition else { return None };
    let mut assignment = Assignment { name: launch.name.clone(), ..*assignment.clone() };
    if let Some((_, own_name)) = assignment.variables.iter_mut().find(|(name, _)| name == "TOWLINE_JOB") {
        *own_name = launch.name.clone();
    }
    Some(assignment)
}

/// Has the pod that the run was given take it. One that does not is removed.
async fn reuse(app: &App, job: &Job, notices: &mut Vec<Notice>) -> Result<Option<(JobRef, Claim)>, Error> {
    let Some(pod) = app.database.kept_pod_of(&job.id, &job.cluster).await.map_err(database_error)? else {
        return Ok(None);
    };
    let (cluster, host) = warm_pods::locate(app, &pod).await?;
    if let Some(claim) = claim_host(&cluster, &host, &warm_run_uid(&job.id), app.backends.patience()).await? {
        return Ok(Some((host, claim)));
    }
    cluster.delete_in_background(&host).await?;
    app.database.forget_kept_pod(&pod.uid).await.map_err(database_error)?;
    notices.push(Notice::info(gone_notice(&pod.name)));
    Ok(None)
}

/// Notes the pod in `options`. A new one is held until the run has been recorded.
pub async fn place(
    app: &App,
    job: &Job,
    launch: &Launch,
    options: &mut StoredOptions,
    commission: &mut Commission,
) -> Result<Started, Error> {
    let host = match reuse(app, job, &mut commission.notices).await? {
        Some((host, claim)) => {
            commission.claim = Some(claim);
            host
        }
        None => {
            let created = launch::create_held(&app.backends, &job.cluster, launch).await?.status;
            let pod = KeptPod { digest: options.warm_digest.clone(), ..KeptPod::of(job, &created) };
            app.database.add_kept_pod(&pod).await.map_err(database_error)?;
            commission.notices.extend(created.warnings.iter().map(Notice::warning));
            commission.notices.push(Notice::info(launch::kept_pod_notice(&app.backends, launch, &created.name)?));
            JobRef::from(&created)
        }
    };
    let cluster = app.backends.kubernetes(&job.cluster).await?;
    let run = cluster.info().job(Kind::Job, &job.namespace, &launch.name, &warm_run_uid(&job.id));
    let status = options.dealt.get_or_insert_default().place_run(&run, host, commission.claim.is_none());
    Ok(Started { status, origin: Origin { cluster_id: cluster.cluster_id().await, ..Origin::default() }, is_new: true })
}
