//! Each caller's share of the replica's processors and memory.
//!
//! Work whose cost a caller chooses runs outside the async runtime's threads, and waits only behind that caller's own.

use crate::error::{Problem, Result};
use crate::sync::lock;
use axum::http::StatusCode;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use towline::Reason;

/// How many pieces of one kind of work run at once for one caller.
const TURNS: usize = 2;
/// How many of the largest bodies one caller may have in memory.
const BODIES: usize = 8;
/// Bodies are counted in units of this many bytes.
const BODY_UNIT: usize = 1 << 10;

/// A kind of work. Each has turns of its own, so that a caller's submissions do not hold up their logs.
#[derive(Clone, Copy)]
pub enum Work {
    /// Parsing and expanding what the caller sent.
    Submit,
    /// Rendering what the caller asked for.
    Read,
    /// Creating the caller's large jobs.
    Launch,
}

struct Share {
    /// For each kind of work.
    turns: [Arc<Semaphore>; 3],
    body_units: Arc<Semaphore>,
    sockets: Arc<Semaphore>,
}

pub struct Shares {
    largest_body: usize,
    most_sockets: usize,
    /// By the caller's name.
    shares: Mutex<HashMap<String, Arc<Share>>>,
}

fn body_units(bytes: usize) -> u32 {
    u32::try_from(bytes.div_ceil(BODY_UNIT)).unwrap_or(u32::MAX)
}

impl Shares {
    pub fn new(largest_body: usize, most_sockets: usize) -> Self {
        Self { largest_body, most_sockets, shares: Mutex::default() }
    }

    fn of(&self, caller: &str) -> Arc<Share> {
        let new = || Share {
            turns: std::array::from_fn(|_| Arc::new(Semaphore::new(TURNS))),
            body_units: Arc::new(Semaphore::new(BODIES * body_units(self.largest_body) as usize)),
            sockets: Arc::new(Semaphore::new(self.most_sockets)),
        };
        lock(&self.shares).entry(caller.to_owned()).or_insert_with(|| Arc::new(new())).clone()
    }

    /// Waits until the caller has room for a body of this size, which the result holds.
    pub async fn room_for_body(&self, caller: &str, bytes: usize) -> Option<OwnedSemaphorePermit> {
        // The semaphore is never closed.
        self.of(caller).body_units.clone().acquire_many_owned(body_units(bytes)).await.ok()
    }

    /// The caller's room for one more WebSocket, which the result holds.
    pub fn room_for_socket(&self, caller: &str) -> Result<OwnedSemaphorePermit> {
        self.of(caller).sockets.clone().try_acquire_owned().map_err(|_| {
            let detail = format!("{caller} is at the limit of {} open connections into jobs", self.most_sockets);
            Problem::new(StatusCode::TOO_MANY_REQUESTS, detail).reason(Reason::QuotaExceeded)
        })
    }

    /// Runs `work` in the caller's turn, on a thread of its own. Once begun, it runs to its end.
    pub async fn run<T: Send + 'static>(
        &self,
        caller: &str,
        kind: Work,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let turn = self.of(caller).turns[kind as usize].clone().acquire_owned().await;
        let running = tokio::task::spawn_blocking(move || {
            let _turn = turn;
            Handle::current().block_on(work)
        });
        running.await.map_err(Problem::crashed)?
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use futures::FutureExt;
    use std::sync::mpsc;

    #[tokio::test]
    async fn a_caller_whose_work_blocks_holds_up_only_more_of_the_same() {
        let shares = Shares::new(0, 0);
        let mut releases = Vec::new();
        let mut blocked = Vec::new();
        for _ in 0..TURNS {
            let (release, released) = mpsc::channel::<()>();
            releases.push(release);
            let mut running = shares.run("heavy", Work::Submit, async move { Ok(released.recv().is_err()) }).boxed();
            assert!(futures::poll!(&mut running).is_pending());
            blocked.push(running);
        }
        assert_eq!(shares.of("heavy").turns[Work::Submit as usize].available_permits(), 0);
        assert_eq!(shares.run("other", Work::Submit, async { Ok(1) }).await.unwrap(), 1);
        assert_eq!(shares.run("heavy", Work::Read, async { Ok(2) }).await.unwrap(), 2);
        drop(releases);
        assert_eq!(shares.run("heavy", Work::Submit, async { Ok(3) }).await.unwrap(), 3);
    }
}
