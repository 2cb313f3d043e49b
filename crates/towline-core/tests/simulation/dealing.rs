//! A client deals tasks while connections are cut, workers are evicted, and the client itself is killed.

use crate::worker::{Connection, Run, Worker};
use fastrand::Rng;
use jiff::Timestamp;
use std::collections::{HashMap, HashSet};
use towline_core::dealing::{Change, Dealing, Rules, RunningAttempt, Step, WorkerId};
use towline_core::status::{JobStatus, Reason, State, Verdict};
use towline_core::syntax::indexes;

/// In how many of 10,000 steps each fault comes.
#[derive(Clone, Copy, Default)]
struct Faults {
    cut: u32,
    eviction: u32,
    kill: u32,
    cancel: u32,
    /// Of the kills, the share that damages one stored frame.
    damage: f32,
}

struct World<'a> {
    random: &'a mut Rng,
    rules: Rules,
    faults: Faults,
    failure_rate: f32,
    clock: i64,
    workers: Vec<Worker>,
    by_id: HashMap<WorkerId, usize>,
    runs: Vec<Run>,
    runs_of: HashMap<u32, Vec<usize>>,
    /// The journal: each frame's changes as JSON, and the runs whose lines it has.
    frames: Vec<(String, Vec<usize>)>,
    is_damaged: bool,
    dealing: Dealing,
    to_fetch: Vec<RunningAttempt>,
}

impl<'a> World<'a> {
    fn new(random: &'a mut Rng, workers: u32, tasks: u32, faults: Faults) -> Self {
        let rules = Rules {
            indexes: Some(format!("5-{}:2", 3 + 2 * tasks)),
            workers,
            slots: random.u32(1..4),
            at_once: (workers < 100 && random.u8(..4) == 0).then(|| random.u32(1..6)),
            retries: random.u32(0..3),
            survives_disruptions: random.bool(),
            fails_fast: workers < 100 && random.u8(..8) == 0,
            fetches: random.u8(..3) == 0,
            ..Rules::default()
        };
        Self {
            dealing: Dealing::resume("job", rules.clone(), [], Timestamp::UNIX_EPOCH),
            failure_rate: [0.0, 0.1, 0.5][random.usize(..3)],
            workers: (0..workers as usize).map(Worker::new).collect(),
            random,
            rules,
            faults,
            clock: 0,
            by_id: HashMap::new(),
            runs: Vec::new(),
            runs_of: HashMap::new(),
            frames: Vec::new(),
            is_damaged: false,
            to_fetch: Vec::new(),
        }
    }

    fn now(&self) -> Timestamp {
        Timestamp::from_millisecond(self.clock).unwrap()
    }

    fn happens(&mut self, rate: u32) -> bool {
        self.random.u32(..10_000) < rate
    }

    fn stored(&self) -> impl Iterator<Item = Change> {
        self.frames.iter().flat_map(|(changes, _)| serde_json::from_str::<Vec<Change>>(changes).unwrap())
    }

    fn restart_client(&mut self) {
        if self.random.f32() < self.faults.damage && self.frames.len() > 1 {
            self.frames.remove(self.random.usize(..self.frames.len() - 1));
            self.is_damaged = true;
        }
        self.clock += 1000;
        self.dealing = Dealing::resume("job", self.rules.clone(), self.stored(), self.now());
        self.to_fetch.clear();
        for worker in &mut self.workers {
            (worker.connection, worker.is_known_gone) = (None, false);
        }
        // A worker whose joining was lost is known by no pod.
        self.dealing.pod_ended("", &Verdict::plain(State::Lost), false, self.now());
    }

    /// What the client does about one worker.
    fn attend(&mut self, number: usize) {
        let now = self.now();
        let worker = &mut self.workers[number];
        match &mut worker.connection {
            None if worker.is_gone && worker.is_known_gone => {}
            None if worker.is_gone => {
                worker.is_known_gone = true;
                self.dealing.pod_ended(
                    &worker.pod.uid,
                    &Verdict::failed(Reason::Evicted, "it was evicted"),
                    false,
                    now,
                );
            }
            None => {
                let stored = self.dealing.worker_in(&worker.pod.uid).map_or(0, |(_, position)| position as usize);
                let position = stored.max(worker.forgotten);
                let id = self.dealing.opened(worker.pod.clone(), position as u64, now);
                self.dealing.set_ready(id, true);
                self.by_id.insert(id, number);
                worker.connection = Some(Connection { worker: id, orders: Default::default(), position });
            }
            Some(connection) if connection.position < worker.events.len() => {
                let end = self.random.usize(connection.position + 1..=worker.events.len());
                let events = worker.events[std::mem::replace(&mut connection.position, end)..end].to_vec();
                self.dealing.take_events(connection.worker, events, end as u64, now);
            }
            Some(_) => {}
        }
    }

