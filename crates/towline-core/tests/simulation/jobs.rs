//! A Job with one pod at a time ends with its true outcome.

use crate::cluster::{Fate, History};
use crate::follower::{Followed, Recheck, follow};
use fastrand::Rng;
use towline_core::status::{Reason, State};

pub fn case(random: &mut Rng) {
    let history = History::write(random);
    let recheck = if random.u8(..50) == 0 { Recheck::Always } else { Recheck::Never };
    let Followed { result, missed_a_deletion, pods_shown } = follow(&history.timeline, recheck, random);
    let History { truth, last_fate: fate, last_pod, .. } = history;
    let by_kubelet = matches!(fate, Fate::EvictedByKubelet(_));
    let saw_disruption = pods_shown.get(&last_pod).is_some_and(|seen_being_deleted| *seen_being_deleted || by_kubelet);
    let told = (result.state, result.exit_code.unwrap(), result.reason);
    let is_excused = missed_a_deletion
        && match told {
            (State::Lost, 123, _) => true,
            (State::Failed, 125, Some(Reason::Error)) => truth.0 == State::Failed,
            // A pod that is cut short, exits 0 and is removed, all unseen, leaves only a complete Job.
            (State::Succeeded, ..) => matches!(fate, Fate::Drained(0) | Fate::EvictedByKubelet(0)) && !saw_disruption,
            _ => false,
        };
    assert!(told == truth || is_excused, "{fate:?} was told as {told:?}, not {truth:?}: {result:#?}");
}
