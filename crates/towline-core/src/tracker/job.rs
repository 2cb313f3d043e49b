//! What the tracker remembers of the Job itself.

use super::presence::Presence;
use crate::status::{JobStatus, Transition};
use crate::view::{EventView, JobView};
use serde::{Deserialize, Serialize};

/// Journals store this under the key `job`. The fields are private so that no change goes unsaved.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct JobRecord {
    view: Option<JobView>,
    presence: Presence,
    refusal: Option<Box<EventView>>,
    history: Vec<Transition>,
    last_event: Option<String>,
    result: Option<Box<JobStatus>>,
    #[serde(skip)]
    is_saved: bool,
}

impl JobRecord {
    pub fn restore(saved: &serde_json::Value) -> serde_json::Result<Self> {
        Ok(Self { is_saved: true, ..Self::deserialize(saved)? })
    }

    /// The record as JSON, if it has changed since it was restored or last taken.
    pub fn take_unsaved(&mut self) -> Option<serde_json::Value> {
        if self.is_saved {
            return None;
        }
        self.is_saved = true;
        Some(serde_json::json!(self))
    }

    pub fn view(&self) -> Option<&JobView> {
        self.view.as_ref()
    }

    pub fn set_view(&mut self, view: JobView) {
        self.view = Some(view);
        self.is_saved = false;
    }

    pub fn presence(&self) -> Presence {
        self.presence
    }

    pub fn set_presence(&mut self, presence: Presence) {
        if presence != self.presence {
            self.presence = presence;
            self.is_saved = false;
        }
    }

    /// The latest refusal to create a pod.
    pub fn refusal(&self) -> Option<&EventView> {
        self.refusal.as_deref()
    }

    pub fn note_refusal(&mut self, event: EventView) {
        if self.refusal().is_none_or(|known| known.last <= event.last && *known != event) {
            self.refusal = Some(Box::new(event));
            self.is_saved = false;
        }
    }

    pub fn history(&self) -> &[Transition] {
        &self.history
    }

    pub fn add_to_history(&mut self, transition: Transition) {
        self.history.push(transition);
        self.is_saved = false;
    }

    /// Notes the id of a new event, and gives that of the one before.
    pub fn replace_last_event(&mut self, id: String) -> Option<String> {
        self.is_saved = false;
        self.last_event.replace(id)
    }

    /// The final status. Once set, it never changes.
    pub fn result(&self) -> Option<&JobStatus> {
        self.result.as_deref()
    }

    pub fn set_result(&mut self, status: JobStatus) {
        self.result = Some(Box::new(status));
        self.is_saved = false;
    }

    pub fn into_result(self) -> Option<JobStatus> {
        self.result.map(|status| *status)
    }
}
