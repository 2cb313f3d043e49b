//! The processes that a killed supervisor leaves behind.
//!
//! A supervisor notes each attempt's process in a file, with its start time, which tells it from a later
//! process that has the same number. Only Linux shows that time, so elsewhere none is found.

use rustix::process::{Pid, Signal, kill_process_group};
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;
use tokio::time::Instant;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// When a process started, in clock ticks; none if it has ended.
fn start_time(pid: Pid) -> Option<String> {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
    // The program's name, which may hold anything, comes before the state.
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    fields.next().filter(|state| *state != "Z")?;
    fields.nth(18).map(str::to_owned)
}

/// Notes the leader of an attempt's process group, and how many seconds it gets to stop.
pub fn note(file: &Path, leader: Pid, grace: u64) {
    let Some(started) = start_time(leader) else { return };
    let line = format!("{} {started} {grace}\n", leader.as_raw_nonzero());
    let opened = std::fs::File::options().append(true).create(true).mode(0o600).open(file);
    if let Err(error) = opened.and_then(|mut file| file.write_all(line.as_bytes())) {
        tracing::debug!("a process cannot be cancelled if its supervisor is killed: {error}");
    }
}

struct Orphan {
    leader: Pid,
    started: String,
    grace: Duration,
}

impl Orphan {
    fn parse(line: &str) -> Option<Self> {
        let [pid, started, grace] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let leader = Pid::from_raw(pid.parse().ok().filter(|pid| *pid > 1)?)?;
        Some(Self { leader, started: started.to_owned(), grace: Duration::from_secs(grace.parse().ok()?) })
    }

    fn is_alive(&self) -> bool {
        start_time(self.leader).is_some_and(|started| started == self.started)
    }

    fn signal(&self, signal: Signal) {
        // It fails only if none of the group's processes is left.
        kill_process_group(self.leader, signal).ok();
    }

    async fn end(&self) {
        self.signal(Signal::TERM);
        self.signal(Signal::CONT);
        let start = Instant::now();
        while self.is_alive() && start.elapsed() < self.grace {
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        self.signal(Signal::KILL);
    }
}

/// Ends the processes in `file` that still run, as their supervisor would have. Says whether there were any.
pub async fn end_all(file: &Path) -> bool {
    // A job that has ended has no such file.
    let noted = std::fs::read_to_string(file).unwrap_or_default();
    let orphans: Vec<_> = noted.lines().filter_map(Orphan::parse).filter(Orphan::is_alive).collect();
    futures::future::join_all(orphans.iter().map(Orphan::end)).await;
    !orphans.is_empty()
}
