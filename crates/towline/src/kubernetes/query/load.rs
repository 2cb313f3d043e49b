//! How busy a cluster is, and whether a job would fit on its nodes.

use crate::error::Result;
use crate::kubernetes::http::{Api, Failure, Request, request};
use crate::kubernetes::objects::ClusterClient;
use serde_json::{Value, json};
use towline_core::fit::fits_among;
use towline_core::manifest::bundle::Bundle;
use towline_core::view::{ApiJob, ApiPod, JobView, PodView};

/// What decides whether a cluster is the one for a job.
pub struct Load {
    pub waiting: usize,
    /// None if the user may not see the nodes.
    pub fits: Option<bool>,
    /// Whether it has a job of the same fixed name, which the submission must meet.
    pub has_namesake: bool,
}

/// The nodes' labels, taints and sizes; none if the user may not see them.
pub async fn nodes(api: &Api) -> Result<Option<Vec<Value>>> {
    // Most of a node is its list of images.
    let outline = |mut node: Value| {
        json!({
            "metadata": {"labels": node["metadata"]["labels"].take()},
            "spec": node["spec"].take(),
            "status": {"allocatable": node["status"]["allocatable"].take()},
        })
    };
    match api.list_as(&Request::get(request::collection(None, "nodes")), true, outline).await {
        Ok((nodes, _)) => Ok(Some(nodes)),
        Err(failure) if failure.code() == Some(403) => Ok(None),
        Err(failure) => Err(api.error("list the nodes", failure)),
    }
}

pub async fn load(cluster: &ClusterClient, bundle: &Bundle) -> Result<Load> {
    let failed = |failure| cluster.api.error("see how busy it is", failure);
    let fits = nodes(&cluster.api).await?.map(|nodes| fits_among(bundle, &nodes));
    let waiting = count_waiting(cluster).await.map_err(failed)?;
    let has_namesake = has_namesake(cluster, bundle).await.map_err(failed)?;
    Ok(Load { waiting, fits, has_namesake })
}

async fn count_waiting(cluster: &ClusterClient) -> Result<usize, Failure> {
    let api = &cluster.api;
    let own = Some(cluster.info.namespace.as_str());
    let pending =
        |namespace| Request::get(request::collection(namespace, "pods")).with("fieldSelector", "status.phase=Pending");
    let (pods, _) = match api.list::<ApiPod, PodView>(&pending(None), true).await {
        Err(failure) if failure.code() == Some(403) => api.list::<ApiPod, _>(&pending(own), true).await?,
        listed => listed?,
    };
    let (jobs, _) = api.list::<ApiJob, JobView>(&Request::get(request::collection(own, "jobs")), true).await?;
    let has_no_pod_yet = |job: &&JobView| job.conclusion().is_none() && job.active + job.succeeded + job.failed == 0;
    Ok(pods.len() + jobs.iter().filter(has_no_pod_yet).count())
}

async fn has_namesake(cluster: &ClusterClient, bundle: &Bundle) -> Result<bool, Failure> {
    let mut has_namesake = false;
    for workload in bundle.workloads.iter().filter(|workload| workload.has_fixed_name) {
        let job = cluster.job_of(&workload.document.object);
        has_namesake |= cluster.meta_of(job.kind, &job.namespace, &job.name).await?.is_some();
    }
    Ok(has_namesake)
}
