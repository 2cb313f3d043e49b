//! What becomes of a job's pods once its tasks are done.

use super::dealer::Dealing;
use crate::status::{State, exit};
use crate::tracker::Tracker;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use towline_protocol::work::Order;

/// How a warm run came by its pod.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct WarmStart {
    /// Whether the pod was started for it.
    pub has_new_pod: bool,
    /// Whether it has `--setup`.
    pub has_setup: bool,
}

/// The telling of a job's end to its workers.
#[derive(Debug)]
pub struct Dismissal {
    /// For each of them, and for any that starts meanwhile.
    pub order: Order,
    is_warm: bool,
    /// Whether a warm pod was started for a command that never ran.
    is_in_vain: bool,
    /// The indexes of the workers that have taken the order.
    dismissed: HashSet<Option<u32>>,
}

impl Dismissal {
    /// For a dealing that is done. `warm` is none for the workers of an array.
    pub fn new(dealing: &Dealing, warm: Option<WarmStart>) -> Self {
        let is_in_vain = warm.is_some_and(|warm| warm.has_new_pod) && !dealing.has_started();
        let order = match warm {
            // A setup that has failed or was stopped leaves its pod in a state that nobody has asked for.
            Some(warm) if !(is_in_vain && warm.has_setup) => Order::Finish,
            // Those who lack the store have only Kubernetes' word, so the workers end as the job did.
            _ if dealing.verdict().state == State::Succeeded => Order::Dismiss(0),
            _ => Order::Dismiss(exit::NO_CODE as u8),
        };
        Self { order, is_warm: warm.is_some(), is_in_vain, dismissed: HashSet::new() }
    }

    /// Takes in that the worker with this index has taken the order.
    pub fn note_taken(&mut self, index: Option<u32>) {
        self.dismissed.insert(index);
    }

    /// Whether nothing is worth waiting for, once no worker is in touch. `host` follows the Job of the pods.
    pub fn is_over(&self, host: &Tracker) -> bool {
        match (self.is_warm, self.dismissed.is_empty()) {
            (true, false) => true,
            (false, false) => host.is_informed() && !host.has_active_pods(),
            (_, true) => host.is_informed(),
        }
    }

    /// Whether that Job has pods, or is going to, that will not soon end by themselves, and so has to be ended.
    pub fn must_end_host(&self, host: &Tracker) -> bool {
        if host.is_stopping_its_pods() || host.outcome_of_pods().is_some() {
            return false;
        }
        if self.is_warm {
            return self.is_in_vain && self.dismissed.is_empty();
        }
        let mut done = self.dismissed.clone();
        for (pod, ending) in host.pods_with_endings() {
            match ending {
                None if pod.workers().count() > 1 => return true,
                Some(ending) if ending.state == State::Succeeded => drop(done.insert(pod.index)),
                _ => {}
            }
        }
        host.job().is_some_and(|job| done.len() < job.completions as usize)
    }
}
