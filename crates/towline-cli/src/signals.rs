//! SIGINT and SIGTERM. A hangup keeps its default, which ends Towline and leaves the job.

use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Signals(Option<(Signal, Signal)>);

impl Signals {
    pub fn listen() -> Self {
        Self(signal(SignalKind::interrupt()).ok().zip(signal(SignalKind::terminate()).ok()))
    }

    /// Waits for a signal, and gives the exit code that stands for it.
    pub async fn next(&mut self) -> i32 {
        let Some((interrupt, terminate)) = &mut self.0 else { return std::future::pending().await };
        tokio::select! {
            _ = interrupt.recv() => 130,
            _ = terminate.recv() => 143,
        }
    }
}
