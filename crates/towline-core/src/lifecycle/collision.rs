//! What `--key` and `--if-exists` say about a job that has the wanted name.

use crate::job_files::FilesAnnotation;
use crate::object::{containers_in, items, template_of};
use crate::status::{JobStatus, Kind, Reason, State};
use crate::syntax::values::IfExists;
use crate::{marks, quoted, render};
use serde_json::Value;
use std::collections::BTreeSet;
use std::time::Duration;

/// A submitter creates a job's Secrets right after the job. One that has not by now was killed in between.
pub const SECRET_DELAY: Duration = Duration::from_secs(5);

/// The Secrets of Towline's own making that a job which has not started is waiting for, unless a service holds it.
/// If one is still missing after [`SECRET_DELAY`], the job can never start, and is replaced whatever the rule says.
pub fn awaited_secrets(job: &Value, status: &JobStatus) -> BTreeSet<String> {
    let has_started =
        status.state != State::Pending || status.attempts.iter().any(|attempt| attempt.state != State::Pending);
    if has_started || !job["metadata"]["labels"][marks::HELD].is_null() {
        return BTreeSet::new();
    }
    let variables = containers_in(&template_of(job)["spec"]).flat_map(|container| items(&container["env"]));
    let named = variables.filter_map(|variable| variable["valueFrom"]["secretKeyRef"]["name"].as_str());
    let for_values = named.filter(|name| name.starts_with(marks::SECRET_PREFIX)).map(str::to_owned);
    for_values.chain(FilesAnnotation::on(job).and_then(|files| files.secret)).collect()
}

/// What a job was submitted as.
#[derive(Debug, Clone, Copy, Default)]
pub struct Identity<'a> {
    /// A digest of its `--key`.
    pub key: Option<&'a str>,
    /// A digest of what it does.
    pub work: Option<&'a str>,
}

/// A new job whose name another job has.
#[derive(Debug, Clone, Copy)]
pub struct Collision<'a> {
    /// The new job's `--if-exists`.
    pub rule: IfExists,
    /// The new job.
    pub wanted: Identity<'a>,
    /// The job that has the name.
    pub existing: Identity<'a>,
    /// That job's status.
    pub status: &'a JobStatus,
    /// What warnings call it. A service says "job" for a bare Pod too.
    pub called: Kind,
}

/// What to do about a collision.
#[derive(Debug, Clone, PartialEq)]
pub enum Resolution {
    /// Create nothing: the existing job stands for the new one.
    Adopt {
        /// Set if it does other work.
        warning: Option<String>,
    },
    /// Remove the existing job, which has ended, and create the new one.
    Replace,
    /// Create the new job under another name.
    Rename(Renaming),
    /// Create nothing, and fail.
    Refuse(Refusal),
}

/// The name that a job takes in place of the wanted one.
#[derive(Debug, Clone, PartialEq)]
pub struct Renaming {
    /// The new name.
    pub name: String,
    /// What to tell the user.
    pub warning: String,
}

/// Why a job may not be created.
#[derive(Debug, Clone, PartialEq)]
pub struct Refusal {
    /// Why.
    pub reason: Reason,
    /// Why, in a plain sentence.
    pub message: String,
    /// What to try.
    pub hint: String,
}

