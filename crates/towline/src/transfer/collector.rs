//! Keeps account of a job's outputs: whose have come, and which attempt's count.

use super::Staged;
use crate::notices::Notices;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use towline_core::status::{JobStatus, Notice, Reason, State, Verdict, last_attempts};

/// How fetching went.
#[derive(Debug, Clone, Default)]
pub struct TransferReport {
    /// The files and folders that were written.
    pub places: Vec<PathBuf>,
    /// What could not be fetched, and why.
    pub problems: Vec<String>,
}

impl TransferReport {
    /// One problem for people, with the count of the others.
    pub fn problem(&self) -> Option<String> {
        let (first, others) = self.problems.split_first()?;
        Some(if others.is_empty() { first.clone() } else { format!("{first} (and {} more)", others.len()) })
    }

    /// A success whose outputs are missing is none. A failure keeps its own code.
    pub fn amend(&self, status: &mut JobStatus) {
        match self.problem() {
            Some(problem) if status.state == State::Succeeded => {
                Verdict::failed(Reason::FetchFailed, format!("the command succeeded, but {problem}")).write_to(status)
            }
            problem => status.warnings.extend(problem),
        }
    }
}

/// Tells where outputs have gone, if any have.
pub fn fetched_notice(places: &[PathBuf]) -> Option<Notice> {
    let (first, others) = places.split_first()?;
    let here = std::env::current_dir().unwrap_or_default();
    // Joining leaves a path that is not below the current folder absolute.
    let shown = Path::new("./").join(first.strip_prefix(here).unwrap_or(first));
    let more = if others.is_empty() { String::new() } else { format!(" and {} more", others.len()) };
    Some(Notice::info(format!("fetched {}{more}", shown.display())))
}

/// Whether an attempt that failed for this reason had no chance to write outputs.
fn precedes_command(reason: Reason) -> bool {
    use Reason::{AgentFailed, ClientLost, SendFailed, SetupFailed, StartError};
    matches!(reason, AgentFailed | ClientLost | SendFailed | SetupFailed | StartError)
}

/// Each fetched path of one attempt, or what is wrong with it.
type Outputs = Vec<Result<Staged, String>>;

pub struct OutputCollector {
    notices: Notices,
    /// The outputs of attempts that a later one may yet replace, by task, with their pod.
    undecided: BTreeMap<Option<u32>, (String, Outputs)>,
    settled: BTreeSet<Option<u32>>,
    report: TransferReport,
}

impl OutputCollector {
    pub fn new(notices: Notices) -> Self {
        Self { notices, undecided: BTreeMap::new(), settled: BTreeSet::new(), report: TransferReport::default() }
    }

    /// Takes an attempt's outputs in place of any earlier one's, and puts them in place if it is the last.
    pub fn add(&mut self, index: Option<u32>, pod: &str, outputs: Outputs, is_last: bool) {
        self.undecided.remove(&index);
        if is_last {
            self.settle(index, outputs);
        } else {
            self.undecided.insert(index, (pod.to_owned(), outputs));
        }
    }

    fn add_problem(&mut self, index: Option<u32>, problem: String) {
        self.report.problems.push(index.map_or(problem.clone(), |index| format!("in task {index}, {problem}")));
    }

    fn settle(&mut self, index: Option<u32>, outputs: Outputs) {
        self.settled.insert(index);
        for output in outputs {
            match output.and_then(|staged| staged.put_in_place(&self.notices)) {
                Ok(place) => self.report.places.push(place),
                Err(problem) => self.add_problem(index, problem),
            }
        }
    }

    /// Settles the rest, and notes each task that ran to its end and gave nothing.
    pub fn close(mut self, status: &JobStatus) -> TransferReport {
        let last_attempts = last_attempts(status);
        for (index, (pod, outputs)) in std::mem::take(&mut self.undecided) {
            if last_attempts.get(&index).is_some_and(|last| last.pod != pod) {
                self.notices.warn(format!("the last attempt left no outputs, so these are from pod {pod}"));
            }
            self.settle(index, outputs);
        }
        for (index, attempt) in last_attempts {
            let has_run =
                attempt.state == State::Succeeded || (attempt.state == State::Failed && attempt.exit_code.is_some());
            if has_run && !attempt.reason.is_some_and(precedes_command) && !self.settled.contains(&index) {
                let cause = "it was stopped, its --hold ran out, or they were fetched before";
                self.add_problem(index, format!("pod {} no longer holds its outputs: {cause}", attempt.pod));
            }
        }
        if self.settled.is_empty() && self.report.problems.is_empty() && status.state == State::Succeeded {
            self.add_problem(None, "its pod is gone, with its outputs".to_owned());
        }
        self.report
    }
}
