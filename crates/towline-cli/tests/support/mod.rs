//! What the tests share: a user with a home of their own, a namespace, and a proxy that misbehaves.
// Each test program uses a part of this.
#![allow(dead_code, unused_imports)]

mod namespace;
mod node;
mod process;
mod proxy;
mod recorded;
pub mod shared_cases;
mod user;

pub use namespace::{AWAIT_RELEASE, Namespace, SETTLE, admin_kubeconfig, kubectl};
pub use node::SimulatedNode;
pub use process::{Ended, Running};
pub use proxy::{Action, ProxiedRequest, Proxy};
pub use rustix::process::Signal;
pub use serde_json::{Value, json};
pub use std::time::{Duration, Instant};
pub use user::{User, words};

/// Far longer than anything takes, so that only a hang runs into it.
pub const PATIENCE: Duration = Duration::from_secs(180);

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(2), Duration::from_millis(250)));
    }
}

/// What `seq` prints for this range.
pub fn numbers(range: std::ops::RangeInclusive<u32>) -> String {
    range.map(|number| format!("{number}\n")).collect()
}
