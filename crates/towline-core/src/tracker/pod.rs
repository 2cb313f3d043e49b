//! What the tracker remembers of one pod, beyond its latest state.

use super::Presence;
use crate::view::{ContainerView, Ending, EventView, Phase, PodView, Role};
use serde::{Deserialize, Serialize};

/// What came first: the end of the pod's work, or an order to stop it.
#[derive(Debug, Clone, Copy, PartialEq, Default, Serialize, Deserialize)]
enum Precedence {
    #[default]
    Unseen,
    WorkEnded,
    Disruption,
}

#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct PodMemo {
    pub view: PodView,
    pub presence: Presence,
    pub order: usize,
    pub attempts_before: u32,
    precedence: Precedence,
    /// The kubelet's Event, which is the only sign of an eviction that ends with exit code 0.
    pub eviction: Option<EventView>,
    pub latest_warning: Option<EventView>,
    /// Whether the Events were searched for an eviction after it ended.
    cleared: bool,
    /// The last run that failed by itself. Deleting a pod that restarts in place hides that run.
    pub last_failure: Option<(String, Ending)>,
    /// The phases that events have announced.
    pub announced: Vec<String>,
    #[serde(skip)]
    pub is_unsaved: bool,
}

impl PodMemo {
    pub fn new(view: PodView, presence: Presence, order: usize, attempts_before: u32) -> Self {
        let mut memo = Self { order, attempts_before, ..Self::default() };
        memo.update(view, presence);
        memo
    }

    pub fn update(&mut self, view: PodView, presence: Presence) {
        let is_known = view == self.view && (presence == self.presence || presence == Presence::Present);
        if is_known || view.meta.is_older_than(&self.view.meta) {
            return;
        }
        self.view = view;
        self.is_unsaved = true;
        if presence == Presence::Deleted || self.presence == Presence::Missing {
            self.presence = presence;
        }
        self.precedence = match (self.precedence, self.is_disrupted(), self.has_done_its_work()) {
            (_, false, true) => Precedence::WorkEnded,
            (_, false, false) => Precedence::Unseen,
            (Precedence::Unseen, true, false) => Precedence::Disruption,
            (known, true, _) => known,
        };
        let own_failure = |container: &ContainerView| {
            let current = container.ending().filter(|_| !self.is_disrupted());
            let failure = current
                .or(container.previous.as_deref())
                .filter(|ending| ending.code != 0 && ending.finished.is_some())?;
            Some((container.name.clone(), failure.clone())).filter(|_| container.role != Role::Sidecar)
        };
        if let Some(failure) = self.view.own_containers().find_map(own_failure) {
            self.last_failure = Some(failure);
        }
    }

    pub fn go_missing(&mut self) {
        if self.presence == Presence::Present {
            self.presence = Presence::Missing;
            self.is_unsaved = true;
        }
    }

    pub fn note_warning(&mut self, event: EventView) {
        let slot = if event.reason == "Evicted" { &mut self.eviction } else { &mut self.latest_warning };
        // The kubelet follows each useful warning with a bare "Error: ErrImagePull" or the like.
        let says_little = event.reason == "BackOff" || event.message.starts_with("Error: ");
        if !says_little && slot.as_ref().is_none_or(|known| known.last <= event.last && *known != event) {
            *slot = Some(event);
            self.is_unsaved = true;
        }
    }

    pub fn clear(&mut self) {
        self.cleared = true;
        self.is_unsaved = true;
    }

    /// Whether only the Events can tell if its success, seen or not, is a real one.
    pub fn needs_clearing(&self) -> bool {
        let may_have_succeeded =
            self.view.phase == Phase::Succeeded || (self.presence == Presence::Missing && !self.view.is_terminal());
        may_have_succeeded && !self.cleared && !self.was_cut_short()
    }

    /// Whether it will run no more.
    pub fn is_over(&self) -> bool {
        self.view.is_terminal() || self.presence != Presence::Present
    }

    /// How many attempts it stands for.
    pub fn attempts(&self) -> u32 {
        1 + self.view.workers().map(|container| container.restarts).max().unwrap_or(0)
    }

    /// Whether something has ordered it to stop.
    pub fn is_disrupted(&self) -> bool {
        self.view.disruption.is_some() || self.view.meta.deleted.is_some() || self.eviction.is_some()
    }

    fn has_done_its_work(&self) -> bool {
        let is_done = |container: &ContainerView| {
            container.ending().is_some_and(|ending| ending.code == 0 || !self.view.restarts_in_place)
        };
        self.view.is_terminal() || self.view.workers().all(is_done)
    }

    /// Whether the order to stop came before its work had ended. Times are in whole seconds, and
    /// a tie that nobody watched counts as a disruption.
    pub fn was_cut_short(&self) -> bool {
        let not_after_end = |order| self.view.finished().is_none_or(|end| order <= end);
        // The kubelet tells of its own evictions only after the containers have stopped.
        let by_kubelet = self.view.disruption.as_ref().is_some_and(|cause| cause.reason == "TerminationByKubelet")
            || self.eviction.as_ref().is_some_and(|event| not_after_end(event.first));
        let orders = [self.view.disruption.as_ref().map(|cause| cause.since), self.view.meta.deleted];
        by_kubelet
            || match self.precedence {
                Precedence::WorkEnded => false,
                Precedence::Disruption => true,
                Precedence::Unseen => orders.into_iter().flatten().any(not_after_end),
            }
    }
}
