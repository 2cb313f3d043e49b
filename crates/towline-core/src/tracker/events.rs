//! Writes each change in the history as a lifecycle event.

use super::history::Change;
use super::state::Tracker;
use crate::event::{Event, EventData};
use crate::status::{JobStatus, Notice, State, Verdict};
use crate::syntax::names::derived_id;
use jiff::Timestamp;
use std::collections::BTreeMap;

type Fields = BTreeMap<String, String>;

fn fields<const N: usize>(pairs: [(&str, &str); N]) -> Fields {
    pairs
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .collect()
}

impl Tracker {
    /// Says why there is a new pod, if the change is the start of a retry.
    pub(super) fn retry_notice(&self, change: &Change) -> Option<Notice> {
        let Change::Pod { position, phase, .. } = change else { return None };
        if phase.name != "pending" || !self.job().is_some_and(|job| job.is_single() && !job.has_workers()) {
            return None;
        }
        let pods = self.pods.all();
        let cause = pods[position.checked_sub(1)?].ending()?.message?;
        let attempt = pods[*position].attempts_before.saturating_add(1);
        Some(Notice::info(format!("{cause}; starting attempt {attempt}")))
    }

    /// The event for a change. It follows the last one that was made.
    pub(super) fn event_for(&mut self, change: Change, status: &JobStatus) -> Event {
        match change {
            Change::Job { transition, occurrence } => {
                let state = transition.state;
                let verdict = state.is_final().then(|| Verdict {
                    state,
                    exit_code: status.exit_code,
                    reason: status.reason,
                    message: status.message.clone(),
                    hint: None,
                });
                let resource = self.job_fields("kind", &self.subject.kind.to_string());
                self.event(format!("towline.job.{state}"), occurrence, transition.at, verdict, resource, Vec::new())
            }
            Change::Pod { position, phase, occurrence } => {
                let pod = &self.pods.all()[position].view;
                let resource = fields([
                    ("kind", "Pod"),
                    ("uid", &pod.meta.uid),
                    ("name", &pod.meta.name),
                    ("namespace", &pod.meta.namespace),
                    ("node", pod.node.as_deref().unwrap_or_default()),
                ]);
                let related = vec![self.job_fields("role", "job")];
                let kind = format!("towline.pod.{}", phase.name);
                self.event(kind, occurrence, phase.at, phase.verdict, resource, related)
            }
        }
    }

    fn job_fields(&self, key: &str, value: &str) -> Fields {
        let job = &self.subject;
        fields([(key, value), ("uid", &job.uid), ("name", &job.name), ("namespace", &job.namespace)])
    }

    fn event(
        &mut self,
        kind: String,
        occurrence: usize,
        time: Timestamp,
        verdict: Option<Verdict>,
        resource: Fields,
        mut related: Vec<Fields>,
    ) -> Event {
        let field = |key| resource.get(key).cloned().unwrap_or_default();
        let id = derived_id(&format!("{} {kind} {occurrence}", field("uid")));
        let follows = self.job.replace_last_event(id.clone());
        let runner = self.meta().and_then(|meta| meta.runner.as_deref()).unwrap_or_default();
        related.push(fields([("role", "runner"), ("name", "towline"), ("uid", runner)]));
        if let Some(meta) = self.meta() {
            for (role, name) in &meta.related {
                related.push(fields([("role", role), ("name", name)]));
            }
        }
        let job = &self.subject;
        let source =
            format!("/towline/namespaces/{}/{}s/{}", job.namespace, job.kind.to_string().to_lowercase(), job.name);
        let succeeded = verdict.as_ref().map(|verdict| verdict.state == State::Succeeded);
        let Verdict { exit_code, reason, message, .. } = verdict.unwrap_or_default();
        Event {
            kind,
            specversion: "1.0".to_owned(),
            follows,
            id,
            source,
            subject: field("name"),
            time,
            data: EventData { is_final: succeeded.is_some(), succeeded, exit_code, reason, message, resource, related },
        }
    }
}
