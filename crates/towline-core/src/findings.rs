//! What `towline doctor` says of a namespace: what it will do to a job, and what the user can do about that.

use crate::lifecycle::admission::cites_restricted;
use crate::lifecycle::failure::Failure;
use crate::object::{containers_in, items, meta};
use crate::quota::cause_of_refusal;
use crate::syntax::quantity;
use serde_json::Value;

/// The minor versions of Kubernetes 1 that Towline is tested with.
const OLDEST: u32 = 29;
const NEWEST: u32 = 34;

/// One thing that was found.
#[derive(Debug, PartialEq)]
pub struct Finding {
    /// What it is about.
    pub subject: &'static str,
    /// False if it keeps some jobs from running as they are.
    pub is_ok: bool,
    /// What was found.
    pub detail: String,
    /// What to do about it.
    pub advice: Option<String>,
}

impl Finding {
    fn plain(subject: &'static str, detail: impl Into<String>) -> Self {
        Self { subject, is_ok: true, detail: detail.into(), advice: None }
    }

    fn advise(self, advice: impl Into<String>) -> Self {
        Self { advice: Some(advice.into()), ..self }
    }

    fn limit(self) -> Self {
        Self { is_ok: false, ..self }
    }

    fn unknown(subject: &'static str, failure: &Failure, right: &str) -> Self {
        match failure.code() {
            Some(403) => Self::plain(subject, format!("unknown, since you may not {right}"))
                .advise(format!("to see the {subject} here, ask your administrator for the right to {right}")),
            _ => Self::plain(subject, format!("unknown: {failure}")),
        }
    }
}

/// The finding for a server's `gitVersion`, such as `v1.31.4-eks-2d5f260`.
pub fn version(text: &str) -> Finding {
    let finding = |remark: &str| Finding::plain("version", format!("{text} {remark}"));
    match text.strip_prefix("v1.").and_then(|rest| rest.split('.').next()?.parse::<u32>().ok()) {
        Some(OLDEST..=NEWEST) => finding("is supported"),
        Some(..OLDEST) => finding(&format!("is older than 1.{OLDEST}, the oldest that is supported"))
            .advise("have the cluster upgraded; until then a job that needs a newer feature, as arrays do, is refused")
            .limit(),
        _ => finding(&format!("has not been tested; 1.{OLDEST} to 1.{NEWEST} have")),
    }
}

/// The finding for a namespace that is not there.
pub fn missing_namespace(name: &str) -> Finding {
    Finding::plain("namespace", format!("there is no namespace {name}"))
        .advise("pass --create-namespace, or choose another with -n")
        .limit()
}

/// The Pod Security level, from the namespace if it can be read, a plain Job's warnings, and a dry run of its pod.
pub fn pod_security(namespace: Option<&Value>, warnings: &[String], pod: &Result<Value, Failure>) -> Finding {
    let finding = |detail: &str| Finding::plain("pod security", detail);
    let label =
        namespace.and_then(|object| object["metadata"]["labels"]["pod-security.kubernetes.io/enforce"].as_str());
    let is_refused = pod.as_ref().is_err_and(|failure| cites_restricted(&failure.to_string()));
    let is_warned = warnings.iter().any(|warning| cites_restricted(warning));
    let advice = "jobs run as user 65534 unless you pass --user; pass --restricted with a manifest";
    match label {
        _ if is_refused || label == Some("restricted") => finding("restricted is enforced").advise(advice),
        Some("baseline") => finding("baseline is enforced").advise("do without host volumes and privileged containers"),
        _ if is_warned && pod.is_ok() => {
            finding("restricted is only warned of").advise("pass --restricted to silence the warning")
        }
        _ if is_warned => finding("restricted is enforced or warned of").advise(advice),
        _ => finding("a job may run as root"),
    }
}

fn amounts(fields: &Value) -> impl Iterator<Item = (&String, &str)> {
    fields.as_object().into_iter().flatten().filter_map(|(resource, amount)| Some((resource, amount.as_str()?)))
}

/// The finding for the namespace's ResourceQuotas.
pub fn quotas(quotas: &Result<Vec<Value>, Failure>) -> Finding {
    let quotas = match quotas {
        Ok(quotas) if quotas.is_empty() => return Finding::plain("quotas", "none"),
        Ok(quotas) => quotas,
        Err(failure) => return Finding::unknown("quotas", failure, "list resourcequotas"),
    };
    let mut uses = Vec::new();
    let mut full = Vec::new();
    for quota in quotas {
        for (resource, hard) in amounts(&quota["spec"]["hard"]) {
            let used = quota["status"]["used"][resource].as_str().unwrap_or("0");
            uses.push(format!("{resource} {used} of {hard}"));
            if quantity::value(used) >= quantity::value(hard) {
                full.push(resource.as_str());
            }
        }
    }
    let finding = Finding::plain("quotas", uses.join(", "));
    if full.is_empty() {
        return finding.advise("a job that does not fit waits for room; --start-timeout limits the wait");
    }
    let full = full.join(", ");
    let advice =
        format!("jobs that need {full} wait for room; `towline delete --state succeeded --older-than 1d` makes some");
    finding.advise(advice).limit()
}

