//! Signs of lost output that leave no proof in the stream.

const SECOND: i64 = 1_000_000_000;
const KIB: u64 = 1024;
/// What the node's file holds for each line beside its text.
const LINE_OVERHEAD: u64 = 40;

/// A third of the size at which the kubelet rotates by default, since a job's pace varies.
const SUSPECT_VOLUME: f64 = 3.0 * 1024.0 * 1024.0;

/// Watches one connection's lines for the marks that rotation leaves.
#[derive(Debug, Default)]
pub struct Suspicion {
    opened: i64,
    bytes: u64,
    /// The container's start and the first line's time, while it is open whether lines came between.
    lead_in: Option<(i64, i64)>,
    previous: Option<(i64, i64)>,
}

/// A span in which output may be missing, and why.
pub type Doubt = (i64, i64, &'static str);

impl Suspicion {
    pub fn new(opened: i64) -> Self {
        Self { opened, ..Self::default() }
    }

    /// The size of the connection's lines in the node's files.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Notes the first line ever read. The start is in whole seconds, so a second's lead means nothing.
    pub fn first_line(&mut self, started: i64, time: i64) {
        self.lead_in = (time < self.opened && time > started.saturating_add(SECOND)).then_some((started, time));
    }

    pub fn see(&mut self, time: i64, length: usize, now: i64) -> Option<Doubt> {
        self.bytes += length as u64 + LINE_OVERHEAD;
        let previous = self.previous.replace((time, now));
        if let Some((started, first)) = self.lead_in {
            // A job that writes this fast would have filled a file before the first line that is on offer.
            let (span, lead) = (time.saturating_sub(first), first.saturating_sub(started) - SECOND);
            let extrapolated = self.bytes as f64 * lead as f64 / span.max(SECOND / 4) as f64;
            let is_measured = self.bytes >= 256 * KIB || (span >= 2 * SECOND && self.bytes >= 16 * KIB);
            if is_measured && extrapolated >= SUSPECT_VOLUME {
                self.lead_in = None;
                return Some((started, first, "the node seems to have rotated the log before it was first read"));
            }
        }
        // A follower that falls two files behind is moved on to the newest, with nothing said.
        let (before, received) = previous?;
        let fell_behind = before > self.opened && received.saturating_sub(before) >= 8 * SECOND;
        (fell_behind && self.bytes >= 1024 * KIB && time.saturating_sub(before) >= 5 * SECOND).then_some((
            before,
            time,
            "reading fell behind while the node rotated the log",
        ))
    }
}
