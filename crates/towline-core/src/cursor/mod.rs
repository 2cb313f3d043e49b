//! Reads one container's log over any number of connections, giving each line once and in order.
//!
//! The cursor does no I/O. Its driver opens what [`Cursor::open`] asks for, feeds it the bytes,
//! and says how the connection ended.

pub mod framing;
mod position;
mod rotation;

pub use position::Position;

use crate::output::{Gap, Records, Source, nanoseconds_of, time_of};
use framing::{Framer, Piece};
use jiff::Timestamp;
use position::{CLOCK_STEP, Search, SearchResult, fingerprint};
use rotation::RotationDetector;
use std::collections::VecDeque;

/// Lines asked for beyond the position's span, when resuming from the log's end.
const TAIL_ALLOWANCE: u64 = 500;
/// Lines that must come before the anchor in such a stream.
const TAIL_LEAD: u64 = 32;
/// How many recent lines are remembered, to notice a replay in mid-stream.
const RECENT_LINES: usize = 1024;
/// containerd can drop what is still in the pipe when a container exits, which tears a burst in mid-line.
const BURST_LINES: u64 = 1000;
const BURST_SPACING: i64 = 50_000_000;
const LONGEST_NODE_ERROR: usize = 300;
const TRUNCATED: &str =
    "the log ends in mid-line after a burst, so the node's runtime may have dropped the rest as the container exited";
const ROTATED: &str = "the node rotated the log while it was not being read";

/// What a cursor delivers.
#[derive(Debug, PartialEq)]
pub enum Delivery {
    /// New lines.
    Lines(Records),
    /// A span in which lines may be missing.
    Gap(Gap),
}

/// What the driver should do about the connection.
#[derive(Debug, Clone, PartialEq, Default)]
pub enum Next {
    /// Go on; after a last read, stop.
    #[default]
    Continue,
    /// Drop it, and open another at once.
    Reopen,
    /// The node sent this error in place of the log.
    NodeError(String),
}

/// How a connection ended.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Close {
    /// It broke, or the driver dropped it.
    Cut,
    /// The server ended it, which proves nothing while the container may still write.
    Ended,
    /// The server ended it, and the container had ended before it was opened.
    Complete,
}

#[derive(Debug, Default)]
struct Connection {
    framer: Framer,
    search: Option<Search>,
    is_tail: bool,
    next: Next,
    rotation: RotationDetector,
    /// Whether the log was seen to be rotated and empty while this was open.
    saw_rotation: bool,
    expects_same_file: bool,
}

/// The reader of one container run's log.
#[derive(Debug)]
pub struct Cursor {
    source: Source,
    started: Timestamp,
    position: Position,
    /// Half of each fingerprint, since a false match costs only a new connection.
    recent: VecDeque<u32>,
    connection: Connection,
    deliveries: Vec<Delivery>,
    needs_whole_file: bool,
    shares_timestamps: bool,
    /// How many lines have come one upon another.
    burst_lines: u64,
    /// The line that came next and looked like the start of a replay.
    suspected_replay: Option<u64>,
    /// Whether more output than was delivered is known to exist.
    saw_more: bool,
    /// A last line with no newline, from a stream that ended well.
    unfinished: Option<(i64, Vec<u8>)>,
    /// Whether the last stream crossed a rotation and then ended well, so that it missed nothing.
    followed_into_empty_file: bool,
    /// How many lines the log must have, where that is known.
    lines_written: Option<u64>,
}

impl Cursor {
    /// A cursor at `position` in the log of a run that began at `started`.
    pub fn new(source: Source, started: Timestamp, position: Position) -> Self {
        Self {
            source,
            started,
            position,
            recent: VecDeque::new(),
            connection: Connection::default(),
            deliveries: Vec::new(),
            needs_whole_file: false,
            shares_timestamps: false,
            burst_lines: 0,
            suspected_replay: None,
            saw_more: false,
            unfinished: None,
            followed_into_empty_file: false,
            lines_written: None,
        }
    }

    /// Where it is. Store this together with the deliveries that were taken before.
    pub fn position(&self) -> &Position {
        &self.position
    }

    /// Takes what has been delivered since the last call.
    pub fn take(&mut self) -> Vec<Delivery> {
        std::mem::take(&mut self.deliveries)
    }

    /// Starts a connection, and says how many lines from the end to ask for; none means the whole file.
    pub fn open(&mut self, now: Timestamp) -> Option<u64> {
        let tail = self.position.span() + TAIL_ALLOWANCE;
        let is_tail = !self.needs_whole_file && self.position.lines > tail;
        let search = (self.position.lines > 0).then(|| Search::after(if is_tail { TAIL_LEAD } else { 0 }));
        self.connection = Connection {
            search,
            is_tail,
            rotation: RotationDetector::new(nanoseconds_of(now)),
            ..Connection::default()
        };
        is_tail.then_some(tail)
    }

