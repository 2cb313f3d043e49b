//! What an agent's report means for the outcome.

use super::pod::PodRecord;
use super::wording::{command_error, with_detail};
use crate::marks::AGENT_PATH;
use crate::status::{Reason, Usage, Verdict};
use crate::syntax::quantity;
use crate::view::{ContainerView, Ending};
use towline_protocol::{Problem, ProblemKind, Report};

/// The verdict on a container whose command the agent could not run as it should. `name` is its name for people.
pub(super) fn problem_verdict(name: &str, ending: &Ending) -> Option<Verdict> {
    if ending.report.is_none() && ending.started.is_none() && ending.message.contains(AGENT_PATH) {
        let message = with_detail(format!("Towline's agent could not be started in {name}"), &ending.message);
        return Some(Verdict::failed(Reason::AgentFailed, message).hint("pass --agent off"));
    }
    let report = ending.report.as_deref()?;
    let Problem { kind, text } = report.problem.as_ref()?;
    let failed = |reason, message: &str| Verdict::failed(reason, with_detail(format!("{message} {name}"), text));
    Some(match kind {
        ProblemKind::Access => failed(Reason::AgentFailed, "a path to send or fetch cannot be written by the user of")
            .hint("name that user with --user, so that the path is mounted, or use a relative one"),
        ProblemKind::Files => failed(Reason::SendFailed, "the job's files could not be put in").hint(
            match text.contains("no files came") {
                true => "run it again, and stay attached until its last pod has started",
                false => "check the paths of --send, and the node's free disk",
            },
        ),
        ProblemKind::Setup => {
            failed(Reason::SetupFailed, "the script of --setup failed in").hint(match report.was_out_of_memory {
                true => "it ran out of memory, so raise --memory",
                false => "the command did not run; --keep-failed 10m keeps the container for a look inside",
            })
        }
        ProblemKind::Start => command_error(name, text)
            .unwrap_or_else(|| failed(Reason::StartError, "the command could not be started in")),
        ProblemKind::Client => failed(Reason::ClientLost, "--stdin was cut off in"),
        ProblemKind::Unattended => failed(Reason::ClientLost, "no client had work for")
            .hint("tasks are dealt only while towline run or towline attach is following the job"),
    })
}

/// What to try for a container that was killed for memory. It needed more than it got, and nothing tells how much.
pub(super) fn memory_hint(container: &ContainerView, ending: &Ending) -> String {
    let limit = container.memory_limit.as_deref().and_then(quantity::value).map(|limit| limit as u64);
    let advice = if limit.is_some() { "raise --memory" } else { "reserve enough with --memory" };
    match limit.or(ending.report.as_ref().map(|report| report.peak_memory_bytes)).filter(|reached| *reached > 0) {
        Some(reached) => format!("{advice}, for example to {}", quantity::write_bytes(reached.saturating_mul(2))),
        None => advice.to_owned(),
    }
}

impl PodRecord {
    pub(super) fn report(&self) -> Option<&Report> {
        self.view.own_containers().find_map(|container| container.ending()?.report.as_deref())
    }

    pub(super) fn usage(&self) -> Option<Usage> {
        self.report().map(|report| Usage::new(report.peak_memory_bytes, report.cpu_milliseconds))
    }

    /// The warning for stdout that had nowhere to go.
    pub(super) fn dropped_output_warning(&self) -> Option<String> {
        let dropped = self.report().map(|report| report.dropped_bytes).filter(|dropped| *dropped > 0)?;
        Some(format!("its client had gone, so at least {dropped} bytes of its stdout were dropped"))
    }
}
