//! Writes the history of one Job as the controllers and the kubelet would.

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use std::collections::BTreeMap;
use towline_core::status::{Reason, State};
use towline_core::tracker::Observation;
use towline_core::view::{Condition, ContainerState, ContainerView, Ending, EventView, JobView, Meta, Phase, PodView};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fate {
    Exits(i32),
    RunsOutOfMemory,
    /// Each of these with the code that the container gives on SIGTERM.
    Drained(i32),
    EvictedByKubelet(i32),
    JobDeleted(i32),
    DeadlinePasses(i32),
}

/// A Job's changes, and the clock that they are written by.
pub struct Timeline {
    /// Each change with its time. Its resource version is its position, from 1.
    pub changes: Vec<(Timestamp, Observation)>,
    pub job: JobView,
    now: Timestamp,
}

impl Timeline {
    /// Starts with the creation of this Job.
    pub fn new(job: JobView) -> Self {
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        let meta = Meta { name: "job".into(), uid: "job".into(), created: now, ..Meta::default() };
        let mut timeline = Self { changes: Vec::new(), job: JobView { meta, ..job }, now };
        timeline.save_job(Observation::Job);
        timeline
    }

    pub fn pass(&mut self, random: &mut Rng, milliseconds: std::ops::Range<i64>) {
        self.now += SignedDuration::from_millis(random.i64(milliseconds));
    }

    /// The API keeps times in whole seconds.
    pub fn stamp(&self) -> Timestamp {
        Timestamp::from_second(self.now.as_second()).unwrap()
    }

    pub fn condition(&self, reason: &str) -> Option<Box<Condition>> {
        Some(Box::new(Condition { reason: reason.into(), message: String::new(), since: self.stamp() }))
    }

    pub fn save_job(&mut self, change: fn(JobView) -> Observation) {
        self.job.meta.version = Some(self.changes.len() as u64 + 1);
        self.changes.push((self.now, change(self.job.clone())));
    }

    pub fn save_pod(&mut self, pod: &mut PodView, change: fn(PodView) -> Observation) {
        pod.meta.version = Some(self.changes.len() as u64 + 1);
        self.changes.push((self.now, change(pod.clone())));
    }

    pub fn new_pod(&self, number: usize) -> PodView {
        let name = format!("pod-{number}");
        let meta =
            Meta { name: name.clone(), uid: name, owner: Some("job".into()), created: self.stamp(), ..Meta::default() };
        let main = ContainerView { name: "main".into(), ..ContainerView::default() };
        PodView { meta, containers: vec![main], ..PodView::default() }
    }

    pub fn warn_of_eviction(&mut self, pod: &PodView) {
        let about = pod.meta.uid.clone();
        let event = EventView { about, reason: "Evicted".into(), first: self.stamp(), ..EventView::default() };
        self.changes.push((self.now, Observation::Warning(event)));
    }

    pub fn pods_at(&self, version: usize) -> Vec<PodView> {
        let mut pods = BTreeMap::new();
        for (_, change) in &self.changes[..version] {
            match change {
                Observation::Pod(pod) => pods.insert(&pod.meta.uid, pod),
                Observation::PodDeleted(pod) => pods.remove(&pod.meta.uid),
                _ => None,
            };
        }
        pods.into_values().cloned().collect()
    }

    pub fn job_at(&self, version: usize) -> Observation {
        let latest = self.changes[..version].iter().rev().find_map(|(_, change)| match change {
            Observation::Job(_) => Some(change.clone()),
            Observation::JobDeleted(_) => Some(Observation::JobMissing),
            _ => None,
        });
        latest.unwrap()
    }
}

/// A Job with one pod at a time, and how it truly ended.
pub struct History {
    pub timeline: Timeline,
    pub truth: (State, i32, Option<Reason>),
    pub last_fate: Fate,
    /// The UID of its last pod.
    pub last_pod: String,
}

impl History {
    pub fn write(random: &mut Rng) -> Self {
        let deadline = random.bool().then_some(60);
        let job = JobView { completions: 1, parallelism: 1, retries: random.u32(..3), deadline, ..JobView::default() };
        let timeline = Timeline::new(job);
        let mut history =
            Self { timeline, truth: (State::Lost, 0, None), last_fate: Fate::Exits(0), last_pod: String::new() };
        while history.timeline.job.conclusion().is_none() && history.timeline.job.meta.deleted.is_none() {
            history.attempt(random);
        }
        if history.timeline.job.meta.deleted.is_none() && random.u8(..3) == 0 {
            history.expire(random);
        }
        history
    }

