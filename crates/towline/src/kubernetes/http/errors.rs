//! Reads the ways in which a request goes wrong, and words them for the user.

use crate::error::{Error, ErrorKind, with_causes};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use towline_core::lifecycle::admission::cites_restricted;
use towline_core::lifecycle::failure::Failure;
use towline_core::quota::Shortage;
use towline_core::status::Reason;

/// The error that the server sends, as a reply or inside a watch.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Status {
    pub code: u16,
    pub message: String,
}

pub fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, Failure> {
    serde_json::from_slice(bytes).map_err(|error| {
        Failure::broken(format!(
            "its reply is not what Kubernetes sends (line {}, column {})",
            error.line(),
            error.column()
        ))
    })
}

pub fn transport_failure(error: &kube::Error) -> Failure {
    let text = with_causes(error);
    if matches!(error, kube::Error::Auth(_)) || text.contains("auth exec") {
        return credentials_failure(&text, None);
    }
    let root = std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source()).last();
    let cause = root.map_or(text.clone(), |root| root.to_string());
    let without_number = cause.split(" (os error").next().unwrap_or(&cause);
    let cause = without_number.to_lowercase().replace("deadline has elapsed", "connecting timed out");
    Failure::Connection { cause, was_sent: !text.contains("(Connect)") }
}

/// The report of a failed exec plugin goes on to give its environment and output, which may be secret.
pub fn credentials_failure(text: &str, command: Option<&str>) -> Failure {
    let plugin = format!("the kubeconfig's exec plugin{}", command.map(|name| format!(" {name}")).unwrap_or_default());
    if let Some((_, rest)) = text.split_once("auth exec command") {
        let status = rest.split("failed with status ").nth(1).and_then(|status| status.split(": Output").next());
        return Failure::Credentials(format!("{plugin} failed ({})", status.unwrap_or("no status")));
    }
    let first_line = text.lines().next().unwrap_or_default();
    Failure::Credentials(match first_line.split_once("unable to run auth exec: ") {
        Some((_, cause)) => format!("{plugin} cannot be run: {cause}"),
        None => first_line.to_owned(),
    })
}

/// Server-side apply reports a wrong field as its own failure, and may quote the value.
pub fn mistake_in_manifest(message: &str) -> Option<&str> {
    if let Some((_, cause)) = message.split_once("failed to create typed patch object") {
        return cause.split_once("): ").map_or(cause, |(_, cause)| cause).split(", got ").next();
    }
    let (start, cause) = message.split_once(" to proper version: ")?;
    start.contains("failed to convert new object").then_some(cause)
}

/// The error for a user, who was trying to do `action`.
pub fn user_error(failure: Failure, action: &str, server: &str) -> Error {
    let message = format!("cannot {action}: {failure}");
    if let Some(shortage) = Shortage::parse(&message) {
        let excess = shortage.excess().map(|excess| format!("; {excess}")).unwrap_or_default();
        return Error::refused(Reason::QuotaExceeded, message + &excess).with_hint(shortage.hint());
    }
    if let Some(webhook) = failure.broken_webhook() {
        let hint =
            format!("the admission webhook {webhook} is down; try again later, or tell the cluster's administrator");
        return Error::refused(Reason::Forbidden, message).with_hint(hint);
    }
    match failure {
        _ if failure.is_other_cluster() => Error::new(ErrorKind::Unknown, format!("{message}, {server}"))
            .with_hint("check the tunnel or --context; if that cluster is gone for good, delete the job with --purge"),
        _ if failure.is_denial() => {
            Error::refused(Reason::Forbidden, message).with_hint("change the job, or ask the cluster's administrator")
        }
        Failure::Status { code: 403, message: cause, .. } if cites_restricted(&cause) => {
            Error::refused(Reason::Forbidden, message).with_hint("pass --restricted, and drop what the policy forbids")
        }
        Failure::Connection { .. } => Error::new(
            ErrorKind::Unreachable,
            format!("cannot {action}: the cluster at {server} does not answer ({failure})"),
        )
        .with_hint("check the network or VPN, and that --context names the right cluster"),
        Failure::Credentials(_) | Failure::Status { code: 401, .. } => Error::new(ErrorKind::Unreachable, message)
            .with_hint("log in to the cluster again, and check with `kubectl auth whoami`"),
        Failure::Status { code: 403, message: cause, .. } if cause.contains(" cannot ") => {
            Error::refused(Reason::Forbidden, message)
                .with_hint("run `towline doctor` to see which permissions are missing")
        }
        _ if failure.is_invalid() => Error::invalid(message),
        Failure::Status { code: 404, .. } => Error::new(ErrorKind::NotFound, message),
        Failure::Status { code: 408 | 429 | 500.., .. } => Error::new(ErrorKind::Unreachable, message),
        Failure::Status { .. } => Error::refused(Reason::Forbidden, message),
    }
}
