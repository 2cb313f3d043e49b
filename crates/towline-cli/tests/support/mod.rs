//! What the tests share: a user with a home of their own, a namespace, and a proxy that misbehaves.
// Each test program uses a part of this.
#![allow(dead_code, unused_imports)]

pub mod agent_cases;
mod damage;
pub mod everyday_cases;
mod forward_proxy;
pub mod hostile;
mod injector;
pub mod large_inputs;
mod namespace;
mod node;
mod process;
mod proxy;
mod recorded_answers;
pub mod shared_cases;
mod terminal;
mod user;

pub use damage::{Damage, bursts, files_under, is_part_of_numbers};
pub use forward_proxy::ForwardProxy;
pub use hostile::security_context as restricted_context;
pub use injector::Injector;
pub use namespace::{AWAIT_RELEASE, LET_LOG_FLUSH, Namespace, admin_kubeconfig, kubectl, second_kubeconfig};
pub use node::SimulatedNode;
pub use process::{Ended, Running};
pub use proxy::{Action, ProxiedRequest, Proxy};
pub use recorded_answers::contains;
pub use rustix::process::Signal;
pub use serde_json::{Value, json};
pub use std::time::{Duration, Instant};
pub use terminal::Terminal;
pub use user::{User, words};

/// Far longer than anything takes, so that only a hang runs into it.
pub const HANG_TIMEOUT: Duration = Duration::from_secs(180);

/// In a local job's script, the id of its supervisor, which is the parent of its agent.
pub const SUPERVISOR: &str = "$(cut -d' ' -f4 /proc/$PPID/stat)";

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < HANG_TIMEOUT, "gave up waiting until {what}");
        std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(250)));
    }
}

pub fn in_repository(path: &str) -> std::path::PathBuf {
    std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

/// What `seq` prints for this range.
pub fn numbers(range: std::ops::RangeInclusive<u32>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}