impl Collision<'_> {
    /// Decides, for every backend alike. A new name is derived from `seed`, which should be unique.
    pub fn resolve(&self, seed: &str) -> Resolution {
        let has_same_key = self.wanted.key.is_some() && self.wanted.key == self.existing.key;
        let is_same_work = self.wanted.work == self.existing.work;
        let name = self.status.kind.qualify(&self.status.name);
        match self.rule {
            _ if has_same_key && !is_same_work => {
                let job = self.title(self.called);
                let warning =
                    format!("this key already gave {job}, which does other work than this submission asks for");
                Resolution::Adopt { warning: Some(warning) }
            }
            _ if has_same_key => Resolution::Adopt { warning: None },
            IfExists::Attach if is_same_work => Resolution::Adopt { warning: None },
            IfExists::Attach => self.refuse(
                "exists, and is not the same work",
                format!("follow it with `towline attach {name}`, or choose another name"),
            ),
            IfExists::Fail => self.refuse(
                "already exists",
                format!("choose another name, or first remove it with `towline delete {name}`"),
            ),
            IfExists::Replace | IfExists::Rename if self.status.state.is_final() => Resolution::Replace,
            IfExists::Rename => Resolution::Rename(self.rename(seed)),
            IfExists::Replace => self.refuse(
                "is still active",
                format!("wait for it, or end it with `towline cancel {name}`; or pass --if-exists attach or --if-exists rename"),
            ),
        }
    }

    /// Takes another name, whatever the rule says. That is right for a name that nobody chose.
    pub fn rename(&self, seed: &str) -> Renaming {
        let name = render::renamed(&self.status.name, seed);
        let warning = format!("{} is still active, so this one is named {name}", self.title(self.called));
        Renaming { name, warning }
    }

    fn refuse(&self, problem: &str, hint: String) -> Resolution {
        let reason = if self.status.state.is_final() { Reason::AlreadyExists } else { Reason::AlreadyRunning };
        let message = format!("{} {problem} ({reason})", self.title(self.status.kind));
        Resolution::Refuse(Refusal { reason, message, hint })
    }

    fn title(&self, kind: Kind) -> String {
        format!("{} {}", kind.to_string().to_lowercase(), quoted(&self.status.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::status::State;

    const RULES: [IfExists; 4] = [IfExists::Replace, IfExists::Rename, IfExists::Attach, IfExists::Fail];

    fn resolve(rule: IfExists, state: State, key: Option<&str>, work: &str) -> Resolution {
        let status = JobStatus { name: "train".into(), state, ..JobStatus::default() };
        let wanted = Identity { key, work: Some(work) };
        let existing = Identity { key: Some("key"), work: Some("work") };
        Collision { rule, wanted, existing, status: &status, called: Kind::Job }.resolve("seed")
    }

    fn refusal(resolution: Resolution) -> String {
        match resolution {
            Resolution::Refuse(refusal) => refusal.message,
            other => panic!("{other:?} is no refusal"),
        }
    }

    #[test]
    fn the_same_key_adopts_under_every_rule_and_warns_of_other_work() {
        let warning = "this key already gave job \"train\", which does other work than this submission asks for";
        for rule in RULES {
            assert_eq!(resolve(rule, State::Failed, Some("key"), "work"), Resolution::Adopt { warning: None });
            let adopted = Resolution::Adopt { warning: Some(warning.into()) };
            assert_eq!(resolve(rule, State::Running, Some("key"), "other"), adopted);
        }
    }

    #[test]
    fn only_a_job_that_has_ended_is_replaced() {
        for rule in RULES {
            for state in [State::Queued, State::Pending, State::Running, State::Succeeded, State::Lost] {
                let may_replace = state.is_final() && matches!(rule, IfExists::Replace | IfExists::Rename);
                assert_eq!(resolve(rule, state, Some("other"), "work") == Resolution::Replace, may_replace);
            }
        }
    }

    #[test]
    fn a_rename_tells_the_new_name() {
        let name = render::renamed("train", "seed");
        let warning = format!("job \"train\" is still active, so this one is named {name}");
        assert_eq!(
            resolve(IfExists::Rename, State::Running, None, "work"),
            Resolution::Rename(Renaming { name, warning })
        );
    }

    #[test]
    fn a_refusal_says_whether_the_job_still_runs() {
        let active = refusal(resolve(IfExists::Replace, State::Running, None, "work"));
        assert_eq!(active, "job \"train\" is still active (AlreadyRunning)");
        let ended = refusal(resolve(IfExists::Fail, State::Succeeded, None, "work"));
        assert_eq!(ended, "job \"train\" already exists (AlreadyExists)");
    }

    #[test]
    fn attaching_needs_the_same_work() {
        assert_eq!(resolve(IfExists::Attach, State::Running, None, "work"), Resolution::Adopt { warning: None });
        assert!(refusal(resolve(IfExists::Attach, State::Running, None, "other")).contains("not the same work"));
    }
}
