//! How long the container stays once its command has ended.

use core::time::Duration;
use towline_protocol::Report;
use towline_protocol::launch::Launch;

/// In a pod that is being stopped, how long a client may take to come for the outputs, or to come back.
const LAST_CALL: Duration = Duration::from_secs(2);
const RECONNECTION: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Stay {
    /// When the pod was told to stop.
    pub stopped_at: Option<Duration>,
    /// When a client that fetches was last connected.
    pub fetcher_seen: Option<Duration>,
    pub is_released: bool,
}

fn after(time: Duration, seconds: u64) -> Duration {
    time.saturating_add(Duration::from_secs(seconds))
}

impl Stay {
    /// Until when it stays for outputs or for a look inside, if the command ended at `ended_at`.
    pub fn until(&self, launch: &Launch, report: &Report, ended_at: Duration) -> Duration {
        let hold = launch.hold.filter(|_| report.has_run() && !self.is_released);
        let for_outputs = hold.map(|hold| match (self.stopped_at, self.fetcher_seen) {
            (Some(stopped_at), seen) => (stopped_at + LAST_CALL).max(seen.map_or(ended_at, |seen| seen + RECONNECTION)),
            (None, seen) => after(ended_at.max(seen.unwrap_or_default()), hold),
        });
        let keep_failed = launch.keep_failed.filter(|_| report.code != 0 && self.stopped_at.is_none());
        for_outputs.max(keep_failed.map(|keep| after(ended_at, keep))).unwrap_or(ended_at)
    }
}
