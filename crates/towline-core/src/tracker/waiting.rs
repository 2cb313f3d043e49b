//! Why a job that has not ended is not getting on, in plain words.

use super::ending::container_verdict;
use super::pod::PodRecord;
use super::state::Tracker;
use super::wording::{command_error, one_line, with_detail};
use crate::marks;
use crate::quota::{Shortage, cause_of_refusal};
use crate::status::{Reason, Standstill, State, Verdict};
use crate::view::{Condition, ContainerState, ContainerView, EventView, Phase, PodView, Role};
use jiff::{SignedDuration, Timestamp};

/// How long an ordinary start may take before it deserves an explanation.
const USUAL_START: SignedDuration = SignedDuration::from_secs(10);
/// How long containers that end together may seem to be apart.
const USUAL_STOP: SignedDuration = SignedDuration::from_secs(2);

/// How late an Event may be, by its rounding to seconds and its way to us.
const EVENT_DELAY: SignedDuration = SignedDuration::from_secs(3);

/// Why a job or a pod waits.
struct Wait {
    verdict: Verdict,
    /// Whether it cannot end without someone's help.
    is_stuck: bool,
}

fn wait(reason: Reason, message: String, hint: &str) -> Wait {
    Wait { verdict: Verdict::new(State::Pending, reason, message).hint(hint), is_stuck: false }
}

fn stuck(reason: Reason, message: String, hint: &str) -> Wait {
    Wait { is_stuck: true, ..wait(reason, message, hint) }
}

/// A wait with no reason code and no hint.
fn plain_wait(message: String) -> Wait {
    Wait { verdict: Verdict { message: Some(message), ..Verdict::plain(State::Pending) }, is_stuck: false }
}

fn mentions(text: &str, phrases: &[&str]) -> bool {
    let text = text.to_lowercase();
    phrases.iter().any(|phrase| text.contains(phrase))
}

impl Tracker {
    /// The state of a job that has not ended.
    pub fn progress(&self, now: Timestamp) -> (Verdict, Option<Standstill>) {
        let state = if self.pods.first_start().is_some() { State::Running } else { State::Pending };
        let active: Vec<_> = self.pods.active().collect();
        if let Some(verdict) = self.stopping(state) {
            return (verdict, None);
        }
        if let [pod] = active[..]
            && self.is_sequential()
            && let Some((verdict, main)) = held_by_sidecar(pod, now)
        {
            return (verdict, Some(Standstill::HeldBySidecar(main)));
        }
        if let Some(verdict) = self.held_up(now) {
            return (verdict, None);
        }
        let pod_waits = active.iter().filter_map(|pod| self.pod_wait(pod, now));
        let most_serious = pod_waits.min_by_key(|wait| (!wait.is_stuck, wait.verdict.reason.is_none()));
        let Some(wait) = most_serious.or_else(|| self.job_wait(active.len(), now)) else {
            return (Verdict::plain(state), None);
        };
        let is_working = active
            .iter()
            .any(|pod| pod.view.phase == Phase::Running && pod.view.workers().all(|worker| worker.started().is_some()));
        let standstill = match wait.verdict.reason {
            Some(reason) if wait.is_stuck && !is_working => {
                let failure = Verdict::failed(reason, wait.verdict.message.clone().unwrap_or_default());
                Some(Standstill::CannotStart(Verdict { hint: wait.verdict.hint.clone(), ..failure }))
            }
            _ => None,
        };
        let state = if wait.verdict.state == State::Queued { State::Queued } else { state };
        (Verdict { state, ..wait.verdict }, standstill)
    }

    /// The verdict on a job whose pods have been told to stop.
    fn stopping(&self, state: State) -> Option<Verdict> {
        let meta = self.meta()?;
        let has_concluded = self.job().is_some_and(|job| job.conclusion().is_some());
        if has_concluded || self.pods.active().next().is_none() {
            return None;
        }
        let (reason, cause) = if meta.deleted.is_some() || self.is_gone() {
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
            return Some(match job.meta.labels.get(marks::KUEUE_QUEUE) {
                Some(queue) => {
                    let verdict = Verdict::new(
                        State::Queued,
                        Reason::Suspended,
                        format!("the job waits for its turn in the Kueue queue {queue}"),
                    );
                    Wait { verdict: verdict.hint("see `kubectl get workloads`"), is_stuck: false }
                }
                None => wait(Reason::Suspended, "the job is suspended".into(), "set its spec.suspend to false"),
            });
        }
        let newest = self.pods.newest_creation();
        let is_current = |at| newest.is_none_or(|pod| at > pod || (at == pod && !job.is_single()));
        if let Some(refusal) = self.job.refusal()
            && is_current(refusal.last)
            && active < job.parallelism as usize
        {
            return Some(refused(&refusal.message));
        }
        if self.pod_count() > 0 || now.duration_since(job.meta.created) < USUAL_START {
            return None;
        }
        Some(plain_wait(match self.events_forbidden {
            true => "the job has no pod yet; the reason is in its Events, which you may not read".into(),
            false => "the job has no pod yet, and the cluster gives no reason".into(),
        }))
    }

