//! A token's warm pods. The database says whose a pod is, since anyone who may create pods can copy a label.

use crate::app::App;
use crate::error::Result;
use crate::model::KeptPod;
use futures::future::try_join_all;
use std::sync::Arc;
use std::time::Duration;
use towline::internal::{InspectJobs, Kubernetes, StopJobs, describe_host, stopped_verdict};
use towline::{Error, Kind, WarmPod};
use towline_core::tracker::JobRef;

/// How long a request waits for a pod's answer, or for its end.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// Its cluster, and its Job there.
pub async fn locate(app: &App, pod: &KeptPod) -> Result<(Arc<Kubernetes>, JobRef), Error> {
    let cluster = app.backends.kubernetes(&pod.cluster).await?;
    let host = cluster.info().job(Kind::Job, &pod.namespace, &pod.name, &pod.uid);
    Ok((cluster, host))
}

/// Oldest first.
pub async fn list(app: &App, submitter: &str, namespace: &str) -> Result<Vec<WarmPod>> {
    let describe = |pod: KeptPod| async move {
        let (cluster, host) = locate(app, &pod).await?;
        describe_host(&cluster, &host, LONGEST_WAIT).await
    };
    let described = try_join_all(app.database.warm_pods(submitter, namespace).await?.into_iter().map(describe)).await?;
    let mut pods: Vec<_> = described.into_iter().flatten().collect();
    pods.sort_by_key(|pod| pod.created_at);
    Ok(pods)
}

/// Ends it with any run that is in it, and says whether it has gone yet.
pub async fn stop(app: &App, pod: &KeptPod) -> Result<bool> {
    let (cluster, host) = locate(app, pod).await?;
    cluster.begin_stop(&host, &stopped_verdict()).await?;
    let Ok(gone) = tokio::time::timeout(LONGEST_WAIT, cluster.wait_until_stopped(&host)).await else {
        return Ok(false);
    };
    gone?;
    app.database.forget_kept_pod(&pod.uid).await?;
    app.signals.dispatcher.notify_one();
    Ok(true)
}
