//! Asks the cluster who the user is, and what they may do.

use crate::error::{Error, Result};
use crate::kubernetes::http::{Api, Failure, Request};
use serde_json::{Value, json};
use towline_core::status::Reason;

async fn review(api: &Api, group: &str, kind: &str, spec: Option<Value>) -> Result<Value, Failure> {
    let mut review = json!({"apiVersion": format!("{group}.k8s.io/v1"), "kind": kind});
    if let Some(spec) = spec {
        review["spec"] = spec;
    }
    let request = Request::create(format!("/apis/{group}.k8s.io/v1/{}s", kind.to_lowercase()), &review);
    let mut answer: Value = api.call(&request).await?;
    Ok(answer["status"].take())
}

pub async fn user_name(api: &Api) -> Result<Option<String>, Failure> {
    let status = review(api, "authentication", "SelfSubjectReview", None).await?;
    Ok(status["userInfo"]["username"].as_str().map(str::to_owned))
}

/// Whether the user may do what `attributes` describe; none if the cluster does not say.
pub async fn is_allowed(api: &Api, attributes: Value) -> Option<bool> {
    let spec = json!({"resourceAttributes": attributes});
    let status = review(api, "authorization", "SelfSubjectAccessReview", Some(spec)).await.ok()?;
    status["allowed"].as_bool()
}

/// Fails if the user may not use this part of pods, before a job runs that counts on it. `needers` are what does.
pub async fn check_subresource(api: &Api, namespace: &str, subresource: &str, needers: &str) -> Result<()> {
    let attributes = json!({"namespace": namespace, "resource": "pods", "subresource": subresource, "verb": "get"});
    if is_allowed(api, attributes).await != Some(false) {
        return Ok(());
    }
    let message =
        format!("{needers} go through {subresource}, and you may not use pods/{subresource} in namespace {namespace}");
    let hint = format!("ask for the verbs create and get on pods/{subresource}");
    Err(Error::refused(Reason::Forbidden, message).with_hint(hint))
}
