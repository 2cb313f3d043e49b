//! An indexed Job whose pods run side by side, followed as any other Job is.

use crate::cluster::Timeline;
use crate::follower::{Recheck, follow};
use fastrand::Rng;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use towline_core::status::State;
use towline_core::syntax::indexes;
use towline_core::tracker::{JobRef, Observation, Tracker};
use towline_core::view::{ContainerState, Ending, Indexed, JobView, Phase, PodView};

/// The controllers and kubelets at work on one array. Tasks go by their positions, as in Kubernetes.
struct Array {
    timeline: Timeline,
    /// The index of the task at each position.
    indexes: Vec<u32>,
    waiting: VecDeque<u32>,
    active: Vec<(u32, PodView)>,
    /// Pods that have ended, before and after the Job has counted them.
    uncounted: Vec<(u32, PodView)>,
    counted: Vec<PodView>,
    failures: Vec<u32>,
    listed_complete: BTreeSet<u32>,
    listed_failed: BTreeSet<u32>,
    /// The indexes of the tasks that did all their work.
    truly_succeeded: BTreeSet<u32>,
    pods_made: usize,
    /// How many pods in a hundred go wrong.
    trouble: u8,
}

impl Array {
    fn new(random: &mut Rng, size: u32) -> Self {
        let has_own_indexes = random.bool();
        let mut indexes = Vec::new();
        let mut next = 0;
        for _ in 0..size {
            next += if has_own_indexes { random.u32(..3) } else { 0 };
            indexes.push(next);
            next += 1;
        }
        let indexed = Indexed {
            indexes: has_own_indexes.then(|| indexes::write(&indexes)),
            counts_retries: random.bool(),
            ..Indexed::default()
        };
        let job = JobView {
            completions: size,
            parallelism: random.u32(1..6),
            retries: random.u32(..3),
            has_failure_rules: indexed.counts_retries,
            indexed: Some(Box::new(indexed)),
            ..JobView::default()
        };
        Self {
            timeline: Timeline::new(job),
            indexes,
            waiting: (0..size).collect(),
            active: Vec::new(),
            uncounted: Vec::new(),
            counted: Vec::new(),
            failures: vec![0; size as usize],
            listed_complete: BTreeSet::new(),
            listed_failed: BTreeSet::new(),
            truly_succeeded: BTreeSet::new(),
            pods_made: 0,
            trouble: [0, 10, 50][random.usize(..3)],
        }
    }

    fn run(&mut self, random: &mut Rng) {
        let is_deleted_after = if random.u8(..5) == 0 { random.usize(1..=self.indexes.len()) } else { usize::MAX };
        while !self.waiting.is_empty() || !self.active.is_empty() || !self.uncounted.is_empty() {
            self.timeline.pass(random, 1..700);
            match random.u8(..10) {
                0..3 => self.create_pod(),
                3..8 if !self.active.is_empty() => self.advance_pod(random),
                8 if !self.uncounted.is_empty() => self.count_pods(),
                9 if !self.counted.is_empty() && random.u8(..4) == 0 => {
                    let mut pod = self.counted.swap_remove(random.usize(..self.counted.len()));
                    self.timeline.save_pod(&mut pod, Observation::PodDeleted);
                }
                _ => {}
            }
            if self.pods_made >= is_deleted_after && !self.is_stopping() {
                self.timeline.job.meta.deleted = Some(self.timeline.stamp());
                self.stop();
            }
        }
        self.conclude();
    }

    fn is_stopping(&self) -> bool {
        self.timeline.job.meta.deleted.is_some() || self.timeline.job.failing.is_some()
    }

    fn create_pod(&mut self) {
        if self.active.len() >= self.timeline.job.parallelism as usize {
            return;
        }
        let Some(position) = self.waiting.pop_front() else { return };
        let mut pod = self.timeline.new_pod(self.pods_made);
        self.pods_made += 1;
        pod.index = Some(self.indexes[position as usize]);
        self.timeline.save_pod(&mut pod, Observation::Pod);
        self.active.push((position, pod));
    }

    fn advance_pod(&mut self, random: &mut Rng) {
        let (position, mut pod) = self.active.swap_remove(random.usize(..self.active.len()));
        let has_trouble = random.u8(..100) < self.trouble;
        let on_term = if random.bool() { 0 } else { 143 };
        let exit_code = match (pod.phase, random.u8(..4)) {
            (Phase::Pending, _) => {
                pod.phase = Phase::Running;
                pod.containers[0].state = ContainerState::Running { since: self.timeline.stamp() };
                None
            }
            _ if pod.meta.deleted.is_some() => Some(on_term),
            _ if !has_trouble => {
                self.truly_succeeded.insert(self.indexes[position as usize]);
                Some(0)
            }
            (_, 0) => {
                pod.disruption = self.timeline.condition("EvictionByEvictionAPI");
                pod.meta.deleted = Some(self.timeline.stamp());
                None
            }
            (_, 1) => {
                self.timeline.warn_of_eviction(&pod);
                Some(on_term)
            }
            _ => Some(random.i32(1..100)),
        };
        if let Some(code) = exit_code {
            let finished = Some(self.timeline.stamp());
            let ending = Ending { code, started: pod.started(), finished, ..Ending::default() };
            pod.containers[0].state = ContainerState::Ended(ending);
            pod.phase = if code == 0 { Phase::Succeeded } else { Phase::Failed };
        }
        self.timeline.save_pod(&mut pod, Observation::Pod);
        let pods = if pod.is_terminal() { &mut self.uncounted } else { &mut self.active };
        pods.push((position, pod));
    }