    fn pod_wait(&self, pod: &PodRecord, now: Timestamp) -> Option<Wait> {
        let name = &pod.view.meta.name;
        if pod.view.meta.deleted.is_some() {
            let cause = if pod.view.disruption.is_some() { "evicted" } else { "deleted" };
            return Some(plain_wait(format!("pod {name} is being {cause}, and has its grace period to stop")));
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
        let warning = pod.latest_warning.as_deref().filter(|event| still_holds(event, now));
        let detail = warning.map_or("", |event| event.message.as_str());
        // An injected container's trouble matters only while it keeps the job's own from starting.
        let is_at_work = pod.view.workers().any(|worker| worker.started().is_some());
        let mut awaited = pod.view.containers.iter().filter(|container| !(container.is_injected && is_at_work));
        if let Some(wait) = awaited.find_map(|container| container_wait(&pod.view, container, detail)) {
            return Some(wait);
        }
        if pod.view.containers.iter().any(|container| container.started().is_some() || container.restarts > 0) {
            return None;
        }
        let is_slow = now.duration_since(pod.view.meta.created) >= USUAL_START;
        match warning {
            Some(event) if event.reason == "FailedMount" && detail.ends_with("not found") => {
                let missing = detail.rsplit(": ").next().unwrap_or(detail);
                Some(stuck(Reason::MissingConfig, with_detail("a volume cannot be mounted".into(), missing), CREATE_IT))
            }
            Some(_) if is_slow => Some(wait(
                Reason::StartError,
                with_detail(format!("pod {name} has not started"), detail),
                start_hint(detail),
            )),
            None if is_slow && self.events_forbidden => Some(plain_wait(format!(
                "pod {name} has not started: it may be pulling its image, and any other reason is in Events, which you may not read"
            ))),
            None if is_slow => {
                Some(plain_wait(format!("pod {name} is still pulling its image or mounting its volumes")))
            }
            _ => None,
        }
    }
}

const CREATE_IT: &str = "create it in the job's namespace, or correct its name";

/// Whether a pod's warning is still true. An Event is never withdrawn.
fn still_holds(warning: &EventView, now: Timestamp) -> bool {
    match warning.reason.as_str() {
        // The pod's own condition tells.
        "FailedScheduling" => false,
        // The kubelet doubles its pause after each try, so a mount that is silent for longer has succeeded.
        "FailedMount" if warning.message.ends_with("not found") => {
            now.duration_since(warning.last) <= warning.last.duration_since(warning.first) + EVENT_DELAY
        }
        _ => true,
    }
}

fn start_hint(cause: &str) -> &'static str {
    if mentions(cause, &["oom-killed", "memory limit too low"]) { "raise --memory" } else { "the node keeps trying" }
}

fn held_by_sidecar(pod: &PodRecord, now: Timestamp) -> Option<(Verdict, Verdict)> {
    if pod.is_disrupted() {
        return None;
    }
    let main = pod.view.main_container()?;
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
    let cause = cause_of_refusal(message);
    let sentence = |start: &str| with_detail(start.to_owned(), cause);
    let transient = ["serviceaccount \"default\" not found", "failed calling webhook", "status unknown for quota"];
    if let Some(shortage) = Shortage::parse(cause) {
        let problem = shortage.excess().unwrap_or("the namespace's quota has no room for the pod");
        wait(Reason::QuotaExceeded, sentence(problem), shortage.hint())
    } else if mentions(cause, &transient) || !mentions(message, &["is forbidden", "is invalid", "denied"]) {
        plain_wait(sentence("the pod cannot be created yet"))
    } else {
        let hint = match cause {
            _ if cause.contains("serviceaccount") => "create the service account, or correct --service-account",
            _ if cause.contains("PodSecurity \"restricted") => "pass --restricted, and drop what the policy forbids",
            _ if cause.contains("PodSecurity") => "drop what the policy forbids, or use a namespace that allows it",
            _ if cause.contains("must specify") => "set --cpu and --memory as REQUEST:LIMIT",
            _ => "change the job, or ask the cluster's administrator",
        };
        stuck(Reason::Forbidden, sentence("the cluster refuses to create the pod"), hint)
    }
}

