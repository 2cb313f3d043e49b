//! How a pod ended, in plain words.

use super::agent::{memory_hint, problem_verdict};
use super::pod::PodRecord;
use super::presence::Presence;
use super::wording::{command_error, one_line, with_detail};
use crate::status::{Attempt, Reason, State, Verdict, exit, seconds_between};
use crate::view::{ContainerView, Ending, Phase, Role};

impl PodRecord {
    /// The pod as one of the job's attempts.
    pub(super) fn attempt(&self) -> Attempt {
        let Verdict { state, reason, message, .. } = self.verdict();
        let exit_code = match self.view.deciding_container() {
            _ if self.report().is_some_and(|report| !report.has_run()) => None,
            Some((_, ending)) if state.is_final() && ending.started.is_some() => Some(ending.code),
            _ => None,
        };
        let view = &self.view;
        let times = view.started().zip(view.finished()).filter(|_| state.is_final());
        Attempt {
            pod: view.meta.name.clone(),
            node: view.node.clone(),
            index: view.index,
            state,
            exit_code,
            reason,
            message,
            duration_seconds: times.map(|(start, end)| seconds_between(start, end)),
            usage: self.usage(),
        }
    }

    /// The state of its attempt.
    pub(super) fn state(&self) -> State {
        self.verdict().state
    }

    fn verdict(&self) -> Verdict {
        match self.ending() {
            Some(ending) => ending,
            None if self.view.started().is_some() => Verdict::plain(State::Running),
            None => Verdict::plain(State::Pending),
        }
    }

    /// How the pod ended, once that is certain.
    pub(super) fn ending(&self) -> Option<Verdict> {
        if !self.is_over() || self.needs_eviction_check() {
            return None;
        }
        let pod = &self.view.meta.name;
        Some(if self.view.phase == Phase::Failed && !self.view.reason.is_empty() {
            self.ended_by_kubelet()
        } else if self.was_cut_short() || (!self.view.is_terminal() && self.presence == Presence::Deleted) {
            self.disruption()
        } else if !self.view.is_terminal() {
            Verdict::new(State::Lost, Reason::Vanished, format!("pod {pod} is gone, and nobody saw how it ended"))
        } else if let Some(verdict) = self.setup_failure().or_else(|| self.injected_init_failure()) {
            verdict
        } else {
            match (self.view.deciding_container(), self.view.phase) {
                (Some((container, ending)), phase) if (ending.code == 0) == (phase == Phase::Succeeded) => {
                    container_verdict(container, ending)
                }
                (_, Phase::Succeeded) => Verdict::plain(State::Succeeded),
                _ => Verdict::failed(Reason::Error, with_detail(format!("pod {pod} failed"), &self.view.message)),
            }
        })
    }

    /// The job's own containers never ran then, so it has no code of its own.
    fn injected_init_failure(&self) -> Option<Verdict> {
        let mut injected = self.view.containers.iter().filter(|init| init.is_injected && init.role == Role::Init);
        let (name, ending) =
            injected.find_map(|init| Some((&init.name, init.ending().filter(|end| end.code != 0)?)))?;
        let message = format!("init container {name}, which the cluster added, exited with code {}", ending.code);
        let pod = &self.view.meta.name;
        let hint = format!("see its output with `kubectl logs {pod} -c {name}`, and ask the cluster's administrator");
        Some(Verdict::failed(Reason::StartError, with_detail(message, &ending.message)).hint(hint))
    }

    fn setup_failure(&self) -> Option<Verdict> {
        let prepares = |name: &str| [crate::marks::TOOLS_CONTAINER, crate::marks::SETUP_CONTAINER].contains(&name);
        let mut helpers = self.view.containers.iter().filter(|container| prepares(&container.name));
        let ending = helpers.find_map(|helper| helper.ending().filter(|ending| ending.code != 0))?;
        let message = format!("the job's files could not be put in pod {}", self.view.meta.name);
        let hint = match ending.message.contains("no files came") {
            true => "run it again, and stay attached until its last pod has started",
            false => "check the node's free disk, and that the setting helper-image names a BusyBox",
        };
        Some(Verdict::failed(Reason::SendFailed, with_detail(message, &ending.message)).hint(hint))
    }

    /// The last run that failed by itself, in a pod that restarts in place.
    pub(super) fn failure_before_deletion(&self) -> Option<Verdict> {
        let (name, ending) = self.last_failure.as_ref().filter(|_| self.view.restarts_in_place)?;
        let container = self.view.containers.iter().find(|container| container.name == *name)?;
        Some(container_verdict(container, ending))
    }

