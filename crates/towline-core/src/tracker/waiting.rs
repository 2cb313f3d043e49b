//! Why a job that has not ended is not getting on, in plain words.

use super::Tracker;
use super::ending::{container_verdict, one_line, with_detail};
use super::pod::PodMemo;
use crate::status::{Reason, Standstill, State, Verdict};
use crate::view::{Condition, ContainerState, ContainerView, Phase, Role};
use jiff::{SignedDuration, Timestamp};

/// How long an ordinary start may take before it deserves an explanation.
const USUAL_START: SignedDuration = SignedDuration::from_secs(10);
/// How long containers that end together may seem to be apart.
const USUAL_STOP: SignedDuration = SignedDuration::from_secs(2);

/// A wait, and whether it can end without someone's help.
struct Wait {
    verdict: Verdict,
    is_hopeless: bool,
}

fn wait(reason: Reason, message: String, hint: &str) -> Wait {
    Wait { verdict: Verdict::new(State::Pending, reason, message).hint(hint), is_hopeless: false }
}

fn hopeless(reason: Reason, message: String, hint: &str) -> Wait {
    Wait { is_hopeless: true, ..wait(reason, message, hint) }
}

fn remark(message: String) -> Wait {
    Wait { verdict: Verdict { message: Some(message), ..Verdict::plain(State::Pending) }, is_hopeless: false }
}

fn mentions(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}

impl Tracker {
    /// The state of a job that has not ended.
    pub(super) fn progress(&self, now: Timestamp) -> (Verdict, Option<Standstill>) {
        let has_started = self.pods.iter().any(|pod| pod.view.started().is_some());
        let state = if has_started { State::Running } else { State::Pending };
        let active: Vec<_> = self.pods.iter().filter(|pod| !pod.is_over()).collect();
        if let Some(verdict) = self.winding_down(state) {
            return (verdict, None);
        }
        if let [pod] = active[..]
            && self.job().is_none_or(|job| job.is_single())
            && let Some((verdict, main)) = held_by_sidecar(pod, now)
        {
            return (verdict, Some(Standstill::HeldBySidecar(main)));
        }
        let blocked = active.iter().filter_map(|pod| self.pod_wait(pod, now));
        let blocked = blocked.min_by_key(|wait| (!wait.is_hopeless, wait.verdict.reason.is_none()));
        let Some(wait) = blocked.or_else(|| self.job_wait(active.len(), now)) else {
            return (Verdict::plain(state), None);
        };
        let is_working = active
            .iter()
            .any(|pod| pod.view.phase == Phase::Running && pod.view.workers().all(|worker| worker.started().is_some()));
        let standstill = wait.verdict.reason.filter(|_| wait.is_hopeless && !is_working).map(|reason| {
            let failure = Verdict::failed(reason, wait.verdict.message.clone().unwrap_or_default());
            Standstill::CannotStart(Verdict { hint: wait.verdict.hint.clone(), ..failure })
        });
        let state = if wait.verdict.state == State::Queued { State::Queued } else { state };
        (Verdict { state, ..wait.verdict }, standstill)
    }

    fn winding_down(&self, state: State) -> Option<Verdict> {
        let meta = self.meta()?;
        let (reason, cause) =
            if self.pods.iter().all(PodMemo::is_over) || self.job().is_some_and(|job| job.conclusion().is_some()) {
                return None;
            } else if meta.deleted.is_some() || self.is_gone() {
                match meta.stop.as_ref().map(|stop| stop.state) {
                    Some(State::Cancelled) => (Reason::Cancelled, "the job was cancelled"),
                    Some(_) => return Some(Verdict::plain(state)),
                    None => (Reason::Deleted, "the job is being deleted"),
                }
            } else if self.job()?.failing.as_deref()?.reason == "DeadlineExceeded" {
                (Reason::DeadlineExceeded, "the job's deadline has passed")
            } else {
                return None;
            };
        Some(Verdict::new(state, reason, format!("{cause}, and its pods have their grace period to stop")))
    }

    fn job_wait(&self, active: usize, now: Timestamp) -> Option<Wait> {
        let job = self.job().filter(|job| job.conclusion().is_none() && job.failing.is_none())?;
        if job.suspended {
            return Some(match job.meta.labels.get("kueue.x-k8s.io/queue-name") {
                Some(queue) => {
                    let verdict = Verdict::new(
                        State::Queued,
                        Reason::Suspended,
                        format!("the job waits for its turn in the Kueue queue {queue}"),
                    );
                    Wait { verdict: verdict.hint("see `kubectl get workloads`"), is_hopeless: false }
                }
                None => wait(Reason::Suspended, "the job is suspended".into(), "set its spec.suspend to false"),
            });
        }
        let newest = self.pods.iter().map(|pod| pod.view.meta.created).max();
        let is_current = |at| newest.is_none_or(|pod| at > pod || at == pod && !job.is_single());
        if let Some(refusal) =
            self.job.refusal.as_ref().filter(|event| is_current(event.last) && active < job.parallelism as usize)
        {
            return Some(refused(&refusal.message));
        }
        if !self.pods.is_empty() || now.duration_since(job.meta.created) < USUAL_START {
            return None;
        }
        Some(remark(match self.events_forbidden {
            true => "the job has no pod yet; the reason is in its Events, which you may not read".into(),
            false => "the job has no pod yet, and the cluster gives no reason".into(),
        }))
    }

