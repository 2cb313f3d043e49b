//! Signs that the node rotated a log and lost output, where the stream holds no proof of it.

const SECOND: i64 = 1_000_000_000;
const KIB: u64 = 1024;
/// What the node's file holds for each line beside its text.
const LINE_OVERHEAD: u64 = 40;

/// A third of the size at which the kubelet rotates by default, since a job's pace varies.
const SUSPECT_VOLUME: f64 = 3.0 * 1024.0 * 1024.0;

/// Watches one connection's lines for the marks that rotation leaves.
#[derive(Debug, Default)]
pub struct RotationDetector {
    opened: i64,
    bytes: u64,
    /// The container's start and the first line's time, while it is open whether lines came between.
    silent_start: Option<(i64, i64)>,
    /// The last line's time, and when it was received.
    previous: Option<(i64, i64)>,
}

/// A span in which output may be missing, and why.
pub struct SuspectedGap {
    pub from: i64,
    pub to: i64,
    pub cause: &'static str,
}

impl RotationDetector {
    pub fn new(opened: i64) -> Self {
        Self { opened, ..Self::default() }
    }

    /// The size of the connection's lines in the node's files.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Notes the first line ever read. The start is in whole seconds, so a second's lead means nothing.
    pub fn first_line(&mut self, started: i64, time: i64) {
        let starts_late = time < self.opened && time > started.saturating_add(SECOND);
        self.silent_start = starts_late.then_some((started, time));
    }

    pub fn check_line(&mut self, time: i64, length: usize, now: i64) -> Option<SuspectedGap> {
        self.bytes += length as u64 + LINE_OVERHEAD;
        let previous = self.previous.replace((time, now));
        if let Some((started, first)) = self.silent_start {
            // A job that writes this fast would have filled a file before the first line that is on offer.
            let span = time.saturating_sub(first);
            let lead = first.saturating_sub(started) - SECOND;
            let extrapolated = self.bytes as f64 * lead as f64 / span.max(SECOND / 4) as f64;
            let is_measured = self.bytes >= 256 * KIB || (span >= 2 * SECOND && self.bytes >= 16 * KIB);
            if is_measured && extrapolated >= SUSPECT_VOLUME {
                self.silent_start = None;
                let cause = "the node seems to have rotated the log before it was first read";
                return Some(SuspectedGap { from: started, to: first, cause });
            }
        }
        // A follower that falls two files behind is moved on to the newest, with nothing said.
        let (before, received) = previous?;
        let fell_behind = before > self.opened && received.saturating_sub(before) >= 8 * SECOND;
        let jumped = self.bytes >= 1024 * KIB && time.saturating_sub(before) >= 5 * SECOND;
        let cause = "reading fell behind while the node rotated the log";
        (fell_behind && jumped).then_some(SuspectedGap { from: before, to: time, cause })
    }
}
