//! SIGINT and SIGTERM. A hangup keeps its default, which ends Towline and leaves the job.

use tokio::signal::unix::{Signal, SignalKind, signal};

/// As in a shell, the exit code for a signal is 128 and its number.
const EXIT_ON_SIGINT: i32 = 130;
const EXIT_ON_SIGTERM: i32 = 143;

pub struct Signals {
    interrupt: Option<Signal>,
    terminate: Option<Signal>,
}

impl Signals {
    pub fn listen() -> Self {
        // A signal that cannot be caught keeps its default, which still ends the program.
        Self { interrupt: signal(SignalKind::interrupt()).ok(), terminate: signal(SignalKind::terminate()).ok() }
    }

    /// Waits for a signal, and gives the exit code that stands for it.
    pub async fn next(&mut self) -> i32 {
        tokio::select! {
            () = receive(&mut self.interrupt) => EXIT_ON_SIGINT,
            () = receive(&mut self.terminate) => EXIT_ON_SIGTERM,
        }
    }
}

async fn receive(signal: &mut Option<Signal>) {
    let Some(signal) = signal else { return std::future::pending().await };
    signal.recv().await;
}