    /// Says that, on this connection, a log without the position is another run's and not a rotated one.
    pub fn expect_same_file(&mut self) {
        self.connection.expects_same_file = true;
    }

    /// Says how many whole lines were written, so that a log which ends with fewer has a certain gap.
    pub fn expect_lines(&mut self, lines_written: Option<u64>) {
        self.lines_written = lines_written;
    }

    /// How many of those have not been delivered.
    pub fn missing_lines(&self) -> u64 {
        self.lines_written.unwrap_or(0).saturating_sub(self.position.lines)
    }

    /// Reports what a log that has ended lacks, or with a `cause` may lack.
    fn report_end(&mut self, ends_in_mid_line: bool, cause: Option<&str>, until: i64) {
        let whole_lines = self.position.lines.saturating_sub(ends_in_mid_line.into());
        let Some(written) = self.lines_written.filter(|written| *written > whole_lines) else {
            if let Some(cause) = cause {
                self.report_gap(until, cause);
            }
            return;
        };
        let missing = format!("{} of the {written} lines that the command wrote are missing", written - whole_lines);
        // With no cause to place them, they may be missing anywhere.
        let from =
            if cause.is_none() || self.position.lines == 0 { self.started } else { time_of(self.position.latest) };
        let cause = format!("{missing}, since {}", cause.unwrap_or("the node has dropped them or rotated its log"));
        self.deliveries.push(Delivery::Gap(Gap::new(&self.source, from, time_of(until), true, &cause)));
    }

    /// How much the connection has delivered, as the node's files count it.
    pub fn volume(&self) -> u64 {
        self.connection.rotation.bytes()
    }

    /// Takes in the next bytes of the connection.
    pub fn feed(&mut self, chunk: &[u8], now: Timestamp) -> Next {
        let now = nanoseconds_of(now);
        let mut framer = std::mem::take(&mut self.connection.framer);
        framer.feed(chunk, &mut |piece| self.take_piece(piece, now));
        self.connection.framer = framer;
        self.connection.next.clone()
    }

    fn take_piece(&mut self, piece: Piece<'_>, now: i64) {
        if self.connection.next != Next::Continue {
            return;
        }
        let (time, text) = match piece {
            Piece::Line(time, text) => (time, text),
            Piece::Unstamped(text) => {
                let error = String::from_utf8_lossy(&text[..text.len().min(LONGEST_NODE_ERROR)]);
                self.connection.next = Next::NodeError(error.trim().to_owned());
                return;
            }
        };
        let line = fingerprint(time, text);
        if let Some(search) = &mut self.connection.search {
            match search.check_line(&self.position, time, line) {
                SearchResult::Skip => return self.remember(line),
                SearchResult::Found => {
                    self.remember(line);
                    return self.end_search();
                }
                SearchResult::Missed if self.connection.is_tail => return self.reread_whole_file(),
                SearchResult::Missed if self.connection.expects_same_file => {
                    self.connection.next = Next::NodeError("the node has only a later run's log".to_owned());
                    return;
                }
                SearchResult::Missed => {
                    if let Some((unfinished_at, _)) = self.unfinished.take() {
                        self.saw_more |= unfinished_at < time;
                    }
                    self.report_gap(time, ROTATED);
                    self.end_search();
                }
            }
        } else if self.may_be_replay(time, line) && self.suspected_replay != Some(line) {
            // The line is new if it comes next on a fresh connection too.
            self.suspected_replay = Some(line);
            self.connection.next = Next::Reopen;
            return;
        }
        if self.position.lines == 0 {
            self.connection.rotation.first_line(nanoseconds_of(self.started), time);
        }
        if let Some(suspected) = self.connection.rotation.check_line(time, text.len(), now) {
            let gap = Gap::new(&self.source, time_of(suspected.from), time_of(suspected.to), false, suspected.cause);
            self.deliveries.push(Delivery::Gap(gap));
        }
        self.deliver(time, text, line);
    }

    /// Some runtimes stamp many lines at once, and then an identical line is no sign of a replay.
    fn may_be_replay(&self, time: i64, line: u64) -> bool {
        if self.position.lines == 0 || time > self.position.latest {
            return false;
        }
        let distance = self.position.distance(time);
        let repetition_is_a_sign = distance > 0 || !self.shares_timestamps;
        distance > CLOCK_STEP || (repetition_is_a_sign && self.recent.contains(&(line as u32)))
    }

