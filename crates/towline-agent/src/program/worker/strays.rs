//! Ends the processes that an attempt has left behind. Once its agent is gone, they are the worker's children.

use crate::sys;
use alloc::format;
use alloc::vec::Vec;
use rustix::process::{self, Pid, Signal};

pub fn children() -> Vec<Pid> {
    let own = process::getpid().as_raw_pid();
    let list = sys::read_text(&format!("/proc/{own}/task/{own}/children")).unwrap_or_default();
    list.split_ascii_whitespace().filter_map(|id| Pid::from_raw(id.parse().ok()?)).collect()
}

/// Kills the children that are not wanted, and says whether there were any. Their own children come next.
pub fn kill(is_wanted: impl Fn(Pid) -> bool) -> bool {
    let strays = children().into_iter().filter(|child| !is_wanted(*child));
    strays.filter(|stray| process::kill_process(*stray, Signal::KILL).is_ok()).count() > 0
}