    fn pod_wait(&self, pod: &PodMemo, now: Timestamp) -> Option<Wait> {
        let name = &pod.view.meta.name;
        if pod.view.meta.deleted.is_some() {
            let cause = if pod.view.disruption.is_some() { "evicted" } else { "deleted" };
            return Some(remark(format!("pod {name} is being {cause}, and has its grace period to stop")));
        }
        if pod.view.phase == Phase::Unknown {
            return Some(wait(
                Reason::NodeLost,
                format!("the node of pod {name} does not report"),
                "it continues if the node comes back",
            ));
        }
        if let Some(condition) = &pod.view.unscheduled {
            return Some(unscheduled(condition));
        }
        let warning = pod.latest_warning.as_ref().filter(|event| event.reason != "FailedScheduling");
        let detail = warning.map_or("", |event| event.message.as_str());
        if let Some(wait) = pod.view.containers.iter().find_map(|container| container_wait(container, detail)) {
            return Some(wait);
        }
        if pod.view.containers.iter().any(|container| container.started().is_some() || container.restarts > 0) {
            return None;
        }
        let is_slow = now.duration_since(pod.view.meta.created) >= USUAL_START;
        match warning {
            Some(event) if event.reason == "FailedMount" && detail.ends_with("not found") => {
                let missing = detail.rsplit(": ").next().unwrap_or(detail);
                Some(hopeless(
                    Reason::MissingConfig,
                    with_detail("a volume cannot be mounted".into(), missing),
                    CREATE_IT,
                ))
            }
            Some(_) if is_slow => Some(wait(
                Reason::StartError,
                with_detail(format!("pod {name} has not started"), detail),
                start_hint(detail),
            )),
            None if is_slow && self.events_forbidden => Some(remark(format!(
                "pod {name} has not started: it may be pulling its image, and any other reason is in Events, which you may not read"
            ))),
            None if is_slow => Some(remark(format!("pod {name} is still pulling its image or mounting its volumes"))),
            _ => None,
        }
    }
}

const CREATE_IT: &str = "create it in the job's namespace, or correct its name";

fn start_hint(cause: &str) -> &'static str {
    if mentions(cause, &["oom-killed", "memory limit too low"]) { "raise --memory" } else { "the node keeps trying" }
}

fn held_by_sidecar(pod: &PodMemo, now: Timestamp) -> Option<(Verdict, Verdict)> {
    let main = pod.view.main_container().filter(|_| !pod.is_disrupted())?;
    let ending = main.ending().filter(|ending| ending.code == 0 || !pod.view.restarts_in_place)?;
    let holders: Vec<_> =
        pod.view.workers().filter(|other| other.ending().is_none()).map(|other| other.name.as_str()).collect();
    if holders.is_empty() || ending.finished.is_some_and(|end| now.duration_since(end).abs() < USUAL_STOP) {
        return None;
    }
    let message = format!(
        "container {} has ended with code {}, but {} still runs and holds the job",
        main.name,
        ending.code,
        holders.join(", ")
    );
    let verdict = Verdict::new(State::Running, Reason::SidecarRunning, message);
    Some((
        verdict.hint("with --sidecars stop, or a native sidecar, a job ends with its main container"),
        container_verdict(main, ending),
    ))
}

fn refused(message: &str) -> Wait {
    // The text before the cause has a pod name that changes at each try.
    let cause = message
        .split_once("is forbidden: ")
        .or(message.split_once("Error creating: "))
        .map_or(message, |(_, cause)| cause);
    let sentence = |start: &str| with_detail(start.to_owned(), cause);
    let passing = ["serviceaccount \"default\" not found", "failed calling webhook", "status unknown for quota"];
    if cause.contains("exceeded quota") {
        wait(
            Reason::QuotaExceeded,
            sentence("the namespace's quota has no room for the pod"),
            "it starts once there is room; see `kubectl describe quota`",
        )
    } else if mentions(cause, &passing) || !mentions(message, &["is forbidden", "is invalid", "denied"]) {
        remark(sentence("the pod cannot be created yet"))
    } else {
        let hint = match cause {
            _ if cause.contains("serviceaccount") => "create the service account, or correct --service-account",
            _ if cause.contains("PodSecurity") => "drop what the policy forbids, or use a namespace that allows it",
            _ if cause.contains("must specify") => "set --cpu and --memory as REQUEST:LIMIT",
            _ => "change the job, or ask the cluster's administrator",
        };
        hopeless(Reason::Forbidden, sentence("the cluster refuses to create the pod"), hint)
    }
}

