//! Asks what a namespace would do to a job, with reads and dry runs alone.

use crate::kubernetes::http::{Api, Failure, Request, request};
use crate::kubernetes::objects::ClusterClient;
use serde_json::{Value, json};
use towline_core::findings::{self, Finding};
use towline_core::lifecycle::admission::trial_pod;
use towline_core::render::restricted;

/// The findings about the namespace of the settings.
pub async fn findings(cluster: &ClusterClient) -> Vec<Finding> {
    let api = &cluster.api;
    let namespace = cluster.info.namespace.as_str();
    let list = async |plural| items(api, request::collection(Some(namespace), plural)).await;
    let object = api.call::<Value>(&Request::get(format!("/api/v1/namespaces/{}", request::segment(namespace)))).await;
    if object.as_ref().is_err_and(Failure::is_absence) {
        return vec![findings::missing_namespace(namespace)];
    }
    let mut job = plain_job(namespace);
    let warnings = dry_run(api, "jobs", &job).await.map(|(_, warnings)| warnings).unwrap_or_default();
    let plain_pod = dry_run(api, "pods", &trial_pod(&job)).await.map(|(pod, _)| pod);
    let pod_security = findings::pod_security(object.ok().as_ref(), &warnings, &plain_pod);
    let admitted_pod = match plain_pod {
        Err(failure) if failure.to_string().contains("PodSecurity") => {
            restricted::restrict(&mut job);
            dry_run(api, "pods", &trial_pod(&job)).await.map(|(pod, _)| pod)
        }
        pod => pod,
    };
    vec![
        pod_security,
        findings::quotas(&list("resourcequotas").await),
        findings::limits(&list("limitranges").await),
        findings::injection(&trial_pod(&job), &admitted_pod),
        findings::kueue(&local_queues(api, namespace).await),
    ]
}

/// A Job as `towline run` makes it with no options.
fn plain_job(namespace: &str) -> Value {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "busybox:1.35"}]});
    let metadata = json!({"generateName": "towline-trial-", "namespace": namespace});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": pod}}})
}

async fn dry_run(api: &Api, plural: &str, object: &Value) -> Result<(Value, Vec<String>), Failure> {
    let collection = request::collection(object["metadata"]["namespace"].as_str(), plural);
    api.try_once(&Request::create(collection, object).dry_run()).await
}

async fn items(api: &Api, collection: String) -> Result<Vec<Value>, Failure> {
    api.list::<Value, Value>(&Request::get(collection), true).await.map(|(items, _)| items)
}

/// Kueue's queues in the namespace; none if the cluster has no Kueue.
async fn local_queues(api: &Api, namespace: &str) -> Result<Option<Vec<Value>>, Failure> {
    let group = match api.call::<Value>(&Request::get("/apis/kueue.x-k8s.io".into())).await {
        Err(failure) if failure.code() == Some(404) => return Ok(None),
        group => group?,
    };
    let version = request::segment(group["preferredVersion"]["version"].as_str().unwrap_or_default());
    let namespace = request::segment(namespace);
    items(api, format!("/apis/kueue.x-k8s.io/{version}/namespaces/{namespace}/localqueues")).await.map(Some)
}
