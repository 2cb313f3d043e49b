//! Asks a cluster about itself: how busy it is, and what the user may do there.

use super::Kubernetes;
use super::request::{self, Failure, Request};
use crate::client::Check;
use crate::error::{Error, Result};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use towline_core::fit::fits_among;
use towline_core::manifest::bundle::Bundle;
use towline_core::status::Reason;
use towline_core::view::{ApiJob, ApiPod, JobView, PodView};

/// Each API group and resource with its verbs, and what needs them if it is not every job.
pub const PERMISSIONS: [(&str, &str, &[&str], Option<&str>); 8] = [
    ("batch", "jobs", &["create", "get", "list", "watch", "patch", "delete"], None),
    ("", "pods", &["get", "list", "watch"], None),
    ("", "pods/log", &["get"], None),
    ("", "events", &["list", "watch"], None),
    ("", "pods", &["create", "patch", "delete"], Some("--pod")),
    ("", "secrets", &["create"], Some("--secret, --send and --each")),
    ("", "pods/exec", &["create", "get"], Some("--fetch and a large --send")),
    ("batch", "cronjobs", &["get"], Some("cronjob/NAME")),
];

/// What decides whether a cluster is the one for a job.
pub struct Load {
    pub waiting: usize,
    /// None if the user may not see the nodes.
    pub fits: Option<bool>,
    /// Whether it has a job of the same fixed name, which the submission must meet.
    pub has_namesake: bool,
}

impl Kubernetes {
    /// Asks for the server's version once. An error reply that `counts` is an answer too.
    async fn knock(&self, counts: impl Fn(u16) -> bool) -> Result<()> {
        match self.api.try_once::<IgnoredAny>(&Request::get("/version".into())).await {
            Err(failure) if !failure.code().is_some_and(counts) => Err(self.api.error("connect", failure)),
            _ => Ok(()),
        }
    }

    /// Succeeds if the server answers with anything but a failure of its own.
    pub async fn greet(&self) -> Result<()> {
        self.knock(|code| code < 500).await
    }

    /// Succeeds if the server is ready, and takes the credentials.
    pub async fn check_ready(&self) -> Result<()> {
        self.knock(|code| code == 403).await
    }

    /// The nodes' labels, taints and sizes; none if the user may not see them.
    pub async fn nodes(&self) -> Result<Option<Vec<Value>>> {
        // Most of a node is its list of images.
        let outline = |mut node: Value| {
            let (labels, room) = (node["metadata"]["labels"].take(), node["status"]["allocatable"].take());
            json!({"metadata": {"labels": labels}, "spec": node["spec"].take(), "status": {"allocatable": room}})
        };
        match self.api.list_as(&Request::get(request::collection(None, "nodes")), true, outline).await {
            Ok((nodes, _)) => Ok(Some(nodes)),
            Err(failure) if failure.code() == Some(403) => Ok(None),
            Err(failure) => Err(self.api.error("list the nodes", failure)),
        }
    }

    pub async fn load(&self, bundle: &Bundle) -> Result<Load> {
        let fits = self.nodes().await?.map(|nodes| fits_among(bundle, &nodes));
        let load = self.measure(bundle).await.map_err(|failure| self.api.error("see how busy it is", failure))?;
        Ok(Load { fits, ..load })
    }

    async fn measure(&self, bundle: &Bundle) -> Result<Load, Failure> {
        let own = Some(self.home.namespace.as_str());
        let pending = |namespace| {
            Request::get(request::collection(namespace, "pods")).with("fieldSelector", "status.phase=Pending")
        };
        let (pods, _) = match self.api.list::<ApiPod, PodView>(&pending(None), true).await {
            Err(failure) if failure.code() == Some(403) => self.api.list::<ApiPod, _>(&pending(own), true).await?,
            listed => listed?,
        };
        let (jobs, _) = self.api.list::<ApiJob, JobView>(&Request::get(request::collection(own, "jobs")), true).await?;
        let has_no_pod_yet =
            |job: &&JobView| job.conclusion().is_none() && job.active + job.succeeded + job.failed == 0;
        let mut has_namesake = false;
        for workload in bundle.workloads.iter().filter(|workload| workload.has_fixed_name) {
            let job = self.job_of(&workload.document.object);
            has_namesake |= self.meta_of(job.kind, &job.namespace, &job.name).await?.is_some();
        }
        Ok(Load { waiting: pods.len() + jobs.iter().filter(has_no_pod_yet).count(), fits: None, has_namesake })
    }

