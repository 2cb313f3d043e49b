//! SIGINT and SIGTERM. A hangup keeps its default, which ends Towline and leaves the job.

use std::sync::atomic::{AtomicBool, Ordering};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// As in a shell, the exit code for a signal is 128 and its number.
const EXIT_ON_SIGINT: i32 = 130;
const EXIT_ON_SIGTERM: i32 = 143;

static HAS_COME: AtomicBool = AtomicBool::new(false);

/// Whether either signal has been received.
pub fn has_come() -> bool {
    HAS_COME.load(Ordering::Relaxed)
}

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
        let code = tokio::select! {
            () = receive(&mut self.interrupt) => EXIT_ON_SIGINT,
            () = receive(&mut self.terminate) => EXIT_ON_SIGTERM,
        };
        HAS_COME.store(true, Ordering::Relaxed);
        code
    }
}

/// Waits for one of these other signals, and gives its number. They no longer have their defaults after this call.
pub fn any_of(kinds: &[SignalKind]) -> impl Future<Output = i32> + use<> {
    let listen = |kind: &SignalKind| {
        let (mut signal, number) = (signal(*kind).ok(), kind.as_raw_value());
        Box::pin(async move {
            receive(&mut signal).await;
            number
        })
    };
    let signals = futures::future::select_all(kinds.iter().map(listen));
    async { signals.await.0 }
}

async fn receive(signal: &mut Option<Signal>) {
    let Some(signal) = signal else { return std::future::pending().await };
    signal.recv().await;
}