    fn remember(&mut self, line: u64) {
        if self.recent.len() == RECENT_LINES {
            self.recent.pop_front();
        }
        self.recent.push_back(line as u32);
    }

    fn end_search(&mut self) {
        self.connection.search = None;
        self.needs_whole_file = false;
        self.followed_into_empty_file = false;
    }

    fn reread_whole_file(&mut self) {
        self.needs_whole_file = true;
        self.connection.next = Next::Reopen;
    }

    fn deliver(&mut self, time: i64, text: &[u8], line: u64) {
        self.saw_more = false;
        self.unfinished = None;
        self.suspected_replay = None;
        self.shares_timestamps |= self.position.lines > 0 && self.position.distance(time) == 0;
        self.burst_lines = if self.position.distance(time) < BURST_SPACING { self.burst_lines + 1 } else { 0 };
        self.position.advance(time, line);
        self.remember(line);
        if !matches!(self.deliveries.last(), Some(Delivery::Lines(_))) {
            self.deliveries.push(Delivery::Lines(Records::default()));
        }
        if let Some(Delivery::Lines(records)) = self.deliveries.last_mut() {
            records.push_at(time, text);
        }
    }

    fn deliver_unfinished(&mut self) {
        if let Some((time, text)) = self.unfinished.take() {
            self.deliver(time, &text, fingerprint(time, &text));
        }
    }

    fn report_gap(&mut self, to: i64, cause: &str) {
        let from = if self.position.lines == 0 { self.started } else { time_of(self.position.latest) };
        self.deliveries.push(Delivery::Gap(Gap::new(&self.source, from, time_of(to), self.saw_more, cause)));
    }

    /// Compares the log's last line, read on another connection, with what this one has brought.
    /// A silent connection and a dead one look alike; [`Next::Reopen`] means that it is behind.
    pub fn probe(&mut self, last_line: &[u8]) -> Next {
        let mut last = None;
        Framer::default().feed(last_line, &mut |piece| {
            if let Piece::Line(time, text) = piece {
                last = Some((time, fingerprint(time, text)));
            }
        });
        self.connection.saw_rotation |= last_line.is_empty() && self.connection.search.is_none();
        // The last record of a long line is only its end, with a time of its own.
        let is_new = |(time, line)| {
            self.position.lines == 0 || (time >= self.position.latest && self.recent.back() != Some(&(line as u32)))
        };
        match last {
            Some(last) if is_new(last) => Next::Reopen,
            None if !last_line.is_empty() => Next::Reopen,
            _ => Next::Continue,
        }
    }

    /// Ends the connection. After [`Close::Complete`], [`Next::Continue`] means that the log is done.
    pub fn close(&mut self, how: Close, now: Timestamp) -> Next {
        let mut framer = std::mem::take(&mut self.connection.framer);
        let is_aligned = self.connection.search.is_none() && self.connection.next == Next::Continue;
        let mut ends_in_mid_line = false;
        let mut cause_of_loss = None;
        match (framer.unfinished(), how) {
            (Some(piece @ Piece::Unstamped(_)), Close::Ended | Close::Complete) => {
                self.take_piece(piece, nanoseconds_of(now))
            }
            (Some(piece), Close::Complete) => {
                self.take_piece(piece, nanoseconds_of(now));
                ends_in_mid_line = true;
                let is_suspect = self.burst_lines >= BURST_LINES && self.lines_written.is_none();
                if is_suspect && self.connection.next == Next::Continue {
                    self.report_gap(self.position.latest, TRUNCATED);
                }
            }
            (Some(Piece::Line(time, text)), Close::Ended) if is_aligned => {
                self.unfinished = Some((time, text.to_vec()))
            }
            (Some(Piece::Line(..)), Close::Cut) if is_aligned => self.saw_more = true,
            _ => {}
        }
        if self.connection.next != Next::Continue || how == Close::Cut {
            self.followed_into_empty_file = false;
            return self.connection.next.clone();
        }
        match (self.connection.search.take(), how) {
            (None, Close::Ended) => self.followed_into_empty_file = self.connection.saw_rotation,
            (Some(search), _) if self.connection.is_tail && search.has_skipped => self.reread_whole_file(),
            (Some(search), Close::Complete) if !search.has_skipped && self.followed_into_empty_file => {
                self.deliver_unfinished()
            }
            (Some(_), Close::Complete) => {
                self.saw_more |= self.unfinished.take().is_some();
                cause_of_loss = Some(ROTATED);
            }
            _ => {}
        }
        self.position.done = how == Close::Complete && self.connection.next == Next::Continue;
        if self.position.done {
            let until = if cause_of_loss.is_some() { nanoseconds_of(now) } else { self.position.latest };
            self.report_end(ends_in_mid_line, cause_of_loss, until);
        }
        self.connection.next.clone()
    }

