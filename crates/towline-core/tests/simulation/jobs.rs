//! One Job, followed through watches that lag behind each other, relist, and die with their process.

use crate::cluster::{Fate, History};
use fastrand::Rng;
use jiff::SignedDuration;
use std::collections::{BTreeMap, HashSet};
use towline_core::event::Event;
use towline_core::status::{JobStatus, Reason, State};
use towline_core::tracker::{JobRef, Observation, Question, Tracker};

const JOBS: usize = 0;
const PODS: usize = 1;
const EVENTS: usize = 2;

fn watch_of(change: &Observation) -> usize {
    match change {
        Observation::Job(_) | Observation::JobDeleted(_) => JOBS,
        Observation::Pod(_) | Observation::PodDeleted(_) => PODS,
        _ => EVENTS,
    }
}

struct Follower<'a> {
    history: &'a History,
    tracker: Tracker,
    /// How far each watch has got; none before its list.
    versions: [Option<usize>; 3],
    /// Whether a list has skipped a deletion, which takes evidence with it.
    missed_a_deletion: bool,
    seen_until: [usize; 3],
    saw_disruption: bool,
}

impl Follower<'_> {
    fn show(&mut self, observation: Observation) {
        if std::env::var_os("TOWLINE_SIMULATION_SEED").is_some() {
            println!("shown: {observation:?}");
        }
        let pods = match &observation {
            Observation::Pod(pod) | Observation::PodDeleted(pod) => std::slice::from_ref(pod),
            Observation::Pods(pods, _) => pods,
            _ => &[],
        };
        let last_pod = self.history.changes.iter().rev().find_map(|(_, change)| match change {
            Observation::Pod(pod) => Some(&pod.meta.uid),
            _ => None,
        });
        let by_kubelet = matches!(self.history.last_fate, Fate::EvictedByKubelet(_));
        self.saw_disruption |=
            pods.iter().any(|pod| Some(&pod.meta.uid) == last_pod && (by_kubelet || pod.meta.deleted.is_some()));
        self.tracker.observe(observation);
    }

    fn list(&mut self, watch: usize, present: usize) {
        let skipped = self.history.changes[self.seen_until[watch]..present].iter().map(|(_, change)| change);
        self.missed_a_deletion |= skipped
            .filter(|change| watch_of(change) == watch)
            .any(|change| matches!(change, Observation::PodDeleted(_) | Observation::JobDeleted(_)));
        match watch {
            JOBS => self.show(self.history.job_at(present)),
            PODS => self.show(Observation::Pods(self.history.pods_at(present), Some(present as u64))),
            _ => self.history.changes[..present]
                .iter()
                .filter(|(_, change)| watch_of(change) == EVENTS)
                .for_each(|(_, event)| self.show(event.clone())),
        }
    }

    fn advance(&mut self, watch: usize, present: usize, relists: bool) {
        let reached = match self.versions[watch].filter(|_| !relists) {
            None => {
                self.list(watch, present);
                present
            }
            Some(version) => {
                let next = (version..present).find(|position| watch_of(&self.history.changes[*position].1) == watch);
                next.into_iter().for_each(|position| self.show(self.history.changes[position].1.clone()));
                next.map_or(present, |position| position + 1)
            }
        };
        (self.versions[watch], self.seen_until[watch]) = (Some(reached), reached);
    }

    fn answer(&mut self, present: usize) {
        for question in self.tracker.questions() {
            match question {
                Question::Pods => {
                    while self.tracker.misses_a_pod(&self.history.pods_at(present))
                        && self.versions[PODS] != Some(present)
                    {
                        self.advance(PODS, present, false);
                    }
                    self.list(PODS, present);
                }
                Question::Evictions(uids) => {
                    self.list(EVENTS, present);
                    self.show(Observation::EvictionsChecked(uids));
                }
                Question::Refusal => unreachable!("Events may be read"),
            }
        }
    }
}

