//! One log, read with the real cursor from a node that fails, denies and removes it, by a reader whose news is late.

use fastrand::Rng;
use jiff::{SignedDuration, Timestamp};
use std::time::Duration;
use towline_core::cursor::{Cursor, Delivery, Next, Position};
use towline_core::lifecycle::failure::Failure;
use towline_core::lifecycle::log_reading::{Circumstances, LogReading, Outcome, Step, out_of_reach};
use towline_core::tracker::{JobRef, Observation, Run, Tracker};
use towline_core::view::{ContainerState, ContainerView, Meta, PodView};

const START: Timestamp = Timestamp::constant(1_800_000_000, 0);
const PATIENCE: Duration = Duration::from_secs(40);
/// Times are in milliseconds from the container's start.
const LINE_INTERVAL: u64 = 200;

fn at(time: u64) -> Timestamp {
    START + SignedDuration::from_millis(time as i64)
}

fn running() -> Run {
    let mut tracker = Tracker::new(JobRef { uid: "job".into(), ..JobRef::default() }, &Default::default());
    let meta = Meta { uid: "pod".into(), owner: Some("job".into()), ..Meta::default() };
    let container = ContainerView { state: ContainerState::Running { since: START }, ..ContainerView::default() };
    tracker.observe(Observation::Pods(vec![PodView { meta, containers: vec![container], ..PodView::default() }], None));
    tracker.runs().next().unwrap()
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Fate {
    Stays,
    LogRemoved(u64),
    PodDeleted(u64),
    Forbidden,
}

struct Node {
    now: u64,
    lines: u64,
    fate: Fate,
    watch_lag: u64,
    /// Out of 10.
    fault_rate: u8,
    /// How often it will yet deny a log that it has.
    false_denials: u32,
    denial: &'static str,
    can_follow: bool,
    /// Whether the last stream was ended in good form before its container, as by a balancer.
    ended_early: bool,
}

impl Node {
    fn new(random: &mut Rng) -> Self {
        let lines = random.u64(..30);
        let removal = lines * LINE_INTERVAL + random.u64(1..3000);
        let is_restarting = random.u8(..5) == 0;
        Self {
            now: random.u64(..3000),
            lines,
            fate: match random.u8(..8) {
                0 | 1 => Fate::LogRemoved(removal),
                2 | 3 => Fate::PodDeleted(removal),
                4 => Fate::Forbidden,
                _ => Fate::Stays,
            },
            watch_lag: random.u64(..2000),
            fault_rate: random.u8(..7),
            false_denials: if is_restarting { random.u32(..30) } else { random.u32(..3) },
            denial: if is_restarting {
                "the server could not find the requested resource"
            } else {
                "it is not available"
            },
            can_follow: random.u8(..8) > 0,
            ended_early: false,
        }
    }

    fn written(&self) -> u64 {
        self.lines.min(self.now / LINE_INTERVAL)
    }

    /// The run as the watch shows it.
    fn run(&self, mut run: Run) -> Run {
        run.is_over = self.now >= self.lines * LINE_INTERVAL + self.watch_lag;
        run.is_gone = matches!(self.fate, Fate::PodDeleted(time) if self.now >= time + self.watch_lag);
        run
    }

    fn refusal(&mut self, random: &mut Rng) -> Option<Outcome> {
        match self.fate {
            _ if random.u8(..20) < self.fault_rate => Some(Outcome::Failed(Failure::status(503, "try again"))),
            Fate::Forbidden => Some(Outcome::Failed(Failure::status(403, "pods \"pod\" is forbidden"))),
            Fate::LogRemoved(time) | Fate::PodDeleted(time) if self.now >= time => {
                Some(Outcome::Denied("it is gone".into()))
            }
            _ if self.false_denials > 0 => {
                self.false_denials -= 1;
                Some(Outcome::Denied(self.denial.into()))
            }
            _ => None,
        }
    }

    fn stream(&mut self, random: &mut Rng, cursor: &mut Cursor, follows: bool) -> Result<bool, Failure> {
        if follows && !self.can_follow {
            cursor.feed(b"failed to create fsnotify watcher: too many open files", at(self.now));
            return Ok(true);
        }
        self.ended_early = false;
        let last = if follows { self.lines } else { self.written() };
        for line in 1..=last {
            let is_awaited = line > self.written();
            if random.u8(..100) < self.fault_rate {
                self.ended_early = is_awaited && random.bool();
                return if self.ended_early { Ok(true) } else { Err(Failure::broken("the connection broke")) };
            }
            self.now = self.now.max(line * LINE_INTERVAL);
            let wire = format!("{:.9} {line}\n", at(line * LINE_INTERVAL));
            if cursor.feed(wire.as_bytes(), at(self.now)) != Next::Continue {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

/// Drives the reading as the real reader does.
fn read(random: &mut Rng, node: &mut Node, cursor: &mut Cursor, to_end: bool) -> Result<(), Failure> {
    let mut reading = LogReading::new(to_end, PATIENCE);
    let start = node.now;
    let mut run = running();
    for _ in 0..1000 {
        run = node.run(run);
        if let Some(cause) = out_of_reach(&run) {
            reading.abandon(cursor, &run, cause, at(node.now));
            return Ok(());
        }
        let follows = reading.should_follow(&run);
        assert_eq!(reading.open(cursor, &run, at(node.now)), None, "a short log is read whole");
        node.now += random.u64(1..50);
        let outcome = node.refusal(random).unwrap_or_else(|| {
            let streamed = node.stream(random, cursor, follows);
            reading.close(cursor, &run, streamed, at(node.now))
        });
        let elapsed = Duration::from_millis(node.now - start);
        match reading.step(outcome, &run, Circumstances { followed: follows, elapsed, crowding: 1 }) {
            Step::Reconnect => {}
            Step::AwaitChange(at_most) => node.now += random.u64(1..=at_most.as_millis() as u64),
            Step::BackOff(_) => node.now += random.u64(100..1000),
            Step::Done => return Ok(()),
            Step::Fail(failure) => return Err(failure),
            Step::Abandon(cause) => {
                reading.abandon(cursor, &run, cause, at(node.now));
                return Ok(());
            }
        }
    }
    panic!("it does not end");
}

pub fn case(random: &mut Rng) {
    let mut node = Node::new(random);
    let to_end = random.u8(..4) > 0;
    let wanted = if to_end { node.lines } else { node.written() };
    let source = running().source;
    let mut cursor = Cursor::new(source.clone(), START, Position::default());
    let ending = read(random, &mut node, &mut cursor, to_end);
    let mut lines = 0;
    let mut has_gap = false;
    for delivery in cursor.take() {
        match delivery {
            Delivery::Gap(_) => has_gap = true,
            Delivery::Lines(records) => {
                for line in records.lines(&source) {
                    lines += 1;
                    assert_eq!(line.bytes, format!("{lines}\n").as_bytes(), "a line was lost or repeated");
                }
            }
        }
    }
    match (ending, node.fate) {
        (Err(failure), Fate::Forbidden) if to_end => assert_eq!(failure.code(), Some(403)),
        (Err(failure), _) => assert!(!to_end, "a followed log was given up: {failure}"),
        (Ok(()), Fate::Forbidden) => panic!("a log that may not be read passed for an empty one"),
        (Ok(()), Fate::Stays) => assert!(lines >= wanted && !has_gap, "a log that stayed was not read in full"),
        // A stream that ends in good form looks like its container's end, and nothing is left to compare it with.
        (Ok(()), _) => assert!(lines >= wanted || has_gap || node.ended_early, "lines are missing with no gap"),
    }
}