    /// Ends a log that can no longer be read. `cause` is none if its last stream ran to its end.
    pub fn abandon(&mut self, cause: Option<&str>, until: Timestamp) {
        let ends_in_mid_line = self.unfinished.is_some();
        self.deliver_unfinished();
        self.report_end(ends_in_mid_line, cause, nanoseconds_of(until));
        self.position.done = true;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The causes of the gaps in a finished log whose lines, each `text`, have these times in milliseconds.
    fn gaps(times: impl Iterator<Item = i64>, end: &str, opened: i64, received: i64) -> Vec<String> {
        let at = |milliseconds| Timestamp::from_millisecond(milliseconds).unwrap();
        let stream: Vec<_> = times.map(|time| format!("{:.9} text", at(time))).collect();
        let mut cursor = Cursor::new(Source::default(), at(0), Position::default());
        cursor.open(at(opened));
        cursor.feed((stream.join("\n") + end).as_bytes(), at(received));
        cursor.close(Close::Complete, at(received));
        let causes = cursor.take().into_iter().filter_map(|delivery| match delivery {
            Delivery::Gap(gap) => Some(gap.cause),
            Delivery::Lines(_) => None,
        });
        causes.collect()
    }

    #[test]
    fn a_later_runs_log_is_not_taken_for_a_rotated_one() {
        let now = Timestamp::UNIX_EPOCH;
        let mut cursor = Cursor::new(Source::default(), now, Position::default());
        cursor.open(now);
        cursor.feed(b"1970-01-01T00:00:00.100000000Z run 1\n", now);
        cursor.close(Close::Ended, now);
        assert_eq!(cursor.take().len(), 1);
        cursor.open(now);
        cursor.expect_same_file();
        assert!(matches!(cursor.feed(b"1970-01-01T00:00:00.900000000Z run 2\n", now), Next::NodeError(_)));
        assert_eq!(cursor.take(), []);
    }

    #[test]
    fn a_burst_that_ends_in_mid_line_is_suspect() {
        assert_eq!(gaps(0..2000, "", 0, 0), [TRUNCATED]);
        assert!(gaps(0..2000, "\n", 0, 0).is_empty() && gaps(0..20, "", 0, 0).is_empty());
    }

    #[test]
    fn a_count_of_lines_makes_a_loss_certain_and_clears_a_suspicion() {
        let gaps = |log: &str, written| {
            let now = Timestamp::UNIX_EPOCH;
            let mut cursor = Cursor::new(Source::default(), now, Position::default());
            cursor.expect_lines(Some(written));
            cursor.open(now);
            let stamped = log.split_inclusive('\n').zip(1..).map(|(line, time)| format!("{:.9} {line}", time_of(time)));
            cursor.feed(stamped.collect::<String>().as_bytes(), now);
            cursor.close(Close::Complete, now);
            let gap = |delivery| if let Delivery::Gap(gap) = delivery { Some((gap.certain, gap.cause)) } else { None };
            cursor
                .take()
                .into_iter()
                .filter_map(gap)
                .map(|(certain, cause)| (certain, cause[..12].to_owned()))
                .collect::<Vec<_>>()
        };
        assert_eq!(gaps("a\nb\n", 5), [(true, "3 of the 5 l".to_owned())]);
        assert_eq!(gaps("a\nb", 2), [(true, "1 of the 2 l".to_owned())]);
        assert_eq!(gaps("", 1), [(true, "1 of the 1 l".to_owned())]);
        assert_eq!(gaps("a\nb\n", 2), []);
        assert_eq!(gaps(&("a\n".repeat(2000) + "no newline"), 2000), []);
    }

    #[test]
    fn a_busy_log_that_starts_late_is_suspect_only_if_it_was_read_late() {
        assert!(gaps(90_000..110_000, "\n", 200_000, 0)[0].contains("before it was first read"));
        assert!(
            gaps(90_000..110_000, "\n", 1000, 0).is_empty() && gaps(60_000..60_100, "\n", 99_000, 99_000).is_empty()
        );
    }

    #[test]
    fn a_jump_in_a_busy_log_is_suspect_only_if_reading_had_fallen_behind() {
        let times = || (1..30_000).chain(60_000..60_010);
        assert!(gaps(times(), "\n", 0, 70_000)[0].contains("fell behind"));
        assert!(gaps(times(), "\n", 0, 30_000).is_empty());
    }
}
