//! Finds a job by the name that a user gives.

use crate::error::{Error, ErrorKind, Result};
use crate::kubernetes::http::{Failure, Request, request};
use crate::kubernetes::objects::ClusterClient;
use crate::model::JobName;
use serde_json::Value;
use towline_core::status::Kind;
use towline_core::tracker::JobRef;
use towline_core::view::{ApiJob, JobView};

pub async fn find_job(cluster: &ClusterClient, name: &JobName) -> Result<Option<JobRef>> {
    let namespace = &cluster.info.namespace;
    let failed = |failure| cluster.api.error(&format!("look for {name} in namespace {namespace}"), failure);
    let (kind, found) = match name {
        JobName::Of(kind, name) => (*kind, cluster.meta_of(*kind, namespace, name).await.map_err(failed)?),
        JobName::NewestOf(name) => {
            let path = request::object(namespace, "cronjobs", name);
            let Some(cron_job) = cluster.api.get::<Value>(path).await.map_err(failed)? else {
                return Err(Error::new(
                    ErrorKind::NotFound,
                    format!("there is no cronjob {name:?} in namespace {namespace}"),
                ));
            };
            let runs = runs_of(cluster, &cron_job).await.map_err(failed)?;
            let newest = runs.into_iter().map(|job| job.meta).max_by_key(|meta| (meta.created, meta.name.clone()));
            (Kind::Job, newest)
        }
    };
    Ok(found.map(|meta| cluster.info.job(kind, &meta.namespace, &meta.name, &meta.uid)))
}

/// A CronJob's own Jobs, and the copies of it.
pub async fn runs_of(cluster: &ClusterClient, cron_job: &Value) -> Result<Vec<JobView>, Failure> {
    let all = Request::get(request::collection(Some(&cluster.info.namespace), "jobs"));
    let (mut jobs, _) = cluster.api.list::<ApiJob, JobView>(&all, true).await?;
    jobs.retain(|job| job.meta.owner.as_deref() == cron_job["metadata"]["uid"].as_str());
    Ok(jobs)
}