/// The finding for the namespace's LimitRanges.
pub fn limits(ranges: &Result<Vec<Value>, Failure>) -> Finding {
    let ranges = match ranges {
        Ok(ranges) => ranges,
        Err(failure) => return Finding::unknown("limits", failure, "list limitranges"),
    };
    let bounds = [
        ("min", "at least"),
        ("max", "at most"),
        ("maxLimitRequestRatio", "a ratio of limit to request of at most"),
        ("default", "a default limit of"),
    ];
    let mut rules = Vec::new();
    for rule in ranges.iter().flat_map(|range| items(&range["spec"]["limits"])) {
        let scope = rule["type"].as_str().unwrap_or_default().to_lowercase();
        for (field, words) in bounds {
            let amounts: Vec<_> =
                amounts(&rule[field]).map(|(resource, amount)| format!("{amount} {resource}")).collect();
            if !amounts.is_empty() {
                rules.push(format!("a {scope} has {words} {}", amounts.join(" and ")));
            }
        }
    }
    if rules.is_empty() {
        return Finding::plain("limits", "none");
    }
    Finding::plain("limits", rules.join("; ")).advise("keep --cpu and --memory, as REQUEST:LIMIT, within the limits")
}

/// The finding for a dry run of the pod `sent`.
pub fn injection(sent: &Value, answer: &Result<Value, Failure>) -> Finding {
    let subject = "injected containers";
    let pod = match answer {
        Ok(pod) => &pod["spec"],
        Err(failure) if failure.to_string().contains(" cannot create ") => {
            return Finding::unknown(subject, failure, "create pods");
        }
        Err(failure) => {
            let refusal = failure.to_string();
            let advice = if refusal.contains("must specify") {
                "give each job --cpu and --memory as REQUEST:LIMIT"
            } else {
                "try your own job with --pod --dry-run=server, or ask your administrator"
            };
            let detail = format!("unknown, since a plain pod is refused: {}", cause_of_refusal(&refusal));
            return Finding::plain(subject, detail).advise(advice).limit();
        }
    };
    let is_injected = |container: &&Value| containers_in(&sent["spec"]).all(|own| own["name"] != container["name"]);
    let names: Vec<_> = containers_in(pod).filter(is_injected).filter_map(|added| added["name"].as_str()).collect();
    if names.is_empty() {
        return Finding::plain(subject, "none");
    }
    let advice = if items(&pod["containers"]).any(|container| is_injected(&container)) {
        "one that never ends holds its pod until Towline follows the job; ask for native sidecars, which end by themselves"
    } else {
        "they decide no outcome; the flag --container of the command logs prints their output"
    };
    Finding::plain(subject, names.join(", ")).advise(advice)
}

/// The finding for Kueue's LocalQueues in the namespace, which are none if the cluster has no Kueue.
pub fn kueue(queues: &Result<Option<Vec<Value>>, Failure>) -> Finding {
    let finding = |detail: &str| Finding::plain("kueue", detail);
    match queues {
        Ok(None) => finding("not installed"),
        Ok(Some(queues)) if queues.is_empty() => {
            finding("installed, with no queue in this namespace").advise("to use --kueue, ask for a LocalQueue here")
        }
        Ok(Some(queues)) => {
            let names: Vec<_> = queues.iter().map(|queue| meta(queue, "name")).collect();
            finding(&format!("its queues here are {}", names.join(", ")))
                .advise(format!("pass --kueue {} to have a job wait its turn", names[0]))
        }
        Err(failure) if failure.code() == Some(403) => {
            finding("installed, and you may not list its queues").advise("ask which queue to pass as --kueue")
        }
        Err(failure) => Finding::unknown("kueue", failure, "list localqueues"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn only_a_version_before_the_oldest_is_a_limit() {
        let verdicts = ["v1.28.15-gke.1", "v1.29.0", "v1.34.3+k3s1", "v1.35.0", "v2.0.0", "odd"].map(version);
        assert_eq!(verdicts.each_ref().map(|finding| finding.is_ok), [false, true, true, true, true, true]);
        assert!(verdicts[2].detail.ends_with("is supported") && verdicts[3].detail.contains("not been tested"));
    }

    #[test]
    fn kueue_s_first_queue_is_suggested() {
        let finding = kueue(&Ok(Some(vec![json!({"metadata": {"name": "gpu"}})])));
        assert_eq!(finding.advice.as_deref(), Some("pass --kueue gpu to have a job wait its turn"));
    }
}