    fn fetch_one(&mut self) {
        let Some(attempt) = self.to_fetch.pop() else { return };
        let worker = &self.workers[self.by_id[&attempt.worker]];
        if !worker.is_gone && self.dealing.running().any(|running| running.ticket == attempt.ticket) {
            let is_kept = worker.kept.contains(&attempt.ticket);
            assert!(is_kept || self.is_damaged, "outputs were dropped before they were fetched");
            self.dealing.fetched(attempt.ticket, (!is_kept).then(|| "they are gone".to_owned()));
        }
    }

    /// The client may be killed before it has stored a step, or before it has carried that out.
    fn act(&mut self) {
        self.dealing.deal(self.now());
        let Step { changes, output, orders, to_fetch, gaps, .. } = self.dealing.take_step();
        assert!(gaps.is_empty() || self.is_damaged);
        if self.happens(self.faults.kill) {
            return self.restart_client();
        }
        if !changes.is_empty() {
            let lines = output.iter().flat_map(|output| output.lines()).map(|line| {
                let run: usize = line.text().parse().unwrap();
                assert_eq!(line.source.index, Some(self.runs[run].task), "a line is under another task's index");
                run
            });
            self.frames.push((serde_json::to_string(&changes).unwrap(), lines.collect()));
        }
        if self.happens(self.faults.kill) {
            return self.restart_client();
        }
        self.to_fetch.extend(to_fetch);
        for (id, order) in orders {
            let connection = self.by_id.get(&id).and_then(|number| self.workers[*number].connection.as_mut());
            connection.into_iter().filter(|it| it.worker == id).for_each(|it| it.orders.push_back(order.clone()));
        }
    }

    fn obey(&mut self, number: usize) {
        let Some(task) = self.workers[number].obey(&mut self.runs) else { return };
        let earlier = self.runs_of.entry(task).or_default();
        if !self.is_damaged {
            assert!(self.workers[number].load() <= self.rules.slots as usize);
            let at_once = self.rules.at_once.map(|_| self.workers.iter().map(Worker::load).sum::<usize>() as u32);
            assert!(at_once <= self.rules.at_once);
            assert!(earlier.iter().all(|run| self.runs[*run].is_over), "task {task} runs twice at once");
        }
        earlier.push(self.runs.len() - 1);
    }

    fn step(&mut self) {
        self.clock += 1;
        let number = self.random.usize(..self.workers.len());
        if self.happens(self.faults.cut) {
            self.workers[number].connection = None;
        }
        if self.happens(self.faults.eviction) && !self.workers[number].is_gone && self.workers.len() < 2000 {
            self.workers[number].evict(&mut self.runs);
            self.workers.push(Worker::new(self.workers.len()));
        }
        if self.happens(self.faults.cancel) {
            self.dealing.stop(Verdict::cancelled());
        }
        for _ in 0..self.random.u8(..4) {
            self.obey(number);
        }
        if self.random.bool() {
            let code = u8::from(self.random.f32() < self.failure_rate) * 7;
            self.workers[number].end_one(self.random, code, self.rules.fetches, &mut self.runs);
        }
        self.attend(number);
        if self.random.bool() {
            self.fetch_one();
        }
        self.act();
    }

    fn run(&mut self) -> JobStatus {
        while !self.dealing.is_done() {
            assert!(self.clock < 100_000_000, "the job does not end");
            self.step();
        }
        let status = self.dealing.final_report(JobStatus::default(), self.now()).status;
        let replayed = Dealing::resume("job", self.rules.clone(), self.stored(), self.now());
        let replayed = replayed.final_report(JobStatus::default(), self.now()).status;
        assert!(replayed == status || self.is_damaged, "the store tells another story");
        status
    }

