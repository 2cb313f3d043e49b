//! A place in a container's log that can be found again in a new stream.
//!
//! The API offers no offsets, and `sinceTime` both replays lines and drops those whose timestamps
//! went backwards. So a place is an anchor, the line that last moved the clock on, and the count and
//! digest of the lines from there. That holds with equal timestamps and identical lines.

use serde::{Deserialize, Serialize};

/// A timestamp this far back is a clock that was set, not stdout and stderr overtaking each other.
pub const CLOCK_STEP: i64 = 250_000_000;

/// What tells one line from another.
pub fn fingerprint(time: i64, text: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64_with_seed(text, time as u64)
}

fn fold(digest: u64, line: u64) -> u64 {
    (digest.rotate_left(5) ^ line).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

/// Just after the last line that was delivered.
#[derive(Debug, Clone, PartialEq, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Position {
    /// How many lines were delivered.
    pub lines: u64,
    /// The latest timestamp among them.
    pub latest: i64,
    /// Whether the log has been read to its end.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub done: bool,
    anchor_time: i64,
    anchor: u64,
    span: u64,
    digest: u64,
}

impl Position {
    /// Moves past a line.
    pub(super) fn advance(&mut self, time: i64, line: u64) {
        if self.lines == 0 || time > self.anchor_time || time < self.anchor_time.saturating_sub(CLOCK_STEP) {
            self.anchor_time = time;
            self.anchor = line;
            self.span = 0;
            self.digest = 0;
        }
        self.latest = if self.lines == 0 { time } else { self.latest.max(time) };
        self.digest = fold(self.digest, line);
        self.span += 1;
        self.lines += 1;
    }

    /// The lines from the anchor on.
    pub(super) fn span(&self) -> u64 {
        self.span
    }

    /// How far `time` is from the anchor's.
    pub(super) fn distance(&self, time: i64) -> i64 {
        time.saturating_sub(self.anchor_time).saturating_abs()
    }
}

/// Looks for a position in a stream that starts before it.
#[derive(Debug, Default)]
pub struct Search {
    /// Lines that must come before the anchor, to show that the stream did not start in its span.
    lead: u64,
    /// The count and digest since a line that looks like the anchor.
    candidate: Option<(u64, u64)>,
    /// Whether the stream has had a line that may or may not have been delivered.
    pub has_skipped: bool,
}

/// What a line means to a search.
#[derive(Debug, PartialEq)]
pub enum SearchResult {
    /// It was delivered before, or may have been.
    Skip,
    /// It is the last that was delivered.
    Found,
    /// It is new, and the position was not before it.
    Missed,
}

impl Search {
    pub fn after(lead: u64) -> Self {
        Self { lead, ..Self::default() }
    }

    pub fn check_line(&mut self, position: &Position, time: i64, line: u64) -> SearchResult {
        if time > position.latest {
            return SearchResult::Missed;
        }
        self.has_skipped = true;
        if self.candidate.is_none() && line == position.anchor {
            if self.lead > 0 {
                return SearchResult::Missed;
            }
            self.candidate = Some((0, 0));
        }
        let Some((count, digest)) = self.candidate.take() else {
            if time < position.anchor_time {
                self.lead = self.lead.saturating_sub(1);
            }
            return SearchResult::Skip;
        };
        let count = count + 1;
        let digest = fold(digest, line);
        if count < position.span {
            self.candidate = Some((count, digest));
        }
        if (count, digest) == (position.span, position.digest) { SearchResult::Found } else { SearchResult::Skip }
    }
}
