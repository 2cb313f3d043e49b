//! How a pod ended, in plain words.

use super::Presence;
use super::pod::PodMemo;
use crate::status::{Reason, State, Verdict, exit};
use crate::view::{ContainerView, Ending, Phase, Role};

/// Makes one line of a message from the cluster or the job, with no control characters.
pub(super) fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ").trim_end_matches('.').to_owned()
}

pub(super) fn with_detail(sentence: String, detail: &str) -> String {
    match one_line(detail) {
        detail if detail.is_empty() => sentence,
        detail => format!("{sentence}: {detail}"),
    }
}

impl PodMemo {
    /// How the pod ended, once that is certain.
    pub(super) fn ending(&self) -> Option<Verdict> {
        if !self.is_over() || self.needs_clearing() {
            return None;
        }
        let pod = &self.view.meta.name;
        Some(if self.view.phase == Phase::Failed && !self.view.reason.is_empty() {
            self.ended_by_kubelet()
        } else if self.was_cut_short() || (!self.view.is_terminal() && self.presence == Presence::Deleted) {
            self.disruption()
        } else if !self.view.is_terminal() {
            Verdict::new(State::Lost, Reason::Vanished, format!("pod {pod} is gone, and nobody saw how it ended"))
        } else if let Some(verdict) = self.failed_setup() {
            verdict
        } else {
            match (self.deciding_container(), self.view.phase) {
                (Some((container, ending)), phase) if (ending.code == 0) == (phase == Phase::Succeeded) => {
                    container_verdict(container, ending)
                }
                (_, Phase::Succeeded) => Verdict::plain(State::Succeeded),
                _ => Verdict::failed(Reason::Error, with_detail(format!("pod {pod} failed"), &self.view.message)),
            }
        })
    }

    fn failed_setup(&self) -> Option<Verdict> {
        let setup = self.view.containers.iter().find(|container| container.name == crate::marks::SETUP_CONTAINER)?;
        let ending = setup.ending().filter(|ending| ending.code != 0)?;
        let message = format!("the job's files could not be put in pod {}", self.view.meta.name);
        let hint = match ending.message.contains("no files came") {
            true => "run it again, and stay attached until its last pod has started",
            false => "check the node's free disk, and that the setting helper-image names a BusyBox",
        };
        Some(Verdict::failed(Reason::SendFailed, with_detail(message, &ending.message)).hint(hint))
    }

    /// The container whose exit code is the pod's: a failed init container, else a failed worker.
    pub(super) fn deciding_container(&self) -> Option<(&ContainerView, &Ending)> {
        let init = self.view.containers.iter().filter(|container| container.role == Role::Init);
        let candidates = init.chain(self.view.main_container()).chain(self.view.workers());
        let mut ended = candidates.filter_map(|container| Some((container, container.ending()?)));
        ended.find(|(_, ending)| ending.code != 0).or_else(|| {
            let main = self.view.main_container()?;
            Some((main, main.ending()?))
        })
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
        self.view.containers.iter().filter(is_hit).map(|container| {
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
    Verdict::failed(Reason::Evicted, with_detail(format!("pod {pod} was evicted"), detail)).hint(if for_disk {
        "raise --disk, or write less to local disk"
    } else {
        SURVIVE
    })
}

fn preempted(pod: &str, detail: &str) -> Verdict {
    Verdict::failed(Reason::Preempted, with_detail(format!("pod {pod} was preempted"), detail))
        .hint(format!("raise --priority-class, or {SURVIVE}"))
}

fn node_lost(pod: &str, detail: &str) -> Verdict {
    Verdict::failed(Reason::NodeLost, with_detail(format!("pod {pod} lost its node"), detail)).hint(SURVIVE)
}

/// What the end of a container's run means.
pub(super) fn container_verdict(container: &ContainerView, ending: &Ending) -> Verdict {
    let name = format!("{}container {}", if container.role == Role::Init { "init " } else { "" }, container.name);
    let own = |reason, message| Verdict {
        exit_code: Some(ending.code),
        ..Verdict::failed(reason, with_detail(message, &ending.message))
    };
    match (ending.reason.as_str(), ending.code) {
        (_, 0) => {
            let message = Some(one_line(&ending.message)).filter(|message| !message.is_empty());
            Verdict { message, ..Verdict::plain(State::Succeeded) }
        }
        ("OOMKilled", _) => match &container.memory_limit {
            Some(limit) => {
                own(Reason::OutOfMemory, format!("{name} went over its memory limit of {limit}")).hint("raise --memory")
            }
            None => own(Reason::OutOfMemory, format!("{name} was killed because its node ran out of memory"))
                .hint("reserve enough with --memory"),
        },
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
    // The runtime wraps the cause in several layers of its own words.
    let Some((_, cause)) = error.rsplit_once("exec: ") else {
        return Verdict::failed(Reason::StartError, with_detail(format!("{container} could not be started"), error));
    };
    let program = cause.split_once("\": ").map_or("the command".to_owned(), |(name, _)| one_line(&format!("{name}\"")));
    let problem = cause.rsplit('"').next().unwrap_or(cause).to_lowercase();
    if problem.contains("not found") || problem.contains("no such file") {
        Verdict::failed(Reason::CommandNotFound, format!("{program} was not found in {container}"))
            .hint("check the command's spelling; for pipes, variables and several words in one string, add --shell")
    } else {
        Verdict::failed(Reason::CommandNotExecutable, format!("{program} cannot be executed in {container}"))
            .hint("make the file executable, or name its interpreter first")
    }
}
