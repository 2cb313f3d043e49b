//! Writes the history of one Job as the controllers and the kubelet would.

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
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

pub struct History {
    /// Each change with its time. Its resource version is its position, from 1.
    pub changes: Vec<(Timestamp, Observation)>,
    pub truth: (State, i32, Option<Reason>),
    pub last_fate: Fate,
    job: JobView,
    now: Timestamp,
}

impl History {
    pub fn write(random: &mut Rng) -> Self {
        let now = Timestamp::from_second(1_800_000_000).unwrap();
        let meta = Meta { name: "job".into(), uid: "job".into(), created: now, ..Meta::default() };
        let deadline = random.bool().then_some(60);
        let job =
            JobView { meta, completions: 1, parallelism: 1, retries: random.u32(..3), deadline, ..JobView::default() };
        let mut history =
            Self { changes: Vec::new(), truth: (State::Lost, 0, None), last_fate: Fate::Exits(0), job, now };
        history.save_job(Observation::Job);
        while history.job.conclusion().is_none() && history.job.meta.deleted.is_none() {
            history.attempt(random);
        }
        if history.job.meta.deleted.is_none() && random.u8(..3) == 0 {
            history.expire(random);
        }
        history
    }

    fn pass(&mut self, random: &mut Rng, milliseconds: std::ops::Range<i64>) {
        self.now += SignedDuration::from_millis(random.i64(milliseconds));
    }

    /// The API keeps times in whole seconds.
    fn stamp(&self) -> Timestamp {
        Timestamp::from_second(self.now.as_second()).unwrap()
    }

    fn condition(&self, reason: &str) -> Option<Box<Condition>> {
        Some(Box::new(Condition { reason: reason.into(), message: String::new(), since: self.stamp() }))
    }

    fn save_job(&mut self, change: fn(JobView) -> Observation) {
        self.job.meta.version = Some(self.changes.len() as u64 + 1);
        self.changes.push((self.now, change(self.job.clone())));
    }

    fn save_pod(&mut self, pod: &mut PodView, change: fn(PodView) -> Observation) {
        pod.meta.version = Some(self.changes.len() as u64 + 1);
        self.changes.push((self.now, change(pod.clone())));
    }

    fn attempt(&mut self, random: &mut Rng) {
        let on_term = if random.bool() { 0 } else { 143 };
        let fate = match random.u8(..10) {
            0..3 => Fate::Exits(0),
            3 => Fate::RunsOutOfMemory,
            4 => Fate::Drained(on_term),
            5 => Fate::EvictedByKubelet(on_term),
            6 => Fate::JobDeleted(on_term),
            7 if self.job.deadline.is_some() => Fate::DeadlinePasses(on_term),
            _ => Fate::Exits(random.i32(1..100)),
        };
        self.last_fate = fate;
        self.pass(random, if self.job.failed == 0 { 0..2000 } else { 10_000..12_000 });
        let name = format!("pod-{}", self.job.failed);
        let meta =
            Meta { name: name.clone(), uid: name, owner: Some("job".into()), created: self.stamp(), ..Meta::default() };
        let mut pod = PodView {
            meta,
            containers: vec![ContainerView { name: "main".into(), ..ContainerView::default() }],
            ..PodView::default()
        };
        self.save_pod(&mut pod, Observation::Pod);
        self.pass(random, 100..2000);
        let started = self.stamp();
        // A fast pod is never seen running.
        if !matches!(fate, Fate::Exits(_)) || random.bool() {
            (pod.phase, pod.containers[0].state) = (Phase::Running, ContainerState::Running { since: started });
            self.save_pod(&mut pod, Observation::Pod);
        }
        self.pass(random, 1..3000);
        let is_in_foreground = random.bool();
        let (code, reason) = self.strike(fate, &mut pod, is_in_foreground);
        self.pass(random, 1..1500);
        let ending = Ending {
            code,
            reason: reason.into(),
            started: Some(started),
            finished: Some(self.stamp()),
            ..Ending::default()
        };
        pod.containers[0].state = ContainerState::Ended(ending);
        self.save_pod(&mut pod, Observation::Pod);
        self.pass(random, 1..1500);
        pod.phase = if code == 0 { Phase::Succeeded } else { Phase::Failed };
        if fate == Fate::EvictedByKubelet(143) {
            pod.reason = "Evicted".into();
        }
        self.save_pod(&mut pod, Observation::Pod);
        self.pass(random, 1..1500);
        if self.job.meta.deleted.is_none() || is_in_foreground {
            self.count(code);
        }
        if pod.meta.deleted.is_some() {
            self.save_pod(&mut pod, Observation::PodDeleted);
        }
        if self.job.meta.deleted.is_some() && is_in_foreground {
            self.save_job(Observation::JobDeleted);
        }
    }

    /// Does to the pod what its fate says, and gives the container's exit code and reason.
    fn strike(&mut self, fate: Fate, pod: &mut PodView, is_in_foreground: bool) -> (i32, &'static str) {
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
            Fate::Drained(_) => pod.disruption = self.condition("EvictionByEvictionAPI"),
            Fate::EvictedByKubelet(_) => {
                let event = EventView {
                    about: pod.meta.uid.clone(),
                    reason: "Evicted".into(),
                    first: self.stamp(),
                    ..EventView::default()
                };
                self.changes.push((self.now, Observation::Warning(event)));
            }
            Fate::JobDeleted(_) if is_in_foreground => {
                self.job.meta.deleted = Some(self.stamp());
                self.save_job(Observation::Job);
            }
            Fate::JobDeleted(_) => {
                self.save_job(Observation::JobDeleted);
                self.job.meta.deleted = Some(self.stamp());
            }
            Fate::DeadlinePasses(_) => {
                self.job.failing = self.condition("DeadlineExceeded");
                self.save_job(Observation::Job);
            }
            _ => {}
        }
        if matches!(fate, Fate::Drained(_) | Fate::JobDeleted(_) | Fate::DeadlinePasses(_)) {
            pod.meta.deleted = Some(self.stamp());
            self.save_pod(pod, Observation::Pod);
        }
        (code, if fate == Fate::RunsOutOfMemory { "OOMKilled" } else { "Error" })
    }

    fn count(&mut self, code: i32) {
        *if code == 0 { &mut self.job.succeeded } else { &mut self.job.failed } += 1;
        if self.job.failing.is_some() {
            self.job.failure = self.condition("DeadlineExceeded");
        } else if code == 0 {
            self.job.complete = self.condition("CompletionsReached");
        } else if self.job.failed > self.job.retries {
            self.job.failure = self.condition("BackoffLimitExceeded");
            self.job.failing = self.job.failure.clone();
        }
        self.save_job(Observation::Job);
    }

    /// `ttlSecondsAfterFinished` runs out.
    fn expire(&mut self, random: &mut Rng) {
        self.pass(random, 1..1500);
        self.job.meta.deleted = Some(self.stamp());
        self.save_job(Observation::Job);
        for mut pod in self.pods_at(self.changes.len()) {
            pod.meta.deleted = Some(self.stamp());
            self.save_pod(&mut pod, Observation::PodDeleted);
        }
        self.save_job(Observation::JobDeleted);
    }

    pub fn pods_at(&self, version: usize) -> Vec<PodView> {
        let mut pods: Vec<PodView> = Vec::new();
        for (_, change) in &self.changes[..version] {
            if let Observation::Pod(pod) | Observation::PodDeleted(pod) = change {
                pods.retain(|known| known.meta.uid != pod.meta.uid);
                pods.extend(matches!(change, Observation::Pod(_)).then(|| pod.clone()));
            }
        }
        pods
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
