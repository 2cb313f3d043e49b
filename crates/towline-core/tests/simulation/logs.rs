//! One container's log, read over connections that are cut, replayed and outlived.

use fastrand::Rng;
use jiff::Timestamp;
use std::collections::VecDeque;
use towline_core::cursor::{Close, Cursor, Delivery, Next, Position};
use towline_core::output::Source;

const START: i64 = 1_800_000_000_000_000_000;
const MILLISECOND: i64 = 1_000_000;

type Line = (Timestamp, Vec<u8>);

fn at(nanoseconds: i64) -> Timestamp {
    Timestamp::from_nanosecond(nanoseconds.into()).unwrap()
}

fn script(random: &mut Rng) -> Vec<Line> {
    let length = if random.u8(..40) == 0 { random.usize(550..900) } else { random.usize(..40) };
    let (has_equal, has_backward, has_steps) = (random.bool(), random.bool(), random.u8(..4) == 0);
    let texts: [&[u8]; 6] = [b"same\n", b"same\n", b"\n", b"\xff\r \n", b"2031-01-01T00:00:00Z x\n", b"other\n"];
    let mut clock = START;
    let mut lines: Vec<Line> = Vec::new();
    for _ in 0..length {
        clock += random.i64(MILLISECOND..20 * MILLISECOND);
        let time = match (random.u8(..20), lines.last()) {
            (0..8, Some((previous, _))) if has_equal => *previous,
            (8..12, _) if has_backward => at(clock - random.i64(1..60 * MILLISECOND)),
            (12, _) if has_steps => {
                clock += random.i64(-3000 * MILLISECOND..3000 * MILLISECOND);
                at(clock)
            }
            _ => at(clock),
        };
        lines.push((time, texts[random.usize(..texts.len())].to_vec()));
    }
    if let Some((_, text)) = lines.last_mut()
        && random.u8(..4) == 0
    {
        *text = b"no newline".to_vec();
    }
    lines
}

struct Node {
    lines: Vec<Line>,
    written: usize,
    /// Where the current file starts.
    file: usize,
    rotates: bool,
    /// The file that was last replayed; each is, at most once.
    replayed: Option<usize>,
}

impl Node {
    fn has_ended(&self) -> bool {
        self.written == self.lines.len()
    }

    fn work(&mut self, random: &mut Rng, may_rotate: bool) {
        self.written = (self.written + random.usize(..=1 + self.lines.len() / 10)).min(self.lines.len());
        // Lines that a runtime stamps together, it also writes together.
        let splits_a_stamp = self.written > 0
            && self.lines.get(self.written).is_some_and(|next| next.0 == self.lines[self.written - 1].0);
        if self.rotates && may_rotate && !splits_a_stamp && !self.has_ended() && random.u8(..8) == 0 {
            self.file = self.written;
        }
    }

    fn wire(&self, line: usize) -> Vec<u8> {
        [format!("{:.9} ", self.lines[line].0).as_bytes(), &self.lines[line].1].concat()
    }
}

/// What a journal holds: output with its gaps, and the position that covers them.
#[derive(Default)]
struct Stored {
    /// Split at each gap.
    stretches: Vec<Vec<Line>>,
    position: Position,
}

impl Stored {
    fn commit(&mut self, cursor: &mut Cursor) {
        for delivery in cursor.take() {
            match delivery {
                Delivery::Gap(_) => self.stretches.push(Vec::new()),
                Delivery::Lines(records) => {
                    let source = Source::default();
                    self.stretches
                        .last_mut()
                        .unwrap()
                        .extend(records.lines(&source).map(|line| (line.time(), line.bytes.to_vec())));
                }
            }
        }
        self.position = serde_json::from_value(serde_json::json!(cursor.position())).unwrap();
    }
}