    fn ended_by_kubelet(&self) -> Verdict {
        let (pod, detail) = (&self.view.meta.name, &self.view.message);
        match self.view.reason.as_str() {
            "Evicted" => evicted(pod, detail),
            "DeadlineExceeded" => Verdict::failed(Reason::DeadlineExceeded, format!("pod {pod} ran past its deadline"))
                .hint(if self.view.meta.owner.is_some() { "raise --task-deadline" } else { "raise --deadline" }),
            "Preempting" => preempted(pod, detail),
            "Terminated" | "Shutdown" | "NodeShutdown" | "NodeLost" => node_lost(pod, detail),
            _ => Verdict::failed(Reason::StartError, with_detail(format!("the node rejected pod {pod}"), detail))
                .hint("use --retries to try another node"),
        }
    }

    fn disruption(&self) -> Verdict {
        let pod = &self.view.meta.name;
        match (&self.view.disruption, &self.eviction) {
            (_, Some(event)) => evicted(pod, &event.message),
            (Some(cause), None) => match cause.reason.as_str() {
                "PreemptionByScheduler" => preempted(pod, &cause.message),
                "DeletionByTaintManager" | "DeletionByPodGC" => node_lost(pod, &cause.message),
                "EvictionByEvictionAPI" => evicted(pod, "someone used the Eviction API, as draining a node does"),
                _ => evicted(pod, &cause.message),
            },
            (None, None) => {
                Verdict::new(State::Cancelled, Reason::Deleted, format!("pod {pod} was deleted before it ended"))
            }
        }
    }

    /// Warnings for containers that succeeded although one of their processes was killed for memory.
    pub(super) fn memory_warnings(&self) -> impl Iterator<Item = String> {
        let is_hit = |container: &&ContainerView| {
            container.ending().is_some_and(|end| end.code == 0 && end.reason == "OOMKilled")
        };
        self.view.containers.iter().filter(|container| !container.is_injected).filter(is_hit).map(|container| {
            let limit =
                container.memory_limit.as_ref().map(|limit| format!(" (the limit is {limit})")).unwrap_or_default();
            format!(
                "container {} exited with 0, but one of its processes was killed for lack of memory{limit}",
                container.name
            )
        })
    }
}

const SURVIVE: &str = "use --survive-disruptions to start again after this";

fn evicted(pod: &str, detail: &str) -> Verdict {
    let for_disk = detail.contains("ephemeral") || detail.contains("EmptyDir");
    let hint = if for_disk { "raise --disk, or write less to local disk" } else { SURVIVE };
    Verdict::failed(Reason::Evicted, with_detail(format!("pod {pod} was evicted"), detail)).hint(hint)
}

fn preempted(pod: &str, detail: &str) -> Verdict {
    Verdict::failed(Reason::Preempted, with_detail(format!("pod {pod} was preempted"), detail))
        .hint(format!("raise --priority-class, or {SURVIVE}"))
}

fn node_lost(pod: &str, detail: &str) -> Verdict {
    Verdict::failed(Reason::NodeLost, with_detail(format!("pod {pod} lost its node"), detail)).hint(SURVIVE)
}

/// What the end of a container's run means.
pub(crate) fn container_verdict(container: &ContainerView, ending: &Ending) -> Verdict {
    let name = format!("{}container {}", if container.role == Role::Init { "init " } else { "" }, container.name);
    if let Some(verdict) = problem_verdict(&name, ending) {
        return verdict;
    }
    let own = |reason, message| Verdict {
        exit_code: Some(ending.code),
        ..Verdict::failed(reason, with_detail(message, &ending.message))
    };
    match (ending.reason.as_str(), ending.code) {
        (_, 0) => {
            let message = Some(one_line(&ending.message)).filter(|message| !message.is_empty());
            Verdict { message, ..Verdict::plain(State::Succeeded) }
        }
        ("OOMKilled", _) => {
            let message = match &container.memory_limit {
                Some(limit) => format!("{name} went over its memory limit of {limit}"),
                None => format!("{name} was killed because its node ran out of memory"),
            };
            own(Reason::OutOfMemory, message).hint(memory_hint(container, ending))
        }
        ("StartError" | "ContainerCannotRun", _) => start_error(&name, &ending.message),
        ("ContainerStatusUnknown" | "Unknown", _) => {
            Verdict::failed(Reason::NodeLost, format!("the node lost track of {name}"))
                .hint("use --retries to start again after this")
        }
        (_, code) => {
            let verdict = own(Reason::Error, format!("{name} exited with code {code}"));
            match code {
                exit::NOT_EXECUTABLE => verdict.hint("a shell gives 126 for a file that is not executable"),
                exit::NOT_FOUND => verdict.hint("a shell gives 127 for a command that it cannot find"),
                137 => verdict.hint("137 means SIGKILL, which is often for lack of memory"),
                139 => verdict.hint("139 means a segmentation fault"),
                _ => verdict,
            }
        }
    }
}

fn start_error(container: &str, error: &str) -> Verdict {
    command_error(container, error).unwrap_or_else(|| {
        Verdict::failed(Reason::StartError, with_detail(format!("{container} could not be started"), error))
    })
}
