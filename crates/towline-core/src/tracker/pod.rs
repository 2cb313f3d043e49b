//! What the tracker remembers of one pod, beyond its latest state.

use super::presence::Presence;
use crate::view::{Ending, EventView, Phase, PodView};
use serde::{Deserialize, Serialize};

/// What was seen first: the end of the pod's work, or an order to stop it.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
enum SeenFirst {
    /// Neither has come, or both came between two observations.
    #[default]
    #[serde(rename = "Unseen")]
    Neither,
    WorkEnded,
    Disruption,
}

/// Journals store this under the key `pod/UID`. Each method that changes it says whether it did.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct PodRecord {
    pub view: PodView,
    pub presence: Presence,
    /// How many of the job's pods were seen before it.
    pub order: usize,
    /// How many attempts at the same work came before it.
    pub attempts_before: u32,
    #[serde(rename = "precedence")]
    seen_first: SeenFirst,
    /// The kubelet's Event, which is the only sign of an eviction that ends with exit code 0.
    pub eviction: Option<Box<EventView>>,
    pub latest_warning: Option<Box<EventView>>,
    /// Whether the Events were searched for an eviction after it ended.
    #[serde(rename = "cleared")]
    eviction_checked: bool,
    /// The last run that failed by itself. Deleting a pod that restarts in place hides that run.
    pub last_failure: Option<(String, Ending)>,
    /// The end that its agent has told of.
    #[serde(skip_serializing_if = "Option::is_none")]
    command_ending: Option<Box<Ending>>,
    /// The phases that there have been events for.
    #[serde(rename = "announced")]
    pub reported_phases: Vec<String>,
}

impl PodRecord {
    pub fn new(view: PodView, presence: Presence, order: usize, attempts_before: u32) -> Self {
        let mut record = Self { order, attempts_before, ..Self::default() };
        record.update(view, presence);
        record
    }

    /// A command that was told to stop may have exited with 0, and the news of why may still be on its way. So
    /// then the pod's own end is waited for.
    pub fn end_command(&mut self, ending: Ending) -> bool {
        let was_stopped = ending.report.as_ref().is_none_or(|report| report.was_stopped);
        if was_stopped || self.view.restarts_in_place || !self.view.runs_agent() {
            return false;
        }
        self.command_ending = Some(Box::new(ending));
        self.update(self.view.clone(), self.presence)
    }

    pub fn update(&mut self, mut view: PodView, presence: Presence) -> bool {
        if let Some(ending) = &self.command_ending {
            view.end_command(ending);
        }
        let is_known = view == self.view && (presence == self.presence || presence == Presence::Present);
        if is_known || view.meta.is_older_than(&self.view.meta) {
            return false;
        }
        self.view = view;
        if presence == Presence::Deleted || self.presence == Presence::Missing {
            self.presence = presence;
        }
        self.seen_first = match (self.seen_first, self.is_disrupted(), self.view.has_done_its_work()) {
            (_, false, true) => SeenFirst::WorkEnded,
            (_, false, false) => SeenFirst::Neither,
            (SeenFirst::Neither, true, false) => SeenFirst::Disruption,
            (known, true, _) => known,
        };
        if let Some(failure) = self.own_failure() {
            self.last_failure = Some(failure);
        }
        true
    }

    /// A container's run that failed without having been told to stop.
    fn own_failure(&self) -> Option<(String, Ending)> {
        self.view.essential_containers().find_map(|container| {
            let current = container.ending().filter(|_| !self.is_disrupted());
            let ending = current.or(container.previous.as_deref())?;
            let has_failed = ending.code != 0 && ending.finished.is_some();
            has_failed.then(|| (container.name.clone(), ending.clone()))
        })
    }

    pub fn mark_missing(&mut self) -> bool {
        let was_present = self.presence == Presence::Present;
        if was_present {
            self.presence = Presence::Missing;
        }
        was_present
    }

    pub fn note_warning(&mut self, event: EventView) -> bool {
        // The kubelet follows each useful warning with a bare "Error: ErrImagePull" or the like.
        if event.reason == "BackOff" || event.message.starts_with("Error: ") {
            return false;
        }
        let slot = if event.reason == "Evicted" { &mut self.eviction } else { &mut self.latest_warning };
        let is_new = slot.as_deref().is_none_or(|known| known.last <= event.last && *known != event);
        if is_new {
            *slot = Some(Box::new(event));
        }
        is_new
    }

    pub fn mark_eviction_checked(&mut self) -> bool {
        let was_unchecked = !self.eviction_checked;
        self.eviction_checked = true;
        was_unchecked
    }

    /// Whether only the Events can tell if its success, seen or not, is a real one.
    pub fn needs_eviction_check(&self) -> bool {
        let may_have_succeeded =
            self.view.phase == Phase::Succeeded || (self.presence == Presence::Missing && !self.view.is_terminal());
        may_have_succeeded && !self.eviction_checked && !self.was_cut_short()
    }

    /// Whether it will run no more.
    pub fn is_over(&self) -> bool {
        self.view.is_terminal() || self.presence != Presence::Present
    }

    /// Whether its own containers have ended, and only injected ones or its agent keep it from ending.
    pub fn is_held(&self) -> bool {
        let runs_on = self.view.injected_workers().any(|container| container.ending().is_none());
        self.is_left_alone() && self.view.is_terminal() && (runs_on || self.view.is_staying())
    }

    /// Whether it is there, and neither the kubelet nor a deletion is ending it.
    pub fn is_left_alone(&self) -> bool {
        self.presence == Presence::Present && self.view.meta.deleted.is_none() && self.view.reason.is_empty()
    }

    /// How many attempts it stands for.
    pub fn attempts(&self) -> u32 {
        let restarts = self.view.workers().map(|container| container.restarts).max();
        restarts.unwrap_or(0).saturating_add(1)
    }

    /// Whether something has ordered it to stop.
    pub fn is_disrupted(&self) -> bool {
        self.view.disruption.is_some() || self.view.meta.deleted.is_some() || self.eviction.is_some()
    }

    /// Whether the order to stop came before its work had ended. Times are in whole seconds, and
    /// a tie that nobody watched counts as a disruption.
    pub fn was_cut_short(&self) -> bool {
        let not_after_end = |order| self.view.finished().is_none_or(|end| order <= end);
        let disruption = self.view.disruption.as_deref();
        // The kubelet tells of its own evictions only after the containers have stopped.
        let by_kubelet = disruption.is_some_and(|cause| cause.reason == "TerminationByKubelet")
            || self.eviction.as_ref().is_some_and(|event| not_after_end(event.first));
        if by_kubelet {
            return true;
        }
        match self.seen_first {
            SeenFirst::WorkEnded => false,
            SeenFirst::Disruption => true,
            SeenFirst::Neither => {
                disruption.is_some_and(|cause| not_after_end(cause.since))
                    || self.view.meta.deleted.is_some_and(not_after_end)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_record_keeps_the_names_that_journals_hold() {
        for precedence in ["Unseen", "WorkEnded", "Disruption"] {
            let stored = json!({
                "view": PodView::default(), "presence": "Missing", "order": 2, "attempts_before": 3,
                "precedence": precedence, "eviction": EventView::default(), "latest_warning": EventView::default(),
                "cleared": true, "last_failure": ["main", Ending::default()], "announced": ["pending"],
            });
            assert_eq!(json!(PodRecord::deserialize(&stored).unwrap()), stored);
        }
    }
}
