//! How an attempt ended, in plain words.

use super::change::{Outcome, WorkerPod};
use crate::status::{Reason, State, Usage, Verdict};
use crate::syntax::duration;
use crate::tracker::container_verdict;
use crate::view::{ContainerView, Ending};
use jiff::Timestamp;
use std::time::Duration;
use towline_protocol::Report;

const LOOK_FIRST: &str = "it may have done its work: look before you run it again";

/// The end of an attempt by its agent's report. `deadline` is the verdict if it has run out of time.
pub fn of_report(pod: &WorkerPod, report: Report, deadline: Option<Verdict>, at: Timestamp) -> Outcome {
    let code = report.has_run().then_some(report.code.into());
    let usage = report.has_run().then(|| Usage::new(report.peak_memory_bytes, report.cpu_milliseconds));
    let verdict = match deadline {
        Some(verdict) => verdict,
        // A command that was told to stop may exit with 0.
        None if report.was_stopped => stopped(),
        None if code == Some(0) => return Outcome { failure: None, code, usage, at },
        None => {
            let name = pod.container.clone();
            let container = ContainerView { name, memory_limit: pod.memory_limit.clone(), ..ContainerView::default() };
            let verdict = container_verdict(&container, &Ending::foretold(report, String::new(), at));
            // Its usual hint is --keep-failed, which is for a pod of one's own.
            let is_setup = verdict.reason == Some(Reason::SetupFailed);
            if is_setup { verdict.hint("the command did not run") } else { verdict }
        }
    };
    Outcome { failure: Some(Box::new(verdict)), code, usage, at }
}

pub fn stopped() -> Verdict {
    Verdict::new(State::Cancelled, Reason::Cancelled, "it was stopped with its job")
}

fn brief(seconds: u64) -> String {
    duration::brief(Duration::from_secs(seconds))
}

pub fn past_task_deadline(seconds: u64) -> Verdict {
    Verdict::failed(Reason::DeadlineExceeded, format!("it ran past its deadline of {}", brief(seconds)))
        .hint("raise --task-deadline")
}

pub fn past_job_deadline(seconds: u64) -> Verdict {
    Verdict::failed(Reason::DeadlineExceeded, format!("the job ran past its deadline of {}", brief(seconds)))
        .hint("raise --deadline; it spans waiting and all attempts")
}

pub fn unfetched(problem: &str) -> Verdict {
    Verdict::failed(Reason::FetchFailed, format!("the command succeeded, but {problem}"))
}

pub fn unrecorded() -> Verdict {
    Verdict::new(
        State::Lost,
        Reason::Vanished,
        "its outcome is missing from the store, and its worker no longer has it",
    )
    .hint(LOOK_FIRST)
}

pub fn is_disruption(verdict: &Verdict) -> bool {
    matches!(verdict.reason, Some(Reason::Evicted | Reason::Preempted | Reason::NodeLost))
}

fn has_ended_itself(ending: &Verdict) -> bool {
    ending.state == State::Succeeded || ending.reason == Some(Reason::ClientLost)
}

/// The end of an attempt whose worker has ended in this way.
pub fn with_worker(pod: &WorkerPod, ending: &Verdict) -> Verdict {
    match ending.state {
        _ if has_ended_itself(ending) || ending.state == State::Lost => {
            let message = format!("pod {} ended while no client was attached, and nobody saw the outcome", pod.name);
            Verdict::new(State::Lost, Reason::Vanished, message).hint(LOOK_FIRST)
        }
        _ => Verdict { state: State::Failed, ..ending.clone() },
    }
}

/// The end of a job that has tasks left, and whose workers' Job has ended in this way.
pub fn with_all_workers(job: &str, ending: Verdict) -> Verdict {
    if !has_ended_itself(&ending) {
        return ending;
    }
    Verdict::failed(Reason::ClientLost, "no client was attached for as long as --idle allows, so its pods have ended")
        .hint(format!("`towline show {job}` has what is left to do"))
}