fn unscheduled(condition: &Condition) -> Wait {
    let detail = condition.message.split(" preemption:").next().unwrap_or_default().trim_end_matches([',', ' ']);
    let detail = detail.trim_end_matches(" no new claims to deallocate");
    if detail.contains("persistentvolumeclaim") && detail.contains("not found") {
        let missing = detail.rsplit(": ").next().unwrap_or(detail);
        return hopeless(Reason::MissingConfig, with_detail("a volume cannot be mounted".into(), missing), CREATE_IT);
    }
    let causes = [
        ("Insufficient cpu", "no node has enough free CPU", "lower --cpu, or wait for room"),
        ("Insufficient memory", "no node has enough free memory", "lower --memory, or wait for room"),
        ("Insufficient nvidia.com/gpu", "no node has enough free GPUs", "lower --gpu, or wait for a GPU node"),
        ("Insufficient ephemeral-storage", "no node has enough free disk", "lower --disk, or wait for room"),
        ("Too many pods", "no node has room for another pod", "it starts once another pod ends"),
        ("affinity/selector", "no node matches the job's placement", "check --node-selector and --affinity"),
        ("taint", "the nodes have taints that the job does not tolerate", "add --tolerate"),
        ("scheduling gates", "the pod is held by a scheduling gate", "it starts once the gate's controller lifts it"),
    ];
    let general = ("", "no node can take the pod", "it starts once one can");
    let (_, cause, hint) = causes.into_iter().find(|(phrase, ..)| detail.contains(phrase)).unwrap_or(general);
    wait(
        Reason::Unschedulable,
        format!("{cause} ({})", one_line(detail)),
        &format!("{hint}; --start-timeout limits the wait"),
    )
}

fn container_wait(container: &ContainerView, warning: &str) -> Option<Wait> {
    let mut wait = any_container_wait(container, warning)?;
    if container.role == Role::Helper && wait.verdict.reason == Some(Reason::ImageUnavailable) {
        wait.verdict.hint = Some("it moves the job's files; name a BusyBox image with the setting helper-image".into());
    }
    Some(wait)
}

fn any_container_wait(container: &ContainerView, warning: &str) -> Option<Wait> {
    let ContainerState::Waiting { reason, message } = &container.state else { return None };
    let (name, image) = (&container.name, &container.image);
    let cannot = |what: &str| with_detail(format!("container {name} cannot be {what}"), message);
    Some(match reason.as_str() {
        "InvalidImageName" => {
            hopeless(Reason::ImageUnavailable, format!("{image} is not a valid image name"), "correct --image")
        }
        "ErrImageNeverPull" => hopeless(
            Reason::ImageUnavailable,
            format!("image {image} is not on the node, and may not be pulled"),
            "change --pull",
        ),
        "ErrImagePull" | "ImagePullBackOff" | "RegistryUnavailable" => {
            pull_failure(image, if message.contains(": ") || warning.is_empty() { message } else { warning })
        }
        "CreateContainerConfigError" if mentions(message, &["not found", "couldn't find key"]) => {
            hopeless(Reason::MissingConfig, cannot("configured"), CREATE_IT)
        }
        "CreateContainerConfigError" if message.contains("runAsNonRoot") => {
            hopeless(Reason::Forbidden, cannot("started"), "set --user")
        }
        "CreateContainerError" if message.contains("no command specified") => {
            hopeless(Reason::CommandNotFound, format!("image {image} has no command of its own"), "give one after --")
        }
        "CreateContainerConfigError" | "CreateContainerError" | "RunContainerError" => {
            wait(Reason::StartError, cannot("started"), start_hint(message))
        }
        "CrashLoopBackOff" => {
            let last = container.previous.as_deref().map(|ending| container_verdict(container, ending))?;
            let message =
                format!("{}, and waits to start again", last.message.unwrap_or(format!("container {name} ended")));
            Wait {
                verdict: Verdict { state: State::Pending, exit_code: None, message: Some(message), ..last },
                is_hopeless: false,
            }
        }
        _ => return None,
    })
}

fn pull_failure(image: &str, error: &str) -> Wait {
    // Words with a slash are names and addresses, which may spell anything.
    let words: Vec<_> =
        error.split_whitespace().filter(|word| !word.contains('/') && word.trim_matches(['"', ':']) != image).collect();
    let cause = words.join(" ");
    let is_passing =
        mentions(&cause, &["toomanyrequests", "too many requests", "rate limit", "timeout", "timed out", "qps"]);
    if !is_passing
        && mentions(&cause, &["not found", "notfound", "manifest unknown", "name unknown", "no match for platform"])
    {
        hopeless(
            Reason::ImageUnavailable,
            format!("image {image} does not exist"),
            "check its name and tag, and --registry",
        )
    } else if !is_passing && mentions(&cause, &["denied", "unauthorized", "forbidden", "no basic auth"]) {
        let message = format!("image {image} does not exist, or its registry denies access to it");
        hopeless(Reason::ImageUnavailable, message, "check its name; a private image needs --pull-secret")
    } else {
        let parts: Vec<_> = error.split(": ").collect();
        let last_words = parts[parts.len().saturating_sub(2)..].join(": ");
        wait(
            Reason::ImageUnavailable,
            with_detail(format!("image {image} cannot be pulled for now"), &last_words),
            "the node keeps trying; --start-timeout limits the wait",
        )
    }
}
