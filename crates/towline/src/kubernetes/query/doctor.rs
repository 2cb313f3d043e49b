//! Checks that a cluster answers, and that the user may do there what Towline needs.

use super::namespace;
use crate::error::Result;
use crate::kubernetes::http::{Api, Failure, Request};
use crate::kubernetes::objects::{ClusterClient, access};
use crate::model::{Check, PERMISSIONS};
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use towline_core::findings::{self, Finding};

fn version() -> Request {
    Request::get("/version".into())
}

/// Asks for the server's version once. An error reply that `counts` is an answer too.
async fn ping(api: &Api, counts: impl Fn(u16) -> bool) -> Result<()> {
    match api.try_once::<IgnoredAny>(&version()).await {
        Err(failure) if !failure.code().is_some_and(counts) => Err(api.error("connect", failure)),
        _ => Ok(()),
    }
}

/// Succeeds if the server answers with anything but a failure of its own.
pub async fn check_answers(api: &Api) -> Result<()> {
    ping(api, |code| code < 500).await
}

/// Succeeds if the server is ready, and takes the credentials.
pub async fn check_ready(api: &Api) -> Result<()> {
    ping(api, |code| code == 403).await
}

/// Checks the connection, the credentials, each permission and the namespace, and stops at what makes the rest moot.
pub async fn examine(cluster: &ClusterClient) -> Vec<Check> {
    let check = |name: &str, is_ok, detail: String| Check::new(&cluster.info.cluster, name, is_ok, detail);
    let failed = |name: &str, detail: String, failure: Failure| Check {
        hint: cluster.api.error("connect", failure).hint().map(str::to_owned),
        ..check(name, false, detail)
    };
    let server = &cluster.info.address;
    let version = match cluster.api.call::<Value>(&version()).await {
        Ok(version) => version["gitVersion"].as_str().map(str::to_owned),
        Err(Failure::Status { code: 401 | 403, .. }) => None,
        Err(failure @ Failure::Credentials(_)) => return vec![failed("credentials", failure.to_string(), failure)],
        Err(failure) => return vec![failed("connection", format!("{server}: {failure}"), failure)],
    };
    let connection = version.as_ref().map_or(server.clone(), |version| format!("Kubernetes {version} at {server}"));
    let mut checks = vec![check("connection", true, connection)];
    match access::user_name(&cluster.api).await {
        Ok(name) => checks.push(check("credentials", true, format!("you are {}", name.as_deref().unwrap_or("?")))),
        // A server before 1.28 cannot say who the user is.
        Err(failure) if failure.code() == Some(404) => checks.push(check("credentials", true, "they are taken".into())),
        Err(failure) => {
            checks.push(failed("credentials", failure.to_string(), failure));
            return checks;
        }
    }
    checks.extend(check_rights(cluster).await);
    let findings = version.as_deref().map(findings::version).into_iter().chain(namespace::findings(cluster).await);
    for Finding { subject, is_ok, detail, advice } in findings {
        checks.push(Check { is_required: false, hint: advice, ..check(subject, is_ok, detail) });
    }
    checks
}

async fn check_rights(cluster: &ClusterClient) -> Vec<Check> {
    let mut checks = Vec::new();
    for (group, resource, verbs, needed_for) in PERMISSIONS {
        let denied = denied_verbs(cluster, group, resource, verbs).await.join(", ");
        let rights = if denied.is_empty() { format!("may {}", verbs.join(", ")) } else { format!("may not {denied}") };
        let purpose = needed_for.map(|feature| format!(" (for {feature})")).unwrap_or_default();
        let detail = format!("{rights} in {}{purpose}", cluster.info.namespace);
        let hint = match needed_for {
            Some(feature) => format!("for {feature}, ask your administrator for {denied} on {resource}"),
            None => "`towline doctor --role` prints a Role to ask your administrator for".to_owned(),
        };
        checks.push(Check {
            is_required: needed_for.is_none(),
            hint: (!denied.is_empty()).then_some(hint),
            ..Check::new(&cluster.info.cluster, resource, denied.is_empty(), detail)
        });
    }
    checks
}

async fn denied_verbs(
    cluster: &ClusterClient,
    group: &str,
    resource: &str,
    verbs: &[&'static str],
) -> Vec<&'static str> {
    let (name, subresource) = resource.split_once('/').unwrap_or((resource, ""));
    let ask = |verb: &&str| {
        let attributes = json!({
            "namespace": cluster.info.namespace, "group": group, "resource": name, "subresource": subresource, "verb": verb,
        });
        access::is_allowed(&cluster.api, attributes)
    };
    let answers = futures::future::join_all(verbs.iter().map(ask)).await;
    let denied = verbs.iter().zip(answers).filter(|(_, is_allowed)| *is_allowed != Some(true));
    denied.map(|(verb, _)| *verb).collect()
}
