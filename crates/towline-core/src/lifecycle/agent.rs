//! Which build of the agent a job gets, when nothing may say for sure what its node is going to be.
//!
//! A wrong architecture fails before the command has run. So a client that stays with a job of one pod may guess,
//! and start again if it was wrong. Any other job is kept on an architecture that is known to be there.

use crate::marks::AGENT_PATH;
use crate::object::{items, template_of};
use crate::render::agent::ARCHITECTURE;
use crate::status::{JobStatus, Reason};
use crate::syntax::placement::Requirement;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;

/// Those that Kubernetes is built for, the commonest first.
const ARCHITECTURES: [&str; 4] = ["amd64", "arm64", "ppc64le", "s390x"];

/// What became of the last guess for a job with the same image and placement.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct EarlierGuess {
    /// The architecture that was guessed.
    pub architecture: String,
    /// Whether the agent ran.
    pub was_right: bool,
    /// Whether the job had to be started again, for that or because its user could not write its files.
    pub was_restarted: bool,
}

/// What is known before the nodes are asked.
#[derive(Debug, Clone, Copy)]
pub struct Evidence<'a> {
    /// The Job or Pod.
    pub object: &'a Value,
    /// The architectures that this build has an agent for.
    pub built: &'a [&'static str],
    /// What the store remembers.
    pub earlier: Option<&'a EarlierGuess>,
    /// Whether the job would be started again after a wrong guess.
    pub can_restart: bool,
    /// Whether the job is refused if it gets no agent.
    pub is_needed: bool,
}

/// The agent that a job gets.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Choice {
    /// The job itself selects this architecture.
    Selected(&'static str),
    /// It probably runs on this one.
    Guessed(&'static str),
    /// It is to be kept on this one.
    Pinned(&'static str),
}

impl Choice {
    /// The agent's architecture.
    pub fn architecture(self) -> &'static str {
        let (Self::Selected(architecture) | Self::Guessed(architecture) | Self::Pinned(architecture)) = self;
        architecture
    }
}

fn allows(pod: &Value, architecture: &str) -> bool {
    let labels = BTreeMap::from([(ARCHITECTURE.to_owned(), architecture.to_owned())]);
    let holds = |rule: &Value| {
        rule["key"] != ARCHITECTURE || Requirement::from_json(rule).is_some_and(|rule| rule.holds_for(&labels))
    };
    let terms = &pod["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"];
    pod["nodeSelector"][ARCHITECTURE].as_str().is_none_or(|selected| selected == architecture)
        && (terms.is_null() || items(terms).any(|term| items(&term["matchExpressions"]).all(holds)))
}

impl Evidence<'_> {
    /// The architectures that the job allows and that there is an agent for, the likeliest first.
    pub fn candidates(&self) -> Vec<&'static str> {
        let pod = &template_of(self.object)["spec"];
        let has_failed =
            |name: &&str| self.earlier.is_some_and(|guess| guess.architecture == *name && !guess.was_right);
        let mut candidates: Vec<_> = self.built.iter().copied().filter(|name| allows(pod, name)).collect();
        candidates.sort_by_key(has_failed);
        candidates
    }

    /// Whether anything may be guessed for this job.
    pub fn may_guess(&self) -> bool {
        self.can_restart && self.earlier.is_none_or(|guess| !guess.was_restarted)
    }

    /// The choice, if it needs no look at the nodes.
    pub fn without_nodes(&self) -> Option<Choice> {
        let likeliest = *self.candidates().first()?;
        let pod = &template_of(self.object)["spec"];
        if ARCHITECTURES.iter().filter(|name| allows(pod, name)).count() == 1 {
            return Some(Choice::Selected(likeliest));
        }
        self.may_guess().then_some(Choice::Guessed(likeliest))
    }

    /// The choice, if any. `of_all_nodes` is the candidate that all the job's nodes have, where that could be seen.
    pub fn with_nodes(&self, of_all_nodes: Option<&'static str>) -> Option<Choice> {
        let candidates = self.candidates();
        let has_run = |name: &&str| self.earlier.is_some_and(|guess| guess.architecture == *name && guess.was_right);
        let known = of_all_nodes.or(candidates.iter().copied().find(has_run));
        known.or(candidates.first().copied().filter(|_| self.is_needed)).map(Choice::Pinned)
    }
}