    fn attempt(&mut self, random: &mut Rng) {
        let on_term = if random.bool() { 0 } else { 143 };
        let fate = match random.u8(..10) {
            0..3 => Fate::Exits(0),
            3 => Fate::RunsOutOfMemory,
            4 => Fate::Drained(on_term),
            5 => Fate::EvictedByKubelet(on_term),
            6 => Fate::JobDeleted(on_term),
            7 if self.timeline.job.deadline.is_some() => Fate::DeadlinePasses(on_term),
            _ => Fate::Exits(random.i32(1..100)),
        };
        self.last_fate = fate;
        self.timeline.pass(random, if self.timeline.job.failed == 0 { 0..2000 } else { 10_000..12_000 });
        let mut pod = self.timeline.new_pod(self.timeline.job.failed as usize);
        self.last_pod = pod.meta.uid.clone();
        self.timeline.save_pod(&mut pod, Observation::Pod);
        self.timeline.pass(random, 100..2000);
        let started = self.timeline.stamp();
        // A fast pod is never seen running.
        if !matches!(fate, Fate::Exits(_)) || random.bool() {
            pod.phase = Phase::Running;
            pod.containers[0].state = ContainerState::Running { since: started };
            self.timeline.save_pod(&mut pod, Observation::Pod);
        }
        self.timeline.pass(random, 1..3000);
        let is_in_foreground = random.bool();
        let (code, reason) = self.apply_fate(fate, &mut pod, is_in_foreground);
        self.timeline.pass(random, 1..1500);
        let ending = Ending {
            code,
            reason: reason.into(),
            started: Some(started),
            finished: Some(self.timeline.stamp()),
            ..Ending::default()
        };
        pod.containers[0].state = ContainerState::Ended(ending);
        self.timeline.save_pod(&mut pod, Observation::Pod);
        self.timeline.pass(random, 1..1500);
        pod.phase = if code == 0 { Phase::Succeeded } else { Phase::Failed };
        if fate == Fate::EvictedByKubelet(143) {
            pod.reason = "Evicted".into();
        }
        self.timeline.save_pod(&mut pod, Observation::Pod);
        self.timeline.pass(random, 1..1500);
        if self.timeline.job.meta.deleted.is_none() || is_in_foreground {
            self.count(code);
        }
        if pod.meta.deleted.is_some() {
            self.timeline.save_pod(&mut pod, Observation::PodDeleted);
        }
        if self.timeline.job.meta.deleted.is_some() && is_in_foreground {
            self.timeline.save_job(Observation::JobDeleted);
        }
    }

    /// Does to the pod what its fate says, and gives the container's exit code and reason.
    fn apply_fate(&mut self, fate: Fate, pod: &mut PodView, is_in_foreground: bool) -> (i32, &'static str) {
        let (code, truth) = match fate {
            Fate::Exits(0) => (0, (State::Succeeded, 0, None)),
            Fate::Exits(code) => (code, (State::Failed, code, Some(Reason::Error))),
            Fate::RunsOutOfMemory => (137, (State::Failed, 137, Some(Reason::OutOfMemory))),
            Fate::Drained(code) | Fate::EvictedByKubelet(code) => (code, (State::Failed, 125, Some(Reason::Evicted))),
            Fate::JobDeleted(code) => (code, (State::Cancelled, 125, Some(Reason::Deleted))),
            Fate::DeadlinePasses(code) => (code, (State::Failed, 124, Some(Reason::DeadlineExceeded))),
        };
        self.truth = truth;
        match fate {
            Fate::Drained(_) => pod.disruption = self.timeline.condition("EvictionByEvictionAPI"),
            Fate::EvictedByKubelet(_) => self.timeline.warn_of_eviction(pod),
            Fate::JobDeleted(_) if is_in_foreground => {
                self.timeline.job.meta.deleted = Some(self.timeline.stamp());
                self.timeline.save_job(Observation::Job);
            }
            Fate::JobDeleted(_) => {
                self.timeline.save_job(Observation::JobDeleted);
                self.timeline.job.meta.deleted = Some(self.timeline.stamp());
            }
            Fate::DeadlinePasses(_) => {
                self.timeline.job.failing = self.timeline.condition("DeadlineExceeded");
                self.timeline.save_job(Observation::Job);
            }
            _ => {}
        }
        if matches!(fate, Fate::Drained(_) | Fate::JobDeleted(_) | Fate::DeadlinePasses(_)) {
            pod.meta.deleted = Some(self.timeline.stamp());
            self.timeline.save_pod(pod, Observation::Pod);
        }
        (code, if fate == Fate::RunsOutOfMemory { "OOMKilled" } else { "Error" })
    }

    fn count(&mut self, code: i32) {
        if code == 0 {
            self.timeline.job.succeeded += 1;
        } else {
            self.timeline.job.failed += 1;
        }
        if self.timeline.job.failing.is_some() {
            self.timeline.job.failure = self.timeline.condition("DeadlineExceeded");
        } else if code == 0 {
            self.timeline.job.complete = self.timeline.condition("CompletionsReached");
        } else if self.timeline.job.failed > self.timeline.job.retries {
            self.timeline.job.failure = self.timeline.condition("BackoffLimitExceeded");
            self.timeline.job.failing = self.timeline.job.failure.clone();
        }
        self.timeline.save_job(Observation::Job);
    }

    /// `ttlSecondsAfterFinished` runs out.
    fn expire(&mut self, random: &mut Rng) {
        self.timeline.pass(random, 1..1500);
        self.timeline.job.meta.deleted = Some(self.timeline.stamp());
        self.timeline.save_job(Observation::Job);
        for mut pod in self.timeline.pods_at(self.timeline.changes.len()) {
            pod.meta.deleted = Some(self.timeline.stamp());
            self.timeline.save_pod(&mut pod, Observation::PodDeleted);
        }
        self.timeline.save_job(Observation::JobDeleted);
    }
}
