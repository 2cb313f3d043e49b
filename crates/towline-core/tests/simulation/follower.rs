//! Follows a Job through watches that lag behind each other, relist, and die with their process.

use crate::cluster::Timeline;
use crate::recomputation::{Driver, check_counts};
use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use std::collections::{BTreeMap, HashSet};
use towline_core::event::Event;
use towline_core::status::JobStatus;
use towline_core::tracker::{Changes, JobRef, Observation, Question, Tracker};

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

fn is_deletion(change: &Observation) -> bool {
    matches!(change, Observation::PodDeleted(_) | Observation::JobDeleted(_))
}

/// How often new observations are followed by a comparison with a restored tracker, which is slow.
#[derive(Clone, Copy)]
pub enum Recheck {
    Never,
    Sometimes,
    Always,
}

/// A job's result, and how much evidence the tracker had when it gave that.
pub struct Followed {
    pub result: JobStatus,
    /// Whether a list had skipped a deletion, which takes evidence with it.
    pub missed_a_deletion: bool,
    /// The UIDs of the pods that it was shown, each with whether it was seen being deleted.
    pub pods_shown: BTreeMap<String, bool>,
}

struct Follower<'a> {
    timeline: &'a Timeline,
    tracker: Tracker,
    saved: BTreeMap<String, serde_json::Value>,
    driver: Driver,
    /// How far each watch has got; none before its list.
    versions: [Option<usize>; 3],
    seen_until: [usize; 3],
    has_news: bool,
    missed_a_deletion: bool,
    pods_shown: BTreeMap<String, bool>,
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
        for pod in pods {
            *self.pods_shown.entry(pod.meta.uid.clone()).or_default() |= pod.meta.deleted.is_some();
        }
        self.has_news = true;
        self.tracker.observe(observation);
    }

    fn list(&mut self, watch: usize, present: usize) {
        let timeline = self.timeline;
        let skipped = &timeline.changes[self.seen_until[watch]..present];
        self.missed_a_deletion |= skipped.iter().any(|(_, change)| watch_of(change) == watch && is_deletion(change));
        match watch {
            JOBS => self.show(timeline.job_at(present)),
            PODS => self.show(Observation::Pods(timeline.pods_at(present), Some(present as u64))),
            _ => {
                for (_, change) in &timeline.changes[..present] {
                    if watch_of(change) == EVENTS {
                        self.show(change.clone());
                    }
                }
            }
        }
    }

    fn advance(&mut self, watch: usize, present: usize, relists: bool) {
        let changes = &self.timeline.changes;
        let mut reached = present;
        match self.versions[watch] {
            Some(version) if !relists => {
                if let Some(next) = (version..present).find(|position| watch_of(&changes[*position].1) == watch) {
                    self.show(changes[next].1.clone());
                    reached = next + 1;
                }
            }
            _ => self.list(watch, present),
        }
        self.versions[watch] = Some(reached);
        self.seen_until[watch] = reached;
    }

    fn answer(&mut self, present: usize) {
        for question in self.tracker.questions() {
            match question {
                Question::Pods => {
                    let listed = self.timeline.pods_at(present);
                    while self.tracker.misses_a_pod(&listed) && self.versions[PODS] != Some(present) {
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

    fn restart(&mut self) {
        self.tracker = Tracker::new(self.tracker.subject().clone(), &self.saved);
        self.driver = Driver::default();
        self.versions = [None; 3];
    }

    fn step(&mut self, now: Timestamp, rechecks: bool) -> Changes {
        let had_ended = self.tracker.result().is_some();
        let changes = self.tracker.step_with_latest_attempts(now);
        self.driver.catch_up(&mut self.tracker, changes.report.as_ref());
        if !self.tracker.is_informed() {
            return changes;
        }
        self.saved.extend(self.tracker.changed_entries());
        if rechecks && self.has_news && !had_ended {
            self.driver.check(&self.tracker, &self.saved, now);
            if let Some(job) = self.tracker.job() {
                check_counts(&self.tracker.clone().into_status(now).unwrap(), job);
            }
        }
        self.has_news = false;
        changes
    }
}

/// Follows the Job to its end, and checks that it ends once and that its events are in order.
pub fn follow(timeline: &Timeline, recheck: Recheck, random: &mut Rng) -> Followed {
    let job = JobRef { name: "job".into(), uid: "job".into(), ..JobRef::default() };
    let mut follower = Follower {
        timeline,
        tracker: Tracker::new(job, &BTreeMap::new()),
        saved: BTreeMap::new(),
        driver: Driver::default(),
        versions: [None; 3],
        seen_until: [0; 3],
        has_news: false,
        missed_a_deletion: false,
        pods_shown: BTreeMap::new(),
    };
    let has_faults = random.bool();
    let pace = random.u8(1..8);
    let end = timeline.changes.len();
    let mut events = Vec::new();
    let mut followed: Option<Followed> = None;
    let mut present = 1;
    let mut idle_steps = 0;
    while idle_steps < 150.max(3 * end) {
        match random.u8(..20) {
            roll if roll < pace => present = (present + 1).min(end),
            8 if has_faults => follower.advance(random.usize(..3), present, true),
            9 if has_faults && random.usize(..3.max(end / 10)) == 0 => follower.restart(),
            10 | 11 => follower.answer(present),
            _ => follower.advance(random.usize(..3), present, false),
        }
        idle_steps += usize::from(present == end);
        let now = timeline.changes[present - 1].0 + SignedDuration::from_millis(10 * idle_steps as i64);
        let rechecks = match recheck {
            Recheck::Never => false,
            Recheck::Sometimes => random.u8(..30) == 0,
            Recheck::Always => true,
        };
        let changes = follower.step(now, rechecks);
        if has_faults && !follower.tracker.is_informed() {
            // What it has seen is not saved yet, and a restart would lose it.
            follower.missed_a_deletion |= timeline.changes[..present].iter().any(|(_, change)| is_deletion(change));
            follower.pods_shown.clear();
        }
        events.extend(changes.events);
        let Some(report) = changes.report else { continue };
        if let Some(followed) = &followed {
            assert_eq!(report.status, followed.result, "it must end exactly once");
        } else if report.status.state.is_final() {
            assert_eq!(follower.tracker.result(), Some(&report.status));
            let pods_shown = follower.pods_shown.clone();
            followed =
                Some(Followed { result: report.status, missed_a_deletion: follower.missed_a_deletion, pods_shown });
        }
    }
    let followed = followed.expect("it never ended");
    check_events(&events, &followed.result);
    followed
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