pub fn case(random: &mut Rng) {
    let history = History::write(random);
    let job = JobRef { name: "job".into(), uid: "job".into(), ..JobRef::default() };
    let (mut saved, mut events, mut results) = (BTreeMap::new(), Vec::new(), Vec::new());
    let tracker = Tracker::new(job.clone(), &saved);
    let mut follower = Follower {
        history: &history,
        tracker,
        versions: [None; 3],
        missed_a_deletion: false,
        seen_until: [0; 3],
        saw_disruption: false,
    };
    let (has_faults, pace) = (random.bool(), random.u8(1..8));
    let (mut present, mut idle_steps) = (1, 0);
    while idle_steps < 150 {
        match random.u8(..20) {
            roll if roll < pace => present = (present + 1).min(history.changes.len()),
            8 if has_faults => follower.advance(random.usize(..3), present, true),
            9 if has_faults && random.u8(..3) == 0 => {
                (follower.tracker, follower.versions) = (Tracker::new(job.clone(), &saved), [None; 3])
            }
            10 | 11 => follower.answer(present),
            _ => follower.advance(random.usize(..3), present, false),
        }
        idle_steps += usize::from(present == history.changes.len());
        let changes =
            follower.tracker.step(history.changes[present - 1].0 + SignedDuration::from_millis(10 * idle_steps as i64));
        if follower.tracker.is_informed() {
            saved.extend(follower.tracker.changed_entries());
        } else {
            follower.missed_a_deletion |= has_faults
                && history.changes[..present]
                    .iter()
                    .any(|(_, change)| matches!(change, Observation::PodDeleted(_) | Observation::JobDeleted(_)));
            follower.saw_disruption &= !has_faults;
        }
        events.extend(changes.events);
        if let Some(result) = follower.tracker.result().filter(|_| results.is_empty()) {
            check_outcome(&follower, result);
        }
        results.extend(
            changes.report.map(|report| report.status).filter(|status| status.state.is_final() || !results.is_empty()),
        );
    }
    results.dedup();
    assert_eq!(results.len(), 1, "it must end exactly once: {results:#?}");
    check_events(&events, &results[0]);
}

fn check_outcome(follower: &Follower<'_>, result: &JobStatus) {
    let (truth, fate) = (follower.history.truth, follower.history.last_fate);
    let told = (result.state, result.exit_code.unwrap(), result.reason);
    let is_excused = follower.missed_a_deletion
        && match told {
            (State::Lost, 123, _) => true,
            (State::Failed, 125, Some(Reason::Error)) => truth.0 == State::Failed,
            // A pod that is cut short, exits 0 and is removed, all unseen, leaves only a complete Job.
            (State::Succeeded, ..) => {
                matches!(fate, Fate::Drained(0) | Fate::EvictedByKubelet(0)) && !follower.saw_disruption
            }
            _ => false,
        };
    assert!(told == truth || is_excused, "{fate:?} was told as {told:?}, not {truth:?}: {result:#?}");
}

fn check_events(events: &[Event], result: &JobStatus) {
    assert_eq!(
        events.iter().map(|event| &event.id).collect::<HashSet<_>>().len(),
        events.len(),
        "an event was repeated"
    );
    assert!(events.windows(2).all(|pair| pair[1].follows.as_ref() == Some(&pair[0].id)), "the chain is broken");
    assert_eq!(events.last().unwrap().kind, format!("towline.job.{}", result.state));
    for subject in events.iter().map(|event| &event.subject).collect::<HashSet<_>>() {
        let own = events.iter().filter(|event| event.subject == *subject);
        let phases: Vec<_> = own
            .map(|event| if event.data.is_final { "final" } else { event.kind.rsplit('.').next().unwrap() })
            .collect();
        assert!(
            phases == ["pending", "running", "final"] || phases == ["pending", "final"],
            "{subject} went through {phases:?}: {result:#?}"
        );
    }
}