    fn count_pods(&mut self) {
        let was_stopping = self.is_stopping();
        let job = &mut self.timeline.job;
        let indexed = job.indexed.as_mut().unwrap();
        for (position, pod) in self.uncounted.drain(..) {
            if pod.phase == Phase::Succeeded {
                job.succeeded += 1;
                self.listed_complete.insert(position);
            } else {
                job.failed += 1;
                self.failures[position as usize] += 1;
                if indexed.counts_retries && self.failures[position as usize] > job.retries {
                    self.listed_failed.insert(position);
                } else if !was_stopping {
                    self.waiting.push_back(position);
                }
            }
            self.counted.push(pod);
        }
        let write = |positions: &BTreeSet<u32>| indexes::write(&positions.iter().copied().collect::<Vec<_>>());
        indexed.completed = write(&self.listed_complete);
        indexed.failed = write(&self.listed_failed);
        if !was_stopping && !indexed.counts_retries && job.failed > job.retries {
            self.timeline.job.failing = self.timeline.condition("BackoffLimitExceeded");
            self.stop();
        } else {
            self.timeline.save_job(Observation::Job);
        }
    }

    fn stop(&mut self) {
        self.timeline.save_job(Observation::Job);
        self.waiting.clear();
        for (_, pod) in &mut self.active {
            pod.meta.deleted.get_or_insert(self.timeline.stamp());
            self.timeline.save_pod(pod, Observation::Pod);
        }
    }

    fn conclude(&mut self) {
        let timeline = &mut self.timeline;
        if timeline.job.meta.deleted.is_some() {
            for pod in &mut self.counted {
                timeline.save_pod(pod, Observation::PodDeleted);
            }
            timeline.save_job(Observation::JobDeleted);
            return;
        }
        if !self.listed_failed.is_empty() {
            timeline.job.failing = timeline.condition("FailedIndexes");
        }
        match timeline.job.failing.clone() {
            Some(failing) => timeline.job.failure = Some(failing),
            None => timeline.job.complete = timeline.condition("CompletionsReached"),
        }
        timeline.save_job(Observation::Job);
    }
}

pub fn case(random: &mut Rng) {
    // A few are larger than the 100 attempts that an interim report lists.
    let is_large = random.u8(..100) == 0;
    let size = if is_large { random.u32(101..120) } else { random.u32(2..9) };
    let mut array = Array::new(random, size);
    array.run(random);
    let followed = follow(&array.timeline, if is_large { Recheck::Sometimes } else { Recheck::Always }, random);
    // A pod that is cut short, exits 0 and is removed, all unseen, leaves only a complete task.
    if followed.missed_a_deletion || array.timeline.job.meta.deleted.is_some() {
        return;
    }
    let result = followed.result;
    assert_eq!(result.tasks.unwrap().succeeded as usize, array.truly_succeeded.len(), "{result:#?}");
    assert!(result.failed_indexes.iter().all(|index| !array.truly_succeeded.contains(index)), "{result:#?}");
    let truth = if array.truly_succeeded.len() == array.indexes.len() { State::Succeeded } else { State::Failed };
    assert_eq!(result.state, truth, "{result:#?}");
}

/// Kubernetes counts a pod as failed if it is deleted between the end of its work and its last phase.
#[test]
fn a_task_listed_as_failed_after_its_retry_exited_zero_does_not_give_exit_code_zero() {
    let indexed = Indexed { completed: "1".into(), failed: "0".into(), counts_retries: true, ..Indexed::default() };
    let mut timeline =
        Timeline::new(JobView { completions: 2, indexed: Some(Box::new(indexed)), ..JobView::default() });
    timeline.job.failure = timeline.condition("FailedIndexes");
    let mut tracker = Tracker::new(JobRef { uid: "job".into(), ..JobRef::default() }, &BTreeMap::new());
    tracker.observe(Observation::Job(timeline.job.clone()));
    let failure = PodView { index: Some(0), phase: Phase::Failed, ..timeline.new_pod(0) };
    let retry = PodView { index: Some(0), phase: Phase::Succeeded, ..timeline.new_pod(1) };
    tracker.observe(Observation::Pods(vec![failure, retry], None));
    tracker.observe(Observation::EvictionsChecked(vec!["pod-1".into()]));
    let status = tracker.into_status(timeline.stamp()).unwrap();
    assert_eq!((status.state, status.exit_code), (State::Failed, Some(125)));
}