pub fn case(random: &mut Rng) {
    let mut node = Node { lines: script(random), written: 0, file: 0, rotates: random.bool(), replayed: None };
    let mut stored = Stored { stretches: vec![Vec::new()], ..Stored::default() };
    let resume = |stored: &Stored| Cursor::new(Source::default(), at(START), stored.position.clone());
    let mut cursor = resume(&stored);
    for connection in 0.. {
        assert!(connection < 5000, "it makes no progress");
        // A rotation before anything was read leaves no trace; the guarantees say so.
        node.work(random, stored.position.lines > 0);
        let is_last = node.has_ended();
        let how = connect(random, &mut node, &mut cursor, &mut stored, is_last);
        let next = cursor.close(how, at(START));
        if random.u8(..6) == 0 {
            cursor = resume(&stored);
            continue;
        }
        stored.commit(&mut cursor);
        assert_eq!(stored.position.done, how == Close::Complete && next == Next::Continue);
        if stored.position.done {
            break;
        }
    }
    check(&node, &stored.stretches);
}

fn connect(random: &mut Rng, node: &mut Node, cursor: &mut Cursor, stored: &mut Stored, is_last: bool) -> Close {
    let tail = cursor.open(at(START)).map_or(usize::MAX, |lines| lines as usize);
    let mut next_line = node.file.max(node.written.saturating_sub(tail));
    let mut in_flight = VecDeque::new();
    let mut bytes_until_cut = if random.u8(..3) > 0 { random.usize(..60 * (node.lines.len() + 1)) } else { usize::MAX };
    if random.u8(..20) == 0 {
        cursor.feed(b"unable to retrieve container logs for containerd://1f", at(START));
        return if is_last { Close::Complete } else { Close::Ended };
    }
    loop {
        in_flight.extend((next_line..node.written).flat_map(|line| node.wire(line)));
        next_line = node.written;
        while !in_flight.is_empty() {
            let length = random.usize(1..200).min(in_flight.len()).min(bytes_until_cut);
            bytes_until_cut -= length;
            let next = cursor.feed(&in_flight.drain(..length).collect::<Vec<_>>(), at(START));
            if random.bool() {
                stored.commit(cursor);
            }
            if next != Next::Continue {
                return Close::Cut;
            }
            if bytes_until_cut == 0 {
                // A balancer may end a live stream in good form, and in mid-line.
                return if is_last || random.bool() { Close::Cut } else { Close::Ended };
            }
        }
        if node.has_ended() {
            return if is_last { Close::Complete } else { Close::Ended };
        }
        // The kubelet may open the file again and replay it. Lines with the stamp of the latest
        // cannot be told from new ones; the guarantees say so.
        let file = &node.lines[node.file..node.written];
        let is_telling = file.first().is_some_and(|first| {
            let is_alone = |stamp| node.lines.iter().filter(|line| line.0 == stamp).count() == 1;
            is_alone(first.0)
                && (file.iter().any(|line| line.0 > first.0) || node.lines.iter().all(|line| is_alone(line.0)))
        });
        let replays = is_telling && random.u8(..5) == 0 && node.replayed != Some(node.file);
        if replays {
            node.replayed = Some(node.file);
        }
        let before = node.file;
        node.work(random, stored.position.lines > 0 && !replays);
        next_line = if replays { before } else { next_line };
    }
}

fn check(node: &Node, stretches: &[Vec<Line>]) {
    if std::env::var_os("TOWLINE_SIMULATION_SEED").is_some() {
        let brief = |lines: &[Line]| {
            lines
                .iter()
                .map(|(time, text)| ((time.as_nanosecond() as i64 - START) / MILLISECOND, text[0] as char))
                .collect::<Vec<_>>()
        };
        println!("written, last file from {}: {:?}", node.file, brief(&node.lines));
        for stretch in stretches {
            println!("read: {:?}", brief(stretch));
        }
    }
    assert!(node.file > 0 || stretches.len() == 1, "a gap was reported in a log that never rotated");
    let (first, later) = stretches.split_first().unwrap();
    assert!(node.lines.starts_with(first), "the output does not start as the input does");
    let mut rest = &node.lines[first.len()..];
    let Some((last, middle)) = later.split_last() else {
        return assert!(rest.is_empty(), "lines are missing with no gap");
    };
    for stretch in middle {
        let start = (0..=rest.len())
            .find(|start| rest[*start..].starts_with(stretch))
            .expect("lines were repeated, or lost with no gap");
        rest = &rest[start + stretch.len()..];
    }
    assert!(rest.ends_with(last), "the output does not end as the input does");
}
