//! Reads an object that is to be copied, with the values and files that only its Secrets have.

use super::find::runs_of;
use crate::kubernetes::http::{Failure, Request, request};
use crate::kubernetes::objects::{ClusterClient, snapshot};
use crate::model::JobName;
use crate::plan::Plan;
use jiff::Timestamp;
use serde_json::{Value, json};
use towline_core::job_files::{self, ArchiveInfo, FilesAnnotation, JobFiles, TaskTable};
use towline_core::manifest::kueue;
use towline_core::object::{is_workload, meta, title};
use towline_core::status::Kind;
use towline_core::tracker::Tracker;
use towline_core::view::JobView;
use towline_core::{marks, render};

pub async fn read_source(cluster: &ClusterClient, name: &JobName, plan: &mut Plan) -> Result<Option<Value>, Failure> {
    let (plural, name) = match name {
        JobName::Of(kind, name) => (request::plural(*kind), name),
        JobName::NewestOf(name) => ("cronjobs", name),
    };
    let Some(mut object) = cluster.api.get::<Value>(request::object(&cluster.info.namespace, plural, name)).await?
    else {
        return Ok(None);
    };
    if object["spec"]["concurrencyPolicy"] == "Forbid" && plan.spec.force != Some(true) {
        // The CronJob's own list lags, and lacks the copies.
        object["status"]["active"] = json!([{"name": active_run(cluster, &object).await?}]);
    }
    if is_workload(&object) && kueue::is_managed(&object) {
        undo_admission(cluster, &mut object).await;
    }
    read_secret_values(cluster, &mut object, plan).await;
    read_files(cluster, &object, &mut plan.context.files).await;
    Ok(Some(object))
}

/// Kueue adds to a job's placement, and keeps the original in the job's Workload.
async fn undo_admission(cluster: &ClusterClient, job: &mut Value) {
    let namespace = request::segment(meta(job, "namespace"));
    let selector = format!("kueue.x-k8s.io/job-uid={}", meta(job, "uid"));
    for version in ["v1beta2", "v1beta1"] {
        let path = format!("/apis/kueue.x-k8s.io/{version}/namespaces/{namespace}/workloads");
        // The cluster may lack this version, or the user the right. The copy can run all the same.
        if let Ok(list) = cluster.api.call::<Value>(&Request::get(path).with("labelSelector", &selector)).await
            && let Some(pod_set) = list.pointer("/items/0/spec/podSets/0")
        {
            return kueue::restore(job, pod_set);
        }
    }
    if kueue::has_unexplained_selector(job) {
        cluster.api.notices.warn(format!(
            "the Workload of {} cannot be read, so the copy keeps any node selector that Kueue added",
            title(job)
        ));
    }
}

async fn active_run(cluster: &ClusterClient, cron_job: &Value) -> Result<Option<String>, Failure> {
    let runs = runs_of(cluster, cron_job).await?;
    for JobView { meta, .. } in runs.into_iter().filter(|job| job.conclusion().is_none()) {
        let job = cluster.info.job(Kind::Job, &meta.namespace, &meta.name, &meta.uid);
        let mut tracker = Tracker::new(job, &Default::default());
        snapshot::take(&cluster.api, &mut tracker).await?;
        if tracker.into_status(Timestamp::now()).is_some_and(|status| !status.state.is_final()) {
            return Ok(Some(meta.name));
        }
    }
    Ok(None)
}

/// None if it cannot be read, for whatever reason. The user is then asked for what it held.
async fn read_secret(cluster: &ClusterClient, owner: &Value, name: &str) -> Option<Value> {
    cluster.api.get(request::object(meta(owner, "namespace"), "secrets", name)).await.ok()?
}

/// The Secret of a job's `--secret`s goes with that job, so a copy needs the values.
async fn read_secret_values(cluster: &ClusterClient, object: &mut Value, plan: &mut Plan) {
    let mut references = Vec::new();
    towline_core::object::for_each_variable(object, |variable| {
        if let Some(source) = variable.get("valueFrom") {
            references.push(source["secretKeyRef"].clone());
        }
    });
    for reference in references {
        let (Some(name), Some(key)) = (reference["name"].as_str(), reference["key"].as_str()) else { continue };
        let is_given = plan.context.secrets.iter().chain(&plan.context.variables).any(|(name, _)| name == key);
        if name.starts_with(marks::SECRET_PREFIX)
            && !is_given
            && let Some(secret) = read_secret(cluster, object, name).await
            && let Some(Ok(value)) = render::secret_value(&secret, key).map(String::from_utf8)
        {
            plan.context.secrets.push((key.to_owned(), value));
        }
    }
}

/// Fills in what `files` lacks from a job's Secret, as far as that can be read.
pub async fn read_files(cluster: &ClusterClient, job: &Value, files: &mut JobFiles) {
    let Some(annotation) = FilesAnnotation::on(job) else { return };
    let Some(name) = annotation.secret.filter(|name| name.starts_with(marks::FILES_SECRET_PREFIX)) else { return };
    let Some(secret) = read_secret(cluster, job, &name).await else { return };
    let read = |key| render::secret_value(&secret, key).map(Into::into);
    if files.sent.is_none() {
        let sent = annotation.sent.map(|sent| ArchiveInfo { inline: read(job_files::FILES_KEY), ..sent });
        files.sent = sent.filter(|sent| sent.inline.is_some());
    }
    if files.table.is_none() {
        let table = annotation.table.map(|table| TaskTable { packed: read(job_files::TASKS_KEY), ..table });
        files.table = table.filter(|table| table.packed.is_some() && table.rows > 0);
    }
}