    fn runs_of(&self, task: u32) -> Vec<&Run> {
        self.runs_of.get(&task).into_iter().flatten().map(|run| &self.runs[*run]).collect()
    }

    /// Each task is in exactly one of the three lists. Gives those that succeeded, and the others that finished.
    fn partition(&self, status: &JobStatus) -> (Vec<u32>, HashSet<u32>) {
        let mut tasks = indexes::parse(self.rules.indexes.as_ref().unwrap()).unwrap();
        let unfinished: HashSet<_> =
            indexes::parse(&status.unfinished_indexes).unwrap_or_default().into_iter().collect();
        let failed: HashSet<_> = status.failed_indexes.iter().copied().collect();
        assert!(failed.is_disjoint(&unfinished));
        tasks.retain(|task| !failed.contains(task) && !unfinished.contains(task));
        let counts = status.tasks.unwrap();
        assert_eq!((counts.succeeded as usize, counts.failed as usize, counts.running), (tasks.len(), failed.len(), 0));
        assert_eq!(status.state == State::Succeeded, failed.is_empty() && unfinished.is_empty());
        assert!(unfinished.is_empty() || self.rules.fails_fast || status.state == State::Cancelled);
        (tasks, failed)
    }

    fn check(&self, status: &JobStatus) {
        let (succeeded, failed) = self.partition(status);
        let mut outcomes: HashMap<u64, u32> = HashMap::new();
        for change in
            self.stored().map(|change| serde_json::json!(change)).filter(|change| change["ended"][4] == "none")
        {
            *outcomes.entry(change["ended"][1].as_u64().unwrap()).or_default() += 1;
        }
        assert!(outcomes.len() == succeeded.len() + failed.len() && outcomes.values().all(|count| *count == 1));
        let most_runs = self.rules.retries as usize + 1;
        for task in succeeded.iter().chain(&failed) {
            let runs = self.runs_of(*task);
            let counted = runs.iter().filter(|run| !(run.is_lost && self.rules.survives_disruptions));
            assert!(counted.count() <= most_runs, "task {task} ran more often than its options allow");
            let earlier = &runs[..runs.len().saturating_sub(1)];
            assert!(earlier.iter().all(|run| run.code != Some(0) || run.is_lost), "task {task} ran after its success");
            let is_success = runs.last().is_some_and(|run| run.code == Some(0));
            if !failed.contains(task) {
                assert!(is_success, "task {task} did not succeed");
            } else if self.workers.iter().all(|worker| !worker.is_gone) {
                assert!(runs.len() == most_runs && !is_success, "task {task} did not fail");
            }
        }
        let lines: Vec<_> = self.frames.iter().flat_map(|(_, lines)| lines).collect();
        let distinct: HashSet<_> = lines.iter().map(|run| **run).collect();
        assert_eq!(lines.len(), distinct.len(), "a line was stored twice");
        assert!((0..self.runs.len()).all(|run| distinct.contains(&run) || self.runs[run].is_lost), "a line was lost");
    }
}

fn any_faults(random: &mut Rng) -> Faults {
    let mut rate = |most| if random.bool() { random.u32(1..most) } else { 0 };
    Faults { cut: rate(1000), eviction: rate(300), kill: rate(100), cancel: rate(5), damage: 0.0 }
}

pub fn case(random: &mut Rng) {
    let (workers, tasks, faults) = (random.u32(1..6), random.u32(1..40), any_faults(random));
    let mut world = World::new(random, workers, tasks, faults);
    let status = world.run();
    world.check(&status);
}

pub fn large_case(random: &mut Rng) {
    let faults = Faults { cut: 200, eviction: 100, kill: 1, ..Faults::default() };
    let mut world = World::new(random, 1000, 2500, faults);
    let status = world.run();
    world.check(&status);
    assert!(world.workers.iter().filter(|worker| worker.is_gone).count() > 20);
}

pub fn damaged_case(random: &mut Rng) {
    let (workers, tasks) = (random.u32(1..6), random.u32(1..40));
    let mut world =
        World::new(random, workers, tasks, Faults { cut: 100, kill: 100, damage: 0.3, ..Faults::default() });
    let status = world.run();
    for task in world.partition(&status).0 {
        assert!(world.runs_of(task).iter().any(|run| run.code == Some(0)), "task {task} did not succeed");
    }
}