    async fn review(&self, group: &str, kind: &str, spec: Value) -> Result<Value, Failure> {
        let mut review = json!({"apiVersion": format!("{group}.k8s.io/v1"), "kind": kind});
        if !spec.is_null() {
            review["spec"] = spec;
        }
        let request = Request::create(format!("/apis/{group}.k8s.io/v1/{}s", kind.to_lowercase()), &review);
        Ok(self.api.call::<Value>(&request).await?["status"].take())
    }

    /// Fails if the user may not move files, before a job runs whose outputs would be lost.
    pub(super) async fn check_exec(&self, namespace: &str) -> Result<()> {
        let attributes = json!({"namespace": namespace, "resource": "pods", "subresource": "exec", "verb": "get"});
        match self.review("authorization", "SelfSubjectAccessReview", json!({"resourceAttributes": attributes})).await {
            Ok(status) if status["allowed"] == false => {
                let message = format!(
                    "--fetch and a large --send go through exec, and you may not use pods/exec in namespace {namespace}"
                );
                Err(Error::refused(Reason::Forbidden, message)
                    .with_hint("ask for the verbs create and get on pods/exec"))
            }
            _ => Ok(()),
        }
    }

    /// Checks the connection, the credentials and each permission, and stops at what makes the rest moot.
    pub async fn examine(&self) -> Vec<Check> {
        let check = |name: &str, is_ok, detail: String| Check::new(&self.home.cluster, name, is_ok, detail);
        let server = &self.home.address;
        let mut checks = vec![match self.api.call::<Value>(&Request::get("/version".into())).await {
            Ok(version) => check(
                "connection",
                true,
                format!("Kubernetes {} at {server}", version["gitVersion"].as_str().unwrap_or("?")),
            ),
            Err(Failure::Status { code: 401 | 403, .. }) => check("connection", true, server.clone()),
            Err(failure @ Failure::Credentials(_)) => return vec![check("credentials", false, failure.to_string())],
            Err(failure) => return vec![check("connection", false, format!("{server}: {failure}"))],
        }];
        checks.push(match self.review("authentication", "SelfSubjectReview", Value::Null).await {
            Ok(status) => check(
                "credentials",
                true,
                format!("you are {}", status["userInfo"]["username"].as_str().unwrap_or("?")),
            ),
            Err(failure) => return [checks, vec![check("credentials", false, failure.to_string())]].concat(),
        });
        for (group, resource, verbs, needed_for) in PERMISSIONS {
            let (name, subresource) = resource.split_once('/').unwrap_or((resource, ""));
            let ask = |verb: &&str| {
                let attributes = json!({"namespace": self.home.namespace, "group": group, "resource": name, "subresource": subresource, "verb": verb});
                self.review("authorization", "SelfSubjectAccessReview", json!({"resourceAttributes": attributes}))
            };
            let answers = futures::future::join_all(verbs.iter().map(ask)).await;
            let denied = verbs
                .iter()
                .zip(answers)
                .filter(|(_, answer)| !answer.as_ref().is_ok_and(|status| status["allowed"] == true));
            let denied: Vec<_> = denied.map(|(verb, _)| *verb).collect();
            let (modal, listed) = if denied.is_empty() { ("may", verbs) } else { ("may not", &denied[..]) };
            let purpose = needed_for.map(|feature| format!(" (for {feature})")).unwrap_or_default();
            let mut result = check(
                resource,
                denied.is_empty(),
                format!("{modal} {} in {}{purpose}", listed.join(", "), self.home.namespace),
            );
            result.is_required = needed_for.is_none();
            checks.push(result);
        }
        checks
    }
}