fn unscheduled(condition: &Condition) -> Wait {
    let detail = condition.message.split(" preemption:").next().unwrap_or_default().trim_end_matches([',', ' ']);
    let detail = detail.trim_end_matches(" no new claims to deallocate");
    if detail.contains("persistentvolumeclaim") && detail.contains("not found") {
        let missing = detail.rsplit(": ").next().unwrap_or(detail);
        return stuck(Reason::MissingConfig, with_detail("a volume cannot be mounted".into(), missing), CREATE_IT);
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

fn container_wait(pod: &PodView, container: &ContainerView, warning: &str) -> Option<Wait> {
    let mut wait = any_container_wait(container, warning)?;
    let has_helper_image = container.role == Role::Helper && pod.workers().all(|own| own.image != container.image);
    if has_helper_image && wait.verdict.reason == Some(Reason::ImageUnavailable) {
        wait.verdict.hint = Some("it moves the job's files; name a BusyBox image with the setting helper-image".into());
    }
    Some(wait)
}

fn any_container_wait(container: &ContainerView, warning: &str) -> Option<Wait> {
    let ContainerState::Waiting { reason, message } = &container.state else { return None };
    let (name, image) = (&container.name, &container.image);
    let cannot = |what: &str| with_detail(format!("container {name} cannot be {what}"), message);
    // containerd ends a container whose command is missing. CRI-O never creates it.
    if reason == "CreateContainerError"
        && let Some(verdict) = command_error(&format!("container {name}"), message)
    {
        return Some(Wait { verdict: Verdict { state: State::Pending, ..verdict }, is_stuck: true });
    }
    Some(match reason.as_str() {
        "InvalidImageName" => {
            stuck(Reason::ImageUnavailable, format!("{image} is not a valid image name"), "correct --image")
        }
        "ErrImageNeverPull" => stuck(
            Reason::ImageUnavailable,
            format!("image {image} is not on the node, and may not be pulled"),
            "change --pull",
        ),
        "ImageInspectError" if mentions(message, &["short name", "short-name"]) => stuck(
            Reason::ImageUnavailable,
            format!("the node does not know which registry has the image {image}"),
            "give its full name, such as docker.io/library/busybox:1.35, or set --registry",
        ),
        "ErrImagePull" | "ImagePullBackOff" | "ImageInspectError" | "RegistryUnavailable" => {
            pull_failure(image, if message.contains(": ") || warning.is_empty() { message } else { warning })
        }
        "CreateContainerConfigError" if mentions(message, &["not found", "couldn't find key"]) => {
            stuck(Reason::MissingConfig, cannot("configured"), CREATE_IT)
        }
        "CreateContainerConfigError" if message.contains("runAsNonRoot") => {
            stuck(Reason::Forbidden, cannot("started"), "set --user")
        }
        "CreateContainerError" if message.contains("no command specified") => {
            stuck(Reason::CommandNotFound, format!("image {image} has no command of its own"), "give one after --")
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
                is_stuck: false,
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
    let is_transient =
        mentions(&cause, &["toomanyrequests", "too many requests", "rate limit", "timeout", "timed out", "qps"]);
    if mentions(&cause, &["no match for platform", "no image found in manifest list", "no image found in image index"])
    {
        stuck(
            Reason::ImageUnavailable,
            format!("image {image} is not built for the node's platform"),
            "build it for that platform, or choose other nodes with --node-selector kubernetes.io/arch=amd64",
        )
    } else if !is_transient && mentions(&cause, &["not found", "notfound", "manifest unknown", "name unknown"]) {
        stuck(
            Reason::ImageUnavailable,
            format!("image {image} does not exist"),
            "check its name and tag, and --registry",
        )
    } else if !is_transient && mentions(&cause, &["denied", "unauthorized", "forbidden", "no basic auth"]) {
        let message = format!("image {image} does not exist, or its registry denies access to it");
        stuck(Reason::ImageUnavailable, message, "check its name; a private image needs --pull-secret")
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