/// Whether this is what a runtime writes to the log of a container whose agent is for another architecture.
pub fn is_format_error(line: &str) -> bool {
    line.len() < 200 && line.contains(AGENT_PATH) && line.to_lowercase().ends_with("exec format error")
}

/// Whether a job that has ended never got to its command, for its agent's sake. `has_format_error` is about its
/// first line of output. A command that has run leaves usage or a message, and may have printed anything.
pub fn has_failed_to_start(status: &JobStatus, has_format_error: bool) -> bool {
    let is_bare_failure = status.reason == Some(Reason::Error) && status.usage.is_none();
    status.reason == Some(Reason::AgentFailed) || (has_format_error && is_bare_failure)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::render::{Context, build};
    use crate::{JobOptions, JobSpec};
    use Choice::{Guessed, Pinned, Selected};

    fn choice(spec: JobSpec, change: impl FnOnce(&mut Evidence<'_>), nodes: Option<&'static str>) -> Option<Choice> {
        let object = build(&JobOptions::parse(&spec.image("app")).unwrap(), "job", &Context::default()).unwrap();
        let mut evidence = Evidence {
            object: &object,
            built: &["amd64", "arm64"],
            earlier: None,
            can_restart: false,
            is_needed: false,
        };
        change(&mut evidence);
        evidence.without_nodes().or_else(|| evidence.with_nodes(nodes))
    }

    fn earlier(was_right: bool, was_restarted: bool) -> Option<&'static EarlierGuess> {
        Some(Box::leak(Box::new(EarlierGuess { architecture: "amd64".into(), was_right, was_restarted })))
    }

    #[test]
    fn a_job_that_cannot_be_started_again_is_never_guessed_for() {
        let job = JobSpec::default;
        assert_eq!(choice(job(), |_| {}, None), None);
        assert_eq!(choice(job(), |_| {}, Some("arm64")), Some(Pinned("arm64")));
        assert_eq!(choice(job(), |evidence| evidence.earlier = earlier(true, false), None), Some(Pinned("amd64")));
        assert_eq!(choice(job(), |evidence| evidence.is_needed = true, None), Some(Pinned("amd64")));
        assert_eq!(choice(job(), |evidence| evidence.can_restart = true, None), Some(Guessed("amd64")));
    }

    #[test]
    fn a_wrong_guess_is_not_repeated() {
        let after = |was_right, is_needed| {
            let change = |evidence: &mut Evidence<'_>| {
                *evidence = Evidence { earlier: earlier(was_right, true), can_restart: true, is_needed, ..*evidence };
            };
            choice(JobSpec::default(), change, None)
        };
        assert_eq!(
            [after(false, false), after(false, true), after(true, false)],
            [None, Some(Pinned("arm64")), Some(Pinned("amd64"))]
        );
    }

    #[test]
    fn the_jobs_own_selection_decides() {
        let arm = JobSpec::default().node_selector("kubernetes.io/arch=arm64");
        assert_eq!(choice(arm.clone(), |_| {}, None), Some(Selected("arm64")));
        assert_eq!(
            choice(JobSpec::default().affinity("kubernetes.io/arch in (arm64)"), |_| {}, None),
            Some(Selected("arm64"))
        );
        let without_arm = |evidence: &mut Evidence<'_>| {
            *evidence = Evidence { built: &["amd64"], can_restart: true, is_needed: true, ..*evidence };
        };
        assert_eq!(choice(arm, without_arm, None), None);
    }
}
