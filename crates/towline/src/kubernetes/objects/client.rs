//! The handle on one cluster that all parts of the backend share.

use crate::error::Result;
use crate::kubernetes::http::{Api, ConfigSource, Failure, RecentIdentity, Request, request};
use crate::model::ClusterInfo;
use crate::settings::{Cluster, Settings};
use serde_json::Value;
use std::sync::Arc;
use towline_core::object::meta;
use towline_core::status::Kind;
use towline_core::tracker::JobRef;
use towline_core::view::{ApiJob, ApiPod, JobView, Meta, PodView};

pub struct ClusterClient {
    pub api: Arc<Api>,
    pub info: ClusterInfo,
    identity: RecentIdentity,
}

pub fn path_of(job: &JobRef) -> String {
    request::object(&job.namespace, request::plural(job.kind), &job.name)
}

pub fn kind_of(object: &Value) -> Kind {
    if object["kind"] == "Pod" { Kind::Pod } else { Kind::Job }
}

impl ClusterClient {
    /// Reads the kubeconfig, and sends nothing yet.
    pub async fn new(settings: &Settings, cluster: &Cluster) -> Result<Self> {
        let source =
            ConfigSource { kubeconfig: cluster.kubeconfig.clone().map(Into::into), context: cluster.context.clone() };
        let (config, context) = source.load()?;
        let address = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let namespace = settings.namespace.clone().unwrap_or(config.default_namespace);
        let name = if cluster.name.is_empty() { context } else { cluster.name.clone() };
        Ok(Self {
            api: Arc::new(Api::new(source, address.clone(), settings.timeouts, settings.notices.clone())),
            info: ClusterInfo { address, cluster: name, region: cluster.region.clone(), namespace },
            identity: RecentIdentity::default(),
        })
    }

    /// What tells this cluster from another at the same address, if it shows that.
    pub async fn id(&self) -> Option<String> {
        self.identity.get(&self.api).await
    }

    pub fn job_of(&self, object: &Value) -> JobRef {
        self.info.job(kind_of(object), meta(object, "namespace"), meta(object, "name"), meta(object, "uid"))
    }

    /// This very job, if it is there.
    pub async fn read(&self, job: &JobRef) -> Result<Option<Value>> {
        let found = self.api.get::<Value>(path_of(job)).await;
        let found = found.map_err(|failure| self.api.error("read the job", failure))?;
        Ok(found.filter(|object| object["metadata"]["uid"] == job.uid.as_str()))
    }

    /// The identity of whichever job has this name.
    pub async fn meta_of(&self, kind: Kind, namespace: &str, name: &str) -> Result<Option<Meta>, Failure> {
        let path = request::object(namespace, request::plural(kind), name);
        Ok(match kind {
            Kind::Pod => self.api.get::<ApiPod>(path).await?.map(|pod| PodView::from(pod).meta),
            _ => self.api.get::<ApiJob>(path).await?.map(|job| JobView::from(job).meta),
        })
    }

    /// Merges a patch that names the job's UID. A job that is gone needs none.
    pub async fn patch(&self, job: &JobRef, patch: &Value) -> Result<()> {
        let request = Request::merge(path_of(job), patch);
        let Err(failure) = self.api.call::<serde::de::IgnoredAny>(&request).await else { return Ok(()) };
        match self.read(job).await? {
            Some(_) => Err(self.api.error(&format!("change job {}", job.name), failure)),
            None => Ok(()),
        }
    }
}
