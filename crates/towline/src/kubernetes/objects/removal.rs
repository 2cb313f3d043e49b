//! Deletes a job by its UID, so never a later one of its name.

use super::client::{ClusterClient, path_of};
use crate::error::{Error, ErrorKind, Result};
use crate::kubernetes::http::request::{self, Propagation};
use crate::kubernetes::http::{Api, Failure, Request, Retry};
use crate::model::JobName;
use serde::de::IgnoredAny;
use serde_json::json;
use std::time::Duration;
use tokio::time::{Instant, timeout_at};
use towline_core::marks;
use towline_core::object::{template_of, title};
use towline_core::status::Verdict;
use towline_core::syntax::duration;
use towline_core::tracker::{HeldPod, JobRef};

/// In seconds. Beyond a year, the sum of times could overflow.
const LONGEST_GRACE: u64 = 365 * 86_400;

/// Orders an unfinished job to end with `verdict`.
pub async fn begin_stop(cluster: &ClusterClient, job: &JobRef, verdict: &Verdict) -> Result<()> {
    // The UID makes the patch fail on a namesake. Without the right to patch, deleting still works.
    let mark = json!({"metadata": {"uid": job.uid, "annotations": {marks::STOP: json!(verdict).to_string()}}});
    if let Err(failure) = cluster.api.call::<IgnoredAny>(&Request::merge(path_of(job), &mark)).await {
        tracing::debug!("the job was not marked: {failure}");
    }
    // In the foreground the Job outlasts its pods, so its name stays taken while they run.
    begin_delete(cluster, job, Propagation::Foreground).await
}

/// Deletes the job, and waits until its name is free.
pub async fn delete(cluster: &ClusterClient, job: &JobRef, policy: Propagation) -> Result<()> {
    begin_delete(cluster, job, policy).await?;
    await_gone(cluster, job).await
}

pub async fn begin_delete(cluster: &ClusterClient, job: &JobRef, policy: Propagation) -> Result<()> {
    match cluster.api.call::<IgnoredAny>(&Request::delete(path_of(job), &job.uid, policy)).await {
        Ok(_) => Ok(()),
        Err(failure) if failure.is_absence() || failure.code() == Some(409) => Ok(()),
        Err(failure) => Err(cluster.api.error(&format!("delete {}", JobName::Of(job.kind, job.name.clone())), failure)),
    }
}

/// Waits for as long as the job's pods may take to stop, and some more. A lost node never confirms that they have.
pub async fn await_gone(cluster: &ClusterClient, job: &JobRef) -> Result<()> {
    let mut allowed = cluster.api.patience();
    let mut knows_grace = false;
    let start = Instant::now();
    loop {
        if let Ok(gone) = timeout_at(start + allowed, poll_until_gone(cluster, job)).await {
            return gone;
        }
        let Some(object) = cluster.read(job).await? else { return Ok(()) };
        if std::mem::replace(&mut knows_grace, true) {
            let name = JobName::Of(job.kind, job.name.clone());
            let message = format!("{name} is still there, {} after it was deleted", duration::brief(allowed));
            let hint = format!("a lost node or a finalizer holds it; see `kubectl describe {}`", title(&object));
            return Err(Error::new(ErrorKind::Unknown, message).with_hint(hint));
        }
        let grace = template_of(&object)["spec"]["terminationGracePeriodSeconds"].as_u64().unwrap_or_default();
        allowed += Duration::from_secs(grace.min(LONGEST_GRACE));
    }
}

async fn poll_until_gone(cluster: &ClusterClient, job: &JobRef) -> Result<()> {
    let action = format!("see {} go", JobName::Of(job.kind, job.name.clone()));
    let mut retry = Retry::new(&cluster.api.outage);
    let mut pause = Duration::from_millis(20);
    loop {
        match cluster.meta_of(job.kind, &job.namespace, &job.name).await {
            Ok(Some(meta)) if meta.uid == job.uid => retry.succeeded(),
            Ok(_) => return Ok(()),
            Err(failure) if failure.is_transient() => retry.after(&failure).await,
            Err(failure) => return Err(cluster.api.error(&action, failure)),
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 3 / 2).min(Duration::from_millis(500));
    }
}

/// Deletes a pod that has done its work. A refusal is no error: the tracker says what holds the job up.
pub async fn release_pod(api: &Api, namespace: &str, pod: &HeldPod) -> Result<(), Failure> {
    let path = request::object(namespace, "pods", &pod.name);
    match api.call::<IgnoredAny>(&Request::delete(path, &pod.uid, Propagation::Background)).await {
        Err(failure) if failure.is_transient() => return Err(failure),
        Err(failure) => tracing::debug!("pod {} was not released: {failure}", pod.name),
        Ok(_) => {}
    }
    Ok(())
}
